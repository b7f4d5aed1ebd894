package sidecar

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/sleep"
)

// knows lets a deployment's links name another's cluster.
func (d *deployment) knows(clusters map[string]*deployment) {
	d.yaml += "\nclusters:\n"
	for name, other := range clusters {
		d.yaml += fmt.Sprintf("  %s: {brokers: [%q]}\n", name, other.broker.Addr())
	}
}

// deployNear returns a deployment, and a second cluster that it knows as "far".
func deployNear(t *testing.T, yaml string) (near, far *deployment) {
	near, far = deploy(t, yaml), newDeployment(t, "")
	near.knows(map[string]*deployment{"far": far})
	return near, far
}

func (d *deployment) awaitLink(in *instance, state, words string) (link apitypes.LinkStatus) {
	d.Helper()
	d.await("a link that is "+state+" "+words, func() bool {
		link = in.links.Statuses()[0]
		return link.State == state && strings.Contains(link.LastError, words)
	})
	return link
}

func headerOf(r *kgo.Record, name string) string {
	value, _ := header.Last(r.Headers, name)
	return string(value)
}

func numbers(from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, fmt.Sprint(i))
	}
	return values
}

func (d *deployment) sendAll(topic string, values []string, headers ...string) {
	for _, value := range values {
		d.send(topic, value, headers...)
	}
}

func TestAShovelIsExactlyOnceThroughFailedCommitsAndHandovers(t *testing.T) {
	near, far := deployNear(t, "links: [{name: pull, from: {cluster: far, topic: in}, to: {topic: out}}]")
	first := near.start()
	near.awaitLink(first, apitypes.LinkFailing, "cluster far: topic in does not exist")
	if problems := read[apitypes.Status](near, first, "/status").Problems; !strings.Contains(strings.Join(problems, " "), "Link pull") {
		t.Errorf("problems: %q", problems)
	}
	must(t, far.broker.EnsureTopics("in"))
	far.sendAll("in", numbers(0, 10), "mine", "\xff", "tarry-delay", "1h")
	moved := near.expect("out", numbers(0, 10)...)[3]
	if origin := headerOf(moved, header.Origin); string(moved.Key) != "key" || headerOf(moved, "mine") != "\xff" || headerOf(moved, header.Delay) != "1h" ||
		!strings.HasPrefix(origin, "in/") || !strings.HasSuffix(origin, "/3") || headerOf(moved, header.OriginCluster) == "" {
		t.Errorf("got key %q and headers %q", moved.Key, moved.Headers)
	}

	near.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.InvalidTxnState, Count: 2})
	far.sendAll("in", numbers(10, 20))
	near.expect("out", numbers(0, 20)...)
	second := near.start()
	must(t, first.stop())
	far.sendAll("in", numbers(20, 30))
	near.expect("out", numbers(0, 30)...)
	near.await("the metrics", func() bool {
		return near.hasMetric(second, `tarry_link_lag{link="pull"} 0`) && near.hasMetric(second, `tarry_link_up{link="pull"} 1`)
	})
}

func TestAShovelReachesAnExchangeButGivesNoOrders(t *testing.T) {
	near, far := deployNear(t, `
inbox: {delay: 1h}
exchanges: [{name: events}]
bindings: [{exchange: events, topic: out, key: wanted}]
links: [{name: pull, from: {cluster: far, topic: in}, to: {exchange: events, routing_key: wanted}}]`)
	must(t, far.broker.EnsureTopics("in"))
	far.send("in", "later", "tarry-delay", "700ms")
	far.send("in", "cancel", "tarry-op", "cancel", "tarry-id", "x")
	far.send("in", "now", "tarry-target", "elsewhere", "tarry-queue", "other", "tarry-origin", "first/0/0")
	near.start()
	if now := near.expect("out", "now", "later")[0]; headerOf(now, header.Origin) != "first/0/0" {
		t.Errorf("headers: %q", now.Headers)
	}
	if death, _ := dlq.Read(near.expect("tarry.dlq", "cancel")[0].Headers); death.Reason != dlq.Forbidden {
		t.Errorf("got %+v", death)
	}
}

func TestWhatTheFarSideCannotTakeIsADeadLetter(t *testing.T) {
	near, far := deployNear(t, "links: [{name: push, from: {topic: in}, to: {cluster: far, topic: small}}]")
	must(t, near.broker.CreateTopic("in", 1, nil))
	tooLarge := noise(3000)
	near.sendAll("in", []string{"removed", "a", tooLarge, "b"})
	in := near.start()
	near.awaitLink(in, apitypes.LinkFailing, "small")
	near.await("the lag", func() bool { return in.links.Statuses()[0].Lag == 4 })
	must(t, in.stop())

	var upTo kadm.Offsets
	upTo.AddOffset("in", 0, 1, -1)
	_, err := kadm.NewClient(near.client).DeleteRecords(near.ctx, upTo)
	must(t, err)
	must(t, far.broker.CreateTopic("small", 1, map[string]string{"max.message.bytes": "2000"}))
	near.start()
	far.expect("small", "a", "b")
	for i, letter := range near.expect("tarry.dlq", "", tooLarge) {
		if death, _ := dlq.Read(letter.Headers); death.Reason != []dlq.Reason{dlq.Gap, dlq.Undeliverable}[i] || !strings.HasPrefix(death.Error, "link push") || death.Target != "" {
			t.Errorf("got %+v", death)
		}
	}
}

