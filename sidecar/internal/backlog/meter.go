// Package backlog finds how many messages each queue's group has left to read, to enforce max_length and
// to show.
//
// End offset minus committed offset is only an upper bound, since every transaction's marker and every
// aborted record takes an offset too. Five messages released one by one fill ten offsets. So offsets
// admit a message while they can, and records are counted before one is refused.
package backlog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/targets"
)

const (
	// countFor ends a round of counting, so that a long count does not leave the group's offsets stale.
	countFor   = 250 * time.Millisecond
	fetchBytes = 1 << 20
)

// Measure returns nil with an error. It counts records only if offsets, with the extra messages, reach the limit,
// and stops counting there, which so bounds its memory.
func Measure(ctx context.Context, client *kgo.Client, asked *targets.Measurement) (*targets.Reading, error) {
	known, ok := asked.Meter.(knownLogs)
	if !ok {
		known = knownLogs{}
		asked.Meter = known
	}
	c, err := takeCensus(ctx, client, offsetsOnly, *asked.Queue)
	if err != nil {
		return nil, err
	}
	logs, err := known.locate(c, asked.Queue)
	if err != nil {
		return nil, err
	}
	r, limit := &targets.Reading{Ends: map[partition]int64{}}, *asked.Queue.MaxLength
	for _, l := range logs {
		r.Ends[l.partition] = l.end
		r.AtLeast += l.count
		r.AtMost += l.count + l.end - l.to
	}
	if r.AtMost+asked.Extra < limit {
		return r, nil
	}
	began := time.Now()
	for _, l := range logs {
		for l.to < l.end && r.AtLeast < limit {
			if r.Unfinished = time.Since(began) > countFor; r.Unfinished {
				return r, nil
			}
			count, to := l.count, l.to
			if err := l.countOn(ctx, client); err != nil {
				return nil, fmt.Errorf("counting the records of %s/%d, which needs Read on the topic: %w", l.Topic, l.Number, err)
			}
			r.AtLeast += l.count - count
			r.AtMost -= (l.to - to) - (l.count - count)
		}
	}
	return r, nil
}

// countOn extends the count by one fetch. A consumer would read ahead, and go on fetching while the queue is idle.
func (l *partitionLog) countOn(ctx context.Context, client *kgo.Client) error {
	resp, err := fetchRequest([]*partitionLog{l}, fetchBytes, fetchBytes).RequestWith(ctx, client.Broker(int(l.leader)))
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return cmp.Or(kerr.ErrorForCode(resp.ErrorCode), kafka.ErrNoRecords)
	}
	return l.extend(&resp.Topics[0].Partitions[0])
}
