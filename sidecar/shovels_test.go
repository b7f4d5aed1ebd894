package sidecar

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
)

func (d *deployment) sendStamped(topic, value string, offBy time.Duration) {
	d.Helper()
	must(d, d.client.ProduceSync(d.ctx, &kgo.Record{Topic: topic, Value: []byte(value), Timestamp: time.Now().Add(offBy)}).FirstErr())
}

func TestAShovelsDelayIsWholeWhateverTheTimestamp(t *testing.T) {
	d := deploy(t, "links: [{name: slow, from: {topic: in}, to: {topic: out}, delay: 1s}]")
	must(t, d.broker.EnsureTopics("in"))
	d.awaitLink(d.start(), apitypes.LinkRunning, "")
	sent := time.Now().Truncate(time.Millisecond)
	d.sendStamped("in", "a", -48*time.Hour)
	d.sendStamped("in", "b", -10*time.Minute)
	d.sendStamped("in", "c", 20*time.Minute)
	for _, r := range d.expect("out", "a", "b", "c") {
		if waited := r.Timestamp.Sub(sent); waited < time.Second {
			t.Errorf("%s waited %s", r.Value, waited)
		}
	}
}

func TestANewShovelMakesNoWorkOfATopicsHistoryUnlessAsked(t *testing.T) {
	const queues = "queues: [{name: jobs, partitions: 1}]\n"
	d := deploy(t, queues+"links: [{name: feed, from: {topic: in}, to: {queue: jobs}}]")
	must(t, d.broker.EnsureTopics("in"))
	d.sendStamped("in", "old", -72*time.Hour)
	in := d.start()
	d.awaitLink(in, apitypes.LinkFailing, `"start: earliest" moves them too, and "start: latest"`)
	must(t, in.stop())
	d.expect("jobs")

	unstated := d.yaml
	d.yaml = queues + "links: [{name: feed, from: {topic: in}, to: {queue: jobs}, start: earliest}]"
	in = d.start()
	d.expect("jobs", "old")
	must(t, in.stop())

	d.yaml = unstated // which a shovel that has run does not mind
	d.start()
	d.send("in", "new")
	d.expect("jobs", "old", "new")
}

func TestALoopOfShovelsBetweenTwoSitesEndsInADeadLetter(t *testing.T) {
	const pull = "links: [{name: pull, from: {cluster: far, topic: out}, to: {topic: out}}]"
	near, far := deployNear(t, pull)
	far.yaml = pull
	far.knows(map[string]*deployment{"far": near})
	near.start()
	far.start()
	far.send("out", "a", "tarry-hops", "28")
	if death, _ := dlq.Read(near.expect("tarry.dlq", "a")[0].Headers); death.Reason != "loop" {
		t.Errorf("got %+v", death)
	}
	near.expect("out", "a", "a")
	far.expect("out", "a", "a", "a")
}
