package sidecar

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/control"
)

func (d *deployment) keepsAll(topic string) bool {
	return d.settingOf(topic, "retention.ms") == "-1" && d.settingOf(topic, "retention.bytes") == "-1"
}

func (d *deployment) setRetention(topic, ms string) {
	d.Helper()
	_, err := kadm.NewClient(d.client).AlterTopicConfigs(d.ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: &ms}}, topic)
	must(d, err)
}

func (d *deployment) commitAt(group, topic string, offset int64) {
	d.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	must(d, kadm.NewClient(d.client).CommitAllOffsets(d.ctx, group, offsets))
}

// trimmed counts the offsets that a topic has lost.
func (d *deployment) trimmed(topic string) (count int64) {
	for _, p := range d.broker.PartitionInfos(topic) {
		count += p.LogStartOffset
	}
	return count
}

func (d *deployment) awaitTrimmed(topic string, want int64) {
	d.Helper()
	d.await(topic+" to be trimmed", func() bool { return d.trimmed(topic) >= want })
	d.expectTrimmed(topic, want)
}

func (d *deployment) expectTrimmed(topic string, want int64) {
	d.Helper()
	if got := d.trimmed(topic); got != want {
		d.Fatalf("topic %s has lost %d offsets, want %d", topic, got, want)
	}
}

// awaitTrimming returns once a whole round of trimming has begun and ended. Each lists the groups once.
func (d *deployment) awaitTrimming() {
	d.Helper()
	rounds := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListGroups}, TopLevel: true, Count: -1, Observe: true, When: func(r kmsg.Request) bool {
		req := r.(*kmsg.ListGroupsRequest)
		return len(req.StatesFilter)+len(req.TypesFilter) == 0
	}})
	defer rounds.Remove()
	d.await("a round of trimming", func() bool { return rounds.Hits() >= 3 })
}

func (d *deployment) awaitProblem(in *instance, words ...string) {
	d.Helper()
	for _, word := range words {
		d.await("the status to say "+word, func() bool {
			return strings.Contains(strings.Join(read[apitypes.Status](d, in, "/status").Problems, " "), word)
		})
	}
}

func TestTopicsAreCreatedToKeepWhatIsUnread(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs}, {name: mail, lanes: [{name: fast, min_priority: 5}, {name: slow}]}, {name: audit, topic: out}]")
	d.mustDeclare(d.start(), "queues: [{name: late}]")
	for _, topic := range []string{"tarry.inbox", "tarry.dlq", "jobs", "jobs.dlq", "mail.fast", "mail.slow", "audit.retry", "late"} {
		if !d.keepsAll(topic) {
			t.Errorf("Kafka deletes from topic %s", topic)
		}
	}
}

func TestOnlyTopicsOfTarrysWithTheDefaultAreMendedAndTrimmed(t *testing.T) {
	d := deploy(t, `
trim_after: 0s
queues:
  - {name: old, partitions: 1}
  - {name: week, partitions: 1}
  - {name: forever, partitions: 1}
  - {name: changed, partitions: 1}
  - {name: sharing, topic: out}
  - {name: making, topic: made, partitions: 1}`)
	must(t, d.broker.EnsureTopics("tarry.inbox", "old", "old.dlq"))
	must(t, d.broker.CreateTopic("week", 1, map[string]string{"retention.ms": "604800000"}))
	must(t, d.broker.CreateTopic("forever", 1, map[string]string{"retention.ms": "-1"}))
	first := d.start()
	d.await("the mending", func() bool { return d.keepsAll("old") && d.keepsAll("old.dlq") && d.keepsAll("tarry.inbox") })
	d.setRetention("changed", "999999999")
	d.awaitTrimming()
	d.setRetention("changed", "-1")
	must(t, first.stop())

	for group, topic := range map[string]string{"old": "old", "week": "week", "forever": "forever", "changed": "changed", "sharing": "out", "making": "made"} {
		d.sendAll(topic, numbers(0, 3))
		d.commitAt(group, topic, 2)
	}
	d.start()
	d.awaitTrimmed("old", 2)
	d.awaitTrimmed("made", 2)
	d.awaitTrimming()
	for topic, want := range map[string]string{"week": "604800000", "forever": "-1", "changed": "-1", "out": "default"} {
		if d.expectTrimmed(topic, 0); d.settingOf(topic, "retention.ms") != want {
			t.Errorf("the retention of topic %s was changed", topic)
		}
	}
}

