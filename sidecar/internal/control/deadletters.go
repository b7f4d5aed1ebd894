package control

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/router"
)

// IsQueue implements api.DeadLetters.
func (t *Topology) IsQueue(name string) bool {
	return t.Current().Topology.Target(name).Queue != ""
}

// Find implements api.DeadLetters.
func (t *Topology) Find(ctx context.Context, f apitypes.DeadLetterFilter) (found apitypes.DeadLetterPlaces, err error) {
	topology, names := t.Current().Topology, []string{}
	q := cmp.Or(topology.Queue(f.Queue), topology.Former(f.Queue))
	switch {
	case f.Topic != "":
		if err := header.CheckTopic(f.Topic); err != nil {
			return found, apitypes.Errorf(http.StatusUnprocessableEntity, "%q %s", f.Topic, err)
		}
		if t.Config.Internal(f.Topic) && f.Topic != t.Config.DLQTopic() {
			return found, apitypes.Errorf(http.StatusForbidden, "%s is one of Kafka's or Tarry's own topics, and holds no dead letters", f.Topic)
		}
		names = append(names, f.Topic)
	case f.Queue != "" && q == nil:
		return found, apitypes.Errorf(http.StatusNotFound, "there is no queue %q; if it was removed, give the topic of its letters (--topic)", f.Queue)
	case q != nil && q.DeadLetter.Topic != "":
		names = append(names, q.DeadLetter.Topic)
	case q != nil:
		found.Forwarding = forwardingOf(topology, q)
		names = t.withDeploymentsLetters(found.Forwarding.Topics)
		found.Forwarding.Topics = names
	default:
		if f.ID != "" && len(f.At) == 0 {
			names = everyLettersTopic(topology)
		}
		names = t.withDeploymentsLetters(names)
	}
	queues := queuesByGroup(topology, q)
	var groups []string
	if f.Topic == "" && q != nil {
		groups = []string{q.Group}
	} else if f.Topic == "" && f.ID != "" && len(f.At) == 0 {
		groups = slices.Collect(maps.Keys(queues))
	}
	brokers, err := t.shareLetterTopics(ctx, groups, names)
	if err != nil {
		return found, err
	}
	found.OfShareGroups = len(brokers)
	forwarded := forwardedTopics(topology)
	delete(forwarded, t.Config.DLQTopic())
	for _, name := range slices.Concat(brokers, names) {
		found.Topics = append(found.Topics, dlq.Topic{
			Kafka: t.Kafka, Deployment: t.Config.Name, Queue: f.Queue, Name: name, Forwarded: forwarded[name],
			DelayLevels: t.Config.DelayLevels, Source: t.defaultsOf, QueueOf: queues.reading, MayRead: t.inboxReaches,
		})
	}
	return found, nil
}

// shareLetterTopics lists the topics, but for some that are known, to which the broker writes these groups' dead letters.
func (t *Topology) shareLetterTopics(ctx context.Context, groups, known []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	byGroup, err := kafka.AnyDeadLetterTopics(ctx, t.Admin, slices.DeleteFunc(groups, func(group string) bool { return group == "" })...)
	return slices.DeleteFunc(slices.Compact(slices.Sorted(maps.Values(byGroup))), func(name string) bool {
		return slices.Contains(known, name) || header.CheckTopic(name) != nil || t.Config.Internal(name) && name != t.Config.DLQTopic()
	}), err
}

type groupQueues map[string][]*router.Queue

// queuesByGroup also has the queue that was asked for, if any, which may be one that has been removed.
func queuesByGroup(topology *router.Topology, asked *router.Queue) groupQueues {
	queues := groupQueues{}
	if asked != nil {
		queues[asked.Group] = []*router.Queue{asked}
	}
	for _, defined := range topology.Definitions().Queues {
		q := topology.Queue(defined.Name)
		queues[q.Group] = append(queues[q.Group], q)
	}
	return queues
}

func (g groupQueues) reading(group, topic string) *router.Queue {
	for _, q := range g[group] {
		if slices.Contains(topicsOf(q), topic) {
			return q
		}
	}
	return nil
}

// inboxReaches reports whether a replay could send to a topic.
func (t *Topology) inboxReaches(topic string) bool {
	inbox, _ := t.Config.SourceFor(t.Config.InboxTopic())
	return !t.Config.Internal(topic) && (topic == inbox.Target || router.AllowList(inbox.Allow).Allows(topic))
}

// withDeploymentsLetters puts topics in order, and the deployment's own last.
func (t *Topology) withDeploymentsLetters(names []string) []string {
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == t.Config.DLQTopic() || t.Config.Internal(name) })
	return append(names, t.Config.DLQTopic())
}

func (t *Topology) defaultsOf(topic string) dlq.Defaults {
	source, ok := t.Config.SourceFor(topic)
	if !ok {
		return dlq.Defaults{Allow: []string{}} // what it allowed is no longer known
	}
	defaults := dlq.Defaults{Target: source.Target, Exchange: source.Exchange, Allow: source.Allow}
	if source.Delay != nil {
		defaults.Delay = *source.Delay
	}
	return defaults
}
