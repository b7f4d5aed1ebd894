package link

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

// A link's topic is compacted, and has these keys: its position, the instance that last took it, and with a delay
// its source's ends.
const (
	positionFormat = 1
	positionKey    = "position"
	ownerKey       = "owner"
)

// A position is how far a link has taken each topic that it has ever read.
type position struct {
	Format int                       `json:"format"`
	Topics map[string]*topicPosition `json:"topics"`
}

type topicPosition struct {
	ID string `json:"id"`
	// Offsets has the next of each partition, or -1 for one that the link has not been given.
	Offsets []int64 `json:"offsets"`
}

func parsePosition(value []byte) (p position, err error) {
	if value != nil {
		err = json.Unmarshal(value, &p)
	}
	if p.Format > positionFormat {
		return p, fmt.Errorf("its position has format %d: %w", p.Format, wheel.ErrNewerFormat)
	}
	if err != nil {
		return p, fmt.Errorf("its position is damaged: %w", err)
	}
	if p.Format = positionFormat; p.Topics == nil {
		p.Topics = map[string]*topicPosition{}
	}
	return p, nil
}

// of returns the position in a topic, and whether the link has read one of that name. If that was deleted and
// created again, it starts over.
func (p position) of(topic topics.Info) (at *topicPosition, known bool) {
	id := hex.EncodeToString(topic.ID[:])
	if at, known = p.Topics[topic.Name]; at == nil || at.ID != id {
		at = &topicPosition{ID: id}
		p.Topics[topic.Name] = at
	}
	for len(at.Offsets) < len(topic.InSync) {
		at.Offsets = append(at.Offsets, -1)
	}
	return at, known
}

func (p position) record(topic string) *kgo.Record {
	value, _ := json.Marshal(p) // plain data cannot fail
	return &kgo.Record{Topic: topic, Key: []byte(positionKey), Value: value}
}

// claim commits a record, which fences the link's earlier owner and ends its transaction, and then reads up to there.
// It returns the last value of each key.
func (t *transfer) claim(ctx context.Context) (map[string][]byte, error) {
	topic := t.Config.LinkTopic(t.link.Name)
	mark := &kgo.Record{Topic: topic, Key: []byte(ownerKey), Value: []byte(t.Instance)}
	if err := t.writer.commit(ctx, []*kgo.Record{mark}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*stepTimeout)
	defer cancel()
	latest := map[string][]byte{}
	err := kafka.Scan(ctx, t.home.opts, topic, kafka.Span{End: mark.Offset + 1}, func(record *kgo.Record) error {
		latest[string(record.Key)] = record.Value
		return nil
	})
	return latest, t.home.blame(err)
}
