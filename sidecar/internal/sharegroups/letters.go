package sharegroups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

// The broker gives up on a record that is rejected, or has been handed out too often. Unless the group names a topic
// that has the brokers' prefix and the setting TakesLetters, it does so without a trace.

const (
	// TakesLetters must be true on a share group's dead-letter topic.
	TakesLetters = "errors.deadletterqueue.group.enable"

	lettersKey    = kafka.DeadLetterTopicConfig
	copyKey       = "errors.deadletterqueue.copy.record.enable"
	prefixKey     = "errors.deadletterqueue.topic.name.prefix"
	defaultPrefix = "dlq."

	// Discards is what a group does that has no dead-letter topic.
	Discards = "discards a message that is rejected, or is handed out too often without being accepted"
)

// keepLetters is given the settings of the topics that groups name. It returns only the errors that may pass.
func (g *group) keepLetters(ctx context.Context, topics map[string]settings) error {
	name := g.values[lettersKey]
	named := name != ""
	// Asking for the prefix takes an ACL on the cluster, so an instance does not keep doing so.
	if !named || g.DryRun {
		prefix, known := g.lettersPrefix(ctx)
		name = cmp.Or(name, cmp.Or(prefix, defaultPrefix)+g.queue.Name)
		if valid := header.CheckTopic(name) == nil; !valid || known && !strings.HasPrefix(name, prefix) {
			g.report(fmt.Sprintf("%s: Kafka cannot use %q for its dead letters", Discards, name),
				fmt.Sprintf("Name a topic that starts with %q: %s", prefix, alterCommand("groups", g.queue.Group, map[string]string{lettersKey: "TOPIC"})))
			return nil
		}
	}
	if !named {
		var err error
		if topics, err = describe(ctx, g.Client, kmsg.ConfigResourceTypeTopic, name); err != nil {
			return err
		}
	}
	lack, remedy, err := g.prepareLetters(ctx, name, topics[name])
	switch {
	case err != nil:
		return fmt.Errorf("topic %s: %w", name, err)
	case lack != "":
		g.report(fmt.Sprintf("%s: its dead-letter topic %s %s", Discards, name, lack), remedy)
	}
	// With create_topics off, the operator is told both steps at once.
	if !named && (lack == "" || !g.MayAlter) {
		g.wanted[lettersKey], g.effects = name, append(g.effects, Discards)
		if !g.stated[copyKey] {
			g.wanted[copyKey] = "true"
		}
	}
	return nil
}

// prepareLetters says what the topic still lacks, if anything.
func (g *group) prepareLetters(ctx context.Context, name string, topic settings) (lack, remedy string, err error) {
	create := fmt.Sprintf("kafka-topics.sh --bootstrap-server BROKER --create --topic %s --config %s=true --config retention.ms=-1 --config max.message.bytes=67108864",
		quote(name), TakesLetters)
	switch {
	case errors.Is(topic.err, kerr.TopicAuthorizationFailed):
		return "is hidden by ACLs", "Grant Tarry the same rights on that topic as on the queue's.", nil
	case topic.err == nil && !strings.EqualFold(topic.values[TakesLetters], "true"):
		return "does not take them", "Run: " + alterCommand("topics", name, map[string]string{TakesLetters: "true"}), nil
	case !errors.Is(topic.err, kerr.UnknownTopicOrPartition):
		return "", "", topic.err
	case !g.MayAlter:
		return "does not exist", "Turn create_topics on, or run: " + create, nil
	}
	if err = g.CreateLetters(ctx, name); trouble.NeedsOperator(err) {
		return fmt.Sprintf("cannot be created: %v", err), "Grant Tarry Create on that topic, or run: " + create, nil
	}
	return "", "", err
}

// lettersPrefix returns Kafka's default if it may not ask.
func (g *group) lettersPrefix(ctx context.Context) (prefix string, known bool) {
	cluster, err := kadm.NewClient(g.Client).BrokerMetadata(ctx)
	if err != nil || len(cluster.Brokers) == 0 {
		return defaultPrefix, false
	}
	id := strconv.Itoa(int(cluster.Brokers[0].NodeID))
	brokers, _ := describe(ctx, g.Client, kmsg.ConfigResourceTypeBroker, id)
	if prefix, known = brokers[id].values[prefixKey]; !known {
		return defaultPrefix, false
	}
	return prefix, true
}
