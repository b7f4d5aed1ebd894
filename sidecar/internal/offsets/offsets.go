// Package offsets sees to it that a queue's group always has committed offsets. A consumer that finds none goes by
// its auto.offset.reset, which in most clients skips all that is waiting.
package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tarry/tarry/internal/kafka/connect"
)

// startMetadata tells an offset that Tarry committed from a consumer's.
const startMetadata = "tarry start"

// A Subscription is a topic that a queue's group reads.
type Subscription struct {
	Group, Topic string
	TopicID      [16]byte
	Partitions   int
	// Foreign is for a topic that is not Tarry's. Whether to read its history is the consumer's choice, so only
	// its empty partitions get a start offset.
	Foreign bool
}

type groupPartition struct {
	group, topic string
	partition    int32
}

// A Keeper is safe for concurrent use.
type Keeper struct {
	client          *kgo.Client
	admin           *kadm.Client
	transactionalID string
	renewEvery      time.Duration

	started sync.Map      // has a key for each Subscription that Start is done with
	busy    chan struct{} // holds a token while Kafka is being asked
	seen    map[groupPartition]sighting
}

// NewKeeper returns a Keeper that must be closed.
func NewKeeper(opts []kgo.Opt, transactionalID string, renewEvery time.Duration) (*Keeper, error) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.OffsetCommit), 4) // the last with a retention time
	// Later versions belong to the protocol in which a transaction begins by itself.
	versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 3)
	versions.SetMaxKeyVersion(int16(kmsg.EndTxn), 3)
	client, err := kgo.NewClient(append(slices.Clip(opts), kgo.MaxVersions(versions))...)
	if err != nil {
		return nil, err
	}
	return &Keeper{
		client: client, admin: kadm.NewClient(client), transactionalID: transactionalID, renewEvery: renewEvery,
		busy: make(chan struct{}, 1),
	}, nil
}

// Close ends the calls that are under way.
func (k *Keeper) Close() { k.client.Close() }

// Start commits the start offset wherever a group has no offset. It asks Kafka only about subscriptions that are
// new to it, and leaves to Keep those that ACLs have refused.
func (k *Keeper) Start(ctx context.Context, subs []Subscription) error {
	subs = slices.DeleteFunc(slices.Clone(subs), func(s Subscription) bool {
		_, done := k.started.Load(s)
		return done
	})
	if len(subs) == 0 {
		return nil
	}
	return k.alone(ctx, func() error {
		_, failed := k.fill(ctx, subs)
		for _, s := range subs {
			if err := failed[s.Group]; err == nil || connect.Refused(err) {
				k.started.Store(s, nil)
			}
		}
		return failed.err()
	})
}

// Keep takes all of the deployment's subscriptions. It does what Start does, and renews offsets that stand still.
func (k *Keeper) Keep(ctx context.Context, subs []Subscription) error {
	return k.alone(ctx, func() error {
		committed, failed := k.fill(ctx, subs)
		maps.Copy(failed, k.renew(ctx, committed))
		return failed.err()
	})
}

func (k *Keeper) alone(ctx context.Context, work func() error) error {
	select {
	case k.busy <- struct{}{}:
		defer func() { <-k.busy }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fill returns the offsets that it found and left as they were.
func (k *Keeper) fill(ctx context.Context, subs []Subscription) (map[groupPartition]kadm.Offset, failures) {
	committed, failed := map[groupPartition]kadm.Offset{}, failures{}
	if len(subs) == 0 {
		return committed, failed
	}
	groups, names := map[string]bool{}, kadm.TopicsSet{}
	for _, s := range subs {
		groups[s.Group] = true
		names.Add(s.Topic)
	}
	fetched := k.admin.FetchManyOffsets(kadm.RequireStable(ctx), slices.Collect(maps.Keys(groups))...)
	// Where some brokers fail, these still have the others' answers.
	starts, startErr := k.admin.ListStartOffsets(ctx, names.Topics()...)
	ends, endErr := k.admin.ListEndOffsets(ctx, names.Topics()...)

	changes := map[string][]change{}
	for _, s := range subs {
		for p := range int32(s.Partitions) {
			at := groupPartition{s.Group, s.Topic, p}
			was, err := lookup(fetched, at)
			start, hasStart := starts.Lookup(s.Topic, p)
			end, hasEnd := ends.Lookup(s.Topic, p)
			switch {
			case errors.Is(err, kerr.UnstableOffsetCommit): // someone is committing one
			case err != nil:
				failed[s.Group] = err
			// A start offset follows the start: out of range, it would be as good as none.
			case was.At >= 0 && (was.Metadata != startMetadata || was.At >= start.Offset):
				committed[at] = was
			case !hasStart || !hasEnd || start.Err != nil || end.Err != nil:
				failed[s.Group] = fmt.Errorf("listing the offsets of %s/%d: %w", s.Topic, p,
					cmp.Or(start.Err, end.Err, startErr, endErr, error(kerr.LeaderNotAvailable)))
			case !s.Foreign || was.At >= 0 || start.Offset == end.Offset:
				to := kadm.Offset{Topic: s.Topic, Partition: p, At: start.Offset, LeaderEpoch: -1, Metadata: startMetadata}
				changes[s.Group] = append(changes[s.Group], change{from: was.At, to: to})
			}
		}
	}
	maps.Copy(failed, k.swap(ctx, changes))
	return committed, failed
}

// lookup returns an offset at -1 if the group has none.
func lookup(fetched kadm.FetchOffsetsResponses, at groupPartition) (kadm.Offset, error) {
	group, answered := fetched[at.group]
	found, ok := group.Fetched.Lookup(at.topic, at.partition)
	switch {
	case !answered:
		return kadm.Offset{}, kerr.CoordinatorNotAvailable
	case group.Err != nil && !errors.Is(group.Err, kerr.GroupIDNotFound):
		return kadm.Offset{}, group.Err
	case !ok:
		return kadm.Offset{At: -1}, nil
	}
	return found.Offset, found.Err
}

// failures are by group.
type failures map[string]error

// err tells of one, so that it stays a line however many queues there are.
func (f failures) err() error {
	if len(f) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(f)))
	which, fix := fmt.Sprintf("group %q", first), ""
	if len(f) > 1 {
		which += fmt.Sprintf(" and %d more", len(f)-1)
	}
	if errors.Is(f[first], kerr.GroupAuthorizationFailed) || errors.Is(f[first], kerr.TopicAuthorizationFailed) {
		fix = "; grant Read on the group and on its queue's topics"
	}
	return fmt.Errorf("a consumer of %s may skip the messages that are waiting when it starts%s: %w", which, fix, f[first])
}
