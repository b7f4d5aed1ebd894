//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
)

func needShareGroups(t *testing.T) {
	t.Helper()
	if !shared.HasShareGroups(t) {
		t.Skip("this Kafka has no share groups")
	}
}

// A sharer is a share consumer in the group of its topic's name.
type sharer struct {
	*kgo.Client
	t *testing.T
}

func joinShareGroup(t *testing.T, topic string) sharer {
	consumer, err := shared.Client(kgo.ShareGroup(topic), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))
	must(t, err)
	t.Cleanup(consumer.Close)
	return sharer{consumer, t}
}

// take requires that these values come next, in any order. It rejects "poison", and accepts the others.
func (s sharer) take(values ...string) (records []*kgo.Record) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), await.Patience)
	defer cancel()
	var got []string
	for len(got) < len(values) && ctx.Err() == nil {
		for _, r := range s.PollFetches(ctx).Records() {
			if records, got = append(records, r), append(got, string(r.Value)); string(r.Value) == "poison" {
				r.Ack(kgo.AckReject)
			} else {
				r.Ack(kgo.AckAccept)
			}
		}
		_ = s.FlushAcks(ctx) // what is not accepted comes again
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(values))) {
		s.t.Fatalf("the share consumer got %q, want %q", got, values)
	}
	return records
}

func (j *jobs) awaitShareBacklog(consumers int, lag int64) {
	j.t.Helper()
	await.Until(j.t, func() error {
		var page apitypes.Page[apitypes.Backlog]
		body, err := j.in.Get("/v1/backlogs")
		if err == nil {
			err = json.Unmarshal([]byte(body), &page)
		}
		if err == nil && (!page.Items[0].ShareGroup || page.Items[0].Consumers != consumers || page.Items[0].Lag != lag) {
			err = fmt.Errorf("got %s, want a share group with %d consumers and a lag of %d", body, consumers, lag)
		}
		return err
	})
}

func TestAShareGroupGetsEachMessageOnce(t *testing.T) {
	needShareGroups(t)
	t.Parallel()
	d := tarry.New(t, build, shared)
	d.Configure("{trim_after: 0s, kafka: {discovery_interval: 300ms}, queues: [{name: NAME-jobs, partitions: 2, share_group: true, max_length: 3}]}")
	checkDoctor(t, d, 0, "note group .*share.isolation.level=read_committed", "ok group .*1 queue with a share group")
	j := newJobs(t, d)
	j.in = d.Start()
	openTransaction(t, d, d.Name+"-aborted", j.queue)()
	for i, value := range []string{"a", "b", "poison"} { // each with a marker of its own
		j.send(j.job("key", []byte(value)))
		j.awaitShareBacklog(0, int64(i+1))
	}
	j.send(j.job("key", []byte("too many")))
	expect(t, j.queue+".dlq", "too many")

	consumer := joinShareGroup(t, j.queue)
	consumer.take("a", "b", "poison")
	expect(t, "dlq."+j.queue, "poison")
	j.awaitShareBacklog(1, 0) // though the start offset that Kafka tells has not moved
	// A measurement that found the queue full refuses what is due up to 100 ms after it.
	await.Time(time.Now().Add(200 * time.Millisecond))
	j.send(j.job("key", []byte("c")), j.job("key", []byte("d")), j.job("key", []byte("e")))
	consumer.take("c", "d", "e")

	// Kafka takes no start offset for a group that has members.
	shared.GrowTopic(t, j.queue, 3)
	j.kafka.ForceMetadataRefresh()
	await.Until(t, func() error {
		return j.kafka.ProduceSync(t.Context(), &kgo.Record{Topic: j.queue, Partition: 2, Value: []byte("added")}).FirstErr()
	})
	consumer.take("added")
	checkDoctor(t, d, 0, "ok group .*1 queue with a share group")
	if strings.Contains(j.in.Output(), "share group needs") {
		t.Error("the instance reported a problem")
	}
}

func TestTrimmingWaitsForEveryShareGroup(t *testing.T) {
	needShareGroups(t)
	t.Parallel()
	d := tarry.New(t, build, shared)
	j := newJobs(t, d)
	d.CreateTopic("jobs", 1)
	startAt := func(group string, offset int64) {
		var offsets kadm.Offsets
		offsets.AddOffset(j.queue, 0, offset, -1)
		altered, err := shared.Admin.AlterShareGroupOffsets(t.Context(), group, offsets)
		must(t, err)
		must(t, altered.Error())
	}
	for _, value := range []string{"0", "1", "2", "3", "4"} {
		j.send(&kgo.Record{Topic: j.queue, Value: []byte(value)})
	}
	startAt(j.queue, 4)
	startAt(d.Topic("stranger"), 2)
	d.Configure("{trim_after: 0s, kafka: {discovery_interval: 300ms}, queues: [{name: NAME-jobs}]}") // which does not say share_group
	j.in = d.Start()
	j.awaitShareBacklog(0, 1)
	if status, body := j.tryReceive("{}"); status != http.StatusConflict || !strings.Contains(body, "has a share group") {
		t.Errorf("receive answered %d: %s", status, body)
	}
	if lost := awaitTrimmed(t, shared, j.queue, 2); lost != 2 {
		t.Errorf("%d offsets were trimmed, want the stranger's 2", lost)
	}
	startAt(d.Topic("stranger"), 5)
	if lost := awaitTrimmed(t, shared, j.queue, 4); lost != 4 {
		t.Errorf("%d offsets were trimmed, want the queue's 4", lost)
	}
	j.send(&kgo.Record{Topic: j.queue, Value: []byte("poison")})
	joinShareGroup(t, j.queue).take("4", "poison")
	expect(t, "dlq."+j.queue, "poison")
}

