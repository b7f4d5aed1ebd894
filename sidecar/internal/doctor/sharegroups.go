package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/sidecar/internal/control"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

var retireGroup = Right{Op: kadm.OpDelete, Level: Failure, For: "once, to replace a queue's consumer group with a share group"}

// checkShareGroups adds to what is needed of the groups.
func (e *exam) checkShareGroups(ctx context.Context, needs *Needs) error {
	survey, err := sharegroups.Find(ctx, e.client, e.state.Topology.Definitions().Queues)
	if err != nil || len(survey.Queues)+len(survey.Problems()) == 0 {
		return err
	}
	keeper := sharegroups.Keeper{Client: e.client, MayAlter: e.cfg.CreateTopics, DryRun: true, CreateLetters: e.mayCreateLetters}
	outcome, err := keeper.Keep(ctx, survey)
	for _, p := range append(survey.Problems(), outcome.Problems...) {
		level := Warning
		if p.Unread {
			level = Failure
		}
		e.find(Group, level, strings.ToUpper(p.Text[:1])+p.Text[1:]+".", p.Remedy, p.Queue)
	}
	for name, group := range survey.Consumers {
		if needs.Group(name, retireGroup); group.State == "Empty" {
			e.find(Group, Note, "A queue's group is still a consumer group, so Kafka refuses share consumers.",
				"Start or reload Tarry, which makes it a share group that goes on from its offsets.", name)
		}
	}
	for group, settings := range outcome.Changed {
		e.find(Group, Note, fmt.Sprintf("A share group lacks %s.", settings), "Start or reload Tarry, which sets that.", group)
	}
	if len(outcome.Discarding) > 0 {
		e.find(Group, Warning, "This Kafka writes no dead letters for share groups, so it "+sharegroups.Discards+".",
			"Use Kafka 4.4 or later with share.version=2. Or give the queue a gate, such as in_flight: Tarry then retries what is not answered.", outcome.Discarding...)
	}
	e.pass(Group, "Found %s with a share group.", count(len(survey.Queues), "queue"))
	return err
}

func (e *exam) mayCreateLetters(ctx context.Context, name string) error {
	spec := control.ShareLettersSpec(e.cfg, name)
	_, err := topics.Request{Name: name, Partitions: spec.Partitions, Replicas: e.cfg.Kafka.ReplicationFactor, Settings: spec.Settings}.Allowed(ctx, e.client)
	if answer, ok := errors.AsType[*kerr.Error](err); ok && !answer.Retriable {
		return trouble.Refuse("%w", err)
	}
	return err
}
