// Package driver runs an instance's engines on franz-go, Badger and the clock. It decides nothing: it carries out
// their commands, and tells them what has happened.
package driver

import (
	"context"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/testclock"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/disk"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/targets"
	"github.com/tarry/tarry/sidecar/internal/trouble"
	"github.com/tarry/tarry/wheel"
)

const (
	// stepBytes is shared among an instance's engines, so that more cores take little more memory.
	stepBytes    = 4 << 20
	minStepBytes = 2 << 20
	maxEngines   = 4

	requestTimeout = 15 * time.Second
)

// Engines is how many an instance runs. One keeps two cores busy, with its producer and the collector.
func Engines() int { return min(max(runtime.GOMAXPROCS(0)/2, 1), maxEngines) }

// Control is what an instance knows of its deployment.
type Control interface {
	// Sources returns a snapshot, which does not change.
	Sources() map[string]engine.Source
	RefreshSoon()
	// Topology has, if fresh is set, every change that was acknowledged before the call.
	Topology(ctx context.Context, fresh bool) (t *router.Topology, paused map[string]bool)
	Schedules() *[]config.Schedule
	Distrusted(source shard.TopicID) bool
	Distrust(topic string, source shard.TopicID)
}

// Group is the consumer group that shares out the shards.
type Group interface {
	// Confirm fails if the instance is no longer a member.
	Confirm(ctx context.Context) error
	// Joined reports whether the instance has been let into the group.
	Joined() bool
	// Rebalance has the shards shared out again, by what Copies now says. It does not wait.
	Rebalance()
	NoteOffset(engine.NoteOffset)
	// Offsets has what the shards' owners last noted, for these sources and ids topics or else for all.
	Offsets(ctx context.Context, topics ...string) (map[shard.ID]engine.NoteOffset, error)
}

// Metrics may be called from any goroutine.
type Metrics interface {
	Count(p *shard.Plan, atMs int64)
	Transaction(committed bool)
	Restored(records int)
}

// Options are what a Pool is made with.
type Options struct {
	Config *config.Config
	// Instance starts the transactional ids.
	Instance string
	Engines  int
	Kafka    []kgo.Opt
	Admin    *kgo.Client
	// Now is the clock by which messages are due.
	Now func() time.Time
	// Clock is the test clock that Now follows, or nil.
	Clock *testclock.Clock
	Log   *trouble.Log
	DB    *wheel.DB
	// Users are the goroutines that must end before DB is closed.
	Users   *sync.WaitGroup
	Budget  *wheel.Budget
	Disk    *disk.Watch
	Pacer   *pace.Pacer
	Control Control
	Metrics Metrics
	// Trace, if set, is given the traces of each plan that has committed. It must not wait.
	Trace func(traces []shard.Trace, committedMs int64)
	// Changed is called, from any goroutine, when Shards or Following may have something new.
	Changed func()
}

// A Pool is an instance's engines. It is safe for concurrent use.
type Pool struct {
	Options
	group    Group
	drivers  []*driver
	copies   *copies
	follower *follower
	// progress has how much of each shard's journal its restore has read.
	progress sync.Map

	mu    sync.Mutex
	owned map[shard.ID]bool // nil until the group has been joined
	// driverOf never changes for a shard, so that two engines cannot have one local copy.
	driverOf map[shard.ID]*driver
}

// NewPool returns a pool that does nothing until Run.
func NewPool(o Options) *Pool {
	p := &Pool{Options: o, driverOf: map[shard.ID]*driver{}}
	p.copies, p.follower = &copies{Pool: p}, newFollower(p)
	lengths := targets.NewLengths()
	for i := range o.Engines {
		p.drivers = append(p.drivers, newDriver(p, i, engine.New(engine.Options{
			Config: o.Config, Pacer: o.Pacer.Another(), Lengths: lengths,
			Rand: rand.New(rand.NewPCG(rand.Uint64(), 0)), StepBytes: max(stepBytes/o.Engines, minStepBytes),
		})))
	}
	return p
}

// Run works until ctx ends, and then parks what has been read.
func (p *Pool) Run(ctx context.Context, group Group) {
	p.group = group
	var all sync.WaitGroup
	defer all.Wait()
	all.Go(func() { p.copies.run(ctx) })
	p.Users.Go(func() { p.follower.run(ctx) }) // which may be held up by the disk, and must not delay the hand-over
	for _, d := range p.drivers {
		all.Go(func() { d.run(ctx) })
	}
}

// Assign says which shards the instance owns, in a map that must not change. It returns once no transaction that is
// under way or planned has any other.
func (p *Pool) Assign(owned map[shard.ID]bool) {
	p.mu.Lock()
	shares := map[*driver]map[shard.ID]bool{}
	for _, d := range p.drivers {
		shares[d] = map[shard.ID]bool{}
	}
	for id := range owned {
		if d := p.driverOf[id]; d != nil {
			shares[d][id] = true
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(owned), shard.ID.Compare) {
		if p.driverOf[id] == nil {
			p.driverOf[id] = slices.MinFunc(p.drivers, func(a, b *driver) int { return len(shares[a]) - len(shares[b]) })
			shares[p.driverOf[id]][id] = true
		}
	}
	revoked := slices.ContainsFunc(slices.Collect(maps.Keys(p.owned)), func(id shard.ID) bool { return !owned[id] })
	p.owned = owned
	var left []chan struct{}
	for _, d := range p.drivers {
		done := make(chan struct{})
		left = append(left, done)
		d.post(func() { d.owned, d.leaving = shares[d], append(d.leaving, done); d.follow() })
	}
	p.mu.Unlock()
	for i := 0; i < len(left) && revoked; i++ {
		select {
		case <-left[i]:
		case <-p.drivers[i].stopped:
		}
	}
}

// Wake says that the sources, the topology or the schedules may have changed.
func (p *Pool) Wake() {
	for _, d := range p.drivers {
		d.post(d.follow)
	}
}

func (p *Pool) owns(id shard.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.owned[id]
}

// ownsEveryShard needs no word from other instances: one that takes a shard shuts this one out of its journal.
func (p *Pool) ownsEveryShard(sources map[string]engine.Source) bool {
	total := 0
	for _, source := range sources {
		total += source.JournalPartitions
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.owned) >= total
}
