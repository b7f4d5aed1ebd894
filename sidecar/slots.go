package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

// sweepInterval is the least time for which the copy of a shard that has moved away is kept, in case it
// comes back.
const (
	sweepInterval        = 30 * time.Minute
	lowDiskSweepInterval = 5 * time.Second
)

// A slot is a shard that this instance owns, or is still busy with.
type slot struct {
	id     shard.ID
	source source // as it was when the shard was taken

	shard     *shard.Shard       // nil until taken
	noted     sourceOffset       // the last that the group was given
	justTaken bool               // its first probe is still to start
	schedules *[]config.Schedule // those that the shard was last told to keep
	probing   *shard.Shard       // the one that a probe is under way for
	probeMs   int64
	wakeMs    int64
	waits     []pace.Wait // as of the last look at the gates
	reading   bool
	resumeAt  int64 // the source offset to read from, once claimed
	// sourceSeenMs is when the source's end was looked up for this shard. An earlier answer may be of another topic.
	sourceSeenMs int64

	// The last that was known, so that the gauges show an outage as overdue messages and not as none.
	pending, firstDueMs int64

	awaitingPark []chan<- error

	restored   atomic.Int64 // how much of the journal the restore has read, in thousandths
	restoring  bool         // a restore has the local copy, and nothing else may touch it
	distrust   bool
	verifiedAt time.Time // when the local copy was last known to be sound
	failures   int
	retryAt    time.Time
}

// suits reports whether a shard taken under s still fits the source as it is now.
func (s source) suits(now source, partition int32) bool {
	return s.journalID == now.journalID && s.id == now.id && (int(partition) < s.partitions) == (int(partition) < now.partitions)
}

// reconcile makes the slots follow the group's assignment and the sources, and starts what can be taken.
func (e *engine) reconcile(ctx context.Context) {
	owned, sources := e.group.assignment(), e.discovery.sources()
	e.takeBack()
	for id := range owned {
		if e.slots[id] == nil {
			e.slots[id] = &slot{id: id, firstDueMs: wheel.Never}
		}
	}

	e.keepSchedules()

	now, takes := time.Now(), map[shard.ID]*take{}
	e.retryAt = time.Time{}
	for id, s := range e.slots {
		source, known := sources[id.Source]
		if s.shard != nil && (!owned[id] || !s.source.suits(source, id.Partition)) {
			e.drop(s, nil)
		}
		switch {
		case s.shard != nil:
			s.shard.SetPartitions(source.partitions)
		case s.restoring:
		case !owned[id]:
			delete(e.slots, id)
		case known && !now.Before(s.retryAt) && e.catalog.Writable(source.journal, id.Partition):
			s.restoring = true
			takes[id] = &take{id: id, source: source, distrust: s.distrust, verifiedAt: s.verifiedAt, restored: &s.restored}
		default:
			e.retryAt = now.Add(100 * time.Millisecond)
		}
	}
	if len(takes) > 0 {
		r := &restore{Sidecar: e.Sidecar, group: e.group, takes: takes, report: e.restored}
		e.background.Go(func() { r.run(ctx) })
	}
	if since := now.Sub(e.sweptAt); since > sweepInterval || since > lowDiskSweepInterval && e.disk.Low() {
		e.sweep(now)
	}
}

// restored is called from other goroutines.
func (e *engine) restored(t *take) { e.handBack(func() { e.adopt(t) }) }

func (e *engine) adopt(t *take) {
	s := e.slots[t.id]
	s.restoring, s.distrust = false, t.distrust
	if t.shard == nil {
		e.drop(s, t.err)
		return
	}
	s.shard, s.source = t.shard, t.source
	if t.reads() {
		s.resumeAt, s.sourceSeenMs = s.shard.Resume(t.sourceLog, e.now().UnixMilli()), t.sourceLog.AskedMs
	}
	s.look()
}

// claimed starts to read the source of a shard whose first step has committed.
func (e *engine) claimed(s *slot) {
	e.log.Debug("took a shard", "shard", s.id, "pending", s.shard.Pending())
	if s.reading = int(s.id.Partition) < s.source.partitions; s.reading {
		e.intake.add(s.id, s.resumeAt)
	}
	s.justTaken, s.schedules, s.noted, e.unsettled = true, nil, sourceOffset{Position: shard.Position{Offset: -1}}, true
}

// keepSchedules gives the configured schedules to the one shard of the deployment that fires them.
func (e *engine) keepSchedules() {
	s, schedules := e.slots[shard.ID{Source: e.cfg.InboxTopic()}], e.schedules.Load()
	if s == nil || s.shard == nil || !s.shard.Claimed() || s.schedules == schedules {
		return
	}
	if err := s.shard.KeepSchedules(*schedules, e.now().UnixMilli()); err != nil {
		e.drop(s, err)
		return
	}
	s.schedules = schedules
	s.look()
	e.noteUnparked(s)
}

// drop forgets all that a shard had in memory. If it is still owned, it will be taken again.
func (e *engine) drop(s *slot, cause error) {
	if s.reading {
		e.intake.remove(s.id)
	}
	if s.shard != nil {
		s.shard.Close()
		s.verifiedAt = time.Now()
	}
	s.shard, s.reading, e.unsettled = nil, false, true
	s.tell(cmp.Or(cause, errRevoked))
	if cause == nil {
		return
	}
	s.failures++
	s.retryAt = time.Now().Add(backoff(s.failures))
	switch {
	case errors.Is(cause, errSourceChanged):
		e.discovery.refreshSoon()
	case errors.Is(cause, wheel.ErrCorrupt) && !needsAPerson(cause):
		s.distrust = true
		e.log.Warn("the local copy of a shard is stale or damaged; restoring it from the journal", "shard", s.id, "error", cause)
	case errors.Is(cause, errDiskLow): // which has been reported
	case errors.Is(cause, errRevoked), errors.Is(cause, errNotMember), errors.Is(cause, errStepFailed), errors.Is(cause, context.Canceled):
	default:
		e.trouble("taking a shard", fmt.Errorf("%s: %w", s.id, cause))
	}
}

// sweep deletes the local copies that no slot has used since the sweep before.
func (e *engine) sweep(now time.Time) {
	names, err := e.dir.db.Spaces()
	if err != nil {
		e.trouble("listing the local copies", err)
	}
	unused := map[shard.ID]bool{}
	for _, name := range names {
		id, ok := shard.ParseID(name)
		if !ok || e.slots[id] != nil {
			continue
		}
		if unused[id] = true; e.unused[id] {
			e.slots[id] = &slot{id: id, firstDueMs: wheel.Never, restoring: true}
			e.background.Go(func() { e.restored(&take{id: id, err: e.dir.db.Space(name).Clear()}) })
		}
	}
	e.unused, e.sweptAt = unused, now
}
