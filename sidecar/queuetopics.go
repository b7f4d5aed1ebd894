package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/retention"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

const (
	topicsAtOnce = 8
	// startOffsetsTimeout is how long a group coordinator that is down can hold up discovery, or a declaration.
	startOffsetsTimeout = 8 * time.Second
)

// queueSpecs gives the topics of some of a topology's queues, by name.
func (s *Sidecar) queueSpecs(t *router.Topology, queues []router.Queue) map[string]topicSpec {
	// A dead_letter topic that some queue reads is made as that queue's.
	read := map[string]topicSpec{}
	for _, q := range t.Definitions().Queues {
		for _, name := range q.Topics() {
			if _, ok := read[name]; !ok {
				settings := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
				read[name] = topicSpec{name: name, partitions: int(q.Partitions), settings: settings, needs: []kadm.ACLOperation{kadm.OpWrite}}
			}
		}
	}
	specs := map[string]topicSpec{}
	for _, q := range queues {
		if name := q.DeadLetter.Topic; name != "" {
			spec := s.dlqSpec()
			spec.name = name
			specs[name] = spec
		}
		for _, name := range append(q.Topics(), q.DeadLetter.Topic) {
			if spec, ok := read[name]; ok {
				specs[name] = spec
			}
		}
	}
	return specs
}

// createTopics creates topics, other than those known to exist, and commits their queues' start offsets. It returns
// an error for each topic that it could not create.
func (s *Sidecar) createTopics(ctx context.Context, specs map[string]topicSpec, existing map[string]topics.Info) []error {
	if existing == nil {
		var err error
		if existing, err = topics.Describe(ctx, s.admin); err != nil {
			return []error{fmt.Errorf("the topics are not ready: %w", err)}
		}
	}
	infos, errs := make([]topics.Info, len(specs)), make([]error, len(specs))
	var group errgroup.Group
	group.SetLimit(topicsAtOnce)
	for i, name := range slices.Sorted(maps.Keys(specs)) {
		var ok bool
		if infos[i], ok = existing[name]; ok || !s.cfg.CreateTopics {
			continue
		}
		group.Go(func() error {
			if info, err := s.createClaimed(ctx, specs[name]); err != nil {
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
	v, _ := s.topology.latest() // which has reported it
	brief, cancel := context.WithTimeout(ctx, startOffsetsTimeout)
	defer cancel()
	if err := s.offsets.Start(brief, s.subscriptions(v.State, ready)); err != nil && ctx.Err() == nil && s.log.Due("start offsets") {
		s.log.Warn("committing the queues' start offsets failed; will try again", "error", err)
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// createClaimed creates a topic whose retention Tarry is to manage.
func (s *Sidecar) createClaimed(ctx context.Context, spec topicSpec) (topics.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reg := s.topology.registry.Load()
	if reg == nil {
		return topics.Info{}, errNotJoined
	}
	// After a refusal the claim waits for success, or every try would write to the registry twice.
	_, refusedBefore := s.refusedTopics.Load(spec.name)
	if !refusedBefore {
		if err := retention.Claim(ctx, reg, spec.name); err != nil {
			return topics.Info{}, err
		}
	}
	// Were it asked about first, the broker of tarry dev would create it with settings of its own.
	switch err := s.createOrGrow(ctx, spec, true); {
	case trouble.NeedsOperator(err):
		if err := retention.Unclaim(ctx, reg, spec.name); err != nil {
			return topics.Info{}, err
		}
		s.refusedTopics.Store(spec.name, nil)
		return topics.Info{}, err
	case err != nil:
		return topics.Info{}, err
	case refusedBefore:
		s.refusedTopics.Delete(spec.name)
		if err := retention.Claim(ctx, reg, spec.name); err != nil {
			return topics.Info{}, err
		}
	}
	return s.provision(ctx, spec, false)
}

// keepQueueTopics also sees to the downstreams' topics. It only logs its failures: a queue that anyone can declare
// must not keep an instance from starting.
func (s *Sidecar) keepQueueTopics(ctx context.Context, v *view, existing map[string]topics.Info) {
	specs := s.queueSpecs(v.Topology, v.Topology.Definitions().Queues)
	maps.Copy(specs, federationSpecs(v.Downstreams))
	errs := s.createTopics(ctx, specs, existing)
	if len(errs) > 0 && !errors.Is(ctx.Err(), context.Canceled) && s.log.Due("creating queues' topics") {
		s.log.Error("creating queues' topics failed; will try again", "topics", len(errs),
			"error", errors.Join(errs[:min(len(errs), maxLoggedProblems)]...))
	}
}
