package sidecar

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/backlog"
	"github.com/tarry/tarry/sidecar/internal/targets"
)

func (d *deployment) startShareGroupAt(group, topic string, offset int64) {
	d.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	altered, err := kadm.NewClient(d.client).AlterShareGroupOffsets(d.ctx, group, offsets)
	must(d, err)
	must(d, altered.Error())
}

// deployMove has a consumer group that has read two of three messages.
func deployMove(t *testing.T) *deployment {
	d := deploy(t, "queues: [{name: jobs, share_group: true}]")
	must(t, d.broker.CreateTopic("jobs", 1, nil))
	d.sendAll("jobs", numbers(0, 3))
	d.commitAt("jobs", "jobs", 2)
	return d
}

func (d *deployment) awaitMove(in *instance, want int64) {
	d.Helper()
	d.await("the move", func() bool { return d.shareStartOf("jobs", "jobs") >= 0 && !in.topology.Registry().Has("moving/jobs") })
	if at := d.shareStartOf("jobs", "jobs"); at != want {
		d.Errorf("the share group starts at %d, want %d", at, want)
	}
}

func TestAMoveToAShareGroupKeepsACommitThatComesMeanwhile(t *testing.T) {
	d := deployMove(t)
	var done atomic.Bool
	fetches := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: "jobs", Count: -1, Observe: true})
	d.broker.ControlKey(int16(kmsg.ListGroups), func(kmsg.Request) (kmsg.Response, error, bool) {
		if fetches.Hits() > 0 && !done.Swap(true) {
			d.broker.SleepControl(func() { d.commitAt("jobs", "jobs", 3) })
		}
		return nil, nil, false
	})
	d.awaitMove(d.start(), 3)
}

// A late request deletes the share group that the quicker instance made, after that one has removed the entry.
func TestTheSlowerOfTwoMovesToAShareGroupKeepsTheOffsets(t *testing.T) {
	d := deployMove(t)
	d.broker.ControlKey(int16(kmsg.DeleteGroups), func(kmsg.Request) (kmsg.Response, error, bool) {
		d.broker.DropControl()
		d.broker.SleepControl(func() {
			must(t, d.client.ProduceSync(d.ctx, &kgo.Record{Topic: "tarry.topology", Key: []byte("moving/jobs")}).FirstErr())
		})
		return nil, nil, false
	})
	d.awaitMove(d.start(), 2)
}

func TestAConsumerGroupThatReadsOtherTopicsDoesNotBecomeAShareGroup(t *testing.T) {
	d := deployMove(t)
	d.commitAt("jobs", "out", 0)
	in := d.start()
	if d.offsetOf("jobs", "out", 0) != 0 {
		t.Fatal("the group was deleted")
	}
	d.awaitKind(in, apitypes.ProblemShareGroup, "offsets on topic out")
	_, err := kadm.NewClient(d.client).DeleteOffsets(d.ctx, "jobs", kadm.TopicsSet{"out": {0: {}}})
	must(t, err)
	d.awaitMove(in, 2)
}

func TestConsumersThatJoinAShareGroupInMidMoveAreAProblem(t *testing.T) {
	d := deployMove(t)
	members := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AlterShareGroupOffsets}, TopLevel: true, Err: kerr.NonEmptyGroup, Count: -1})
	in := d.start()
	if len(in.topology.ShareProblems()) == 0 {
		t.Fatal("nothing says that they get messages again")
	}
	d.awaitKind(in, apitypes.ProblemShareGroup, "joined before")
	members.Remove()
	d.awaitMove(in, 2)
}

func TestAMoveToAShareGroupOfANewerFormatIsLeft(t *testing.T) {
	d := deployMove(t)
	d.yaml = ""
	in := d.start()
	must(t, in.topology.Registry().Put(d.ctx, "moving/jobs", []byte(`{"format":2,"offsets":[]}`)))
	d.mustDeclare(in, "queues: [{name: jobs, share_group: true}]")
	if d.offsetOf("jobs", "jobs", 0) != 2 || !d.logged.has("newer") {
		t.Error("the group was deleted, or the cause was not logged")
	}
}

