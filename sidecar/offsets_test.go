package sidecar

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsetOf is -1 if the group has none.
func (d *deployment) offsetOf(group, topic string, partition int32) int64 {
	fetched := kadm.NewClient(d.client).FetchManyOffsets(d.ctx, group)
	if o, ok := fetched[group].Fetched.Lookup(topic, partition); ok {
		return o.At
	}
	return -1
}

func (d *deployment) consumerAtLatest(group, topic string) *kgo.Client {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(d.broker.Addr()), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()), kgo.DisableAutoCommit())
	must(d, err)
	d.Cleanup(consumer.Close)
	return consumer
}

func TestAConsumerAtLatestGetsANewQueuesFirstMessage(t *testing.T) {
	d := deploy(t, "")
	d.mustDeclare(d.start(), "queues: [{name: jobs}]")
	d.send("tarry.inbox", "first", "tarry-target", "jobs")
	d.expect("jobs", "first")
	if got := d.consumerAtLatest("jobs", "jobs").PollRecords(d.ctx, 1).Records(); len(got) != 1 || string(got[0].Value) != "first" {
		t.Errorf("got %v", got)
	}
}

func TestEveryTopicOfAQueueGetsItsStartOffsets(t *testing.T) {
	d := deploy(t, `queues:
  - {name: mail, partitions: 2, lanes: [{name: fast, min_priority: 5}, {name: slow}]}
  - {name: auto}
  - {name: begun}
  - {name: audit, topic: history}
  - {name: watch, topic: out}
  - {name: joined, group: busy}`)
	must(t, d.broker.EnsureTopics("auto", "begun", "history", "other"))
	for _, topic := range []string{"auto", "begun", "history"} {
		d.sendAll(topic, numbers(0, 3))
	}
	d.commitAt("begun", "begun", 2)
	d.consumerAtLatest("busy", "other")
	d.awaitMembers("busy", 1)
	d.start()
	for _, c := range []struct {
		group, topic string
		partition    int32
		want         int64
	}{
		{"mail", "mail.fast", 1, 0}, {"mail", "mail.slow", 0, 0}, {"auto", "auto", 0, 0}, {"begun", "begun", 0, 2},
		{"audit", "history", 0, -1}, {"audit", "audit.retry", 0, 0}, {"watch", "out", 0, 0}, {"busy", "joined", 0, 0},
	} {
		if got := d.offsetOf(c.group, c.topic, c.partition); got != c.want {
			t.Errorf("group %s is at %d of %s/%d, want %d", c.group, got, c.topic, c.partition, c.want)
		}
	}

	admin := kadm.NewClient(d.client)
	_, err := admin.UpdatePartitions(d.ctx, 3, "mail.fast")
	must(t, err)
	d.await("the added partition's offset", func() bool { return d.offsetOf("mail", "mail.fast", 2) == 0 })
	must(t, d.broker.DeleteRecords("auto", 0, 2))
	d.await("the start offset to follow the start", func() bool { return d.offsetOf("auto", "auto", 0) == 2 })
	_, err = admin.DeleteGroups(d.ctx, "mail")
	must(t, err)
	d.await("lost offsets to come back", func() bool { return d.offsetOf("mail", "mail.slow", 1) == 0 })
}

func TestAConsumersCommitIsNeverOverwritten(t *testing.T) {
	for name, before := range map[string]int64{"by a start offset": -1, "by a renewal": 1} {
		t.Run(name, func(t *testing.T) {
			d := deploy(t, "queues: [{name: jobs}]")
			must(t, d.broker.EnsureTopics("jobs"))
			if d.sendAll("jobs", numbers(0, 3)); before >= 0 {
				d.commitAt("jobs", "jobs", before)
			}
			// The consumer commits after Tarry has looked, and before Tarry's commit arrives.
			d.broker.ControlKey(int16(kmsg.TxnOffsetCommit), func(kmsg.Request) (kmsg.Response, error, bool) {
				d.broker.DropControl()
				d.broker.SleepControl(func() { d.commitAt("jobs", "jobs", 3) })
				return nil, nil, false
			})
			ended := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Observe: true, When: func(r kmsg.Request) bool {
				return r.(*kmsg.EndTxnRequest).Version == 3
			}})
			d.start()
			d.await("Tarry's transaction to end", func() bool { return ended.Hits() > 0 })
			if got := d.offsetOf("jobs", "jobs", 0); got != 3 {
				t.Errorf("the group is at %d, want 3", got)
			}
		})
	}
}

func TestOffsetsThatStandStillAreRenewed(t *testing.T) {
	d := deploy(t, "queues: [{name: never, partitions: 1}, {name: left, partitions: 1}]")
	d.prepare = func(s *Sidecar) { s.renewEvery = time.Millisecond }
	d.start()
	d.sendAll("left", numbers(0, 2))
	consumer := d.consumerAtLatest("left", "left")
	must(t, consumer.CommitRecords(d.ctx, consumer.PollRecords(d.ctx, 1).Records()...))
	consumer.Close()

	for what, fault := range map[string]kfake.Fault{
		"of Tarry's own group":         {Keys: []kmsg.Key{kmsg.OffsetCommit}, Group: "tarry", Topic: "tarry.inbox"},
		"of a group that none has had": {Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Group: "never"},
		// Only a retention time keeps these.
		"of a group that all have left": {Keys: []kmsg.Key{kmsg.OffsetCommit}, Group: "left", When: func(r kmsg.Request) bool {
			req := r.(*kmsg.OffsetCommitRequest)
			return req.Version <= 4 && req.RetentionTimeMillis > (7*24*time.Hour).Milliseconds()
		}},
	} {
		fault.Observe, fault.Count = true, -1
		renewals := d.broker.Fault(fault)
		d.await("renewals "+what, func() bool { return renewals.Hits() >= 2 })
	}
	if never, left := d.offsetOf("never", "never", 0), d.offsetOf("left", "left", 0); never != 0 || left != 1 {
		t.Errorf("the groups are at %d and %d, want 0 and 1", never, left)
	}
}
