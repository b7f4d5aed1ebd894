package link

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

const (
	endsFormat = 1
	endsKey    = "ends"
	// saveEndsEvery bounds what a link's next owner does not know of them.
	saveEndsEvery = 30 * time.Second

	// A timestamp that is off by up to maxStampErrorMs is put down to its producer's clock, linger or retries.
	maxStampErrorMs = 10_000
	// The last recentEnds are all kept. Of the rest, up to maxEnds are spread over the delay, and fewer if they
	// would hold more than maxEndOffsets, so that they fit one record.
	recentEnds    = 3
	maxEnds       = 256
	maxEndOffsets = 10_000
)

// ends is where a delayed shovel has seen its source's partitions end, over the last delay. That tells when a
// record was sent, which its timestamp may not: Kafka Streams, Connect and MirrorMaker carry the event's time.
//
// It is stored, because records wait in the source: a new owner that began each wait afresh might never finish one.
type ends struct {
	Format int                   `json:"format"`
	Topics map[string]*topicEnds `json:"topics"`

	savedAt time.Time
}

type topicEnds struct {
	ID string `json:"id"`
	// EventTime says that the topic has had a timestamp that cannot have been the time of sending.
	EventTime bool       `json:"event_time,omitempty"`
	Seen      []seenEnds `json:"seen"` // oldest first
}

type seenEnds struct {
	AtMs    int64   `json:"at_ms"`
	Offsets []int64 `json:"offsets"`
}

// of is 0 for a partition that was added later.
func (s seenEnds) of(partition int32) int64 {
	if int(partition) >= len(s.Offsets) {
		return 0
	}
	return s.Offsets[partition]
}

// parseEnds keeps what is known of the source's topics, unless they were deleted and created again.
func parseEnds(value []byte, source map[string]topics.Info) (*ends, error) {
	var stored ends
	var err error
	if value != nil {
		err = json.Unmarshal(value, &stored)
	}
	if stored.Format > endsFormat {
		return nil, fmt.Errorf("its record of the source's ends has format %d: %w", stored.Format, wheel.ErrNewerFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("its record of the source's ends is damaged: %w", err)
	}
	e := &ends{Format: endsFormat, Topics: map[string]*topicEnds{}}
	for name, info := range source {
		id := hex.EncodeToString(info.ID[:])
		if e.Topics[name] = stored.Topics[name]; e.Topics[name] == nil || e.Topics[name].ID != id {
			e.Topics[name] = &topicEnds{ID: id}
		}
	}
	return e, nil
}

func (e *ends) record(topic string) *kgo.Record {
	value, _ := json.Marshal(e) // plain data cannot fail
	return &kgo.Record{Topic: topic, Key: []byte(endsKey), Value: value}
}

// unsaved reports whether the next commit should include them. It is false of nil, which stands for no delay.
func (e *ends) unsaved(now time.Time) bool { return e != nil && now.Sub(e.savedAt) >= saveEndsEvery }

// add takes end offsets that were listed just before now. It leaves out a topic with a partition that did not answer.
func (e *ends) add(listed kadm.ListedOffsets, now time.Time, delay time.Duration) {
	for name, t := range e.Topics {
		seen := seenEnds{AtMs: now.UnixMilli(), Offsets: make([]int64, len(listed[name]))}
		whole := len(seen.Offsets) > 0
		for i := range seen.Offsets {
			end, ok := listed.Lookup(name, int32(i))
			seen.Offsets[i], whole = end.Offset, whole && ok && end.Err == nil
		}
		if whole {
			t.add(seen, delay.Milliseconds(), min(max(maxEndOffsets/len(e.Topics)/len(seen.Offsets), 2), maxEnds))
		}
	}
}

func (t *topicEnds) add(seen seenEnds, delayMs int64, most int) {
	if n := len(t.Seen); n > 0 {
		for partition, end := range t.Seen[n-1].Offsets {
			if seen.of(int32(partition)) < end {
				t.Seen = nil // Kafka has lost records, and gives their offsets to new ones
			}
		}
	}
	t.Seen = append(t.Seen, seen)
	if i := len(t.Seen) - 1 - recentEnds; i > 0 && t.Seen[i].AtMs-t.Seen[i-1].AtMs < delayMs/int64(most) {
		t.Seen = slices.Delete(t.Seen, i, i+1)
	}
	// Whatever was there a whole delay ago is due, whenever it came.
	for len(t.Seen) > recentEnds && t.Seen[1].AtMs+delayMs < seen.AtMs {
		t.Seen = t.Seen[1:]
	}
}

// sentAt returns the time from which a record that has just been fetched must wait. That is its timestamp only if
// it can be the time of sending: after the partition was last seen without the record, and before it was first seen
// with it. Otherwise it is the latter.
func (e *ends) sentAt(r *kgo.Record, now time.Time) time.Time {
	t, stampMs, beforeMs := e.Topics[r.Topic], r.Timestamp.UnixMilli(), now.UnixMilli()
	i := sort.Search(len(t.Seen), func(i int) bool { return t.Seen[i].of(r.Partition) > r.Offset })
	if i < len(t.Seen) {
		beforeMs = min(beforeMs, t.Seen[i].AtMs)
	}
	switch byBroker := r.Attrs.TimestampType() == 1; {
	case stampMs <= 0 || r.Attrs.IsControl():
	case byBroker:
		return time.UnixMilli(min(stampMs, beforeMs))
	case t.EventTime || i == 0:
	case t.Seen[i-1].AtMs <= stampMs && stampMs <= beforeMs:
		return r.Timestamp
	case stampMs < t.Seen[i-1].AtMs-maxStampErrorMs || stampMs > beforeMs+maxStampErrorMs:
		t.EventTime, e.savedAt = true, time.Time{}
	}
	return time.UnixMilli(beforeMs)
}
