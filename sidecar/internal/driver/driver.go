package driver

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

// stopGrace is how long steps may go on once the instance has been told to stop.
const stopGrace = 3 * time.Second

// A driver runs one engine. Only its own goroutine calls that; the others post functions for it to run.
type driver struct {
	*Pool
	engine   *engine.Engine
	producer *producer
	fetcher  *fetcher
	// lookups is apart from the admin client, since a broker answers a connection's requests in order.
	lookups *kgo.Client
	// writes has what is to be done to the local copies, in order. The engine bounds how much there is.
	writes  chan func()
	workers sync.WaitGroup
	stopped chan struct{}

	bulks   map[*engine.BulkRequest]chan engine.Bulked
	unread  map[gateOf]*unreadFinder
	owned   map[shard.ID]bool
	leaving []chan struct{} // closed once the engine has left the shards that it no longer owns
	report  atomic.Pointer[report]

	settling settling

	wake   alarm
	mu     sync.Mutex
	events []func()
}

func newDriver(p *Pool, number int, e *engine.Engine) *driver {
	d := &driver{Pool: p, engine: e, writes: make(chan func(), 2*engine.MaxUnappliedSteps), stopped: make(chan struct{})}
	d.bulks, d.unread = map[*engine.BulkRequest]chan engine.Bulked{}, map[gateOf]*unreadFinder{}
	d.producer = &producer{Pool: p, prefix: p.Instance + "." + strconv.Itoa(number) + "-", commits: make(chan engine.Commit, 1)}
	d.report.Store(new(report))
	return d
}

func (d *driver) post(event func()) {
	d.mu.Lock()
	d.events = append(d.events, event)
	d.mu.Unlock()
	d.wake.ring()
}

// ask puts a question to Kafka beside the engine, and posts the event that it returns.
func (d *driver) ask(ctx context.Context, timeout time.Duration, question func(context.Context) func()) {
	d.workers.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		d.post(question(ctx))
	})
}

func (d *driver) follow() {
	sources := d.Control.Sources()
	d.Pacer.SetAlone(d.ownsEveryShard(sources))
	d.engine.Own(d.owned, sources)
	d.engine.SetSchedules(d.Control.Schedules())
}

func (d *driver) run(running context.Context) {
	defer close(d.stopped)
	var err, other error
	var own []kgo.Opt
	if d.Clock != nil { // a new shard waits for the fetch under way, and an advance for that shard
		own = append(own, kgo.FetchMaxWait(50*time.Millisecond))
	}
	d.fetcher, err = newFetcher(d.Kafka, fetchLimitBytes/d.Engines, own...)
	if d.lookups, other = kgo.NewClient(d.Kafka...); err != nil || other != nil {
		d.Log.Fail(errors.Join(err, other))
		return
	}
	defer d.fetcher.client.Close()
	defer d.lookups.Close()

	// Steps outlast running, by as long as it takes to finish them.
	ctx, cancel := context.WithCancel(context.WithoutCancel(running))
	defer context.AfterFunc(running, func() {
		d.post(func() { d.engine.Stop(d.Now()) })
		time.AfterFunc(stopGrace, cancel)
	})()
	d.workers.Go(func() { d.producer.run(ctx, d) })
	d.Users.Go(func() { // which may be held up by the disk, and must not delay the hand-over
		for write := range d.writes {
			write()
		}
	})

	for d.follow(); ctx.Err() == nil && !d.engine.Stopped(); {
		woken := d.wake.set(ctx)
		d.wait(woken, d.turn(ctx, running))
	}
	cancel()
	close(d.writes)
	d.workers.Wait()
}

// turn gives the engine what has happened and does what it says. It returns how long it can then be left alone.
func (d *driver) turn(ctx, running context.Context) time.Duration {
	d.mu.Lock()
	events := d.events
	d.events = nil
	d.mu.Unlock()
	d.engine.SetTopology(d.Control.Topology(ctx, false))
	for _, event := range events {
		event()
		d.execute(running)
	}
	idle := d.engine.Tick(d.Now())
	if d.settled() {
		return 0
	}
	wait := d.engine.UntilStep(d.Now())
	if wait <= 0 {
		d.engine.SetTopology(d.Control.Topology(ctx, true))
		d.engine.Step(d.Now())
		d.execute(running)
		idle, wait = d.engine.Tick(d.Now()), d.engine.UntilStep(d.Now())
		if d.settled() {
			return 0
		}
	}
	d.execute(running)
	if d.leaving != nil && !d.engine.Leaving() {
		for _, done := range d.leaving {
			close(done)
		}
		d.leaving = nil
	}
	if d.publish(events != nil); d.engine.Stopped() {
		return 0
	}
	return min(idle, wait)
}