func TestAQueueMovesToAShareGroupWithItsBacklog(t *testing.T) {
	needShareGroups(t)
	t.Parallel()
	j := newJobs(t, tarry.New(t, build, shared))
	j.in = j.Start()
	j.in.Post("/v1/queues", fmt.Sprintf(`{"name": %q, "partitions": 1}`, j.queue))
	j.send(j.job("", []byte("read")), j.job("", []byte("unread")))
	old, err := shared.Client(kgo.ConsumerGroup(j.queue), kgo.ConsumeTopics(j.queue), kgo.DisableAutoCommit())
	must(t, err)
	defer old.Close()
	ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
	defer cancel()
	must(t, old.CommitRecords(ctx, old.PollRecords(ctx, 1).Records()...))

	if shared.WritesDeadLetters(t) {
		setDeadLetterTopic(t, j.queue, "", false)
	}
	if answer := j.in.Post("/v1/queues", fmt.Sprintf(`{"name": %q, "share_group": true}`, j.queue)); !strings.Contains(answer, "Stop those consumers") {
		t.Errorf("the declaration answered %s", answer)
	}
	checkDoctor(t, j.Deployment, exitProblems, "failure group .*consumer group with members")
	old.Close()
	j.awaitShareBacklog(0, 1)
	j.send(j.job("", []byte("poison")))
	joinShareGroup(t, j.queue).take("unread", "poison")
	if shared.WritesDeadLetters(t) && shared.Read(t, "dlq."+j.queue, 1)[0].Value != nil {
		t.Error("the letter has a copy, which the operator had turned off")
	}
}

func TestAGateRetriesWhatAShareConsumerAcceptsAndNeverAnswers(t *testing.T) {
	needShareGroups(t)
	j := deployJobs(t, `share_group: true, order: key, ack_timeout: 1s, retry: {attempts: 9, steps: [10ms]}`)
	j.send(j.job("key", []byte("first")), j.job("key", []byte("second")))
	expect(t, j.queue, "first")
	time.Sleep(3 * time.Second) // with no consumer, no attempt is spent
	expect(t, j.queue, "first")

	consumer := joinShareGroup(t, j.queue)
	consumer.take("first")
	again := consumer.take("first")[0]
	checkHeader(t, ledger.Arrival{Record: again}, "tarry-attempt", "2")
	j.send(j.answer(again, "tarry-op", "ack"))
	await.Until(t, func() error {
		if records := shared.Read(t, j.queue, 3); !slices.ContainsFunc(records, func(r *kgo.Record) bool { return string(r.Value) == "second" }) {
			return fmt.Errorf("the key's next message is not among the %d released", len(records))
		}
		return nil
	})
}

func TestExampleOfAShareConsumer(t *testing.T) {
	needShareGroups(t)
	j := deployJobs(t, `share_group: true, retry: {attempts: 3, steps: [10ms]}`)
	j.send(j.failingJob(), j.job("good", []byte("0")))
	worker := language(inJava).start(t, j.Deployment, "ShareNack", j.queue)

	worker.awaitLines("attempt 1: oops", "attempt 1: 0", "attempt 2: oops", "attempt 3: oops")
	checkFailedJob(t, expect(t, j.queue+".dlq", "oops")[0])
	j.awaitShareBacklog(1, 0)
	expect(t, "dlq."+j.queue)
}

func TestAShareGroupOnAKafkaWithoutThem(t *testing.T) {
	if shared.HasShareGroups(t) {
		t.Skip("this Kafka has share groups")
	}
	j := deployJobs(t, "share_group: true")
	j.in.AwaitOutput("this Kafka has no share groups")
	checkDoctor(t, j.Deployment, exitProblems, "failure group .*no share groups.*kafka-features.sh")
	j.send(j.job("key", []byte("kept")))
	expect(t, j.queue, "kept")
	if at, err := j.committed(); at != -1 || err != nil {
		t.Errorf("a consumer group has taken the name, and is at %d (%v)", at, err)
	}
}

// checkShareGroupACLs follows the advice, and ends with just what docs/operations.md lists.
func checkShareGroupACLs(t *testing.T, broker *kafka.Secured) {
	needShareGroups(t)
	t.Parallel()
	d := login{listener: kafka.SASL, config: password("PLAIN", kafka.Password)}.configure(t, broker)
	queue := d.CreateTopic("jobs", 1)
	var offsets kadm.Offsets
	offsets.AddOffset(queue, 0, 0, -1)
	await.Until(t, func() error { return broker.Admin.CommitAllOffsets(t.Context(), queue, offsets) })
	broker.Grant(t, kadm.NewACLs().Topics(d.Name).TransactionalIDs(d.Name+"."), kadm.OpAll)
	broker.Grant(t, kadm.NewACLs().Groups(d.Name), kadm.OpRead)
	d.Configure("queues: [{name: NAME-jobs, share_group: true}]")
	checkDoctor(t, d, exitProblems, "warning group .*AlterConfigs on the group.*kafka-configs.sh", `failure acls \[NAME-jobs\] Delete is missing`)

	in := d.Start()
	in.AwaitOutput("Grant Tarry AlterConfigs on the group")
	in.AwaitOutput("may not delete")
	broker.Grant(t, kadm.NewACLs().Groups(queue), kadm.OpAlterConfigs, kadm.OpDelete)
	in.AwaitOutput("is hidden by ACLs")
	broker.Grant(t, kadm.NewACLs().Topics("dlq."+queue), kadm.OpRead, kadm.OpDescribeConfigs, kadm.OpDelete, kadm.OpCreate)
	in.AwaitOutput("errors.deadletterqueue.topic.name=dlq." + queue)
	checkDoctor(t, d, 0, "ok group .*1 queue with a share group")
}
