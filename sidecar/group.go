package sidecar

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	instanceIDLength = 12
	// The others learn that an instance has left from their next heartbeat.
	heartbeatInterval = 500 * time.Millisecond
)

// A group shares out the journals' partitions through a Kafka consumer group. It decides who should do
// the work; that only one can is up to shard.Plan.Fenced.
type group struct {
	*Sidecar
	client *kgo.Client
	pool   *driver.Pool

	journals map[string]int // subscribed to, with their partition counts

	mu            sync.Mutex
	owned         map[shard.ID]bool // replaced, never changed; nil until the group has been joined
	sourceOffsets map[shard.ID]sourceOffset
}

func (s *Sidecar) joinGroup(ctx context.Context, journals map[string]int, pool *driver.Pool) (g *group, err error) {
	g = &group{Sidecar: s, pool: pool, journals: journals, sourceOffsets: map[shard.ID]sourceOffset{}}
	if err := g.evict(ctx, s.dir.predecessor); err != nil {
		s.log.Debug("the previous instance will leave the group by timing out", "error", err)
	}
	if err := s.dir.sign(s.instance); err != nil {
		return nil, err
	}
	gone := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) { g.change(partitions, false) }
	g.client, err = kgo.NewClient(append(s.opts,
		kgo.ConsumerGroup(s.cfg.Name),
		kgo.ConsumeTopics(slices.Collect(maps.Keys(journals))...),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(s.cfg.Kafka.SessionTimeout),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.RebalanceTimeout(s.cfg.Kafka.SessionTimeout+3*engine.StepTimeout),
		kgo.MetadataMaxAge(max(s.cfg.Kafka.DiscoveryInterval, time.Second)),
		kgo.DisableAutoCommit(),
		kgo.WithHooks(g),
		// This client only holds the membership: with no offsets it fetches nothing.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) { g.change(partitions, true) }),
		kgo.OnPartitionsRevoked(gone),
		kgo.OnPartitionsLost(gone),
	)...)
	return g, err
}

// OnGroupManageError implements kgo.HookGroupManageError.
func (g *group) OnGroupManageError(err error) {
	if !errors.Is(err, context.Canceled) {
		g.log.Failed("joining consumer group "+g.cfg.Name, err)
	}
}

func (g *group) change(partitions map[string][]int32, own bool) {
	g.mu.Lock()
	owned := maps.Clone(g.owned)
	if owned == nil && own {
		owned = map[shard.ID]bool{}
	}
	for journal, numbers := range partitions {
		name, _ := g.cfg.JournalSource(journal)
		for _, p := range numbers {
			if id := (shard.ID{Source: name, Partition: p}); own {
				owned[id] = true
			} else {
				delete(owned, id)
				delete(g.sourceOffsets, id)
			}
		}
	}
	g.owned = owned
	g.mu.Unlock()
	g.pool.Assign(owned)
}

func (g *group) assignment() map[shard.ID]bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.owned
}

func (g *group) subscribe(journals map[string]int) {
	for journal := range g.journals {
		if _, ok := journals[journal]; !ok {
			g.client.PurgeTopicsFromClient(journal)
		}
	}
	for journal, partitions := range journals {
		if had, ok := g.journals[journal]; !ok {
			g.client.AddConsumeTopics(journal)
		} else if had != partitions {
			g.client.ForceMetadataRefresh()
		}
	}
	g.journals = journals
	g.client.PollFetches(nil) //nolint:staticcheck // a nil context drains the errors that the hook has reported
}

func (g *group) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_ = g.commitOffsets(ctx) // the next owner commits them too
	if err := g.client.LeaveGroupContext(ctx); err != nil {
		g.log.Warn("could not leave the group; the shards will move when the session times out", "error", err)
	}
	g.client.Close()
}
