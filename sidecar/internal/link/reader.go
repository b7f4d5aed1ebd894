package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

const (
	// fetchWait is how long a partition that is added or resumed can wait for the fetch under way.
	fetchWait = 250 * time.Millisecond
	// bufferBytes is shared among the partitions. One that has its share waiting is not fetched.
	bufferBytes         = 8 << 20
	fetchLimitBytes     = 2 * bufferBytes
	recordOverheadBytes = 200
)

// A partition is one that a transfer reads.
type partition struct {
	topic   string
	topicID [16]byte
	number  int32
	lane    int    // the topic's place among the source's
	next    *int64 // in the position

	waiting []*kgo.Record // fetched, and not yet taken
	bytes   int
	paused  bool
}

func sizeOf(r *kgo.Record) int {
	size := recordOverheadBytes + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// pop moves the position past the first waiting record, and returns its size.
func (p *partition) pop() int {
	size := sizeOf(p.waiting[0])
	*p.next, p.bytes = p.waiting[0].Offset+1, p.bytes-size
	p.waiting[0], p.waiting = nil, p.waiting[1:]
	return size
}

func (p *partition) asMap() map[string][]int32 { return map[string][]int32{p.topic: {p.number}} }

// A reader keeps a bounded number of each partition's records at hand.
type reader struct {
	client     *kafka.Reader
	partitions []*partition
	shareBytes int
	// ends is set if there is a delay. Each timestamp is then replaced by the time from which that counts.
	ends *ends
}

func newReader(opts []kgo.Opt, partitions int, ends *ends) (*reader, error) {
	share := min(max(bufferBytes/max(partitions, 1), 32<<10), 1<<20)
	client, err := kafka.NewReader(opts, fetchLimitBytes, kgo.FetchMaxWait(fetchWait), kgo.FetchMaxBytes(bufferBytes/2), kgo.FetchMaxPartitionBytes(int32(share)))
	if err != nil {
		return nil, err
	}
	return &reader{client: client, shareBytes: share, ends: ends}, nil
}

func (r *reader) find(topic string, number int32) *partition {
	if i := slices.IndexFunc(r.partitions, func(p *partition) bool { return p.number == number && p.topic == topic }); i >= 0 {
		return r.partitions[i]
	}
	return nil
}

func (r *reader) add(p *partition) {
	r.partitions = append(r.partitions, p)
	r.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: {p.number: kgo.NewOffset().At(*p.next)}})
}

func (r *reader) remove(p *partition) {
	r.partitions = slices.DeleteFunc(r.partitions, func(other *partition) bool { return other == p })
	r.client.RemoveConsumePartitions(p.asMap())
	r.client.ResumeFetchPartitions(p.asMap())
}

// poll waits up to so long for records.
func (r *reader) poll(ctx context.Context, wait time.Duration) (err error) {
	for _, p := range r.partitions {
		if full := p.bytes >= r.shareBytes; full && !p.paused {
			r.client.PauseFetchPartitions(p.asMap())
			p.paused = true
		} else if !full && p.paused {
			r.client.ResumeFetchPartitions(p.asMap())
			p.paused = false
		}
	}
	ctx, cancel := context.WithTimeout(ctx, max(wait, time.Millisecond))
	defer cancel()
	fetches := r.client.Poll(ctx, 0)
	now := time.Now()
	fetches.EachTopic(func(topic kgo.FetchTopic) {
		for _, fetched := range topic.Partitions {
			p := r.find(topic.Topic, fetched.Partition)
			switch {
			case fetched.Err != nil && !errors.Is(fetched.Err, ctx.Err()):
				err = fmt.Errorf("reading topic %s: %w", topic.Topic, fetched.Err)
			case p == nil:
			case topic.TopicID != p.topicID && topic.TopicID != [16]byte{}:
				err = fmt.Errorf("topic %s was deleted and created again", topic.Topic)
			default:
				r.receive(p, fetched.Records, now)
			}
		}
	})
	return err
}

func (r *reader) receive(p *partition, records []*kgo.Record, now time.Time) {
	for _, record := range records {
		if r.ends != nil {
			record.Timestamp = r.ends.sentAt(record, now)
		} else if record.Timestamp.UnixMilli() <= 0 {
			record.Timestamp = now
		}
		p.bytes += sizeOf(record)
	}
	p.waiting = append(p.waiting, records...)
}