func TestTrimmingWaitsForEveryGroup(t *testing.T) {
	d := deploy(t, "{trim_after: 0s, queues: [{name: jobs, partitions: 1}]}")
	first, second := d.startPair()
	d.sendAll("jobs", numbers(0, 10))
	d.commitAt("stranger", "jobs", 4)
	d.awaitTrimming()
	d.expectTrimmed("jobs", 0)
	d.commitAt("jobs", "jobs", 7)
	d.awaitTrimmed("jobs", 4)

	must(t, first.stop())
	d.commitAt("stranger", "jobs", 10)
	d.awaitTrimmed("jobs", 7)
	d.expect("jobs", numbers(7, 10)...)
	must(t, second.stop())
}

func TestTheGracePeriodCountsFromTheReadingAndOutlastsARestart(t *testing.T) {
	d := deploy(t, "{trim_after: 1h, queues: [{name: jobs, partitions: 1}]}")
	// runAt has an instance trim once, by a clock that is so far ahead.
	runAt := func(ahead time.Duration) {
		d.prepare = func(s *Sidecar) { s.now = func() time.Time { return time.Now().Add(ahead) } }
		in := d.start()
		if troubles := control.NewRetainer(in.topology).Round(d.ctx); len(troubles) > 0 {
			t.Fatal(troubles)
		}
		must(t, in.stop())
	}
	runAt(0)
	d.sendAll("jobs", numbers(0, 5))
	d.commitAt("jobs", "jobs", 2)
	runAt(48 * time.Hour)
	d.commitAt("jobs", "jobs", 5)
	runAt(48*time.Hour + 30*time.Minute)
	d.expectTrimmed("jobs", 0)
	runAt(48*time.Hour + 70*time.Minute)
	d.expectTrimmed("jobs", 2)
}

func TestTheInboxIsTrimmedOnlyBehindItsCheckpoint(t *testing.T) {
	d := deploy(t, "trim_after: 0s")
	low := d.fakeDisk()
	first := d.start()
	d.sendAll("tarry.inbox", numbers(0, 3), "tarry-target", "out")
	d.awaitTrimmed("tarry.inbox", 3)

	low.Store(true)
	d.await("a disk that is low", first.disk.Low)
	must(t, first.stop())
	d.sendAll("tarry.inbox", numbers(3, 6), "tarry-target", "out")
	// As kafka-consumer-groups.sh --reset-offsets --to-latest does.
	admin := kadm.NewClient(d.client)
	ends, err := admin.ListEndOffsets(d.ctx, "tarry.inbox")
	must(t, err)
	must(t, admin.CommitAllOffsets(d.ctx, "tarry", ends.Offsets()))
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Group: "tarry", Err: kerr.RebalanceInProgress, Count: -1})
	d.start()
	d.awaitTrimming()
	d.expectTrimmed("tarry.inbox", 3)
	low.Store(false)
	d.expect("out", numbers(0, 6)...)
	d.expect("tarry.dlq")
}

func TestDeadLettersStayUntilTheyAreReplayedOrPurged(t *testing.T) {
	d := deploy(t, "{trim_after: 0s, queues: [{name: jobs}]}")
	must(t, d.broker.CreateTopic("jobs.dlq", 1, map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "67108864"}))
	in := d.start()
	for _, value := range numbers(0, 4) {
		d.send("jobs.dlq", value, "tarry-death-reason", "rejected", "tarry-death-queue", "jobs", "tarry-death-target", "jobs")
	}
	d.commitAt("alerts", "jobs.dlq", 4)
	d.awaitTrimming()
	d.expectTrimmed("jobs.dlq", 0)

	report, err := dlq.Topic{Kafka: in.opts, Name: "jobs.dlq"}.Replay(d.ctx, dlq.ReplayOptions{Filter: dlq.Filter{At: []dlq.Position{{Offset: 0}, {Offset: 1}, {Offset: 3}}}})
	if err != nil || report.Done != 3 {
		t.Fatalf("replayed %+v: %v", report, err)
	}
	d.awaitTrimmed("jobs.dlq", 2)
}

