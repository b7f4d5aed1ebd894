package publish

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

// byKeyOrName is Java's partitioner, except that an id or dedupe id stands in for a missing key: those
// replace and skip only within one partition.
type byKeyOrName struct{ kgo.TopicPartitioner }

func (byKeyOrName) ForTopic(topic string) kgo.TopicPartitioner {
	return byKeyOrName{kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

func (p byKeyOrName) RequiresConsistency(r *kgo.Record) bool {
	return p.TopicPartitioner.RequiresConsistency(keyed(r))
}

func (p byKeyOrName) Partition(r *kgo.Record, n int) int {
	return p.TopicPartitioner.Partition(keyed(r), n)
}

// OnNewBatch is what moves the remaining records on from one partition.
func (p byKeyOrName) OnNewBatch() {
	if sticky, ok := p.TopicPartitioner.(kgo.TopicPartitionerOnNewBatch); ok {
		sticky.OnNewBatch()
	}
}

func keyed(r *kgo.Record) *kgo.Record {
	if r.Key != nil {
		return r
	}
	for _, name := range [...]string{header.ID, header.DedupeID} {
		if value, _ := header.Last(r.Headers, name); len(bytes.TrimSpace(value)) > 0 {
			return &kgo.Record{Key: bytes.TrimSpace(value)}
		}
	}
	return r
}
