package dlq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

// errEnough ends a scan early, and is no failure.
var errEnough = errors.New("enough")

const (
	idleCheck = 2 * time.Second
	// maxIdle outlasts a transaction that someone left open in front of the records.
	maxIdle = 90 * time.Second
)

// A span is the offsets of one partition from start up to, but without, end.
type span struct {
	partition  int32
	start, end int64
}

// A view is a topic as it stood at one moment. Letters that come later are outside it, which is what keeps
// a replay from meeting its own failures.
type view struct {
	Topic
	spans []span
	marks *marks
}

// look is for those who change nothing, and so need not fence anyone.
func (t Topic) look(ctx context.Context) (*view, error) {
	client, err := t.connect()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	v, err := t.measure(ctx, kadm.NewClient(client))
	if err != nil {
		return nil, err
	}
	return v, v.readMarks(ctx, kadm.NewClient(client))
}

// measure returns a view whose marks are still to be read.
func (t Topic) measure(ctx context.Context, admin *kadm.Client) (*view, error) {
	details, err := admin.ListTopics(ctx, t.name())
	if err == nil {
		err = details.Error()
	}
	if err != nil {
		return nil, topicError(t.name(), err)
	}
	spans, err := spansOf(ctx, admin, t.name(), admin.ListCommittedOffsets)
	return &view{Topic: t, spans: spans, marks: newMarks(t.name(), details[t.name()].ID)}, err
}

type listOffsets func(context.Context, ...string) (kadm.ListedOffsets, error)

func spansOf(ctx context.Context, admin *kadm.Client, topic string, listEnds listOffsets) ([]span, error) {
	var bounds [2]map[int32]kadm.ListedOffset
	for i, list := range []listOffsets{admin.ListStartOffsets, listEnds} {
		listed, err := list(ctx, topic)
		if err == nil {
			err = listed.Error()
		}
		if err != nil {
			return nil, topicError(topic, err)
		}
		bounds[i] = listed[topic]
	}
	spans := make([]span, len(bounds[0]))
	for i := range spans {
		p := int32(i)
		spans[i] = span{p, bounds[0][p].Offset, bounds[1][p].Offset}
	}
	return spans, nil
}

func topicError(topic string, err error) error {
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = ErrNotFound
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}

// letters visits the view's dead letters from a position on. A letter is valid only during its visit.
func (v *view) letters(ctx context.Context, from Position, visit func(*Letter) error) error {
	return v.records(ctx, from, func(r *kgo.Record) error {
		if l, ok := v.letter(r); ok {
			return visit(&l)
		}
		return nil
	})
}

func (v *view) letter(r *kgo.Record) (Letter, bool) {
	l, ok := letterOf(r)
	l.State = v.marks.state(l.Position)
	return l, ok
}

func (v *view) records(ctx context.Context, from Position, visit func(*kgo.Record) error) error {
	for _, s := range v.spans {
		if s.partition < from.Partition {
			continue
		}
		if s.partition == from.Partition {
			s.start = max(s.start, from.Offset)
		}
		if err := v.scan(ctx, v.name(), s, visit); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

const fetchLimitBytes = 16 << 20

// scan visits the committed records of a span, holding a fetch or two at a time.
func (t Topic) scan(ctx context.Context, topic string, s span, visit func(*kgo.Record) error) error {
	if s.start >= s.end {
		return nil
	}
	fetchLimit := kafka.NewFetchLimit(fetchLimitBytes)
	client, err := t.connect(append(fetchLimit.Options(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {s.partition: kgo.NewOffset().At(s.start)}}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a transactional partition ends in a marker
		kgo.FetchMaxWait(250*time.Millisecond),
		kgo.FetchMaxPartitionBytes(1<<20),
	)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for next := s.start; next < s.end; {
		records, err := poll(ctx, client, fetchLimit, topic, s)
		if err != nil {
			return fmt.Errorf("reading %s/%d@%d: %w", topic, s.partition, next, err)
		}
		if len(records) == 0 {
			break
		}
		for _, r := range records {
			if r.Offset >= next && r.Offset < s.end && !r.Attrs.IsControl() {
				if err := visit(r); err != nil {
					return err
				}
			}
			next = max(next, r.Offset+1)
		}
	}
	return nil
}

// poll returns no records only if the rest of the span has been deleted meanwhile.
func poll(ctx context.Context, client *kgo.Client, fetchLimit *kafka.FetchLimit, topic string, s span) ([]*kgo.Record, error) {
	for began := time.Now(); time.Since(began) < maxIdle; {
		wait, cancel := context.WithTimeout(ctx, idleCheck)
		fetches := fetchLimit.Polled(client, client.PollFetches(wait))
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
		starts, err := kadm.NewClient(client).ListStartOffsets(ctx, topic)
		if start, ok := starts.Lookup(topic, s.partition); err == nil && ok && start.Offset >= s.end {
			return nil, nil
		}
	}
	return nil, fmt.Errorf("nothing arrived for %s; the partition is offline, or a transaction on it is still open", maxIdle)
}
