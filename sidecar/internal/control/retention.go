package control

import (
	"cmp"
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

	trimmingIDs = "trimming ids topics"
)

// These tell the topics that Tarry created before it recorded which it manages.
var (
	unrecordedDLQ        = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "67108864"}
	unrecordedFederation = map[string]string{"cleanup.policy": "delete", "retention.ms": "604800000", "max.message.bytes": "16777216"}
)

// WorkTopics lists the topics in which work waits, each with its readers.
func (in Instance) WorkTopics(state *declared.State, existing map[string]topics.Info) (list []retention.Topic) {
	byName := map[string]*retention.Topic{}
	topic := func(name string, own bool) *retention.Topic {
		if byName[name] == nil {
			byName[name] = &retention.Topic{Name: name}
		}
		byName[name].Own = byName[name].Own || own
		return byName[name]
	}
	topic(in.Config.InboxTopic(), true).Recreated = true
	topic(in.Config.DLQTopic(), true).Recreated = true
	deadLetters := []string{in.Config.DLQTopic()}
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
		t.Unrecorded, t.FirstLetter = unrecordedDLQ, in.firstLetter(t)
	}
	for _, d := range state.Downstreams {
		t := topic(d.Topic, true)
		t.Unrecorded, t.Links = unrecordedFederation, []string{d.Link}
	}
	for name := range existing {
		if IsIDsTopic(in.Config, name, existing) {
			topic(name, true).IDs = true
		}
	}
	for _, l := range in.Config.Links {
		if t := byName[l.From.Topic]; t != nil && l.From.Cluster == "" && l.From.Queue == "" {
			t.Links = append(t.Links, l.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		t := byName[name]
		if _, ok := in.Config.SourceFor(name); ok {
			t.Groups = append(t.Groups, in.Config.Name)
		}
		list = append(list, *t)
	}
	return list
}

func (in Instance) firstLetter(t *retention.Topic) func(context.Context) (map[int32]int64, error) {
	letters := dlq.Topic{Kafka: in.Kafka, Deployment: in.Config.Name, Name: t.Name}
	queued := len(t.Groups) > 0 // so its other records are a queue's messages
	return func(ctx context.Context) (map[int32]int64, error) {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		return letters.FirstKept(ctx, queued)
	}
}

// withShareLetters adds to the work topics those to which the broker writes the queues' dead letters, as far as they are found.
func (t *Topology) withShareLetters(ctx context.Context, state *declared.State, work []retention.Topic) ([]retention.Topic, error) {
	var groups []string
	for _, q := range state.Topology.Definitions().Queues {
		if t.HasShareGroup(&q) {
			groups = append(groups, q.Group)
		}
	}
	names, err := t.shareLetterTopics(ctx, groups, nil)
	for _, name := range names {
		i := slices.IndexFunc(work, func(w retention.Topic) bool { return w.Name == name })
		if i < 0 {
			i, work = len(work), append(work, retention.Topic{Name: name})
		}
		work[i].FirstLetter = t.firstLetter(&work[i])
	}
	return work, err
}

// claimFirstTopics claims the inbox and the dead-letter topic, if discovery is about to create them. It leaves a
// refusal for discovery to meet and report.
func (in Instance) claimFirstTopics(ctx context.Context) {
	for failures := 1; in.Config.CreateTopics; failures++ {
		round, cancel := context.WithTimeout(ctx, RequestTimeout)
		err := in.claimAbsent(round, in.Config.InboxTopic(), in.Config.DLQTopic())
		cancel()
		if err == nil || ctx.Err() != nil || trouble.NeedsOperator(err) {
			return
		}
		in.Log.Failed("preparing Tarry's topics", err)
		sleep.For(ctx, sleep.Backoff(failures))
	}
}

func (in Instance) claimAbsent(ctx context.Context, names ...string) error {
	infos, err := topics.Describe(ctx, in.Admin, names...)
	if names = slices.DeleteFunc(names, func(name string) bool { return !infos[name].Absent() }); len(names) == 0 {
		return err
	}
	if _, err := in.Provision(ctx, RegistrySpec(in.Config), false); err != nil {
		return err
	}
	reg, err := registry.Open(RegistrySpec(in.Config).Name, in.Kafka)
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

// A Retainer keeps what is unread, trims what has been read, and keeps the queues' offsets. The instance that has
// the inbox's first shard does so for the deployment.
type Retainer struct {
	Instance
	topology *Topology
	keeper   *retention.Keeper
	ids      *retention.IDsTrimmer

	nextAt   time.Time
	troubles map[string]error // of the last round, by what failed
}

// NewRetainer must follow Discover.
func NewRetainer(t *Topology) *Retainer {
	return &Retainer{Instance: t.Instance, topology: t, ids: &retention.IDsTrimmer{Client: t.Admin}, keeper: &retention.Keeper{
		Client: t.Admin, Kafka: t.Kafka, Registry: t.Registry(), Log: t.Log.Logger, Now: t.MachineNow,
		Group: t.Config.Name, TrimAfter: t.Config.TrimAfter, MayAlter: t.Config.CreateTopics,
	}}
}

// Run never ends the instance, as trouble may: messages can be delivered without any of this.
func (r *Retainer) Run(ctx context.Context, ready <-chan struct{}, d *Discovery, group *cluster.Group) {
	interval := r.Config.Kafka.DiscoveryInterval
	select {
	case <-ready:
	case <-ctx.Done():
	}
	// The status shows only trouble that keeps being noted.
	for ; ctx.Err() == nil; sleep.For(ctx, min(interval, 5*time.Second)) {
		if !group.Owns(shard.ID{Source: r.Config.InboxTopic()}) {
			r.troubles = nil
			continue
		}
		troubles := map[string]error{}
		if now := time.Now(); now.Before(r.nextAt) {
			maps.Copy(troubles, r.troubles)
		} else {
			r.nextAt, troubles = now.Add(retentionIntervals*interval), r.Round(ctx)
		}
		if troubles[trimmingIDs] = r.trimIDs(ctx, d, group); troubles[trimmingIDs] == nil {
			delete(troubles, trimmingIDs)
		}
		if ctx.Err() == nil {
			r.logNew(troubles)
			r.troubles = troubles
		}
		for what, err := range r.troubles {
			r.Log.Note(what, err)
		}
	}
}

// trimIDs goes by the group's offsets, which are never ahead of the checkpoints from which shards resume.
func (r *Retainer) trimIDs(ctx context.Context, d *Discovery, group *cluster.Group) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	read := map[string]retention.Read{}
	for _, s := range d.Sources() {
		read[s.IDs] = retention.Read{TopicID: s.IDsID, Offsets: map[int32]int64{}}
	}
	offsets, err := group.Offsets(ctx, slices.Collect(maps.Keys(read))...)
	if err != nil {
		return err
	}
	for id, at := range offsets {
		if topic, ok := read[id.Source]; ok && at.Topic == topic.TopicID && at.Offset > 0 {
			topic.Offsets[id.Partition] = at.Offset
		}
	}
	return r.ids.Trim(ctx, read)
}

// Round sees to all but the trimming of ids topics once, and returns the errors by what failed.
func (r *Retainer) Round(ctx context.Context) map[string]error {
	const mending, trimming, committing = "keeping unread messages", "trimming topics", "keeping the queues' offsets"
	ctx, cancel := context.WithTimeout(ctx, retentionTimeout)
	defer cancel()
	v, err := r.topology.synced(ctx)
	existing, listErr := topics.Describe(ctx, r.Admin)
	if err = errors.Join(err, listErr); err != nil {
		return map[string]error{mending: err}
	}
	r.topology.keepShareGroups(ctx)
	troubles := map[string]error{}
	brief, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	troubles[committing] = r.topology.offsets.Keep(brief, r.topology.subscriptions(v.State, existing, r.topology.hasConsumerGroup))
	work, unfound := r.topology.withShareLetters(ctx, v.State, r.WorkTopics(v.State, existing))
	troubles[mending], err = r.keeper.Keep(ctx, work, existing)
	troubles[trimming] = cmp.Or(err, unfound)
	maps.DeleteFunc(troubles, func(_ string, err error) bool { return err == nil })
	return troubles
}

func (r *Retainer) logNew(troubles map[string]error) {
	for what, err := range troubles {
		if fmt.Sprint(r.troubles[what]) != err.Error() {
			r.Log.Warn(what+" failed; will try again", "error", err)
		}
	}
}
