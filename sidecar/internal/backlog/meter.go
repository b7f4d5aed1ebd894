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
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/targets"
)

const (
	// countFor ends a round of counting, so that a long count does not leave the group's offsets stale.
	countFor   = 250 * time.Millisecond
	fetchBytes = 1 << 20
	// fetchLimitBytes bounds a fetch once it is decompressed.
	fetchLimitBytes = 32 << 20
)

type partition = targets.Partition

// A meter measures one group's lag. It stops counting at the limit, which so bounds its memory.
type meter struct {
	client *kgo.Client
	group  string
	topics []string
	logs   map[partition]*partitionLog
}

type partitionLog struct {
	partition
	topicID kadm.TopicID
	leader  int32
	end     int64 // as a read_committed consumer sees it
	tally
}

// Measure returns nil with an error. It counts records only if offsets, with the extra messages, reach the limit.
func Measure(ctx context.Context, client *kgo.Client, asked *targets.Measurement) (*targets.Reading, error) {
	m, ok := asked.Meter.(*meter)
	if !ok {
		m = &meter{client: client, group: asked.Queue.Group, topics: asked.Queue.Topics()}
		asked.Meter = m
	}
	if err := m.locate(ctx); err != nil {
		return nil, err
	}
	r, limit := &targets.Reading{Ends: map[partition]int64{}}, *asked.Queue.MaxLength
	for at, l := range m.logs {
		r.Ends[at] = l.end
		r.AtLeast += l.count
		r.AtMost += l.count + l.end - l.to
	}
	if r.AtMost+asked.Extra < limit {
		return r, nil
	}
	began := time.Now()
	for _, l := range m.logs {
		for l.to < l.end && r.AtLeast < limit {
			if r.Unfinished = time.Since(began) > countFor; r.Unfinished {
				return r, nil
			}
			count, to := l.count, l.to
			if err := m.count(ctx, l); err != nil {
				return nil, fmt.Errorf("counting the records of %s/%d, which needs Read on the topic: %w", l.Topic, l.Number, err)
			}
			r.AtLeast += l.count - count
			r.AtMost -= (l.to - to) - (l.count - count)
		}
	}
	return r, nil
}

// locate finds the offsets that the group has left on each partition.
func (m *meter) locate(ctx context.Context) error {
	admin := kadm.NewClient(m.client)
	topics, err := admin.ListTopics(ctx, m.topics...)
	if err = cmp.Or(err, topics.Error()); err != nil {
		return fmt.Errorf("describing topics %q: %w", m.topics, err)
	}
	committed, err := admin.FetchOffsets(ctx, m.group)
	if err = cmp.Or(err, committed.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("fetching the offsets of group %q, which needs Describe on the group: %w", m.group, err)
	}
	starts, err := admin.ListStartOffsets(ctx, m.topics...)
	if err = cmp.Or(err, starts.Error()); err != nil {
		return fmt.Errorf("listing the start offsets of %q: %w", m.topics, err)
	}
	ends, err := admin.ListCommittedOffsets(ctx, m.topics...)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return fmt.Errorf("listing the end offsets of %q: %w", m.topics, err)
	}

	logs := map[partition]*partitionLog{}
	for name, topic := range topics {
		for number, detail := range topic.Partitions {
			start, hasStart := starts.Lookup(name, number)
			end, hasEnd := ends.Lookup(name, number)
			if !hasStart || !hasEnd {
				return fmt.Errorf("no broker gave the offsets of %s/%d", name, number)
			}
			from := start.Offset
			if offset, ok := committed.Lookup(name, number); ok {
				from = max(from, offset.At)
			}
			at := partition{Topic: name, Number: number}
			l := m.logs[at]
			if l == nil || l.topicID != topic.ID {
				l = &partitionLog{partition: at, topicID: topic.ID}
			}
			l.leader, l.end = detail.Leader, max(from, end.Offset)
			l.narrow(from, l.end)
			logs[at] = l
		}
	}
	m.logs = logs
	return nil
}

// count extends a tally by one fetch. A consumer would read ahead, and go on fetching while the queue is idle.
func (m *meter) count(ctx context.Context, l *partitionLog) error {
	resp, err := fetchRequest([]*partitionLog{l}, fetchBytes, fetchBytes).RequestWith(ctx, m.client.Broker(int(l.leader)))
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return cmp.Or(kerr.ErrorForCode(resp.ErrorCode), errNoRecords)
	}
	return l.extend(&resp.Topics[0].Partitions[0])
}

// fetchRequest asks, without waiting, for what follows each tally. A broker that runs out of room favours the first.
func fetchRequest(logs []*partitionLog, bytesEach, bytesInAll int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxBytes, req.SessionEpoch = 1, bytesInAll, -1 // read_committed, with no session
	for _, l := range logs {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = l.Number, l.to, bytesEach
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: l.Topic, TopicID: l.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}})
	}
	return req
}

func (l *partitionLog) extend(answer *kmsg.FetchResponseTopicPartition) error {
	opts := kgo.ProcessFetchPartitionOpts{Offset: l.to, IsolationLevel: kgo.ReadCommitted(), Topic: l.Topic, Partition: l.Number}
	fetched, next := kafka.ProcessFetch(opts, answer, fetchLimitBytes)
	if fetched.Err != nil || next <= l.to {
		return cmp.Or(fetched.Err, errNoRecords)
	}
	for _, record := range fetched.Records {
		if record.Offset < l.end {
			l.add(record.Offset)
		}
	}
	l.to = min(next, l.end)
	return nil
}

var errNoRecords = errors.New("the broker returned no records")
