package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/offsets"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// shareGroups is what was last found of the queues' share groups.
type shareGroups struct {
	keeping sync.Mutex // held while they are seen to

	mu       sync.Mutex
	isShare  map[string]bool // by name, of the groups that have been looked at
	problems []sharegroups.Problem
	// ready has what the share groups read, and is nil if anything was left to do.
	ready map[offsets.Subscription]bool
}

// ShareLettersSpec is the topic to which the broker writes a share group's dead letters.
func ShareLettersSpec(cfg *config.Config, name string) Spec {
	spec := DLQSpec(cfg)
	spec.Name, spec.Settings[sharegroups.TakesLetters], spec.needs = name, "true", nil
	return spec
}

// HasShareGroup reports whether a queue says that its group is a share group, or that has been found to be one.
func (t *Topology) HasShareGroup(q *router.Queue) bool {
	t.shares.mu.Lock()
	defer t.shares.mu.Unlock()
	return q.ShareGroup || t.shares.isShare[q.Group]
}

func (t *Topology) hasConsumerGroup(q *router.Queue) bool { return !t.HasShareGroup(q) }

// ShareProblems has what an operator must see to in the queues' share groups.
func (t *Topology) ShareProblems() []sharegroups.Problem {
	t.shares.mu.Lock()
	defer t.shares.mu.Unlock()
	return t.shares.problems
}

// refuseShareGroups is for those that this deployment could not have.
func (t *Topology) refuseShareGroups(ctx context.Context, queues []router.Queue) error {
	i := slices.IndexFunc(queues, func(q router.Queue) bool { return q.ShareGroup })
	if i < 0 {
		return nil
	}
	if reg := t.Registry(); t.AwaitsUpgrade() || reg != nil && !cluster.AllKnowShareGroups(reg) {
		return apitypes.Errorf(http.StatusConflict, "queue %.80q: instances of an older release are running, and would exit on share_group; finish the upgrade first", queues[i].Name)
	}
	version, err := sharegroups.VersionOf(ctx, t.Admin)
	if err == nil && version == sharegroups.Off {
		return apitypes.Errorf(http.StatusUnprocessableEntity, "queue %.80q: this Kafka has no share groups, or they are off. %s", queues[i].Name, sharegroups.TurnOn)
	}
	return err
}

// hasNewShareGroup reports whether a queue states one that has not been looked at.
func (t *Topology) hasNewShareGroup() bool {
	queues := t.Current().Topology.Definitions().Queues
	t.shares.mu.Lock()
	defer t.shares.mu.Unlock()
	return slices.ContainsFunc(queues, func(q router.Queue) bool { return q.ShareGroup && !t.shares.isShare[q.Group] })
}

// shareGroupsAreDue is false while the queues and these topics are as when all was well. Only the Retainer then looks again.
func (t *Topology) shareGroupsAreDue(existing map[string]topics.Info) bool {
	state := t.Current()
	subs := t.subscriptions(state, existing, t.HasShareGroup)
	t.shares.mu.Lock()
	defer t.shares.mu.Unlock()
	return len(t.shares.problems) > 0 || slices.ContainsFunc(subs, func(s offsets.Subscription) bool { return !t.shares.ready[s] }) ||
		slices.ContainsFunc(state.Topology.Definitions().Queues, func(q router.Queue) bool {
			is, known := t.shares.isShare[q.Group]
			return !q.Hold && (!known || is && t.shares.ready == nil)
		})
}

// keepShareGroups finds the queues' share groups, and gives them their settings and start offsets.
func (t *Topology) keepShareGroups(ctx context.Context) {
	const what = "preparing the queues' share groups"
	t.shares.keeping.Lock()
	defer t.shares.keeping.Unlock()
	brief, cancel := context.WithTimeout(ctx, startOffsetsTimeout)
	defer cancel()
	queues, isShare := t.Current().Topology.Definitions().Queues, map[string]bool{}
	survey, err := sharegroups.Find(brief, t.Admin, queues)
	problems := t.ShareProblems()
	var ready map[offsets.Subscription]bool
	if err == nil {
		for _, q := range queues {
			isShare[q.Group] = false
		}
		ready, problems, err = t.prepareShareGroups(ctx, survey)
	} else {
		maps.Copy(isShare, t.shares.isShare) // which changes only under keeping
	}
	for _, q := range survey.Queues {
		isShare[q.Group] = true
	}

	t.shares.mu.Lock()
	defer t.shares.mu.Unlock()
	if err == nil {
		t.Log.Mended(what)
	} else if len(survey.Queues) > 0 && ctx.Err() == nil && t.Log.Note(what, err) {
		t.Log.Warn(what+" failed; will try again", "error", err)
	}
	problems = problems[:min(len(problems), maxLoggedProblems)]
	for _, p := range problems {
		if !slices.Contains(t.shares.problems, p) {
			t.Log.Warn("a queue's share group needs an operator", "queue", p.Queue, "problem", p.Text, "remedy", p.Remedy)
		}
	}
	t.shares.isShare, t.shares.problems, t.shares.ready = isShare, problems, ready
}

