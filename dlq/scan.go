package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

// errEnough ends a scan early, and is no failure.
var errEnough = errors.New("enough")

// A view is a topic as it stood at one moment. Letters that come later are outside it, which is what keeps
// a replay from meeting its own failures.
type view struct {
	Topic
	spans []kafka.Span
	marks *marks
}

// look is for those who change nothing, and so need not fence anyone.
func (t Topic) look(ctx context.Context) (*view, error) {
	client, err := kgo.NewClient(t.Kafka...)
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

// Pinned returns the topic without the letters that come after this call. It is for a replay of several topics, where a
// letter of the first may die again into the next.
func (t Topic) Pinned(ctx context.Context) (Topic, error) {
	v, err := t.look(ctx)
	if err == nil {
		t.pinned = v.spans
	}
	return t, err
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
	spans, err := kafka.Spans(ctx, admin, t.name(), (*kadm.Client).ListCommittedOffsets)
	if err != nil {
		return nil, topicError(t.name(), err)
	}
	for i := range spans {
		if i < len(t.pinned) {
			spans[i].End = min(spans[i].End, t.pinned[i].End)
		}
	}
	return &view{Topic: t, spans: spans, marks: newMarks(t.name(), details[t.name()].ID)}, nil
}

func topicError(topic string, err error) error {
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = ErrNotFound
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}

func (v *view) letter(r *kgo.Record) (Letter, bool) {
	l, ok := v.letterOf(r)
	l.State = v.marks.state(l.Position)
	return l, ok
}

func (v *view) records(ctx context.Context, from Position, visit func(*kgo.Record) error) error {
	for _, s := range v.spans {
		if s.Partition < from.Partition {
			continue
		}
		if s.Partition == from.Partition {
			s.Start = max(s.Start, from.Offset)
		}
		if err := kafka.Scan(ctx, v.Kafka, v.name(), s, visit); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}
