package sidecar

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// A step's size bounds its memory, and how long an urgent message can be kept waiting behind it.
	stepReleaseBytes = 8 << 20
	stepAdvanceBytes = 4 << 20

	stepTimeout = 10 * time.Second
	// Steps are halved, up to maxShrink times, while they take longer than slowStep. On a cluster that is slow
	// enough, a step of full size would time out for ever.
	slowStep  = stepTimeout / 3
	maxShrink = 6

	// The rest after a commit is about what Kafka needs to write its markers.
	rest         = 2 * time.Millisecond
	restPerShard = 100 * time.Microsecond
)

var errStepFailed = errors.New("the step's transaction failed")

type planned struct {
	*slot
	plan *shard.Plan
}

// beginStep takes up what has been learnt about topics.
func (e *engine) beginStep() {
	if e.catalog.BeginStep(time.Now()) {
		e.producer.close()
	}
}

func (e *engine) followTopology(ctx context.Context) {
	v := e.topology.forStep(ctx)
	if e.router == nil || e.router.Topology != v.Topology {
		e.router = v.Topology.NewRouter()
	}
	e.lookAtGates(v)
}

// step gives every shard that has work its turn, and commits the result.
func (e *engine) step(ctx context.Context, park bool) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	e.beginStep()
	if err := e.producer.open(ctx); err != nil {
		e.trouble("starting a transactional producer", err)
		e.restUntil = time.Now().Add(backoff(e.producer.failures))
		return
	}

	e.followTopology(ctx)
	e.backlogs.BeginStep(e.router.Topology)
	began := time.Now()
	e.producer.awaitMarkers(ctx)
	txn := e.producer.begin(ctx)
	plans := e.plan(park, txn)
	err := txn.commit(plans)
	if time.Since(began) > slowStep {
		e.shrink = min(e.shrink+1, maxShrink)
	} else if err == nil {
		e.shrink = max(e.shrink-1, 0)
	}
	cause := errStepFailed
	if err != nil {
		e.metrics.failed.Inc()
		if e.catalog.Failed(txn.failures, time.Now()) {
			cause = nil // no reason to back off
		}
		e.trouble("a transaction", err)
		e.producer.abandon()
	} else if txn.records > 0 {
		e.metrics.committed.Inc()
		e.producer.committedAt = time.Now()
		e.backlogs.Committed(outputs(plans))
		e.restUntil = time.Now().Add(rest + time.Duration(len(plans))*restPerShard)
	}

	committedMs := e.now().UnixMilli()
	for _, p := range plans {
		if err != nil && len(p.plan.Journal) > 0 {
			// It may have committed after all. Only the journal can tell.
			e.drop(p.slot, cause)
		} else {
			e.settle(p, committedMs)
		}
	}
	e.parkAt = e.nextParkAt(park)
}

func outputs(plans []planned) (records [][]*kgo.Record) {
	for _, p := range plans {
		records = append(records, p.plan.Output)
	}
	return records
}

func (e *engine) nextParkAt(parked bool) time.Time {
	for _, s := range e.slots {
		if s.shard != nil && s.shard.Unparked() {
			if parked || e.parkAt.IsZero() {
				return time.Now().Add(parkAfter)
			}
			return e.parkAt
		}
	}
	return time.Time{}
}

// plan shares the step's room among the shards, and sends each one's records while the next is planned.
// The order is random, so no shard is always last.
func (e *engine) plan(park bool, txn *transaction) (plans []planned) {
	step := shard.Step{NowMs: e.now().UnixMilli(), AdvanceBytes: stepAdvanceBytes >> e.shrink, Park: park, Router: e.router, Targets: e.catalog, Backlogs: e.backlogs, Gates: e.pacer}
	var busy []*slot
	due := 0
	for _, s := range e.slots {
		passes := e.mayPass(s)
		if passes {
			e.gatesAt = time.Now()
		}
		if s.shard == nil || !passes && s.wakeMs > step.NowMs && (!park || !s.shard.Unparked()) {
			continue
		}
		if !e.catalog.Writable(s.source.journal, s.id.Partition) {
			e.drop(s, fmt.Errorf("its partition of %s is not taking records", s.source.journal))
			continue
		}
		busy = append(busy, s)
		if passes || s.wakeMs <= step.NowMs {
			due++
		}
	}
	step.ReleaseBytes = stepReleaseBytes >> e.shrink / max(due, 1)
	rand.Shuffle(len(busy), func(i, j int) { busy[i], busy[j] = busy[j], busy[i] })
	for _, s := range busy {
		e.pacer.Turn(s.waits)
		plan, err := s.shard.Plan(step)
		e.backlogs.EndPlan(err == nil)
		if err != nil {
			e.drop(s, err)
			continue
		}
		step.AdvanceBytes -= plan.Work.Bytes
		txn.send(plan.Journal)
		txn.send(plan.Output)
		plans = append(plans, planned{s, plan})
	}
	return plans
}

func (e *engine) settle(p planned, committedMs int64) {
	first := !p.shard.Claimed()
	e.metrics.observe(p.plan, committedMs)
	if deaths := p.plan.Deaths; len(deaths) > 0 && e.complaints.allow("dead letter "+string(deaths[0])) {
		e.log.Warn("a message became a dead letter; its tarry-error header, in the dead-letter topic of its queue or else of the deployment, says why", "reason", deaths[0], "shard", p.id)
	}
	if err := p.shard.Committed(p.plan); err != nil {
		e.drop(p.slot, fmt.Errorf("writing to the data directory: %w", err))
		return
	}
	if first {
		e.claimed(p.slot)
	} else {
		p.failures = 0
	}
	p.look()
	p.tellIfParked()
	e.noteOffset(p.slot)
}
