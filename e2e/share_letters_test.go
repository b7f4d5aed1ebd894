//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
)

func setDeadLetterTopic(t *testing.T, group, letters string, copied bool) {
	t.Helper()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for name, value := range map[string]string{
		"share.auto.offset.reset": "earliest", "share.delivery.count.limit": "2",
		"errors.deadletterqueue.topic.name": letters, "errors.deadletterqueue.copy.record.enable": fmt.Sprint(copied),
	} {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	admin, err := shared.Client()
	must(t, err)
	defer admin.Close()
	altered, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(t.Context(), admin)
	must(t, err)
	must(t, kerr.ErrorForCode(altered.Resources[0].ErrorCode))
}

// failInShareGroup consumes until the test ends. It rejects a record or keeps releasing it, as its "fate" header says, unless it was replayed.
func failInShareGroup(t *testing.T, group, topic string) {
	t.Helper()
	consumer, err := shared.Client(kgo.ShareGroup(group), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(200*time.Millisecond))
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	t.Cleanup(func() { stop(); <-stopped; consumer.Close() })
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
				switch fate := string(header.LastBytes(r.Headers, "fate")); {
				case fate == "" || header.LastBytes(r.Headers, header.DeathCount) != nil:
					r.Ack(kgo.AckAccept)
				case fate == "release":
					r.Ack(kgo.AckRelease)
				default:
					r.Ack(kgo.AckReject)
				}
			})
		}
	}()
}

