package sidecar

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/declared"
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

// A topology holds the exchanges, queues and bindings that are in force: the file's and the declared ones.
type topology struct {
	sidecar  *Sidecar
	file     atomic.Pointer[router.Definitions]
	registry atomic.Pointer[registry.Registry] // nil unless it has been read and is open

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

func newTopology(s *Sidecar) (*topology, error) {
	file := s.cfg.Definitions()
	state, err := declared.Build(file, nil, s.cfg.Reserved(), nil)
	t := &topology{sidecar: s}
	t.file.Store(&file)
	t.current.Store(&view{State: state, file: &file})
	return t, err
}

// latest builds a new view if the file or the declared items have changed. With an error it returns the
// last good one.
func (t *topology) latest() (*view, error) {
	t.building.Lock()
	defer t.building.Unlock()
	old, file, reg := t.current.Load(), t.file.Load(), t.registry.Load()
	if reg == nil {
		return old, nil
	}
	// Read before the entries, so that a change in between causes another build.
	revision := reg.Revision(declared.Prefix)
	if file == old.file && revision == old.revision {
		return old, nil
	}
	state, err := declared.Build(*file, reg.List(declared.Prefix), t.sidecar.cfg.Reserved(), old.State)
	if err != nil {
		err = fmt.Errorf("topic %s: %w", t.sidecar.registrySpec().name, err)
		t.sidecar.log.Failed("reading the topology", err)
		return old, err
	}
	t.logProblems(old.Problems, state.Problems)
	next := &view{State: state, file: file, revision: revision, builtAt: time.Now()}
	t.current.Store(next)
	return next, nil
}

func (t *topology) logProblems(before, now []string) {
	count := 0
	for _, problem := range now {
		if _, known := slices.BinarySearch(before, problem); known {
			continue
		}
		if count++; count <= maxLoggedProblems {
			t.sidecar.log.Warn("a declared item is not in force as written", "problem", problem)
		}
	}
	if count > maxLoggedProblems {
		t.sidecar.log.Warn(`more declared items are not in force; see "tarry declare list"`, "count", count-maxLoggedProblems)
	}
}

// awaitFresh returns once the registry is known to be no more than freshFor behind, or cannot be asked. While it is
// called often it asks ahead, and so does not wait.
func (t *topology) awaitFresh(ctx context.Context) {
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

func (t *topology) syncAhead(ctx context.Context, reg *registry.Registry, began time.Time) {
	brief, cancel := context.WithTimeout(ctx, stepSyncTimeout)
	defer cancel()
	until := began.Add(freshFor)
	if err := reg.Sync(brief); err != nil && ctx.Err() == nil && t.registry.Load() != nil {
		until = time.Now().Add(stepSyncRest)
		t.sidecar.log.Warn("cannot check for new declarations; routing by the last known topology", "error", err)
	}
	t.syncing.Lock()
	defer t.syncing.Unlock()
	close(t.syncEnds)
	t.freshUntil, t.syncEnds = until, nil
}
