package control

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// changeTimeout outlasts a transaction that a dead instance has left open in the registry.
const changeTimeout = 45 * time.Second

// ErrNotJoined answers a request that comes too early or too late.
var ErrNotJoined = apitypes.Errorf(http.StatusServiceUnavailable, "this instance is starting or stopping; try again")

// synced returns a view with every change that has been acknowledged.
func (t *Topology) synced(ctx context.Context) (*view, error) {
	reg := t.registry.Load()
	if reg == nil {
		return nil, ErrNotJoined
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if err := reg.Sync(ctx); err != nil {
		return nil, err
	}
	return t.latest()
}

// write writes what decide asks for.
func (t *Topology) write(ctx context.Context, decide func(*declared.State) (declared.Writes, error)) error {
	reg := t.registry.Load()
	if reg == nil {
		return ErrNotJoined
	}
	return reg.Update(ctx, t.ID+".topology", func() (map[string][]byte, error) {
		v, err := t.latest()
		if err != nil {
			return nil, err
		}
		return decide(v.State)
	})
}

// change writes what decide asks for, and returns once every instance must go by it.
func (t *Topology) change(ctx context.Context, decide func(*declared.State) (declared.Writes, error)) (*view, error) {
	// A caller that hangs up must not leave a transaction open.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changeTimeout)
	defer cancel()
	if err := t.write(ctx, decide); err != nil {
		return nil, err
	}
	v, err := t.latest()
	// A no-op waits too, if it repeats what someone else has only just written.
	sleep.For(ctx, time.Until(v.builtAt.Add(freshFor)))
	return v, err
}

// refuseGates is for those that this deployment could not run.
func (t *Topology) refuseGates(queues []router.Queue) error {
	for _, q := range queues {
		switch {
		case !new(q.WithDefaults()).Gated():
		case !t.Config.Inbox.TakesAnswersFor(q.Name):
			return apitypes.Errorf(http.StatusUnprocessableEntity, "queue %.80q: %s", q.Name, config.GateUnanswerable)
		case t.AwaitsUpgrade():
			return apitypes.Errorf(http.StatusConflict, "queue %.80q: instances of an older release are running, and would exit on a gate; finish the upgrade first", q.Name)
		}
	}
	return nil
}

// Declare implements api.Topology.
func (t *Topology) Declare(ctx context.Context, d router.Definitions, dryRun bool) (result apitypes.Declaration, err error) {
	if t.registry.Load() == nil {
		return result, ErrNotJoined
	}
	if err := t.refuseGates(d.Queues); err != nil {
		return result, err
	}
	brief, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if err := t.refuseShareGroups(brief, d.Queues); err != nil {
		return result, err
	}
	existing, _ := topics.Describe(brief, t.Admin) // without it, each topic is looked up
	var before *declared.State
	decide := func(s *declared.State) (writes declared.Writes, err error) {
		if writes, result, err = s.Declare(d); err == nil {
			before, err = s, refuseFewerPartitions(s, d.Queues, existing)
		}
		return writes, err
	}
	if dryRun {
		v, err := t.synced(ctx)
		if err != nil {
			return result, err
		}
		_, err = decide(v.State)
		result.DryRun = true
		return result, err
	}
	v, err := t.change(ctx, decide)
	if err != nil {
		return result, err
	}
	if n := result.Created; n != (apitypes.Counts{}) {
		t.Log.Info("declared", "exchanges", n.Exchanges, "queues", n.Queues, "bindings", n.Bindings)
	}
	for _, change := range result.Changes {
		t.Log.Info("changed a declaration", "change", change)
	}
	var queues []router.Queue
	for _, q := range d.Queues {
		queues = append(queues, q.WithDefaults())
	}
	result.Warnings = t.growTopics(ctx, d.Queues, existing)
	for _, err := range t.createTopics(ctx, QueueSpecs(t.Config, v.Topology, queues), existing) {
		result.Warnings = append(result.Warnings, err.Error())
	}
	result.Warnings = slices.Concat(result.Warnings, t.shareWarnings(queues), t.leftBy(ctx, before, v.State))
	return result, nil
}

// List implements api.Topology.
func (t *Topology) List(ctx context.Context) (apitypes.Listing, error) {
	v, err := t.synced(ctx)
	if err != nil {
		return apitypes.Listing{}, err
	}
	return v.Listing(), nil
}

// Pause implements api.Topology.
func (t *Topology) Pause(ctx context.Context, queue string, paused bool) (apitypes.Pause, error) {
	result := apitypes.Pause{Queue: queue, Paused: paused}
	_, err := t.change(ctx, func(s *declared.State) (declared.Writes, error) {
		writes, err := s.Pause(queue, paused)
		result.Changed = len(writes) > 0
		return writes, err
	})
	if err == nil && result.Changed {
		t.Log.Info("a queue was paused or resumed", "queue", queue, "paused", paused)
	}
	return result, err
}

// Downstreams implements api.Topology.
func (t *Topology) Downstreams(ctx context.Context) ([]apitypes.Downstream, error) {
	v, err := t.synced(ctx)
	if err != nil {
		return nil, err
	}
	return v.Downstreams, nil
}

// Unfederate implements api.Topology.
func (t *Topology) Unfederate(ctx context.Context, id string) (result apitypes.Deletion, err error) {
	_, err = t.change(ctx, func(s *declared.State) (writes declared.Writes, err error) {
		writes, result, err = s.Unfederate(id)
		return writes, err
	})
	return result, err
}

// QueueNamed takes an earlier name too. It asks Kafka only about a queue that it does not know, which may just have been declared.
func (t *Topology) QueueNamed(ctx context.Context, name string) (*router.Queue, error) {
	if t.Starting() {
		return nil, ErrNotJoined
	}
	if q := t.Current().Topology.Resolve(name); q != nil {
		return q, nil
	}
	v, err := t.synced(ctx)
	if err != nil {
		return nil, err
	}
	return v.Topology.Resolve(name), nil
}
