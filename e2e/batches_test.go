//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/router"
)

// deploySmallInbox has a queue of two attempts, and an inbox that keeps to Kafka's default limit.
func deploySmallInbox(t *testing.T, queueSettings ...string) (*jobs, func() *client.Message) {
	t.Helper()
	t.Parallel()
	d := tarry.New(t, build, shared)
	shared.CreateTopic(t, d.Inbox(), 1, "max.message.bytes=1048588")
	d.CreateTopic("jobs", 1, queueSettings...)
	d.Configure(`queues: [{name: NAME-jobs, partitions: 1, retry: {attempts: 2, initial: 10ms}}]`)
	j := newJobs(t, d)
	j.in = d.Start()
	consumer, err := client.NewConsumer(client.Config{Deployment: d.Name, Queue: router.Queue{Name: j.queue}}, kgo.SeedBrokers(shared.Brokers...))
	must(t, err)
	t.Cleanup(func() { must(t, consumer.Close()) })
	return j, func() *client.Message {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
		defer cancel()
		m, err := consumer.Receive(ctx)
		must(t, err)
		return m
	}
}

func (j *jobs) sendLarge(records ...*kgo.Record) {
	j.t.Helper()
	producer, err := shared.Client(kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ProducerBatchMaxBytes(4<<20))
	must(j.t, err)
	defer producer.Close()
	for _, r := range records {
		must(j.t, producer.ProduceSync(j.t.Context(), r).FirstErr())
	}
}

func TestOnlyARecordThatNeedsItIsCompressedAndWithGzip(t *testing.T) {
	j, receive := deploySmallInbox(t, "max.message.bytes=1048588")
	var large []byte
	for i := 0; len(large) < 1_900_000; i++ {
		large = fmt.Appendf(large, `{"order":%d,"status":"unpaid"},`, i)
	}
	values := map[string][]byte{"small": large[:5000], "large": large}
	codecs := map[string]kgo.CompressionCodecType{"small": kgo.CodecNone, "large": kgo.CodecGzip}
	deliver := func(times int, settle func(*client.Message)) {
		t.Helper()
		for range times {
			m := receive()
			key, codec := string(m.Key), kgo.CompressionCodecType(m.Attrs.CompressionType())
			if settle(m); !bytes.Equal(m.Value, values[key]) || codec != codecs[key] {
				t.Errorf("%s came with %d bytes and codec %d", key, len(m.Value), codec)
			}
		}
	}
	j.sendLarge(j.job("small", values["small"]), j.job("large", large))
	deliver(4, func(m *client.Message) { m.Nack(errors.New("busy")) })
	for _, letter := range shared.Read(t, j.queue+".dlq", 2) {
		if codec := kgo.CompressionCodecType(letter.Attrs.CompressionType()); codec != kgo.CodecNone && codec != codecs[string(letter.Key)] {
			t.Errorf("the dead letter of %s has codec %d", letter.Key, codec)
		}
	}
	report, err := dlq.Topic{Kafka: []kgo.Opt{kgo.SeedBrokers(shared.Brokers...)}, Deployment: j.Name, Queue: j.queue}.Replay(t.Context(), dlq.ReplayOptions{})
	if err != nil || report.Done != 2 {
		t.Fatalf("the replay: %+v, %v", report, err)
	}
	deliver(2, (*client.Message).Ack)
}

func TestNacksThatOutgrowTheInboxDoNotStallTheirQueue(t *testing.T) {
	j, receive := deploySmallInbox(t, "max.message.bytes=4000000")
	const count = 40
	records := []*kgo.Record{{Topic: j.queue, Key: []byte("never fits"), Value: ledger.Noise(1_500_000)}}
	values := ledger.Noise(count * 150_000)
	for i := range count {
		records = append(records, &kgo.Record{Topic: j.queue, Key: []byte(strconv.Itoa(i)), Value: values[i*150_000:][:150_000]})
	}
	j.sendLarge(records...)
	var messages []*client.Message
	for range records {
		messages = append(messages, receive())
	}
	for _, m := range messages {
		m.Nack(errors.New("busy"))
	}
	retried := map[string]bool{}
	for range count {
		m := receive()
		retried[string(m.Key)] = true
		m.Ack()
	}
	if len(retried) != count {
		t.Errorf("%d messages were retried, want %d", len(retried), count)
	}
	letter := ledger.Arrival{Record: shared.Read(t, j.queue+".dlq", 1)[0]}
	if checkHeader(t, letter, "tarry-death-reason", "undeliverable"); !bytes.Equal(letter.Value, records[0].Value) {
		t.Errorf("the dead letter has key %q and %d bytes", letter.Key, len(letter.Value))
	}
}
