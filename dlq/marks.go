package dlq

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

// The compacted topic <deployment>.replayed holds the state of every letter, in blocks of two bits an
// offset, so a million letters take 250 KB in whatever pattern filters picked them. A block's key is
// topic-id/partition/first-offset, and its value is markFormat followed by the bits. Blocks are rewritten
// whole, which is safe because a topic has one writer at a time.
const (
	markFormat   = 1
	blockOffsets = 1024
)

type block [blockOffsets / 4]byte

// statesByBits has a fourth entry so that no stored value can lead to a second replay.
var statesByBits = [4]State{Dead, Replayed, Purged, Purged}

type marks struct {
	prefix string
	blocks map[Position]*block
	dirty  map[Position]bool
}

// newMarks goes by id, since a topic that is deleted and created again uses its offsets anew. Brokers
// before Kafka 2.8 have only the name.
func newMarks(topic string, id kadm.TopicID) *marks {
	if id != (kadm.TopicID{}) {
		topic = hex.EncodeToString(id[:])
	}
	return &marks{prefix: topic + "/", blocks: map[Position]*block{}, dirty: map[Position]bool{}}
}

func locate(at Position) (first Position, index, shift int64) {
	within := at.Offset % blockOffsets
	return Position{at.Partition, at.Offset - within}, within / 4, within % 4 * 2
}

func (m *marks) state(at Position) State {
	first, index, shift := locate(at)
	if b := m.blocks[first]; b != nil {
		return statesByBits[b[index]>>shift&3]
	}
	return Dead
}

// set is for a letter that is still Dead.
func (m *marks) set(at Position, state State) {
	first, index, shift := locate(at)
	if m.blocks[first] == nil {
		m.blocks[first] = new(block)
	}
	bits := byte(1)
	if state == Purged {
		bits = 2
	}
	m.blocks[first][index] |= bits << shift
	m.dirty[first] = true
}

// changes returns the records for what was set since it was last called.
func (m *marks) changes(topic string) (records []*kgo.Record) {
	for first := range m.dirty {
		value := append([]byte{markFormat}, m.blocks[first][:]...)
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(m.prefix + first.String()), Value: value})
	}
	clear(m.dirty)
	return records
}

func (m *marks) apply(r *kgo.Record) error {
	if !bytes.HasPrefix(r.Key, []byte(m.prefix)) {
		return nil
	}
	first, err := ParsePosition(strings.TrimPrefix(string(r.Key), m.prefix))
	switch {
	case err == nil && r.Value == nil:
		delete(m.blocks, first)
	case err != nil || len(r.Value) != 1+len(block{}) || r.Value[0] != markFormat:
		return fmt.Errorf("%s/%d@%d is in a format that this version of Tarry does not know; upgrade it", r.Topic, r.Partition, r.Offset)
	default:
		// Marks only ever gain bits, so the order does not matter in which partitions that were added are read.
		b := new(block(r.Value[1:]))
		if known := m.blocks[first]; known != nil {
			for i := range b {
				b[i] |= known[i]
			}
		}
		m.blocks[first] = b
	}
	return nil
}

func (t Topic) marksTopic() string { return t.deployment() + ".replayed" }

// readMarks reads to the log's very end rather than its last stable offset: another topic's open
// transaction may stand in front of marks that are committed.
func (v *view) readMarks(ctx context.Context, admin *kadm.Client) error {
	spans, err := kafka.Spans(ctx, admin, v.marksTopic(), (*kadm.Client).ListEndOffsets)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("topic %s is missing; check the deployment's name, and start Tarry once to create it", v.marksTopic())
	} else if err != nil {
		return topicError(v.marksTopic(), err)
	}
	for i := 0; err == nil && i < len(spans); i++ {
		err = kafka.Scan(ctx, v.Kafka, v.marksTopic(), spans[i], v.marks.apply)
	}
	return err
}