// Three share groups have one dead-letter topic: that of a queue, that of a queue on a topic which the third, a stranger, reads too.
func TestTheBrokersDeadLettersOfShareGroups(t *testing.T) {
	t.Parallel()
	if !shared.WritesDeadLetters(t) {
		t.Skip("the broker writes dead letters for share groups from Kafka 4.4")
	}
	d, op := tarry.New(t, build, shared), newOperator(t)
	queue, shipping, stranger := d.Topic("jobs"), d.Topic("shipping"), d.Topic("stranger")
	orders, letters := d.CreateTopic("orders", 1), "dlq."+d.Name
	t.Cleanup(func() { must(t, shared.DeleteTopicsWithPrefix(context.WithoutCancel(t.Context()), letters)) })
	d.Configure(`{trim_after: 0s, kafka: {discovery_interval: 300ms},
queues: [{name: NAME-jobs, share_group: true, partitions: 1}, {name: NAME-shipping, topic: NAME-orders, group: NAME-shippers, share_group: true, partitions: 1}]}`)
	j := newJobs(t, d)
	setDeadLetterTopic(t, queue, letters, false)
	setDeadLetterTopic(t, d.Topic("shippers"), letters, true)
	setDeadLetterTopic(t, stranger, letters, false)
	in := d.Start() // which creates that topic
	failInShareGroup(t, queue, queue)
	failInShareGroup(t, d.Topic("shippers"), orders)
	failInShareGroup(t, stranger, orders)

	keepFrom := func(offset int64) { // so that no record is trimmed before it is looked at
		var keep kadm.Offsets
		keep.AddOffset(queue, 0, offset, -1)
		must(t, shared.Admin.CommitAllOffsets(t.Context(), d.Topic("watcher"), keep))
	}
	keepFrom(0)
	job := func(key string, headers ...string) *kgo.Record {
		r := j.job(key, []byte("value of "+key))
		r.Headers = append(r.Headers, ledger.Headers(headers...)...)
		return r
	}
	j.send(job("fine"), job("rejected", "fate", "reject"), job("released", "fate", "release"))
	first := shared.Read(t, queue, 3)
	j.send(job("named", "fate", "reject", "tarry-id", "order-7"), j.answer(first[0], "tarry-op", "reject"))
	j.send(&kgo.Record{Topic: orders, Key: []byte("order"), Value: []byte("copied"), Headers: ledger.Headers("fate", "reject")})
	for _, r := range shared.Read(t, letters, 5) {
		if copied := string(header.LastBytes(r.Headers, "__dlq.errors.group")) == d.Topic("shippers"); copied != (r.Value != nil) {
			t.Fatalf("the broker wrote %+v", r)
		}
	}
	shared.Read(t, queue+".dlq", 1)

	list := func(want string, args ...string) (page apitypes.DeadLetterPage) {
		t.Helper()
		op.must(in, &page, append([]string{"dlq", "list"}, args...)...)
		var got []string
		for _, l := range page.Items {
			if l.Key == nil {
				t.Fatalf("%v lists %+v", args, l)
			}
			got = append(got, fmt.Sprintf("%s:%s:%s", *l.Key, l.Format, l.Reason))
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Fatalf("%v lists %v, want %s", args, got, want)
		}
		return page
	}
	list("fine:tarry:rejected named:share:rejected rejected:share:rejected released:share:attempts", "--queue", queue)
	list("named:share:rejected", "--id", "order-7")
	copied := list("order:share:rejected", "--queue", shipping, "--key", "order").Items[0]
	var shown apitypes.DeadLetterRecord
	op.must(in, &shown, "dlq", "show", "--topic", letters, fmt.Sprint(copied.Partition, "/", copied.Offset))
	if shown.Queue != shipping || shown.Original != orders+"/0/0" || *shown.Value != "copied" || *shown.Headers[0].Name != "fate" {
		t.Errorf("shown: %+v", shown)
	}

	// The group has finished with every record, but its letters have not. Kafka stores its offset only with a later acknowledgement.
	end := shared.EndOffsets(t, queue)[0]
	await.Until(t, func() error {
		groups, err := shared.Admin.DescribeShareGroupOffsets(t.Context(), queue)
		if at := groups[queue].Offsets[queue][0].StartOffset; err == nil && at < end {
			j.send(&kgo.Record{Topic: queue})
			err = fmt.Errorf("the group is at %d of %d", at, end)
		}
		return err
	})
	keepFrom(end)
	if lost := awaitTrimmed(t, shared, queue, 1); lost != first[1].Offset {
		t.Fatalf("the queue's topic has lost %d offsets, and the first original is at %d", lost, first[1].Offset)
	}

	replay := func(want int, args ...string) {
		t.Helper()
		var p apitypes.DeadLetterProgress
		if op.must(in, &p, append([]string{"dlq", "replay", "--yes"}, args...)...); p.Done != want {
			t.Fatalf("replay %v: %+v, want %d", args, p, want)
		}
	}
	replay(2, "--queue", queue, "--limit", "2")
	replay(2, "--queue", queue)
	replay(0, "--queue", queue)
	awaitTrimmed(t, shared, queue, end)
	var again []*kgo.Record
	await.Until(t, func() error {
		if again = slices.DeleteFunc(shared.Read(t, queue, 4), func(r *kgo.Record) bool { return r.Key == nil }); len(again) < 4 {
			return fmt.Errorf("%d have come again", len(again))
		}
		return nil
	})
	r := again[slices.IndexFunc(again, func(r *kgo.Record) bool { return string(r.Key) == "rejected" })]
	text := func(r *kgo.Record, name string) string { return string(header.LastBytes(r.Headers, name)) }
	if len(again) != 4 || string(r.Value) != "value of rejected" || text(r, "fate") != "reject" ||
		text(r, header.Origin) != text(first[1], header.Origin) || text(r, "__dlq.errors.topic") != "" {
		t.Errorf("%d came again, among them %+v", len(again), r)
	}

	replay(1, "--queue", shipping)
	if r := shared.Read(t, shipping+".retry", 1)[0]; string(r.Value) != "copied" || text(r, "fate") != "reject" || len(shared.Read(t, orders, 1)) != 1 {
		t.Errorf("the queue alone should get its letter: %+v", r)
	}
	replay(1, "--topic", letters)
	if r := shared.Read(t, orders, 2)[1]; string(r.Value) != "copied" || text(r, header.Origin) != orders+"/0/0" {
		t.Errorf("the stranger's letter came back as %+v", r)
	}

	forge := func(topic string) *kgo.Record {
		return &kgo.Record{Topic: letters, Headers: ledger.Headers("__dlq.errors.topic", topic, "__dlq.errors.partition", "0", "__dlq.errors.offset", "0", "__dlq.errors.group", stranger)}
	}
	j.send(forge(d.Inbox()), forge(queue+".dlq"), forge(orders))
	shared.DeleteRecords(t, orders)
	var page apitypes.DeadLetterPage
	op.must(in, &page, "dlq", "list", "--topic", letters)
	for i, why := range []string{"Tarry's own", "does not read that topic", "Kafka has deleted it"} {
		if l := page.Items[i]; l.Missing != dlq.RecordPart || !strings.Contains(l.WhyMissing, why) {
			t.Errorf("%+v should be missing, as %q", l, why)
		}
	}
	var purged apitypes.DeadLetterProgress
	if op.must(in, &purged, "dlq", "purge", "--topic", letters, "--yes"); purged.Done != 3 {
		t.Errorf("purged %+v", purged)
	}
	awaitTrimmed(t, shared, letters, 8)
}