// prepareShareGroups returns as errors only the failures that may pass.
func (t *Topology) prepareShareGroups(ctx context.Context, survey sharegroups.Survey) (map[offsets.Subscription]bool, []sharegroups.Problem, error) {
	reg, problems := t.Registry(), survey.Problems()
	if survey.Version == sharegroups.Off || len(survey.Queues) == 0 || reg == nil {
		return nil, problems, nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	keeper := sharegroups.Keeper{Client: t.Admin, MayAlter: t.Config.CreateTopics, CreateLetters: func(ctx context.Context, topic string) error {
		_, err := t.createClaimed(ctx, ShareLettersSpec(t.Config, topic))
		return err
	}}
	outcome, keepErr := keeper.Keep(ctx, survey)
	for group, settings := range outcome.Changed {
		t.Log.Info("prepared a share group", "group", group, "settings", settings)
	}
	problems = append(problems, outcome.Problems...)
	existing, err := topics.Describe(ctx, t.Admin)
	if err != nil {
		return nil, problems, err
	}

	errs, own := []error{keepErr}, map[string][]offsets.Subscription{}
	for _, s := range t.subscriptions(t.Current(), existing, func(*router.Queue) bool { return true }) {
		own[s.Group] = append(own[s.Group], s)
	}
	var subs []offsets.Subscription
	failed, moving := map[string]error{}, false
	for _, q := range survey.Queues {
		group, consumer := survey.Consumers[q.Group]
		if consumer && group.State == "Empty" {
			gone, err := t.offsets.Retire(ctx, reg, q.Group, own[q.Group])
			if consumer = !gone; gone {
				t.Log.Info("a queue's consumer group gives way to a share group, which goes on from its offsets", "queue", q.Name, "group", q.Group)
			} else if errors.Is(err, kerr.GroupAuthorizationFailed) {
				problems, err = append(problems, sharegroups.MayNotDelete(&q)), nil
			}
			failed[q.Group] = err
		}
		if moving = moving || consumer; !consumer && failed[q.Group] == nil {
			subs = append(subs, own[q.Group]...)
		}
	}
	maps.Copy(failed, t.offsets.StartShared(ctx, reg, subs))
	for _, q := range survey.Queues {
		if problem, ok := offsetsProblem(&q, failed[q.Group]); ok {
			problems = append(problems, problem)
		} else if err := failed[q.Group]; err != nil {
			errs = append(errs, fmt.Errorf("the start offsets of share group %q: %w", q.Group, err))
		}
	}
	if err := errors.Join(errs...); err != nil || moving {
		return nil, problems, err
	}
	ready := map[offsets.Subscription]bool{}
	for _, s := range subs {
		ready[s] = true
	}
	return ready, problems, nil
}

// offsetsProblem is for the failures that take an operator.
func offsetsProblem(q *router.Queue, err error) (sharegroups.Problem, bool) {
	switch other, ok := errors.AsType[offsets.OtherTopicError](err); {
	case ok:
		return sharegroups.ReadsOtherTopic(q, other.Topic), true
	case errors.Is(err, offsets.ErrJoinedEarly):
		return sharegroups.Problem{Queue: q.Name, Text: fmt.Sprintf("share group %q gets messages that have been read: %v", q.Group, err),
			Remedy: "Stop those consumers until this problem is gone. Tarry then moves the group past those messages."}, true
	case connect.Refused(err):
		return sharegroups.Problem{Queue: q.Name, Text: fmt.Sprintf("share group %q cannot be given its start offsets: %v", q.Group, err),
			Remedy: "Grant Tarry Read on the group and on its topics."}, true
	}
	return sharegroups.Problem{}, false
}

// shareWarnings tells a declaration of its queues' problems.
func (t *Topology) shareWarnings(queues []router.Queue) (warnings []string) {
	for _, p := range t.ShareProblems() {
		if slices.ContainsFunc(queues, func(q router.Queue) bool { return q.Name == p.Queue }) {
			warnings = append(warnings, fmt.Sprintf("queue %q: %s. %s", p.Queue, p.Text, p.Remedy))
		}
	}
	return warnings
}
