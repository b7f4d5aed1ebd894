package kafka

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Sender writes one transaction's records, whose partitions are chosen, to topics whose limits are known. It
// works in rounds of one batch for each partition. Most transactions need only one.
type Sender struct {
	ctx    context.Context
	client *Producer
	limit  func(topic string) int

	partitions map[partitionID]*partition
	last       *partition
	behind     []*partition // those with records for a later round
	flushing   sync.WaitGroup

	onAnswer   func(*kgo.Record, error)
	unanswered sync.WaitGroup
	acked      atomic.Int64

	mu     sync.Mutex
	failed map[partitionID]Failure
}

type partitionID struct {
	topic  string
	number int32
}

type partition struct {
	partitionID
	limit   int
	bytes   int // of this round's records
	waiting []*kgo.Record
}

// A Failure is a record that Kafka did not acknowledge.
type Failure struct {
	Record *kgo.Record
	Err    error
}

// ForSenders returns a cluster's options with those of a producer that writes through Senders.
func ForSenders(cluster []kgo.Opt) []kgo.Opt {
	return append(slices.Clip(cluster),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(time.Second), // until a batch is full or the round is
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.UnknownTopicRetries(2),
		kgo.StopProducerOnDataLossDetected(),
	)
}

// NewSender returns a Sender that has until ctx ends. The producer must have the options of ForSenders.
func (c *Producer) NewSender(ctx context.Context, limit func(topic string) int) *Sender {
	s := &Sender{ctx: ctx, client: c, limit: limit, partitions: map[partitionID]*partition{}, failed: map[partitionID]Failure{}}
	s.onAnswer = s.answered
	return s
}

// Send does not wait for Kafka. Flush must follow.
func (s *Sender) Send(records []*kgo.Record) {
	for _, r := range records {
		p := s.partitionOf(r)
		if len(p.waiting) == 0 {
			if s.add(p, r) {
				continue
			}
			if s.behind = append(s.behind, p); len(s.behind) == 1 {
				// A batch is full, so the first round need not linger while the caller prepares more.
				s.flushing.Go(func() { _ = s.client.Flush(s.ctx) })
			}
		}
		p.waiting = append(p.waiting, r)
	}
}

func (s *Sender) partitionOf(r *kgo.Record) *partition {
	if id := (partitionID{r.Topic, r.Partition}); s.last == nil || s.last.partitionID != id {
		if s.last = s.partitions[id]; s.last == nil {
			s.last = &partition{partitionID: id, limit: s.limit(r.Topic)}
			s.partitions[id] = s.last
		}
	}
	return s.last
}

// add produces a record if this round has room for it.
func (s *Sender) add(p *partition, r *kgo.Record) bool {
	size := recordBytes(r)
	if headerBytes+p.bytes+size > p.limit {
		return false
	}
	p.bytes += size
	s.produce(r)
	return true
}

func (s *Sender) produce(r *kgo.Record) {
	s.unanswered.Add(1)
	s.client.Produce(context.Background(), r, s.onAnswer)
}

func (s *Sender) answered(r *kgo.Record, err error) {
	defer s.unanswered.Done()
	if err == nil {
		s.acked.Add(1)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if id := (partitionID{r.Topic, r.Partition}); s.failed[id].Err == nil {
		s.failed[id] = Failure{r, err}
	}
}

// Flush returns one failure for each partition that had any, and sends nothing after the round that failed. Kafka
// has every record only if there is neither a failure nor an error. An error says that time ran out, and that the
// client was closed to fail what was on its way.
func (s *Sender) Flush() ([]Failure, error) {
	defer s.flushing.Wait()
	err := s.endRound()
	for err == nil && len(s.failed) == 0 && len(s.behind) > 0 {
		if i := slices.IndexFunc(s.behind, (*partition).oversize); i >= 0 {
			err = s.sendGzipped(s.behind[i])
		} else {
			err = s.sendRound()
		}
		s.behind = slices.DeleteFunc(s.behind, func(p *partition) bool { return len(p.waiting) == 0 })
	}
	return slices.Collect(maps.Values(s.failed)), err
}

// Acked counts the records that Kafka has acknowledged.
func (s *Sender) Acked() int { return int(s.acked.Load()) }

func (p *partition) oversize() bool { return BatchSize(p.waiting[0]) > p.limit }

func (s *Sender) sendGzipped(p *partition) (err error) {
	s.client.gzipping(p.limit, func() {
		s.produce(p.waiting[0])
		err = s.endRound()
	})
	p.waiting = p.waiting[1:]
	return err
}

func (s *Sender) sendRound() error {
	for _, p := range s.behind {
		for p.bytes = 0; len(p.waiting) > 0 && s.add(p, p.waiting[0]); {
			p.waiting = p.waiting[1:]
		}
	}
	return s.endRound()
}

func (s *Sender) endRound() error {
	err := s.client.Flush(s.ctx)
	if err != nil {
		s.client.Close()
	}
	s.unanswered.Wait()
	return err
}
