package shard

import (
	"strings"
	"testing"
	"time"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/wheel"
)

const topology = `
sources: [{topic: orders, exchange: events, allow: ['*']}]
exchanges:
  - {name: events, type: topic}
  - {name: quiet, unroutable: drop}
  - {name: loop, type: fanout}
queues:
  - {name: billing, ttl: 1m}
  - {name: slow, delay: 5s, ttl: 1s}
  - {name: small, max_length: 2}
  - {name: wait, hold: true, ttl: 20s, dead_letter: {exchange: events, routing_key: order.late}}
  - {name: lost, hold: true, dead_letter: {exchange: events}}
  - {name: ping, hold: true, ttl: 1s, dead_letter: {queue: pong}}
  - {name: pong, hold: true, ttl: 1s, dead_letter: {exchange: loop}}
bindings:
  - {exchange: events, queue: billing, key: "order.*"}
  - {exchange: events, queue: billing, key: "#.paid"}
  - {exchange: events, topic: audit, key: "order.paid"}
  - {exchange: loop, queue: ping}
  - {exchange: loop, topic: audit}
`

func (w *world) expectHeaders(topic string, i int, pairs ...string) {
	w.t.Helper()
	for _, want := range headers(pairs...) {
		if got := valueOf(w.on(topic)[i], want.Key); got != string(want.Value) {
			w.t.Errorf("record %d of %s has %s %q, want %q", i, topic, want.Key, got, want.Value)
		}
	}
}

func TestEachDestinationGetsOneCopyInOneStep(t *testing.T) {
	w := newWorld(t, topology)
	o := w.take(wheel.NewMemoryStore())
	w.send("a", "tarry-key", "other", "tarry-ttl", "1h").Key = []byte("order.paid")
	_, err := o.transact(true)
	must(t, err)
	w.expect("billing", "a")
	w.expect("audit", "a")
	w.expectHeaders("billing", 0, "tarry-queue", "billing", "tarry-attempt", "1", "tarry-expires", "1800000060000", "tarry-ttl", "")
	w.expectHeaders("audit", 0, "tarry-queue", "", "tarry-expires", "1800003600000")
}

func TestBindingsCountAsTheyAreWhenDue(t *testing.T) {
	w := newWorld(t, topology)
	w.send("rebound", "tarry-routing-key", "order.paid", "tarry-delay", "1s")
	w.send("orphaned", "tarry-exchange", "loop", "tarry-delay", "1s")
	o := w.take(wheel.NewMemoryStore())
	w.define(router.Definitions{
		Exchanges: []router.Exchange{{Name: "events", Type: router.Fanout}},
		Bindings:  []router.Binding{{Exchange: "events", Topic: "new"}},
	})
	o.runFor(time.Second)
	w.expect("new", "rebound")
	w.expect("billing")
	w.expectDeath(0, dlq.Unroutable, `there is no exchange "loop"`)
}

func TestACopyThatWaitsRepeatsNoOther(t *testing.T) {
	w := newWorld(t, topology)
	w.verdicts["audit"] = Later
	w.send("a", "tarry-routing-key", "order.paid")
	w.take(wheel.NewMemoryStore()).runFor(time.Second)
	delete(w.verdicts, "audit")
	w.take(wheel.NewMemoryStore()).runFor(time.Second)
	w.expect("billing", "a")
	w.expect("audit", "a")
}

func TestRepliesConfirmAndReturn(t *testing.T) {
	w := newWorld(t, strings.Replace(topology, "['*']", "[replies, quiet]", 1))
	o := w.take(wheel.NewMemoryStore())
	for _, pairs := range [][]string{
		{"tarry-routing-key", "order.new"}, {"tarry-routing-key", "nothing"}, {"tarry-exchange", "quiet"}, {"tarry-delay", "soon"},
		{"tarry-exchange", "loop"}, {"tarry-reply-to", "payroll"},
	} {
		w.send(pairs[1], append([]string{"tarry-reply-to", "replies"}, pairs...)...)
		o.run()
	}
	w.expect("replies", "", "", "nothing", "", "quiet", "soon", "loop")
	for i, result := range []string{"scheduled", "scheduled", "unroutable", "scheduled", "unroutable", "invalid", "forbidden"} {
		w.expectHeaders("replies", i, "tarry-result", result, "tarry-reply-to", "")
	}
	w.expectHeaders("replies", 2, "tarry-origin", "orders/0/1")
	w.expect("tarry.dlq", "nothing", "soon", "loop", "payroll")
	w.expectHeaders("tarry.dlq", 0, "tarry-death-exchange", "events", "tarry-death-routing-key", "nothing")
	w.expect("payroll")
}

