package control

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/offsets"
	"github.com/tarry/tarry/sidecar/internal/registry"
)

const (
	// freshFor is how stale a step's topology may be, and so how long a change waits before it is
	// acknowledged. Together they make it hold everywhere for the messages that are sent afterwards.
	freshFor = 200 * time.Millisecond
	// A registry that cannot be read costs a step stepSyncTimeout, once in every stepSyncRest.
	stepSyncTimeout = 300 * time.Millisecond
	stepSyncRest    = 5 * time.Second

	maxLoggedProblems = 20
)

// A Topology holds the exchanges, queues and bindings that are in force: the file's and the declared ones.
type Topology struct {
	Instance
	file      atomic.Pointer[router.Definitions]
	schedules atomic.Pointer[[]config.Schedule]
	registry  atomic.Pointer[registry.Registry] // nil unless it has been read and is open
	offsets   *offsets.Keeper                   // set before registry

	// changed is called when the sources, the file's topology or the schedules may have changed.
	changed func()
	// reloaded holds at most one signal that the file's queues may have changed.
	reloaded chan struct{}
	// refusedTopics has a key for each topic that Kafka would not create at the last try.
	refusedTopics sync.Map
	// warnedPartitions has a key for each stated number of partitions that has been logged as not applying.
	warnedPartitions sync.Map
	ungrown          atomic.Pointer[[]string]           // what the last try at adding partitions met
	remembered       atomic.Pointer[router.Definitions] // the file whose queues have been recorded
	left             leftTopics
	shares           shareGroups

	// CountPending counts the deployment's messages for a queue, under any of its names. With an error there may be more.
	CountPending func(ctx context.Context, queue string) (int64, error)
	// AwaitsUpgrade reports whether instances of an older release have the shards.
	AwaitsUpgrade func() bool

	building sync.Mutex
	current  atomic.Pointer[view]

	syncing    sync.Mutex
	freshUntil time.Time
	syncEnds   chan struct{} // nil unless one is under way
}

// A view is a state and what it was built from.
type view struct {
	*declared.State
	file     *router.Definitions
	revision int64
	builtAt  time.Time
}

// NewTopology returns the file's alone, until Discover has read the registry.
func NewTopology(in Instance, changed func()) (*Topology, error) {
	file := in.Config.Definitions()
	state, err := declared.Build(file, nil, in.Config.Reserved(), nil)
	t := &Topology{Instance: in, changed: changed, reloaded: make(chan struct{}, 1)}
	t.schedules.Store(&in.Config.Schedules)
	t.file.Store(&file)
	t.current.Store(&view{State: state, file: &file})
	return t, err
}

// File returns what the configuration defines, as last loaded.
func (t *Topology) File() *router.Definitions { return t.file.Load() }

// Schedules returns those of the configuration, as last loaded.
func (t *Topology) Schedules() *[]config.Schedule { return t.schedules.Load() }

// Reloaded signals, to one receiver, that the file's queues may have changed.
func (t *Topology) Reloaded() <-chan struct{} { return t.reloaded }

// Starting reports whether the instance has yet to read its registry, before which its topics may not exist.
func (t *Topology) Starting() bool { return t.Log.Starting() && t.registry.Load() == nil }

// Registry returns nil unless the registry has been read and is open.
func (t *Topology) Registry() *registry.Registry { return t.registry.Load() }

// Current returns the last state that could be built. If there is a later one, that has been reported.
func (t *Topology) Current() *declared.State {
	v, _ := t.latest()
	return v.State
}

// latest builds a new view if the file or the declared items have changed. With an error it returns the
// last good one.
func (t *Topology) latest() (*view, error) {
	t.building.Lock()
	defer t.building.Unlock()
	old, file, reg := t.current.Load(), t.file.Load(), t.registry.Load()
	if reg == nil {
		return old, nil
	}
	// Read before the entries, so that a change in between causes another build.
	revision := declared.Revision(reg.Revision)
	if file == old.file && revision == old.revision {
		return old, nil
	}
	state, err := declared.Build(*file, declared.Entries(reg.List), t.Config.Reserved(), old.State)
	if err != nil {
		err = fmt.Errorf("topic %s: %w", RegistrySpec(t.Config).Name, err)
		t.Log.Failed("reading the topology", err)
		return old, err
	}
	t.logProblems(old.Problems, state.Problems)
	next := &view{State: state, file: file, revision: revision, builtAt: time.Now()}
	t.current.Store(next)
	return next, nil
}

func (t *Topology) logProblems(before, now []string) {
	count := 0
	for _, problem := range now {
		if _, known := slices.BinarySearch(before, problem); known {
			continue
		}
		if count++; count <= maxLoggedProblems {
			t.Log.Warn("a declared item is not in force as written", "problem", problem)
		}
	}
	if count > maxLoggedProblems {
		t.Log.Warn(`more declared items are not in force; see "tarry declare list"`, "count", count-maxLoggedProblems)
	}
}

// AwaitFresh returns once the registry is known to be no more than freshFor behind, or cannot be asked. While it is
// called often it asks ahead, and so does not wait.
func (t *Topology) AwaitFresh(ctx context.Context) {
	reg, began := t.registry.Load(), time.Now()
	t.syncing.Lock()
	left := t.freshUntil.Sub(began)
	if reg != nil && t.syncEnds == nil && left < freshFor/2 {
		t.syncEnds = make(chan struct{})
		go t.syncAhead(ctx, reg, began) // for no longer than stepSyncTimeout
	}
	ends := t.syncEnds
	if t.syncing.Unlock(); left <= 0 && ends != nil {
		<-ends
	}
}

func (t *Topology) syncAhead(ctx context.Context, reg *registry.Registry, began time.Time) {
	brief, cancel := context.WithTimeout(ctx, stepSyncTimeout)
	defer cancel()
	until := began.Add(freshFor)
	if err := reg.Sync(brief); err != nil && ctx.Err() == nil && t.registry.Load() != nil {
		until = time.Now().Add(stepSyncRest)
		t.Log.Warn("cannot check for new declarations; routing by the last known topology", "error", err)
	}
	t.syncing.Lock()
	defer t.syncing.Unlock()
	close(t.syncEnds)
	t.freshUntil, t.syncEnds = until, nil
}