func TestWhatKeepsTarryFromRetainingShowsInTheStatus(t *testing.T) {
	for name, c := range map[string]struct {
		fault kfake.Fault
		words string
	}{
		"no AlterConfigs": {kfake.Fault{Keys: []kmsg.Key{kmsg.IncrementalAlterConfigs}, Err: kerr.TopicAuthorizationFailed}, "grant AlterConfigs"},
		"policy on -1":    {kfake.Fault{Keys: []kmsg.Key{kmsg.IncrementalAlterConfigs}, Err: kerr.PolicyViolation}, "since it refuses -1"},
		"no Delete":       {kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteRecords}, Err: kerr.TopicAuthorizationFailed}, "grant Delete"},
		"policy on trims": {kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteRecords}, Err: kerr.PolicyViolation}, "refuses DeleteRecords"},
		"hidden groups": {kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.GroupAuthorizationFailed, When: func(r kmsg.Request) bool {
			name := r.(*kmsg.OffsetFetchRequest).Groups[0].Group
			return name != "tarry" && name != "old" && name != "jobs"
		}}, "Describe on all groups"},
		"no Read on the group": {kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.GroupAuthorizationFailed}, "grant Read on the group"},
	} {
		t.Run(name, func(t *testing.T) {
			d := deploy(t, "{trim_after: 0s, queues: [{name: old}, {name: jobs, partitions: 1}]}")
			must(t, d.broker.EnsureTopics("old"))
			c.fault.Count = -1
			d.broker.Fault(c.fault)
			in := d.start()
			d.send("tarry.inbox", "job", "tarry-target", "jobs")
			d.await("the job", func() bool { return d.broker.PartitionInfo("jobs", 0).HighWatermark > 0 })
			d.commitAt("jobs", "jobs", 1)
			d.awaitProblem(in, c.words)
			if c.fault.Keys[0] != kmsg.TxnOffsetCommit { // a group's ACLs are in TestDoctorNamesMissingACLs
				d.examine().has("warning ", c.words)
			}
			if c.fault.Keys[0] == kmsg.OffsetFetch {
				d.expectTrimmed("jobs", 0)
			}
		})
	}
}

func TestWithCreateTopicsOffNothingIsMendedAndTheUsersSettingStands(t *testing.T) {
	d := deploy(t, "{trim_after: 0s, queues: [{name: old}]}")
	must(t, d.broker.EnsureTopics("old"))
	refusal := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.IncrementalAlterConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	first := d.start()
	d.awaitTrimming()
	must(t, first.stop())
	refusal.Remove()

	cfg := d.config()
	cfg.CreateTopics = false
	in, err := d.launch(cfg)
	must(t, err)
	d.awaitProblem(in, "old: Kafka deletes old messages though they are unread, and create_topics is off")
	examine(t, cfg, 0, patience).has("warning topics [old]", "create_topics is off")
	d.setRetention("old", "-1")
	d.examine().has("note topics [old]", "so they grow")
	d.send("old", "read")
	d.commitAt("old", "old", 1)
	d.awaitTrimming()
	d.expectTrimmed("old", 0)
}

func TestALinksSourceIsTrimmedBehindIt(t *testing.T) {
	const exchange = "trim_after: 0s\nexchanges: [{name: events, type: topic}]\n"
	near, far := deployNear(t, exchange+`
bindings: [{exchange: events, queue: jobs, key: "#"}]
queues: [{name: jobs, partitions: 1}]
links:
  - {name: share, federate: events, upstream: far}
  - {name: later, from: {topic: jobs}, to: {topic: out}, delay: 1h}`)
	far.yaml = exchange
	upstream, in := far.start(), near.start()
	topic := far.awaitDownstream(upstream, 1).Topic
	far.publish("moved")
	near.expect("jobs", "moved")
	far.await("upstream to trim", func() bool { return far.trimmed(topic) > 0 })
	near.commitAt("jobs", "jobs", 1)
	near.awaitTrimming()
	near.expectTrimmed("jobs", 0)

	must(t, in.stop())
	far.publish("waiting")
	far.awaitTrimming()
	far.expect(topic, "waiting")
	if !far.keepsAll(topic) {
		t.Error("Kafka deletes from the federation's topic")
	}
}
