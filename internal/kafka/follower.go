package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Follower reads one of Tarry's own topics as it grows. It can write to it too: at once, and to the partition that
// a record names.
type Follower struct{ *kgo.Client }

func newFollower(opts []kgo.Opt) (*Follower, error) {
	client, err := kgo.NewClient(append(slices.Clip(opts),
		kgo.ConsumePartitions(nil),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
	)...)
	if err != nil {
		return nil, err
	}
	return &Follower{client}, nil
}

// FollowFromStart is for a topic of one partition.
func FollowFromStart(topic string, opts ...kgo.Opt) (*Follower, error) {
	f, err := newFollower(opts)
	if err == nil {
		f.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}})
	}
	return f, err
}

// FollowFromEnd returns once any record that is written from now on will be read.
func FollowFromEnd(ctx context.Context, topic string, opts ...kgo.Opt) (*Follower, error) {
	f, err := newFollower(opts)
	if err != nil {
		return nil, err
	}
	// Left to the consumer, the end would be looked up later, perhaps after the first record.
	ends, err := kadm.NewClient(f.Client).ListEndOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		f.Close()
		return nil, err
	}
	f.AddConsumePartitions(ends.KOffsets())
	return f, nil
}

// Run visits records until a fetch fails, ctx ends or the follower is closed, and says which. Another call goes on
// from there.
func (f *Follower) Run(ctx context.Context, visit func(*kgo.Record)) error {
	for ctx.Err() == nil {
		fetches := f.PollFetches(ctx)
		if fetches.EachRecord(visit); fetches.Err() != nil {
			return fetches.Err()
		}
	}
	return ctx.Err()
}
