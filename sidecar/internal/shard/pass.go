package shard

import (
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

// A passage marks an operation that found nothing on its own partition, and was passed on to the source's
// others: either to all at once, or, where it must have just one outcome, to each in turn.
type passage struct {
	// Where its sender put it, with what timestamp, and when its delay counts from (0 if that is not said).
	partition int32
	offset    int64
	stampMs   int64
	sentMs    int64
	toAll     bool
}

const (
	passageFormat = "%d/%d/%d/%d"
	toAllSuffix   = " to all"
)

// passageOf returns what tarry-passed says, or nil if the record comes straight from its sender.
func passageOf(record *kgo.Record) *passage {
	value, ok := header.Last(record.Headers, header.Passed)
	if !ok {
		return nil
	}
	p := passage{toAll: strings.HasSuffix(string(value), toAllSuffix)}
	if n, _ := fmt.Sscanf(string(value), passageFormat, &p.partition, &p.offset, &p.stampMs, &p.sentMs); n < 3 || p.partition < 0 {
		return nil
	}
	return &p
}

// SetPartitions says how many partitions the source has now.
func (s *Shard) SetPartitions(count int) { s.partitions = int32(count) }

// Passing reports whether operations from before the checkpoint may still be waiting to be passed on.
func (s *Shard) Passing(nowMs int64) bool {
	if len(s.uncommitted) > 0 {
		return s.passing
	}
	return s.hasOperationsToPass(nowMs)
}

func (s *Shard) hasOperationsToPass(nowMs int64) bool {
	for track, priority := range s.wheel.Tracks() {
		if topic, _ := topicOf(track); priority == math.MaxUint8 && isBlocked(track) && topic == s.id.Source {
			return true
		}
	}
	return s.wheel.Due(math.MaxUint8, nowMs)
}

// passOn sends an operation to the next partition. It reports false if it has been everywhere.
func (s *Shard) passOn(in *input) bool {
	first := s.id.Partition
	if in.passage != nil {
		first = in.passage.partition
	}
	// Instances learn of new partitions at different times, and the round must end whichever sees it last.
	next := (s.id.Partition + 1) % max(s.partitions, s.id.Partition+1)
	if next == first || next == 0 && first > s.id.Partition {
		return false
	}
	s.pass(in, next, "")
	return true
}

// passToAll does nothing with an operation that was itself passed on.
func (s *Shard) passToAll(in *input) {
	for partition := range s.partitions {
		if partition != s.id.Partition && in.passage == nil {
			s.pass(in, partition, toAllSuffix)
		}
	}
}

func (s *Shard) pass(in *input, partition int32, suffix string) {
	m := message{
		key: in.record.Key, value: in.record.Value, headers: in.record.Headers, offset: in.record.Offset,
		stage: toPartition, target: s.id.Source, partition: partition, priority: math.MaxUint8,
	}
	if in.passage == nil {
		passed := fmt.Appendf(nil, passageFormat+"%s", s.id.Partition, in.record.Offset, in.stampMs(), in.sentMs, suffix)
		m.headers = append(without(m.headers, header.Passed), kgo.RecordHeader{Key: header.Passed, Value: passed})
	}
	if in.req.Op == header.OpAck || header.Controls(in.req.Op) {
		m.value = []byte{} // they do not need it, and null would delete the key from a compacted source
	}
	// It is due by any owner's clock, or Passing could overlook it.
	m.dueMs = in.nowMs - inTimeMs
	s.stage(&m, m.dueMs)
}
