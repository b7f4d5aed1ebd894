package sidecar

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/backlog"
	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

const (
	// Records that are not due wait for a step until there are this many bytes of them, or this long:
	// larger steps make larger chunks and fewer transactions.
	parkBytes = 8 << 20
	parkAfter = 250 * time.Millisecond

	// maxSleep is how soon the engine notices that the wall clock has jumped.
	maxSleep = time.Second
	// stopGrace is how long a step may go on once the instance has been told to stop.
	stopGrace = 3 * time.Second
)

// The engine is the one goroutine that owns this instance's shards. It reads their sources, and whenever
// any of them has work takes a step for them all, in one transaction.
type engine struct {
	*Sidecar
	discovery *discovery
	group     *group
	catalog   *topics.Catalog
	router    *router.Router
	backlogs  *backlog.Keeper
	pacer     *pace.Pacer
	intake    *intake
	producer  *producer
	wake      *alarm

	timestamps *timestamps

	slots     map[shard.ID]*slot
	unsettled bool      // a shard was dropped since the last reconcile
	retryAt   time.Time // when a slot that could not be taken is looked at again
	unused    map[shard.ID]bool
	announced int64 // how many shards the log last told of
	sweptAt   time.Time

	parkAt    time.Time // when what has been read must be parked; zero if there is nothing
	shrink    int       // how often the size of a step is halved
	restUntil time.Time // no step starts before this
	gatesAt   time.Time // when a step last served waiting messages

	reports atomic.Pointer[[]slotReport]

	background sync.WaitGroup
	finishedMu sync.Mutex
	finished   []func()
}

func (s *Sidecar) newEngine(d *discovery, g *group, catalog *topics.Catalog, wake *alarm) (*engine, error) {
	s.metrics.watch(catalog)
	intake, err := newIntake(s.opts)
	return &engine{
		Sidecar: s, discovery: d, group: g, catalog: catalog, intake: intake, wake: wake,
		producer: &producer{instance: s.instance, opts: s.opts, batchBytes: catalog.BatchBytes},
		backlogs: backlog.NewKeeper(s.admin, s.queueTrouble),
		pacer:    pace.New(), timestamps: newTimestamps(d, g),
		slots: map[shard.ID]*slot{}, sweptAt: time.Now(),
	}, err
}

// queueTrouble never ends a starting instance, as trouble may: one queue's ACLs must not stop the others.
func (s *Sidecar) queueTrouble(what string, err error) {
	if s.complaints.allow(what) {
		s.log.Warn(what+" failed; its messages wait", "error", err)
	}
}

func (e *engine) run(ctx context.Context) {
	stepping, cutShort := context.WithCancel(context.WithoutCancel(ctx))
	defer cutShort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cutShort) })()
	e.producer.orphaned = func(id string) { e.background.Go(func() { e.endOrphan(ctx, id) }) }

	woken := e.wake.set(ctx)
	for e.unsettled = true; ctx.Err() == nil; {
		e.group.working.Lock()
		e.takeSightings()
		if woken.Err() != nil || e.unsettled || !e.retryAt.IsZero() && time.Now().After(e.retryAt) {
			woken = e.wake.set(ctx)
			e.beginStep()
			e.reconcile(ctx)
			e.unsettled = false
			e.publish()
		}
		if wait, park := e.untilStep(); wait <= 0 {
			e.step(stepping, park)
			e.publish()
		}
		e.group.working.Unlock()
		e.wait(woken, e.startProbes(ctx))
	}

	e.group.working.Lock()
	if !e.parkAt.IsZero() && e.producer.client != nil {
		e.step(stepping, true) // what has been read stays safe even if its source now goes
	}
	e.group.working.Unlock()
	e.close()
}

// handBack is how background work ends: with a function for the engine's goroutine to run.
func (e *engine) handBack(finish func()) {
	e.finishedMu.Lock()
	e.finished = append(e.finished, finish)
	e.finishedMu.Unlock()
	e.wake.ring()
}

