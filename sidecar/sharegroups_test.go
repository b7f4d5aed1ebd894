package sidecar

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
)

func (d *deployment) shareStartOf(group, topic string) int64 {
	return sharegroups.PositionsOf(d.ctx, d.client, group)[group].At(topic, 0).Start
}

func (d *deployment) setOnGroup(group, key, value string) {
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}
	_, err := req.RequestWith(d.ctx, d.client)
	must(d, err)
}

func TestAShareConsumerWorksOnTheEmbeddedBroker(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs, partitions: 1, share_group: true}]")
	in := d.startImpatient()
	d.send("tarry.inbox", "first", "tarry-target", "jobs")
	d.awaitKind(in, apitypes.ProblemNoConsumers, "1 unread message")
	consumer, err := kgo.NewClient(kgo.SeedBrokers(d.broker.Addr()), kgo.ShareGroup("jobs"), kgo.ConsumeTopics("jobs"))
	must(t, err)
	defer consumer.Close()
	got := consumer.PollRecords(d.ctx, 1).Records()
	if len(got) != 1 || string(got[0].Value) != "first" {
		t.Fatalf("got %v", got)
	}
	got[0].Ack(kgo.AckAccept)
	must(t, consumer.FlushAcks(d.ctx))
	if d.awaitWell(in); d.logged.has("level=WARN") {
		t.Error("it logged a warning")
	}
}

func TestWhatWouldMakeAConsumerGroupOfAShareGroupIsRefused(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs, share_group: true}]")
	in := d.start()
	d.post(in, "/queues/jobs/receive", "{}", http.StatusConflict, "share group")
	_, consumerErr := client.NewConsumer(client.Config{Queue: router.Queue{Name: "jobs", ShareGroup: true}})
	d.yaml += "\nlinks: [{name: l, from: {queue: jobs}, to: {topic: out}}]"
	linkErr := d.config().Validate()
	d.yaml = "queues: [{name: jobs, share_group: true, push: {url: 'http://127.0.0.1:1'}}]"
	pushErr := d.config().Validate()
	for what, err := range map[string]error{"the client": consumerErr, "push": pushErr, "a link": linkErr} {
		if !strings.Contains(fmt.Sprint(err), "consumer group") {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestAShareGroupIsNotDeclaredBesideAnOlderInstance(t *testing.T) {
	d := deploy(t, "")
	first, second := d.start(), d.start()
	registry := first.topology.Registry()
	d.await("the instances' entries", func() bool { return len(registry.List(cluster.PeerPrefix)) == 2 })
	must(t, registry.Put(d.ctx, cluster.PeerPrefix+second.instance, []byte(`{"format": 1}`)))
	_, err := d.declare(first, "queues: [{name: jobs, share_group: true}]")
	requireRefusal(t, err, http.StatusConflict, "finish the upgrade")
}

func TestShareGroupSettingsThatTarryLeavesAreProblems(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs, group: a b, share_group: true}]")
	d.setOnGroup("a b", "share.auto.offset.reset", "latest")
	must(t, d.start().stop()) // which creates the topics
	d.yaml = "queues: [{name: jobs, group: a b, share_group: true}, {name: more, topic: out, share_group: true}]"
	cfg := d.config()
	cfg.CreateTopics = false
	in, err := d.launch(cfg)
	must(t, err)
	for words, command := range map[string]string{
		`"a b" has been given share.auto.offset.reset=latest`: "--entity-name 'a b' --add-config share.auto.offset.reset=earliest",
		`"more" gets the releases that Tarry aborted`:         "--entity-name more --add-config share.auto.offset.reset=earliest,share.isolation.level=read_committed",
	} {
		if p := d.awaitKind(in, apitypes.ProblemShareGroup, words); !strings.HasSuffix(p.Remedy, command) {
			t.Errorf("the remedy is %q", p.Remedy)
		}
	}
	d.setOnGroup("a b", "share.auto.offset.reset", "earliest")
	d.setOnGroup("more", "share.auto.offset.reset", "earliest")
	d.setOnGroup("more", "share.isolation.level", "read_committed")
	d.await("the problems to go", func() bool { return len(in.topology.ShareProblems()) == 0 })
}

func TestAnotherInstanceFinishesAMoveToAShareGroup(t *testing.T) {
	d := deployMove(t)
	refusing := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AlterShareGroupOffsets}, Err: kerr.UnknownServerError, Count: -1})
	first := d.start()
	listed, err := kadm.NewClient(d.client).ListTopics(d.ctx, "jobs")
	must(t, err)
	id := listed["jobs"].ID
	stored := first.topology.Registry().Get("moving/jobs")
	if want := `{"format":1,"offsets":{"` + hex.EncodeToString(id[:]) + `":{"0":2}}}`; string(stored) != want || d.offsetOf("jobs", "jobs", 0) != -1 {
		t.Fatalf("stored %s, want %s and no consumer group", stored, want)
	}
	must(t, first.stop())
	refusing.Remove()

	second := d.start()
	if at := d.shareStartOf("jobs", "jobs"); at != 2 || second.topology.Registry().Has("moving/jobs") {
		t.Errorf("the share group starts at %d, want 2 and the entry gone", at)
	}
}