// A consumer that waits for the topic would otherwise begin at its end, and read what is aborted.
func TestAShareGroupHasItsSettingsBeforeItsTopicExists(t *testing.T) {
	d := deploy(t, "")
	in := d.start()
	created := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Topic: "jobs", Count: -1, Observe: true, When: func(r kmsg.Request) bool {
		return !r.(*kmsg.CreateTopicsRequest).ValidateOnly
	}})
	var inTime atomic.Bool
	d.broker.ControlKey(int16(kmsg.IncrementalAlterConfigs), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if r.(*kmsg.IncrementalAlterConfigsRequest).Resources[0].ResourceType == kmsg.ConfigResourceTypeGroupConfig && created.Hits() == 0 {
			inTime.Store(true)
		}
		return nil, nil, false
	})
	if d.mustDeclare(in, "queues: [{name: jobs, share_group: true}]"); !inTime.Load() || created.Hits() == 0 {
		t.Error("the topic came first")
	}
}

func TestAShareGroupThatReadsOnlyOtherTopicsIsNotAltered(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs}]")
	d.startShareGroupAt("jobs", "out", 0)
	in := d.start()
	if d.logged.has("prepared a share group") || d.shareStartOf("jobs", "jobs") >= 0 {
		t.Fatal("it was altered")
	}
	d.awaitKind(in, apitypes.ProblemShareGroup, "reads only other topics")
}

func TestAShareGroupThatIsReadyIsNotAskedAboutAgain(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs, share_group: true}]")
	in := d.start()
	asked := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListGroups}, TopLevel: true, Count: -1, Observe: true, When: func(r kmsg.Request) bool {
		return len(r.(*kmsg.ListGroupsRequest).TypesFilter) > 0
	}})
	// A declaration sees to the topics as discovery does. The Retainer may ask at any time, so one quiet round is enough.
	for range 20 {
		before := asked.Hits()
		if d.mustDeclare(in, "queues: [{name: other}]"); asked.Hits() == before {
			return
		}
	}
	t.Error("every round asked")
}

// Or max_length would make dead letters of messages for which there is room.
func TestAShareGroupThatDoesNotAnswerIsNotTakenToHaveReadNothing(t *testing.T) {
	d := deploy(t, "")
	must(t, d.broker.CreateTopic("jobs", 1, nil))
	d.sendAll("jobs", numbers(0, 3))
	d.startShareGroupAt("jobs", "jobs", 3)
	queue := &router.Queue{Name: "jobs", Topic: "jobs", Group: "jobs", MaxLength: new(int64(2))}
	if reading, err := backlog.Measure(d.ctx, d.client, &targets.Measurement{Queue: queue}); err != nil || reading.AtMost != 0 {
		t.Fatalf("it found %+v (%v)", reading, err)
	}
	for _, fault := range []kfake.Fault{
		{Keys: []kmsg.Key{kmsg.DescribeShareGroupOffsets}, Count: -1},
		{Keys: []kmsg.Key{kmsg.ApiVersions}, TopLevel: true, Count: -1, When: func(r kmsg.Request) bool {
			return r.(*kmsg.ApiVersionsRequest).ClientSoftwareName == "tarry"
		}},
	} {
		failing := d.broker.Fault(fault)
		if reading, err := backlog.Measure(d.ctx, d.client, &targets.Measurement{Queue: queue}); err == nil {
			t.Errorf("without %s it found %+v", fault.Keys[0].Name(), reading)
		}
		failing.Remove()
	}
}

// Or trimming would delete the records that its letters need.
func TestAShareGroupWhoseSettingsCannotBeReadIsNotTakenToHaveNoLetters(t *testing.T) {
	d := deploy(t, "")
	d.startShareGroupAt("jobs", "out", 0)
	d.broker.ControlKey(int16(kmsg.DescribeConfigs), func(r kmsg.Request) (kmsg.Response, error, bool) {
		resp := r.ResponseKind().(*kmsg.DescribeConfigsResponse)
		resp.Resources = []kmsg.DescribeConfigsResponseResource{{ResourceName: "jobs", ErrorCode: kerr.GroupAuthorizationFailed.Code}}
		return resp, nil, true
	})
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListGroups}, TopLevel: true, Count: -1})
	if topics, err := kafka.DeadLetterTopics(d.ctx, d.client, "jobs"); err == nil {
		t.Errorf("it found %v", topics)
	}
}
