package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Reader reads given partitions as they were committed, within a FetchLimit. It is also handed transactions'
// markers, so that it can tell when it is at the end.
type Reader struct {
	*kgo.Client
	limit *FetchLimit
}

// NewReader returns a reader that holds about mostBytes. Its own options override the usual ones, and those the
// cluster's.
func NewReader(cluster []kgo.Opt, mostBytes int, own ...kgo.Opt) (*Reader, error) {
	limit := NewFetchLimit(mostBytes)
	client, err := kgo.NewClient(slices.Concat(cluster, limit.Options(), []kgo.Opt{
		kgo.ConsumePartitions(nil),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // the last offset of a transactional topic is a marker
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(500 * time.Millisecond), // a partition that is added waits for the fetch under way
		kgo.FetchMaxBytes(4 << 20),
		kgo.FetchMaxPartitionBytes(1 << 20),
	}, own)...)
	if err != nil {
		return nil, err
	}
	return &Reader{client, limit}, nil
}

// Poll takes the place of PollRecords. With 0 it returns all that has been fetched.
func (r *Reader) Poll(ctx context.Context, mostRecords int) kgo.Fetches {
	return r.limit.Polled(r.Client, r.PollRecords(ctx, mostRecords))
}

// A Span is the offsets of one partition from Start up to, but without, End.
type Span struct {
	Partition  int32
	Start, End int64
}

// ListEnds is kadm's ListEndOffsets or ListCommittedOffsets.
type ListEnds func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)

// Spans returns what each partition of a topic holds, in their order.
func Spans(ctx context.Context, admin *kadm.Client, topic string, listEnds ListEnds) ([]Span, error) {
	starts, err := admin.ListStartOffsets(ctx, topic)
	if err = errors.Join(err, starts.Error()); err != nil {
		return nil, err
	}
	ends, err := listEnds(admin, ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return nil, err
	}
	spans := make([]Span, len(ends[topic]))
	for p := range int32(len(spans)) {
		spans[p] = Span{p, starts[topic][p].Offset, ends[topic][p].Offset}
	}
	return spans, nil
}

const (
	scanBytes = 16 << 20
	idleCheck = 2 * time.Second
	// maxIdle outlasts a transaction that someone left open in front of the records.
	maxIdle = 90 * time.Second
)

// Scan visits the committed records that are left of a span, holding a fetch or two at a time. It ends at visit's
// first error, and returns that as it is.
func Scan(ctx context.Context, cluster []kgo.Opt, topic string, s Span, visit func(*kgo.Record) error) error {
	if s.Start >= s.End {
		return nil
	}
	reader, err := NewReader(cluster, scanBytes,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {s.Partition: kgo.NewOffset().At(s.Start)}}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxWait(250*time.Millisecond),
	)
	if err != nil {
		return err
	}
	defer reader.Close()
	for next := s.Start; next < s.End; {
		records, err := reader.awaitRecords(ctx, topic, s)
		if err != nil {
			return fmt.Errorf("reading %s/%d@%d: %w", topic, s.Partition, next, err)
		}
		if len(records) == 0 {
			break
		}
		for _, r := range records {
			if r.Offset >= next && r.Offset < s.End && !r.Attrs.IsControl() {
				if err := visit(r); err != nil {
					return err
				}
			}
			next = max(next, r.Offset+1)
		}
	}
	return nil
}

// awaitRecords returns none only if the rest of the span has been deleted meanwhile.
func (r *Reader) awaitRecords(ctx context.Context, topic string, s Span) ([]*kgo.Record, error) {
	for began := time.Now(); time.Since(began) < maxIdle; {
		wait, cancel := context.WithTimeout(ctx, idleCheck)
		fetches := r.Poll(wait, 0)
		cancel()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := fetches.Err(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
		if records := fetches.Records(); len(records) > 0 {
			return records, nil
		}
		starts, err := kadm.NewClient(r.Client).ListStartOffsets(ctx, topic)
		if start, ok := starts.Lookup(topic, s.Partition); err == nil && ok && start.Offset >= s.End {
			return nil, nil
		}
	}
	return nil, fmt.Errorf("nothing arrived for %s; the partition is offline, or a transaction on it is still open", maxIdle)
}
