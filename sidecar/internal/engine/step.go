package engine

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/targets"
	"github.com/tarry/tarry/wheel"
)

const (
	// Steps are halved, up to maxShrink times, while they take longer than slowStep. On a cluster that is slow
	// enough, a step of full size would time out for ever.
	slowStep  = StepTimeout / 3
	maxShrink = 6
	// StepTimeout is how long a driver gives a Commit.
	StepTimeout = 10 * time.Second

	// A step releases twice what it parks, since a release is counted with all that its record costs in memory.
	releaseSizes = 2
	// A step loads or cascades only this part of its size, since releases wait for that work.
	advanceParts = 8

	// The disk may fall behind by this many steps' bytes, or this many steps, before releases wait for it.
	maxUnappliedSizes = 3
	MaxUnappliedSteps = 1000
)

// A step is one transaction, for all the shards that have work.
type step struct {
	parts      []part
	commit     Commit
	targets    *targets.Step
	admissions *targets.Admissions
	imports    []chan<- error
	sentAt     time.Time
}

// A part is one shard's.
type part struct {
	*holding
	by   *shard.Shard // which may have been dropped since
	plan *shard.Plan
}

func (p part) current() bool { return p.shard == p.by }

func (e *Engine) stepBytes() int { return max(e.StepBytes>>e.shrink, 1) }

// UntilStep says how long the next step can wait if nothing happens. Tick must come first.
func (e *Engine) UntilStep(now time.Time) time.Duration {
	e.setTime(now)
	full := e.Full()
	switch {
	case e.router == nil, len(e.steps) > 1, e.stopping && !e.parkAt.isSet():
		return maxIdle
	case e.unappliedBytes > maxUnappliedSizes*e.StepBytes || len(e.unapplied) > MaxUnappliedSteps:
		return maxIdle
	case len(e.steps) == 1 && (!e.sending || e.steps[0].commit.Suspects != nil):
		return maxIdle
	// A step that waited out an outage would go by the pauses, windows and TTLs of its start.
	case e.replacing:
		return maxIdle
	// Only a backlog is planned ahead. Otherwise the later a step is planned, the more of what is due it takes along.
	case !e.ready && !full && (len(e.steps) == 0 || !e.steps[0].commit.Backlog):
		return maxIdle
	}
	wakeMs := int64(wheel.Never)
	for _, h := range e.holdings {
		if h.shard != nil {
			wakeMs = min(wakeMs, h.wakeMs)
		}
	}
	wait := min(e.untilMs(wakeMs), e.waiting.until(now))
	if full {
		wait = 0
	} else if e.parkAt.isSet() {
		wait = min(wait, e.parkAt.left(now))
	}
	return max(wait, e.restUntil.left(now))
}

// Step gives every shard that has work its turn. Call it only if UntilStep has nothing left.
func (e *Engine) Step(now time.Time) {
	e.setTime(now)
	e.waiting.lookAt = deadline{}
	e.lookAtWaiting()
	st := &step{targets: e.catalog.Begin(), admissions: e.Lengths.Begin(now)}
	st.commit.Backlog = e.Full()
	park := st.commit.Backlog || e.parkAt.isSet() && e.parkAt.left(now) == 0
	if park {
		e.parkAt = deadline{}
	}
	e.steps = append(e.steps, st)
	e.plan(st, park)
	if s := e.settling; s != nil {
		s.stepped, s.inVain = true, st.parts == nil
	}
	suspects, limits := st.targets.End()
	if e.waiting.lookAt = (deadline{}); st.parts == nil {
		e.steps = e.steps[:len(e.steps)-1]
		st.admissions.Failed(now)
		return
	}

	c := &st.commit
	for _, p := range st.parts {
		limits[p.source.Journal] = e.catalog.Limit(p.source.Journal)
		c.Plans, c.Records = append(c.Plans, p.plan), append(c.Records, p.plan.Journal, c.withoutSuspects(p.plan.Output, suspects))
	}
	if topic := e.Config.HistoryTopic(); e.Config.History.Keep > 0 {
		limits[topic] = e.catalog.Limit(topic)
	}
	c.Limits = limits
	e.send()
}

func (c *Commit) withoutSuspects(records []*kgo.Record, suspects map[string]bool) (rest []*kgo.Record) {
	if suspects == nil {
		return records
	}
	for _, r := range records {
		if suspects[r.Topic] {
			c.Suspects = append(c.Suspects, r)
		} else {
			rest = append(rest, r)
		}
	}
	return rest
}

func (e *Engine) takesHistory() bool {
	return e.Config.History.Keep > 0 && e.catalog.TakesHistory(e.Config.HistoryTopic())
}

// plan shares the step's room among the shards. Their order is random, so none is always last.
func (e *Engine) plan(st *step, park bool) {
	work := shard.Step{
		NowMs: e.nowMs(), AdvanceBytes: max(e.stepBytes()/advanceParts, 1), Park: park,
		Router: e.router, Targets: st.targets, Backlogs: st.admissions, Pacing: e.Pacer, TakesHistory: e.takesHistory(),
	}
	var busy []*holding
	due, sweeping, unparked := 0, 0, false
	for _, h := range e.holdings {
		if h.shard == nil {
			continue
		}
		releases := h.mayLeave || h.wakeMs <= work.NowMs
		parks := h.shard.Active() && (h.shard.Unparked() || h.imports != nil)
		if !releases && (!park || !parks) {
			unparked = unparked || parks
			continue
		}
		if e.catalog.Writable(h.source.Journal, h.id.Partition) != shard.Go {
			e.drop(h, fmt.Errorf("its partition of %s is not taking records", h.source.Journal))
			continue
		}
		if busy = append(busy, h); releases {
			due++
		}
		if h.shard.Sweeping() {
			sweeping++
		}
		if h.mayLeave {
			e.waiting.restUntil = e.after(leaveEvery)
		}
	}
	work.ReleaseBytes = max(releaseSizes*e.stepBytes()/max(due, 1), 1)
	work.SweepBytes = max(e.stepBytes()/max(sweeping, 1), 1)
	e.Rand.Shuffle(len(busy), func(i, j int) { busy[i], busy[j] = busy[j], busy[i] })
	var idle []*shard.Plan
	for _, h := range busy {
		e.Pacer.Turn(h.waits)
		plan, err := h.shard.Plan(work)
		if err != nil {
			e.drop(h, err)
			continue
		}
		if work.AdvanceBytes -= plan.Work.Bytes; len(plan.Journal) > 0 {
			st.parts = append(st.parts, part{h, h.shard, plan})
			h.unapplied++
		} else {
			idle = append(idle, plan)
		}
		if plan.Parked {
			e.parked(h)
		}
		e.followBulks(h)
		unparked = unparked || h.shard.Unparked() || h.imports != nil
		st.commit.Backlog = st.commit.Backlog || h.wakeMs <= work.NowMs && len(plan.Output) > 0
	}
	if !unparked {
		e.parkAt = deadline{}
	}
	if idle != nil {
		e.do(Count{idle, work.NowMs})
	}
}

// Ready says that the producer can take a transaction.
func (e *Engine) Ready(now time.Time) {
	e.setTime(now)
	e.ready, e.replacing = true, false
	e.send()
}

func (e *Engine) send() {
	if e.ready && len(e.steps) > 0 {
		st := e.steps[0]
		e.ready, e.sending, st.sentAt, st.commit.Reconnect = false, true, e.now, e.catalog.TakeChanged()
		e.do(st.commit)
	}
}