// wait reads the sources until something arrives or the time is up. Behind a backlog it still reads what is there, so
// that an urgent message is seen.
func (d *driver) wait(woken context.Context, wait time.Duration) {
	if d.engine.Full() || d.Disk.Low() || d.engine.Stopping() || d.engine.Finishing() {
		sleep.For(woken, wait)
		return
	}
	var ctx context.Context // nil is franz-go's way of saying not to wait
	if wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(woken, wait)
		defer cancel()
	}
	d.read(d.fetcher.poll(ctx))
}

// execute starts the engine's commands. What has no part in a step ends when running does.
func (d *driver) execute(running context.Context) {
	for _, command := range d.engine.Commands() {
		switch c := command.(type) {
		case engine.Take:
			viewed := make(chan struct{}) // a restore may clear a copy, so any view of it must have its snapshot first
			d.writes <- func() { close(viewed) }
			d.workers.Go(func() {
				select {
				case <-viewed:
				case <-running.Done():
				}
				d.take(running, c)
			})
		case engine.Leave:
			d.copies.free(c.ID)
		case engine.Dropped:
			d.dropped(c)
		case engine.Fetch:
			d.fetcher.add(c.ID, c.Offset)
		case engine.StopFetching:
			d.fetcher.remove(c.ID)
		case engine.Commit:
			if d.Clock != nil {
				d.noteFeeding(c)
			}
			d.producer.commits <- c
		case engine.Count:
			d.count(c)
		case engine.Apply:
			d.writes <- func() { d.apply(c) }
		case engine.LookUp:
			d.ask(running, lookupTimeout, func(ctx context.Context) func() { return d.lookUp(ctx, c) })
		case engine.Measure:
			d.ask(running, measureTimeout, func(ctx context.Context) func() { return d.measure(ctx, c) })
		case engine.FindUnread:
			d.findUnread(running, c)
		case engine.ListEnds:
			d.ask(running, listTimeout, func(ctx context.Context) func() { return d.listEnds(ctx, c) })
		case engine.ListOffsets:
			d.ask(running, listTimeout, func(ctx context.Context) func() { return d.listOffsets(ctx, c) })
		case engine.Survey:
			d.ask(running, listTimeout, func(ctx context.Context) func() { return d.survey(ctx, c) })
		case engine.NoteOffset:
			d.group.NoteOffset(c)
		case engine.Distrust:
			d.Control.Distrust(c.Topic, c.ID)
		case engine.Bulked:
			d.bulked(c)
		case engine.Imported:
			c.Done <- c.Err
		default:
			panic(fmt.Sprintf("the driver does not know the command %T", c))
		}
	}
}

func (d *driver) apply(c engine.Apply) {
	errs := map[shard.ID]error{}
	for _, plan := range c.Plans {
		if err := plan.Apply(); err != nil {
			errs[plan.Shard] = err
		}
	}
	d.post(func() { d.engine.Applied(d.Now(), errs) })
}

func (d *driver) count(c engine.Count) {
	for _, plan := range c.Plans {
		if traces := plan.TakeTraces(); len(traces) > 0 {
			d.Trace(traces, c.AtMs)
		}
		if d.Metrics.Count(plan, c.AtMs); len(plan.Deaths) > 0 && d.Log.Due("dead letter "+string(plan.Deaths[0])) {
			d.Log.Warn("a message became a dead letter; its tarry-error header, in the dead-letter topic of its queue or else of the deployment, says why",
				"reason", plan.Deaths[0], "shard", plan.Shard)
		}
	}
}

func (d *driver) dropped(c engine.Dropped) {
	is := func(causes ...error) bool {
		for _, cause := range causes {
			if errors.Is(c.Err, cause) {
				return true
			}
		}
		return false
	}
	switch {
	case is(errSourceChanged):
		d.Control.RefreshSoon()
	case is(wheel.ErrCorrupt):
		d.Log.Warn("the local copy of a shard is stale or damaged; restoring it from the journal", "shard", c.ID, "error", c.Err)
	case is(errDiskLow, engine.ErrRevoked, engine.ErrStepFailed, ErrNotMember, context.Canceled): // reported elsewhere, or no fault
	default:
		d.Log.Failed("taking a shard", fmt.Errorf("%s: %w", c.ID, c.Err))
	}
}
