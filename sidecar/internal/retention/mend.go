package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const deletesUnread = "Kafka deletes old messages though they are unread"

var keepAll = []kadm.AlterConfig{{Name: byTime, Value: new(unlimited)}, {Name: bySize, Value: new(unlimited)}}

// settle brings a topic's entry into line with the verdict.
func (r *round) settle(ctx context.Context, s *state) error {
	id, was := idOf(s.info.ID), s.entry
	switch {
	case s.verdict == managed && (was.TopicID != id || was.Released || was.Claimed):
		s.entry = entry{TopicID: id}
	case s.verdict == users && was.TopicID == id && (!was.Released || was.Claimed):
		r.Log.Info("a topic has been given a retention of its own, so Tarry no longer trims it", "topic", s.Name)
		s.entry = entry{TopicID: id, Released: true}
	case s.verdict == users && was.TopicID != id && was.Claimed:
		s.entry = entry{}
	default:
		return nil
	}
	return s.entry.put(ctx, r.Registry, s.Name)
}

// tryMending changes nothing, and returns the topics that Kafka would let Tarry mend. A claim on any other would
// take for Tarry's the retention that the user then sets.
func (r *round) tryMending(ctx context.Context) []string {
	names := namesOf(r.with(toMend))
	if r.MayAlter {
		return r.alter(ctx, (*kadm.Client).ValidateAlterTopicConfigs, names)
	}
	for _, name := range names {
		r.mending.add(name, fmt.Errorf("%s, and create_topics is off; turn it on, or set retention.ms yourself", deletesUnread))
	}
	return nil
}

// mend leaves it to the next round to find the new settings, and record the topics as managed.
func (r *round) mend(ctx context.Context, names []string) {
	names = slices.DeleteFunc(names, func(name string) bool {
		err := Claim(ctx, r.Registry, name)
		r.mending.add(name, err)
		return err != nil
	})
	for _, name := range r.alter(ctx, (*kadm.Client).AlterTopicConfigs, names) {
		r.Log.Info("a topic now keeps its messages until they have been read", "topic", name, "trim_after", r.TrimAfter)
	}
}

type alterFunc func(*kadm.Client, context.Context, []kadm.AlterConfig, ...string) (kadm.AlterConfigsResponses, error)

func (r *round) alter(ctx context.Context, alter alterFunc, names []string) (altered []string) {
	if len(names) == 0 {
		return nil
	}
	answers, err := alter(kadm.NewClient(r.Client), ctx, keepAll, names...)
	for _, name := range names {
		answer, missing := answers.On(name, nil)
		switch {
		case err != nil:
			answer.Err = err
		case missing != nil:
			answer.Err = missing
		case answer.Err == nil:
			altered = append(altered, name)
			continue
		case errors.Is(answer.Err, kerr.PolicyViolation), errors.Is(answer.Err, kerr.InvalidConfig):
			answer.Err = fmt.Errorf("set the longest retention.ms that the cluster allows, since it refuses -1: %s (%w)", answer.ErrMessage, answer.Err)
		}
		r.mending.add(name, explain(answer.Err, deletesUnread, "AlterConfigs"))
	}
	return altered
}

// explain says what follows from a failure, and names the ACL if one is missing.
func explain(err error, consequence, operation string) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("%s; an ACL is missing: grant %s on the topic", consequence, operation)
	}
	return fmt.Errorf("%s; %w", consequence, err)
}
