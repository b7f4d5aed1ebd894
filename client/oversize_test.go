package client_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/header"
)

func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
}

func (r *rig) limitInbox(bytes int) {
	setting := []kadm.AlterConfig{{Name: "max.message.bytes", Value: new(fmt.Sprint(bytes))}}
	_, err := kadm.NewClient(r.kafka).AlterTopicConfigs(r.ctx, setting, "tarry.inbox")
	r.must(err)
}

func (r *rig) receive(c *client.Consumer, key string, attempt int) *client.Message {
	r.Helper()
	m, err := c.Receive(r.ctx)
	r.must(err)
	if key != "" && string(m.Key) != key || m.Attempt() != attempt {
		r.Fatalf("received key %q, attempt %d; want %q, attempt %d", m.Key, m.Attempt(), key, attempt)
	}
	return m
}

func codecOf(r *kgo.Record) kgo.CompressionCodecType {
	return kgo.CompressionCodecType(r.Attrs.CompressionType())
}

func TestManyNacksGoInBatchesThatTheInboxTakes(t *testing.T) {
	for _, limit := range []int{1<<20 + 12, 200_000} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			r := deploy(t, jobs)
			r.limitInbox(limit)
			c := r.consumer(client.Config{})
			var messages []*client.Message
			values := noise(40 * 150_000)
			for i := range 40 {
				r.produce(record("jobs", fmt.Sprint(i), values[i*150_000:][:150_000]))
				messages = append(messages, r.receive(c, fmt.Sprint(i), 1))
			}
			for _, m := range messages {
				m.Nack(errBusy)
			}
			keys := map[string]bool{}
			for range 40 {
				m := r.receive(c, "", 2)
				keys[string(m.Key)] = true
				m.Ack()
			}
			if r.awaitNoLag("jobs"); len(keys) != 40 {
				t.Errorf("%d messages were retried", len(keys))
			}
		})
	}
}

func TestAMessageThatFitsOnlyGzippedIsRetriedAndDiesWhole(t *testing.T) {
	r := deploy(t, jobs)
	r.limitInbox(1<<20 + 12)
	producer, err := kgo.NewClient(kgo.SeedBrokers(r.broker.Addr()), kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ProducerBatchMaxBytes(4<<20))
	r.must(err)
	defer producer.Close()
	value := strings.Repeat(`{"status":"unpaid"}`, 100_000)
	r.must(producer.ProduceSync(r.ctx, record("jobs", "large", value)).FirstErr())
	c := r.consumer(client.Config{})
	for attempt := 1; attempt <= 3; attempt++ {
		m := r.receive(c, "large", attempt)
		if m.Nack(errBusy); codecOf(m.Record) != kgo.CodecGzip {
			t.Errorf("attempt %d has codec %d", attempt, codecOf(m.Record))
		}
	}
	if dead := r.read("jobs.dlq", 1)[0]; string(dead.Value) != value || valueOf(dead, header.DeathReason) != "attempts" {
		t.Errorf("the dead letter has %d bytes and the headers %q", len(dead.Value), dead.Headers)
	}
}

func TestWhatIsGivenBackIsCompressedOnlyIfAsked(t *testing.T) {
	for want, opts := range map[kgo.CompressionCodecType][]kgo.Opt{
		kgo.CodecNone: nil,
		kgo.CodecLz4:  {kgo.ProducerBatchCompression(kgo.Lz4Compression())},
	} {
		t.Run(fmt.Sprint(want), func(t *testing.T) {
			r := deploy(t, jobs)
			r.produce(record("jobs", "a", strings.Repeat("a", 5000)))
			c := r.consumer(client.Config{}, opts...)
			r.receive(c, "a", 1).Extend(0)
			r.must(c.Close())
			if got := codecOf(r.read("jobs", 2)[1]); got != want {
				t.Errorf("codec %d", got)
			}
		})
	}
}

func TestAMessageThatCanNeverFitTheInboxNeitherStallsItsQueueNorIsLost(t *testing.T) {
	value := noise(300_000)
	for name, tc := range map[string]struct {
		settle        func(*rig, *client.Consumer, *client.Message)
		topic, reason string
	}{
		"nacked":   {func(_ *rig, _ *client.Consumer, m *client.Message) { m.Nack(errBusy) }, "jobs.dlq", "undeliverable"},
		"rejected": {func(_ *rig, _ *client.Consumer, m *client.Message) { m.Extend(0); m.Reject(errBusy) }, "jobs.dlq", "rejected"},
		"leased":   {func(r *rig, c *client.Consumer, m *client.Message) { r.must(c.Lease(r.ctx, 0, m)) }, "jobs.dlq", "undeliverable"},
		"its dead-letter topic is closed": {func(r *rig, _ *client.Consumer, m *client.Message) {
			r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "jobs.dlq", Err: kerr.TopicAuthorizationFailed, Count: -1})
			m.Nack(errBusy)
		}, "tarry.dlq", "undeliverable"},
		"slow, and then acked": {settle: func(r *rig, c *client.Consumer, m *client.Message) {
			m.Extend(0)
			r.send("jobs", "overtakes")
			later := r.expect(c, "overtakes", 1)
			r.must(c.Lease(r.ctx, 0, later))
			later.Ack()
			m.Ack()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := deploy(t, `queues: [{name: jobs, partitions: 1, retry: {initial: 10ms}}]`)
			r.limitInbox(200_000)
			r.produce(record("jobs", "large", value))
			c := r.consumer(client.Config{})
			tc.settle(r, c, r.receive(c, "large", 1))
			r.send("jobs", "next")
			r.expect(c, "next", 1).Nack(errBusy)
			r.expect(c, "next", 2).Ack()
			if r.awaitNoLag("jobs"); tc.topic == "" {
				r.expectDead()
				return
			}
			dead := r.read(tc.topic, 1)
			if len(dead) != 1 || string(dead[0].Value) != value || valueOf(dead[0], header.DeathReason) != tc.reason || valueOf(dead[0], header.DeathQueue) != "jobs" {
				t.Errorf("%d dead letters, the first with the headers %q", len(dead), dead[0].Headers)
			}
		})
	}
}

func TestAMessageThatNoTopicTakesIsNotCommittedPast(t *testing.T) {
	r := deploy(t, jobs)
	r.limitInbox(200_000)
	for _, topic := range []string{"jobs.dlq", "tarry.dlq"} {
		r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1})
	}
	r.produce(record("jobs", "large", noise(300_000)), record("jobs", "next", "next"))
	c := r.consumer(client.Config{StopTimeout: time.Second})
	r.receive(c, "large", 1).Nack(errBusy)
	r.expect(c, "next", 1).Nack(errBusy)
	r.expect(c, "next", 2).Ack()
	if err := c.Close(); err == nil || r.committed("jobs") != 0 {
		t.Errorf("committed %d, and Close said %v", r.committed("jobs"), err)
	}
}
