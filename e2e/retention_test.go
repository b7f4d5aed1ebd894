//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

// awaitTrimmed returns how many offsets the topic has lost, once that is at least so many.
func awaitTrimmed(t *testing.T, cluster *kafka.Cluster, topic string, atLeast int64) (count int64) {
	t.Helper()
	await.Until(t, func() error {
		starts, err := cluster.Admin.ListStartOffsets(t.Context(), topic)
		count = 0
		starts.Each(func(o kadm.ListedOffset) { count += o.Offset })
		if err == nil && count < atLeast {
			err = fmt.Errorf("topic %s has lost %d offsets, want %d", topic, count, atLeast)
		}
		return err
	})
	return count
}

func retentionOf(t *testing.T, topic string) string {
	t.Helper()
	described, err := shared.Admin.DescribeTopicConfigs(t.Context(), topic)
	must(t, err)
	for _, c := range described[0].Configs {
		if c.Key == "retention.ms" {
			return c.MaybeValue()
		}
	}
	return ""
}

func TestQueuesKeepWhatIsUnreadAndLoseWhatIsRead(t *testing.T) {
	t.Parallel()
	d := tarry.New(t, build, shared)
	made, old, users := d.Topic("made"), d.CreateTopic("old", 1), d.CreateTopic("users", 1, "retention.ms=-1")
	d.Configure("{trim_after: 0s, kafka: {discovery_interval: 300ms}, queues: [{name: NAME-made, partitions: 1}, {name: NAME-old}, {name: NAME-users}]}")
	d.Start()
	producer, err := shared.Client()
	must(t, err)
	defer producer.Close()
	commit := func(group, topic string, at int64) {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, 0, at, -1)
		must(t, shared.Admin.CommitAllOffsets(t.Context(), group, offsets))
	}
	for _, topic := range []string{users, made, old} {
		for range 5 {
			must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
		}
		commit(d.Topic("stranger"), topic, 2)
		commit(topic, topic, 4)
	}
	for _, topic := range []string{made, old} {
		if lost, retention := awaitTrimmed(t, shared, topic, 2), retentionOf(t, topic); lost != 2 || retention != "-1" {
			t.Errorf("topic %s has lost %d offsets, and has retention.ms=%s", topic, lost, retention)
		}
	}
	commit(d.Topic("stranger"), made, 5)
	if lost := awaitTrimmed(t, shared, made, 4); lost != 4 || awaitTrimmed(t, shared, users, 0) != 0 || retentionOf(t, d.Inbox()) != "-1" {
		t.Error("something unread or the user's was trimmed, or Kafka deletes from the inbox")
	}
}

func TestAConsumerAtLatestGetsANewQueuesFirstMessage(t *testing.T) {
	t.Parallel()
	d := tarry.New(t, build, shared)
	ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
	defer cancel()
	join := func(group, topic string, more ...kgo.Opt) *kgo.Client {
		consumer, err := shared.Client(append(more, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))...)
		must(t, err)
		t.Cleanup(consumer.Close)
		return consumer
	}
	// Kafka takes no plain commit from outside a group that has a member.
	joined := make(chan struct{}, 1)
	member := join(d.Topic("busy"), d.CreateTopic("other", 1), kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
		select {
		case joined <- struct{}{}:
		default:
		}
	}))
	in := d.Start()
	select {
	case <-joined:
	case <-ctx.Done():
		t.Fatal("the consumer did not join")
	}
	queues := []string{d.Topic("new"), d.Topic("busy")}
	for _, queue := range queues {
		in.Post("/v1/queues", fmt.Sprintf(`{"name": %q, "partitions": 2}`, queue))
		in.Post("/v1/messages", fmt.Sprintf(`{"target": %q, "value": "first"}`, queue))
		shared.Read(t, queue, 1)
	}
	member.Close()
	for _, queue := range queues {
		if got := join(queue, queue).PollRecords(ctx, 1).Records(); len(got) != 1 || string(got[0].Value) != "first" {
			t.Errorf("the consumer of %s got %v", queue, got)
		}
	}
}