func TestAShovelsDelayAndRateAreNeverEarly(t *testing.T) {
	d := deploy(t, "links: [{name: slow, from: {topic: in}, to: {topic: out}, delay: 500ms, rate: 8/s, start: latest}]")
	must(t, d.broker.EnsureTopics("in"))
	d.send("in", "before the link")
	d.awaitLink(d.start(), apitypes.LinkRunning, "")
	sent := time.Now().Truncate(time.Millisecond)
	d.sendAll("in", numbers(0, 10))
	for i, r := range d.expect("out", numbers(0, 10)...) {
		// The bucket may have saved up for two.
		if earliest := sent.Add(500*time.Millisecond + time.Duration(max(i-1, 0))*time.Second/8); r.Timestamp.Before(earliest) {
			t.Errorf("message %d came %s early", i, earliest.Sub(r.Timestamp))
		}
	}
}

func (d *deployment) awaitBacklog(in *instance, lag int64) {
	d.Helper()
	d.await(fmt.Sprint("a backlog of ", lag), func() bool { return read[apitypes.Page[apitypes.Backlog]](d, in, "/backlogs").Items[0].Lag == lag })
}

func TestAShovelConsumesAQueueAndFeedsAnother(t *testing.T) {
	const jobs = "queues: [{name: jobs, partitions: 1, lanes: [{name: high, min_priority: 5}, {name: low}]}]\n"
	near, far := deployNear(t, jobs+"links: [{name: pull, from: {cluster: far, queue: jobs, lanes: [high, low]}, to: {queue: jobs}}]")
	far.yaml = jobs
	upstream := far.start()
	near.start()
	far.send("tarry.inbox", "low", "tarry-target", "jobs")
	far.send("tarry.inbox", "high", "tarry-target", "jobs", "tarry-priority", "9")
	near.expect("jobs.low", "low")
	near.expect("jobs.high", "high")
	far.awaitBacklog(upstream, 0)
}

// site is a deployment whose exchange "events" sends some keys to its topic "out".
func site(d *deployment, key string, maxHops int, upstreams map[string]*deployment) *instance {
	d.yaml = fmt.Sprintf("exchanges: [{name: events, type: topic, unroutable: drop}]\nbindings: [{exchange: events, topic: out, key: %q}]\nlinks:\n", key)
	for name := range upstreams {
		d.yaml += fmt.Sprintf("  - {name: from-%s, federate: events, upstream: %[1]s, max_hops: %d}\n", name, maxHops)
	}
	d.knows(upstreams)
	return d.start()
}

func (d *deployment) awaitDownstream(in *instance, bindings int) (downstream apitypes.Downstream) {
	d.Helper()
	d.await(fmt.Sprint("a downstream with ", bindings, " bindings"), func() bool {
		all := read[apitypes.Page[apitypes.Downstream]](d, in, "/downstreams").Items
		i := slices.IndexFunc(all, func(d apitypes.Downstream) bool { return d.Bindings == bindings })
		if i >= 0 {
			downstream = all[i]
		}
		return i >= 0
	})
	return downstream
}

func (d *deployment) publish(key string) {
	d.send("tarry.inbox", key, "tarry-exchange", "events", "tarry-routing-key", key)
}

func TestTwoSitesFederateEachOtherWithNoEcho(t *testing.T) {
	a, b := deploy(t, ""), newDeployment(t, "")
	atA, atB := site(a, "#", 5, map[string]*deployment{"b": b}), site(b, "order.*", 5, map[string]*deployment{"a": a})
	toB, toA := a.awaitDownstream(atA, 1), b.awaitDownstream(atB, 1)
	a.publish("user.1")
	a.publish("order.1")
	if via := headerOf(b.expect("out", "order.1")[0], header.Via); via != toA.Site {
		t.Errorf("tarry-via is %q, want %q", via, toA.Site)
	}
	b.publish("order.2")
	a.expect("out", "user.1", "order.1", "order.2")

	b.mustDeclare(atB, "bindings: [{exchange: events, topic: out, key: user.*}]")
	a.awaitDownstream(atA, 2)
	a.publish("user.2")
	b.expect("out", "order.1", "order.2", "user.2")
	// Nothing else has crossed, in either direction.
	a.expect(toB.Topic, "order.1", "user.2")
	b.expect(toA.Topic, "order.2")

	must(t, atB.stop())
	if status, text := a.call(atA, "DELETE /v1/downstreams/"+toB.ID, ""); status != 200 {
		t.Fatal(text)
	}
	a.publish("order.3")
	a.expect("out", "user.1", "order.1", "order.2", "user.2", "order.3")
	a.expect(toB.Topic, "order.1", "user.2")
}

