// Package engine decides all that is done for a set of shards: when to take a step, what goes in it, and what follows
// from its outcome. It does no I/O, starts no goroutine and never waits. Events are its methods, each of which is told
// the time, and what it wants done or wants to know comes out of Commands. Reading the shards' local copies is the
// one call that it makes.
//
// A driver's loop is:
//
//	e.Read(...), e.Ended(...) and so on   // whatever has happened
//	idle := e.Tick(now)                   // how long it can do without another
//	if e.UntilStep(now) <= 0 { e.Step(now) }
//	for _, c := range e.Commands() { ... }
//
// Up to three steps overlap: one is planned while the one before commits, and earlier ones are applied to the
// local copies.
package engine

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/targets"
)

// maxIdle is how soon the engine notices that the wall clock has jumped.
const maxIdle = time.Second

// Options are what an engine is made with. An instance's engines share Lengths, and have Pacers of one family.
type Options struct {
	Config  *config.Config
	Pacer   *pace.Pacer
	Lengths *targets.Lengths
	Rand    *rand.Rand
	// StepBytes is what a step may park, and sets what it may release. So it bounds the engine's memory, and how long
	// an urgent message can be kept waiting behind others.
	StepBytes int
}

// A Source is a journal, and the topic that feeds it if that still exists.
type Source struct {
	Journal           string
	JournalID         shard.TopicID
	JournalPartitions int
	// IDs is the topic through which the shards reach each other. It has at least the journal's partitions.
	IDs   string
	IDsID shard.TopicID
	// Homes is how many of the shards ids are spread over. It never changes, so added partitions move no id.
	Homes int

	ID         shard.TopicID
	Partitions int // 0 if there is nothing to read
	// Start has where to begin each partition that is not read from its beginning.
	Start []int64
	// Removed has the last settings of a source that is no longer configured, which is read for its operations only.
	Removed *config.Source
}

// Reads reports whether a shard has a source partition.
func (s Source) Reads(partition int32) bool { return int(partition) < s.Partitions }

// suits reports whether a shard taken under s still fits the source as it is now.
func (s Source) suits(now Source, partition int32) bool {
	return s.JournalID == now.JournalID && s.IDsID == now.IDsID && s.Homes == now.Homes && s.ID == now.ID && s.Reads(partition) == now.Reads(partition)
}

// An Engine is for one goroutine.
type Engine struct {
	Options
	now      time.Time
	commands []Command

	owned     map[shard.ID]bool
	sources   map[string]Source
	homes     map[string]int
	schedules *[]config.Schedule
	router    *router.Router
	paused    map[string]bool
	catalog   *targets.Catalog

	holdings  []*holding // in the order of their ids
	unsettled bool       // they may not follow the assignment, the sources or the schedules
	retryAt   deadline

	steps          []*step // planned and not ended; the first has been sent if sending
	sending        bool
	ready          bool    // the producer is, for a transaction
	replacing      bool    // it has failed, and the next may be long in coming
	unapplied      []*step // committed, oldest first
	unappliedBytes int
	stopping       bool

	parkAt    deadline // when what has been read must be parked
	restUntil deadline // no step starts before this
	shrink    int      // how often the size of a step is halved
	failures  int      // of steps, in a row

	waiting  waiting
	ends     ends
	unread   unread
	watches  map[string]*watch // by source
	removals removals
	settling *settling // nil except while the test clock is advanced
}

// New returns an engine that has no shards, and needs a topology before its first step.
func New(o Options) *Engine {
	return &Engine{
		Options: o, catalog: targets.NewCatalog(o.Config.Kafka.DiscoveryInterval),
		ends: ends{listing: map[string]bool{}}, watches: map[string]*watch{}, unread: unread{asking: map[unreadOf]bool{}},
	}
}

func (e *Engine) setTime(now time.Time) {
	e.now = now
	e.catalog.SetTime(now)
}

