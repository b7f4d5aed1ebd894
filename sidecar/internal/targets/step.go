package targets

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// gzipPerStep ends a step early, so that a flood of oversize records keeps no other shard waiting.
	gzipPerStep = 2 << 20
	// With more than maxUntried new topics waiting, as after a restart, they are tried together: one step for each
	// would make the last of them late.
	maxUntried = 16
)

// A Step is what one transaction sends to each topic. It implements shard.Targets.
//
// A refused record aborts the transaction, and read_uncommitted consumers see all that it had written. So the records
// of a suspect topic are sent before any others, and a step has only one such topic on trial. A topic is suspect
// until a transaction has committed there, again after one has failed there, and for a record near its limit.
type Step struct {
	*Catalog
	// NoTrials lets any number of suspect topics into the step.
	NoTrials bool

	sent    map[*target]*sending
	lastTo  *sending
	trial   *target
	untried map[*target]bool
	gzipped int
}

type sending struct {
	to      *target
	records int
	suspect bool
}

// Begin starts a step, which End must follow before the next.
func (c *Catalog) Begin() *Step {
	c.steps++
	return &Step{Catalog: c, sent: map[*target]*sending{}}
}

// Look returns a step that is only asked what is Ready.
func (c *Catalog) Look() *Step { return &Step{Catalog: c} }

// End returns the suspect topics, and the largest batch that each of the step's topics takes.
func (s *Step) End() (suspects map[string]bool, limits map[string]int) {
	s.Catalog.untried, limits = len(s.untried), map[string]int{}
	for t, sent := range s.sent {
		if limits[t.Name] = t.limit(); sent.suspect {
			if suspects == nil {
				suspects = map[string]bool{}
			}
			suspects[t.Name] = true
		}
	}
	return suspects, limits
}

// Limit is the largest batch that a topic takes.
func (c *Catalog) Limit(name string) int { return c.use(name).limit() }

// TakeChanged reports, once, that a topic has changed in a way that a producer which has used it would miss.
func (c *Catalog) TakeChanged() (changed bool) {
	changed, c.changed = c.changed, false
	return changed
}

// Spent implements shard.Targets.
func (s *Step) Spent() bool { return s.gzipped > gzipPerStep }

func (s *Step) hasRoom(t *target) bool {
	if t.allowance > 0 && s.sent[t] != nil && s.sent[t].records >= t.allowance {
		return false
	}
	if t.proven || s.NoTrials || s.trial == nil || s.trial == t || s.Catalog.untried > maxUntried && !t.failed && !s.trial.failed {
		return true
	}
	if s.untried == nil {
		s.untried = map[*target]bool{}
	}
	s.untried[t] = true
	return false
}

// Ready implements shard.Targets.
func (s *Step) Ready(name string, partition int32) (verdict shard.Verdict, missingSinceMs int64) {
	t := s.use(name)
	if verdict = s.judge(t); verdict == shard.Go && partition != shard.AnyPartition && int(partition) < len(t.InSync) {
		verdict = s.judgePartition(t, partition)
	}
	if verdict == shard.Go && !s.hasRoom(t) {
		verdict = shard.Later
	}
	return verdict, t.missingSince.UnixMilli()
}

// Place implements shard.Targets.
func (s *Step) Place(record *kgo.Record, partitioner string) (shard.Verdict, string) {
	t, from := s.use(record.Topic), record.Partition
	record.Topic, record.Partition = t.Name, shard.AnyPartition
	verdict := s.judge(t)
	if t.usable() && !t.stale {
		if why := s.refusal(t, record); why != "" {
			return shard.Never, why
		}
	}
	if verdict != shard.Go {
		return verdict, t.cause
	}
	if !s.hasRoom(t) {
		return shard.Later, ""
	}
	record.Partition = s.partition(t, record, from, partitioner)
	if verdict = s.judgePartition(t, record.Partition); verdict == shard.Go {
		s.count(t, record)
		return verdict, ""
	}
	return verdict, t.cause
}

func (s *Step) count(t *target, record *kgo.Record) {
	if s.lastTo == nil || s.lastTo.to != t {
		if s.lastTo = s.sent[t]; s.lastTo == nil {
			s.lastTo = &sending{to: t}
			s.sent[t] = s.lastTo
		}
	}
	s.lastTo.records++
	s.lastTo.suspect = s.lastTo.suspect || !t.proven || kafka.BatchSize(record) > t.limit()/8*7
	if !t.proven && s.trial == nil {
		s.trial = t
	}
}

// refusal says why a topic will never take a record, or nothing.
func (s *Step) refusal(t *target, record *kgo.Record) string {
	if record.Key == nil && strings.Contains(t.CleanupPolicy, "compact") {
		return fmt.Sprintf("the message has no key, and topic %q is compacted", t.Name)
	}
	if size := kafka.BatchSize(record); size > t.limit() {
		s.gzipped += size
		if why := t.checkGzipped(record); why != "" {
			return why
		}
	}
	if err := t.rejection(record); err != nil {
		return fmt.Sprintf("topic %q refused the message: %v", t.Name, err)
	}
	return ""
}

// limit is the largest batch that the topic takes, as far as its settings and its refusals tell.
func (t *target) limit() int {
	if t.tooLarge > 0 {
		return min(t.MaxBytes, t.tooLarge-1)
	}
	return min(t.MaxBytes, kafka.MaxBatchBytes)
}

// checkGzipped says why a record that is over the limit cannot go gzipped either, or nothing if it can.
func (t *target) checkGzipped(record *kgo.Record) (why string) {
	switch size := kafka.BatchSizeWithin(record, t.limit()); {
	case kafka.BatchSize(record) > kafka.MaxBatchBytes:
		return fmt.Sprintf("the message takes %d bytes uncompressed, and Tarry writes at most %d", size, kafka.MaxBatchBytes)
	case size > t.MaxBytes:
		return fmt.Sprintf("the message takes %d bytes even with gzip, and topic %q takes at most %d (max.message.bytes)", size, t.Name, t.MaxBytes)
	case size > t.limit(), t.tooLargeGzipped > 0 && size >= t.tooLargeGzipped:
		return fmt.Sprintf("topic %q refused the message: %v", t.Name, kerr.MessageTooLarge)
	}
	return ""
}

func (s *Step) partition(t *target, record *kgo.Record, from int32, partitioner string) int32 {
	count := len(t.InSync)
	switch {
	case partitioner == config.PartitionerSame:
		return from % int32(count)
	case record.Key == nil || len(record.Key) == 0 && partitioner == config.PartitionerCRC32:
		// One partition for each source partition and step: large batches, spread over time.
		first := int(from) + s.steps
		for i := range count {
			if p := int32((first + i) % count); t.open(p, s.now) {
				return p
			}
		}
		return 0
	case partitioner == config.PartitionerCRC32:
		return int32(crc32.ChecksumIEEE(record.Key) % uint32(count))
	}
	return int32(s.murmur2.Partition(record, count))
}