func TestAWantReachesUpAChainOfSites(t *testing.T) {
	a, b, c := deploy(t, ""), newDeployment(t, ""), newDeployment(t, "")
	atA := site(a, "none", 1, nil)
	site(b, "none", 1, map[string]*deployment{"a": a})
	site(c, "order.*", 2, map[string]*deployment{"b": b})
	a.awaitDownstream(atA, 2)
	a.publish("order.1")
	if via := headerOf(c.expect("out", "order.1")[0], header.Via); strings.Count(via, "@") != 2 {
		t.Errorf("tarry-via is %q", via)
	}
	b.expect("out")
}

func TestAFederatedQueueTakesOnlyForIdleConsumers(t *testing.T) {
	const jobs = "queues: [{name: jobs, partitions: 1}]\n"
	near, far := deployNear(t, jobs+"links: [{name: help, federate: jobs, upstream: far, prefetch: 4}]")
	far.yaml = jobs
	upstream, in := far.start(), near.start()
	far.sendAll("tarry.inbox", numbers(0, 10), "tarry-target", "jobs")
	near.await("the link to see the backlog", func() bool { return in.links.Statuses()[0].Lag == 10 })
	sleep.For(near.ctx, 2500*time.Millisecond) // two more looks, with no consumer here
	near.expect("jobs")

	consumer, err := kgo.NewClient(kgo.SeedBrokers(near.broker.Addr()), kgo.ConsumerGroup("jobs"), kgo.ConsumeTopics("jobs"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DisableAutoCommit())
	must(t, err)
	defer consumer.Close()
	for _, taken := range []int{4, 8, 10} {
		far.awaitBacklog(upstream, int64(10-taken))
		sleep.For(near.ctx, 600*time.Millisecond) // in which it must not take more
		last := near.expect("jobs", numbers(0, taken)...)[taken-1]
		for got := int64(-1); got < last.Offset; must(t, near.ctx.Err()) {
			consumer.PollFetches(near.ctx).EachRecord(func(r *kgo.Record) { got = r.Offset })
		}
		must(t, consumer.CommitRecords(near.ctx, last))
	}
	far.awaitMembers("jobs", 0)
}

func TestLinksKeepTheirIDsApart(t *testing.T) {
	d := deploy(t, `
queues: [{name: a, partitions: 1}, {name: b, partitions: 1}]
links: [{name: a, from: {topic: in}, to: {queue: a}}, {name: b, from: {topic: in}, to: {queue: b}}]`)
	must(t, d.broker.EnsureTopics("in"))
	d.sendAll("in", []string{"once", "repeat"}, "tarry-dedupe-id", "x")
	d.send("in", "named", "tarry-id", strings.Repeat("y", header.MaxIDBytes), "tarry-delay", "2s")
	d.start()
	for _, queue := range []string{"a", "b"} {
		if id := headerOf(d.expect(queue, "once", "named")[1], header.OriginID); id != strings.Repeat("y", header.MaxIDBytes) {
			t.Errorf("tarry-origin-id is %q", id)
		}
	}
}

func TestALinkKeepsItsStartWhileItsTargetIsDown(t *testing.T) {
	near, far := deployNear(t, "links: [{name: push, from: {topic: in}, to: {cluster: far, topic: out}, start: latest}]")
	must(t, near.broker.EnsureTopics("in"))
	near.send("in", "before the link")
	var down atomic.Bool
	down.Store(true)
	far.broker.ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
		far.broker.KeepControl()
		return nil, io.EOF, down.Load()
	})
	in := near.start()
	near.await("a position", func() bool {
		ends, err := kadm.NewClient(near.client).ListCommittedOffsets(near.ctx, "tarry.link.push")
		return err == nil && ends["tarry.link.push"][0].Offset >= 4 // two records and their markers
	})
	near.send("in", "meanwhile")
	near.awaitLink(in, apitypes.LinkFailing, "cluster far")
	down.Store(false)
	far.expect("out", "meanwhile")
}

func TestALinkSendsNothingThatItCouldNotCommit(t *testing.T) {
	near, far := deployNear(t, "links: [{name: push, from: {topic: in}, to: {cluster: far, topic: small}}]")
	small := map[string]string{"max.message.bytes": "2000"}
	must(t, errors.Join(near.broker.EnsureTopics("in"), near.broker.CreateTopic("tarry.dlq", 1, small), far.broker.CreateTopic("small", 1, small)))
	near.sendAll("in", []string{"a", noise(3000)})
	near.awaitLink(near.start(), apitypes.LinkFailing, "a dead letter cannot be written")
	far.expect("small")
}
