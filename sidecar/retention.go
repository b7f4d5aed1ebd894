package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/offsets"
	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/retention"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

const (
	// Retention and the queues' offsets are seen to at every so many discovery intervals.
	retentionIntervals = 6
	retentionTimeout   = 5 * time.Minute
)

// These tell the topics that Tarry created before it recorded which it manages.
var (
	unrecordedDLQ        = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "67108864"}
	unrecordedFederation = map[string]string{"cleanup.policy": "delete", "retention.ms": "604800000", "max.message.bytes": "16777216"}
)

// workTopics lists the topics in which work waits, each with its readers.
func (s *Sidecar) workTopics(state *declared.State) (list []retention.Topic) {
	byName := map[string]*retention.Topic{}
	topic := func(name string, own bool) *retention.Topic {
		if byName[name] == nil {
			byName[name] = &retention.Topic{Name: name}
		}
		byName[name].Own = byName[name].Own || own
		return byName[name]
	}
	topic(s.cfg.InboxTopic(), true).Recreated = true
	topic(s.cfg.DLQTopic(), true).Recreated = true
	deadLetters := []string{s.cfg.DLQTopic()}
	for _, q := range state.Topology.Definitions().Queues {
		for _, name := range q.Topics() {
			t := topic(name, !q.Shared() || name != q.Topic)
			t.Groups = append(t.Groups, q.Group)
		}
		if name := q.DeadLetter.Topic; name != "" {
			topic(name, name == q.Name+".dlq")
			deadLetters = append(deadLetters, name)
		}
	}
	for _, name := range deadLetters {
		t := byName[name]
		queued := len(t.Groups) > 0 // so its other records are a queue's messages
		t.Unrecorded, t.FirstLetter = unrecordedDLQ, func(ctx context.Context) (map[int32]int64, error) {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			return dlq.Topic{Kafka: s.opts, Deployment: s.cfg.Name, Name: name}.FirstKept(ctx, queued)
		}
	}
	for _, d := range state.Downstreams {
		t := topic(d.Topic, true)
		t.Unrecorded, t.Links = unrecordedFederation, []string{d.Link}
	}
	for _, l := range s.cfg.Links {
		if t := byName[l.From.Topic]; t != nil && l.From.Cluster == "" && l.From.Queue == "" {
			t.Links = append(t.Links, l.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		t := byName[name]
		if _, ok := s.cfg.SourceFor(name); ok {
			t.Groups = append(t.Groups, s.cfg.Name)
		}
		list = append(list, *t)
	}
	return list
}

// claimFirstTopics claims the inbox and the dead-letter topic, if discovery is about to create them. It leaves a
// refusal for discovery to meet and report.
func (s *Sidecar) claimFirstTopics(ctx context.Context) {
	for failures := 1; s.cfg.CreateTopics; failures++ {
		round, cancel := context.WithTimeout(ctx, requestTimeout)
		err := s.claimAbsent(round, s.cfg.InboxTopic(), s.cfg.DLQTopic())
		cancel()
		if err == nil || ctx.Err() != nil || trouble.NeedsOperator(err) {
			return
		}
		s.log.Failed("preparing Tarry's topics", err)
		sleep.For(ctx, sleep.Backoff(failures))
	}
}

func (s *Sidecar) claimAbsent(ctx context.Context, names ...string) error {
	infos, err := topics.Describe(ctx, s.admin, names...)
	if names = slices.DeleteFunc(names, func(name string) bool { return !infos[name].Absent() }); len(names) == 0 {
		return err
	}
	if _, err := s.provision(ctx, s.registrySpec(), false); err != nil {
		return err
	}
	reg, err := registry.Open(s.registrySpec().name, s.opts)
	if err != nil {
		return err
	}
	defer reg.Close()
	err = reg.Sync(ctx)
	for i := 0; i < len(names) && err == nil; i++ {
		err = retention.Claim(ctx, reg, names[i])
	}
	return err
}

// A retainer keeps what is unread, trims what has been read, and keeps the queues' offsets. The instance that has
// the inbox's first shard does so for the deployment.
type retainer struct {
	*Sidecar
	group  *cluster.Group
	keeper *retention.Keeper

	nextAt   time.Time
	troubles map[string]error // of the last round, by what failed
}

func (s *Sidecar) newRetainer(reg *registry.Registry, g *cluster.Group) *retainer {
	return &retainer{Sidecar: s, group: g, keeper: &retention.Keeper{
		Client: s.admin, Registry: reg, Log: s.log.Logger, Now: s.now,
		Group: s.cfg.Name, TrimAfter: s.cfg.TrimAfter, MayAlter: s.cfg.CreateTopics,
	}}
}

// run never ends the instance, as trouble may: messages can be delivered without any of this.
func (r *retainer) run(ctx context.Context) {
	interval := r.cfg.Kafka.DiscoveryInterval
	select {
	case <-r.ready:
	case <-ctx.Done():
	}
	// The status shows only trouble that keeps being noted.
	for ; ctx.Err() == nil; sleep.For(ctx, min(interval, 5*time.Second)) {
		if !r.group.Owns(shard.ID{Source: r.cfg.InboxTopic()}) {
			r.troubles = nil
		} else if now := time.Now(); !now.Before(r.nextAt) {
			r.nextAt = now.Add(retentionIntervals * interval)
			if troubles := r.round(ctx); ctx.Err() == nil {
				r.logNew(troubles)
				r.troubles = troubles
			}
		}
		for what, err := range r.troubles {
			r.log.Note(what, err)
		}
	}
}

func (r *retainer) round(ctx context.Context) map[string]error {
	const mending, trimming, committing = "keeping unread messages", "trimming topics", "keeping the queues' offsets"
	ctx, cancel := context.WithTimeout(ctx, retentionTimeout)
	defer cancel()
	v, err := r.topology.synced(ctx)
	existing, listErr := topics.Describe(ctx, r.admin)
	if err = errors.Join(err, listErr); err != nil {
		return map[string]error{mending: err}
	}
	troubles := map[string]error{}
	brief, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	troubles[committing] = r.offsets.Keep(brief, r.subscriptions(v.State, existing))
	troubles[mending], troubles[trimming] = r.keeper.Keep(ctx, r.workTopics(v.State), existing)
	maps.DeleteFunc(troubles, func(_ string, err error) bool { return err == nil })
	return troubles
}

func (r *retainer) logNew(troubles map[string]error) {
	for what, err := range troubles {
		if fmt.Sprint(r.troubles[what]) != err.Error() {
			r.log.Warn(what+" failed; will try again", "error", err)
		}
	}
}

// subscriptions lists what the queues' groups read of some topics.
func (s *Sidecar) subscriptions(state *declared.State, existing map[string]topics.Info) (subs []offsets.Subscription) {
	reg, queues := s.topology.registry.Load(), state.Topology.Definitions().Queues
	own := map[string]bool{}
	for _, q := range queues {
		for _, name := range q.Topics() {
			own[name] = own[name] || !q.Shared() || name != q.Topic
		}
	}
	for _, q := range queues {
		for _, name := range q.Topics() {
			if info, ok := existing[name]; ok && info.Err == nil && reg != nil {
				foreign := !own[name] && !retention.Recorded(reg, info)
				subs = append(subs, offsets.Subscription{Group: q.Group, Topic: name, TopicID: info.ID, Partitions: len(info.InSync), Foreign: foreign})
			}
		}
	}
	return subs
}