func TestAHeldMessageWaitsBehindNoLongerOne(t *testing.T) {
	w := newWorld(t, topology)
	w.send("long", "tarry-target", "wait", "tarry-ttl", "1h")
	w.send("short", "tarry-target", "wait", "tarry-ttl", "2s")
	o := w.take(wheel.NewMemoryStore())
	o.runFor(1999 * time.Millisecond)
	w.expect("billing")
	o.runFor(time.Millisecond)
	w.expect("billing", "short")
	w.take(wheel.NewMemoryStore()).runFor(18 * time.Second)
	w.expect("billing", "short", "long")
	w.expectHeaders("billing", 1, "tarry-death-reason", "expired", "tarry-death-queue", "wait", "tarry-death-count", "1",
		"tarry-routing-key", "order.late", "tarry-due", "1800000020000", "tarry-expires", "1800000080000")
}

func TestDeadLettersThatCannotGoOnEndInTheDeploymentsTopic(t *testing.T) {
	w := newWorld(t, topology)
	w.send("no ttl", "tarry-target", "lost")
	w.send("no route", "tarry-target", "lost", "tarry-ttl", "1s")
	w.send("cycle", "tarry-target", "ping")
	w.take(wheel.NewMemoryStore()).runFor(time.Hour)
	w.expect("tarry.dlq", "no ttl", "no route", "cycle")
	w.expectDeath(0, dlq.Undeliverable, "has a TTL")
	w.expectDeath(1, dlq.Expired, "leads to no queue")
	w.expectDeath(2, dlq.Expired, `back to queue "ping"`)
	w.expectHeaders("tarry.dlq", 2, "tarry-death-count", "2", "tarry-death-trail", "ping,pong")
	w.expect("audit", "cycle")
}

func TestAQueuesDelayComesBeforeItsTTL(t *testing.T) {
	w := newWorld(t, topology)
	w.send("on time", "tarry-target", "slow")
	w.send("too late", "tarry-target", "slow", "tarry-delay", "1s")
	o := w.take(wheel.NewMemoryStore())
	o.runFor(4999 * time.Millisecond)
	w.expect("slow")
	o.runFor(time.Millisecond)
	w.nowMs += 2001
	o.run()
	w.expect("slow", "on time")
	w.expect("slow.dlq", "too late")
	w.expectHeaders("slow.dlq", 0, "tarry-death-reason", "expired", "tarry-expires", "")
}

func TestTheNewestOverflowAFullQueue(t *testing.T) {
	w := newWorld(t, topology)
	for _, value := range []string{"a", "b", "c"} {
		w.send(value, "tarry-target", "small")
	}
	o := w.take(wheel.NewMemoryStore())
	w.expect("small", "a", "b")
	w.expect("small.dlq", "c")
	w.verdicts["small.dlq"] = Never
	w.send("d", "tarry-target", "small")
	o.run()
	w.expectDeath(0, dlq.MaxLength, "was full")
}

func TestNothingGoesRoundOrMultipliesWithoutEnd(t *testing.T) {
	yaml := "sources: [{topic: orders, target: shipping, allow: ['*']}, {topic: other}]\nexchanges: [{name: all, type: fanout}]\nqueues:\n  - {name: shipping, topic: orders}\n"
	bindings := "bindings:\n"
	for _, name := range strings.Split("abcdefghijklmnopqrst", "") {
		yaml += "  - {name: " + name + ", hold: true, ttl: 1s, dead_letter: {exchange: all}}\n"
		bindings += "  - {exchange: all, queue: " + name + "}\n"
	}
	w := newWorld(t, yaml+bindings)
	w.send("loop")
	w.send("detour", "tarry-target", "a", "tarry-reply-to", "other")
	w.send("breeds", "tarry-target", "a")
	w.take(wheel.NewMemoryStore()).runFor(time.Minute)
	w.expect("orders")
	w.expect("other")
	w.expectDeath(0, dlq.Undeliverable, "back to its source")
	w.expectDeath(1, dlq.Forbidden, "is a source")
	if copies := len(w.on("tarry.dlq")); copies > maxSpread {
		t.Errorf("%d copies", copies)
	}
}

func TestWhatWaitedForItsTargetStartsAfreshInAQueue(t *testing.T) {
	w := newWorld(t, strings.Replace(topology, "{name: small, max_length: 2}", "{name: broken, dead_letter: {queue: wait}}", 1))
	w.verdicts = map[string]Verdict{"broken": Missing, "later": Missing}
	w.send("a", "tarry-target", "broken")
	w.send("b", "tarry-target", "later")
	o := w.take(wheel.NewMemoryStore())
	delete(w.verdicts, "later")
	d := w.cfg.Definitions()
	d.Queues = append(d.Queues, router.Queue{Name: "later"})
	w.define(d)
	o.runFor(5*time.Minute + 19*time.Second)
	w.expectHeaders("later", 0, "tarry-queue", "later")
	w.expect("billing")
	o.runFor(time.Second)
	w.expect("billing", "a")
}