func (e *engine) takeBack() {
	e.finishedMu.Lock()
	finished := e.finished
	e.finished = nil
	e.finishedMu.Unlock()
	for _, finish := range finished {
		finish()
	}
}

// untilStep says how long the next step can wait, and whether it should park what has been read.
func (e *engine) untilStep() (wait time.Duration, park bool) {
	wakeMs := int64(wheel.Never)
	for _, s := range e.slots {
		if s.shard != nil {
			wakeMs = min(wakeMs, s.wakeMs)
		}
	}
	now := e.now()
	wait = maxSleep
	if nowMs := now.UnixMilli(); wakeMs < nowMs+maxSleep.Milliseconds() {
		wait = time.UnixMilli(max(wakeMs, nowMs)).Sub(now)
	}
	wait = min(wait, e.untilGates())
	if e.stagedBytes() >= parkBytes>>e.shrink {
		wait, park = 0, true
	} else if !e.parkAt.IsZero() {
		left := time.Until(e.parkAt)
		wait, park = min(wait, left), left <= 0
	}
	return max(wait, time.Until(e.restUntil)), park
}

func (e *engine) stagedBytes() (bytes int) {
	for _, s := range e.slots {
		if s.shard != nil {
			bytes += s.shard.StagedBytes()
		}
	}
	return bytes
}

func (e *engine) noteUnparked(s *slot) {
	if e.parkAt.IsZero() && s.shard.Unparked() {
		e.parkAt = time.Now().Add(parkAfter)
	}
}

// wait reads the sources until something arrives, the next step is due, or the engine is woken. Behind a
// backlog it still reads what is there, so that an urgent message is seen.
func (e *engine) wait(woken context.Context, probeMs int64) {
	wait, _ := e.untilStep()
	if probeMs != wheel.Never {
		wait = min(wait, time.UnixMilli(probeMs).Sub(e.now()))
	}
	if !e.retryAt.IsZero() {
		wait = min(wait, time.Until(e.retryAt))
	}
	if e.unsettled {
		wait = 0
	}
	if e.stagedBytes() >= parkBytes>>e.shrink || e.disk.Low() {
		sleep.For(woken, wait)
		return
	}
	ctx, cancel := context.WithTimeout(woken, wait)
	defer cancel()
	e.ingest(ctx, wait > 0)
}

// publish updates the gauges, the reports and readiness.
func (e *engine) publish() {
	var active, restoring, pending int64
	firstDueMs := int64(wheel.Never)
	owned := e.group.assignment()
	reports := make([]slotReport, 0, len(owned))
	for id := range owned {
		s := e.slots[id]
		if s == nil || s.shard == nil || !s.shard.Claimed() {
			restoring++
			if s != nil {
				pending, firstDueMs = pending+s.pending, min(firstDueMs, s.firstDueMs)
				reports = append(reports, s.report(false))
			}
			continue
		}
		s.pending, s.firstDueMs = s.shard.Pending(), s.shard.FirstDueMs()
		active, pending, firstDueMs = active+1, pending+s.pending, min(firstDueMs, s.firstDueMs)
		reports = append(reports, s.report(true))
	}
	e.reports.Store(&reports)
	e.metrics.active.Set(float64(active))
	e.metrics.restoring.Set(float64(restoring))
	e.metrics.pending.Set(float64(pending))
	e.metrics.firstDueMs.Store(firstDueMs)
	switch {
	case owned == nil || restoring > 0:
		return
	case !e.isReady():
		close(e.ready)
		e.log.Info("ready", "shards", active, "pending", pending)
	case active != e.announced:
		e.log.Info("shards have moved", "shards", active, "pending", pending)
	}
	e.announced = active
}

func (e *engine) close() {
	e.timestamps.flush()
	e.background.Wait()
	e.backlogs.Close()
	e.producer.close()
	e.intake.client.Close()
}