func (e *Engine) nowMs() int64 { return e.now.UnixMilli() }

// A deadline is a wait that has begun, or the zero value for none. It also ends if the clock goes back past its start.
type deadline struct{ from, at time.Time }

func (e *Engine) after(wait time.Duration) deadline { return deadline{e.now, e.now.Add(wait)} }

func (d deadline) isSet() bool { return !d.at.IsZero() }

// left is 0 for one that is not set.
func (d deadline) left(now time.Time) time.Duration {
	if !d.isSet() || now.Before(d.from) {
		return 0
	}
	return max(d.at.Sub(now), 0)
}

// untilMs is how long it is until a due time, if that is less than maxIdle.
func (e *Engine) untilMs(ms int64) time.Duration {
	if nowMs := e.nowMs(); ms < nowMs+maxIdle.Milliseconds() {
		return time.UnixMilli(max(ms, nowMs)).Sub(e.now)
	}
	return maxIdle
}

func (e *Engine) do(c Command) { e.commands = append(e.commands, c) }

// Commands returns what has been asked for since the last call, to be started in order.
func (e *Engine) Commands() []Command {
	commands := e.commands
	e.commands = nil
	return commands
}

// Own says which shards the engine has, and what their sources now are. Neither map may change afterwards.
func (e *Engine) Own(owned map[shard.ID]bool, sources map[string]Source) {
	e.owned, e.sources, e.unsettled = owned, sources, true
	e.homes, e.removals.any = map[string]int{}, false
	for name, source := range sources {
		e.homes[name], e.removals.any = source.Homes, e.removals.any || source.Removed != nil
	}
}

// SetSchedules gives the file's schedules, as a new pointer whenever they change.
func (e *Engine) SetSchedules(schedules *[]config.Schedule) {
	e.unsettled, e.schedules = e.unsettled || schedules != e.schedules, schedules
}

// SetTopology gives what the following reads and steps go by.
func (e *Engine) SetTopology(t *router.Topology, paused map[string]bool) {
	if e.paused = paused; e.router == nil || e.router.Topology != t {
		e.router, e.waiting.lookAt = t.NewRouter(), deadline{}
		for _, h := range e.holdings {
			if h.active() && h.shard.PoliciesChanged(t) {
				h.wakeMs = 0
			}
		}
	}
}

// Tick does all that is due other than a step, and returns how long that can then be left.
func (e *Engine) Tick(now time.Time) (idle time.Duration) {
	if e.setTime(now); e.settling != nil {
		e.hurry()
	}
	if e.unsettled || e.retryAt.isSet() && e.retryAt.left(now) == 0 {
		e.reconcile()
	}
	if idle = min(e.lookAtWaiting(), e.followRemoved(), e.askForEnds(), e.askForSurveys(), e.askForUnread(), e.askForFacts()); e.retryAt.isSet() {
		idle = min(idle, e.retryAt.left(now))
	}
	if e.unsettled {
		return 0
	}
	return idle
}

// Stop has the engine park what it has read, so that it is safe even if its source now goes, and take no other step.
func (e *Engine) Stop(now time.Time) {
	if e.setTime(now); e.parkAt.isSet() {
		e.parkAt = e.after(0)
	}
	e.stopping = true
}

// Stopping reports whether Stop has been called.
func (e *Engine) Stopping() bool { return e.stopping }

// Stopped reports whether, since Stop, nothing is left to commit.
func (e *Engine) Stopped() bool {
	return e.stopping && !e.parkAt.isSet() && len(e.steps) == 0
}

// Leaving reports whether a step that has not ended writes to a shard that is no longer owned. That shard's next
// owner would fence it, and so abort the others' part.
func (e *Engine) Leaving() bool {
	return slices.ContainsFunc(e.steps, func(st *step) bool {
		return slices.ContainsFunc(st.parts, func(p part) bool { return !e.owned[p.id] })
	})
}
