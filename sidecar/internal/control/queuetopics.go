package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/offsets"
	"github.com/tarry/tarry/sidecar/internal/retention"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

const (
	topicsAtOnce = 8
	// startOffsetsTimeout is how long a group coordinator that is down can hold up discovery, or a declaration.
	startOffsetsTimeout = 8 * time.Second
)

// createTopics creates topics, other than those known to exist, and commits their queues' start offsets. It returns
// an error for each topic that it could not create.
func (t *Topology) createTopics(ctx context.Context, specs map[string]Spec, existing map[string]topics.Info) []error {
	if existing == nil {
		var err error
		if existing, err = topics.Describe(ctx, t.Admin); err != nil {
			return []error{fmt.Errorf("the topics are not ready: %w", err)}
		}
	}
	// A share consumer that waits for a topic goes by the settings that its group has when that appears.
	if t.hasNewShareGroup() {
		t.keepShareGroups(ctx)
	}
	infos, errs := make([]topics.Info, len(specs)), make([]error, len(specs))
	var group errgroup.Group
	group.SetLimit(topicsAtOnce)
	for i, name := range slices.Sorted(maps.Keys(specs)) {
		var ok bool
		if infos[i], ok = existing[name]; ok || !t.Config.CreateTopics {
			continue
		}
		group.Go(func() error {
			if info, err := t.createClaimed(ctx, specs[name]); err != nil {
				errs[i] = fmt.Errorf("topic %s is not ready: %w", name, err)
			} else {
				infos[i] = info
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	ready := map[string]topics.Info{}
	for _, info := range infos {
		ready[info.Name] = info
	}
	if t.shareGroupsAreDue(ready) {
		t.keepShareGroups(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, startOffsetsTimeout)
	defer cancel()
	if err := t.offsets.Start(brief, t.subscriptions(t.Current(), ready, t.hasConsumerGroup)); err != nil && ctx.Err() == nil && t.Log.Due("start offsets") {
		t.Log.Warn("committing the queues' start offsets failed; will try again", "error", err)
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// createClaimed creates a topic whose retention Tarry is to manage.
func (t *Topology) createClaimed(ctx context.Context, spec Spec) (topics.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	reg := t.registry.Load()
	if reg == nil {
		return topics.Info{}, ErrNotJoined
	}
	// After a refusal the claim waits for success, or every try would write to the registry twice.
	_, refusedBefore := t.refusedTopics.Load(spec.Name)
	if !refusedBefore {
		if err := retention.Claim(ctx, reg, spec.Name); err != nil {
			return topics.Info{}, err
		}
	}
	// Were it asked about first, the broker of tarry dev would create it with settings of its own.
	switch err := t.createOrGrow(ctx, spec, true); {
	case trouble.NeedsOperator(err):
		if err := retention.Unclaim(ctx, reg, spec.Name); err != nil {
			return topics.Info{}, err
		}
		t.refusedTopics.Store(spec.Name, nil)
		return topics.Info{}, err
	case err != nil:
		return topics.Info{}, err
	case refusedBefore:
		t.refusedTopics.Delete(spec.Name)
		if err := retention.Claim(ctx, reg, spec.Name); err != nil {
			return topics.Info{}, err
		}
	}
	return t.Provision(ctx, spec, false)
}

// keepQueueTopics also sees to the downstreams' topics. It only logs its failures: a queue that anyone can declare
// must not keep an instance from starting.
func (t *Topology) keepQueueTopics(ctx context.Context, v *view, existing map[string]topics.Info) {
	specs := QueueSpecs(t.Config, v.Topology, v.Topology.Definitions().Queues)
	maps.Copy(specs, FederationSpecs(v.Downstreams))
	ungrown := t.growTopics(ctx, v.WrittenQueues(), existing)
	ungrown = ungrown[:min(len(ungrown), maxLoggedProblems)]
	if t.ungrown.Store(&ungrown); len(ungrown) > 0 && ctx.Err() == nil && t.Log.Due("adding partitions") {
		t.Log.Error("adding partitions to queues' topics failed; will try again", "problems", ungrown)
	}
	errs := t.createTopics(ctx, specs, existing)
	const what = "creating queues' topics"
	if err := errors.Join(errs[:min(len(errs), maxLoggedProblems)]...); err == nil {
		t.Log.Mended(what)
	} else if !errors.Is(ctx.Err(), context.Canceled) && t.Log.Note(what, err) {
		t.Log.Error(what+" failed; will try again", "topics", len(errs), "error", err)
	}
}

// subscriptions lists what some queues' groups read of some topics.
func (t *Topology) subscriptions(state *declared.State, existing map[string]topics.Info, wanted func(*router.Queue) bool) (subs []offsets.Subscription) {
	reg, queues := t.registry.Load(), state.Topology.Definitions().Queues
	own := map[string]bool{}
	for _, q := range queues {
		for _, name := range q.Topics() {
			own[name] = own[name] || !q.Shared() || name != q.Topic
		}
	}
	for _, q := range queues {
		for _, name := range q.Topics() {
			if info, ok := existing[name]; ok && info.Err == nil && reg != nil && wanted(&q) {
				foreign := !own[name] && !retention.Recorded(reg, info)
				subs = append(subs, offsets.Subscription{Group: q.Group, Topic: name, TopicID: info.ID, Partitions: len(info.InSync), Foreign: foreign})
			}
		}
	}
	return subs
}
