//go:build e2e

package e2e

import (
	"strconv"
	"testing"
	"time"

	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

// countedFrom is when the delay of a message that has arrived began.
func countedFrom(t *testing.T, l *ledger.Ledger, e *ledger.Entry) time.Time {
	t.Helper()
	dueMs, err := strconv.ParseInt(l.Arrival(e).Header("tarry-due"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return time.UnixMilli(dueMs).Add(-e.Delay)
}

func TestDelaysAreWholeWhateverTheTimestamp(t *testing.T) {
	d, l := deploy(t)
	events, honest := d.CreateTopic("events", 4), d.CreateTopic("honest", 1)
	d.Configure(`sources: [{topic: NAME-events}, {topic: NAME-honest}]`)
	in := d.Start()
	var sent []*ledger.Entry
	for i, off := range []time.Duration{-48 * time.Hour, -10 * time.Minute, 20 * time.Minute} {
		sent = append(sent, l.Send(ledger.Message{Source: events, Partition: int32(i), Delay: 4 * time.Second, StampedOff: off})...)
	}
	checkOnTime(t, l, sent)
	in.Kill()

	// The source that has shown such stamps is not trusted again, on any partition. The other is, through the outage.
	sent = l.Send(ledger.Message{Source: events, Partition: 3, Delay: time.Second}, ledger.Message{Source: honest, Delay: time.Second})
	restarted := time.Now()
	d.Start()
	if from := countedFrom(t, l, sent[0]); from.Before(restarted) {
		t.Errorf("a distrusted source's delay counted from %v before the restart", restarted.Sub(from))
	}
	if from := countedFrom(t, l, sent[1]); from.After(restarted) {
		t.Errorf("an outage lengthened an honest delay by %v", from.Sub(restarted))
	}
	l.Verify()
}

func TestANewSourceLeavesItsTopicsPastAlone(t *testing.T) {
	d, l := deploy(t)
	orders := d.CreateTopic("orders", 2)
	order := ledger.Message{Source: orders, Partition: 1, Untargeted: true, Untimed: true, Delay: time.Second}
	old := order
	old.StampedOff, old.Fate = -72*time.Hour, ledger.Unseen
	l.Send(repeat(20, old)...)

	d.Configure(`sources: [{topic: NAME-orders, target: NAME-out, delay: 1s}]`)
	in := d.Start()
	in.Await(tarry.ActiveShards, tarry.InboxPartitions)
	in.Stop()

	d.Configure(`sources: [{topic: NAME-orders, target: NAME-out, delay: 1s, start: latest}]`)
	d.Start()
	payments := d.CreateTopic("payments", 1)
	l.Send(order, ledger.Message{Source: orders, Target: payments, Fate: ledger.Dead, Reason: "forbidden", Cause: payments})
	l.Verify()
}
