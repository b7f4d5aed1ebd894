package sidecar

import (
	"slices"
	"time"

	"github.com/tarry/tarry/sidecar/internal/pace"
)

const (
	// gateStepEvery keeps a high rate from costing a transaction for every few messages.
	gateStepEvery = 20 * time.Millisecond
	// gateLookEvery is how soon waiting messages feel a resume, a new topology or another instance's report.
	// A look costs no request.
	gateLookEvery = 50 * time.Millisecond
)

// lookAtGates tells the pacer what the shards wait for, and returns how long it is until a gate opens for any.
func (e *engine) lookAtGates(v *view) time.Duration {
	var all []pace.Wait
	for _, s := range e.slots {
		if s.waits = s.waits[:0]; s.shard != nil && s.shard.Claimed() {
			for name, priority := range s.shard.Waiting() {
				s.waits = append(s.waits, pace.Wait{Queue: v.Topology.Queue(name), Priority: priority})
			}
			all = append(all, s.waits...)
		}
	}
	e.pacer.SetAlone(e.ownsEveryShard())
	e.pacer.Begin(time.Now(), v.Paused, all)
	wait := pace.Never
	for _, w := range all {
		wait = min(wait, e.pacer.Until(w.Queue), gateLookEvery)
	}
	return wait
}

// untilGates says how long the engine may leave the waiting messages alone.
func (e *engine) untilGates() time.Duration {
	v, _ := e.topology.latest() // which has reported it
	return max(e.lookAtGates(v), time.Until(e.gatesAt.Add(gateStepEvery)))
}

// mayPass reports whether the slot waits at a gate that is open. If only for higher lanes than its own, it
// may still get what they leave.
func (e *engine) mayPass(s *slot) bool {
	return slices.ContainsFunc(s.waits, func(w pace.Wait) bool { return e.pacer.Until(w.Queue) == 0 })
}
