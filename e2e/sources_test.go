//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

func TestSourceDefaults(t *testing.T) {
	d, l := deploy(t)
	source := d.CreateTopic("unpaid", 1)
	d.Configure(`sources: [{topic: NAME-unpaid, target: NAME-out, delay: 3s, start: earliest}]`)
	plain := ledger.Message{Source: source, Untargeted: true, Untimed: true, Delay: 3 * time.Second}
	l.Send(plain) // from before Tarry's first start
	d.Start()
	checkOnTime(t, l, l.Send(plain, ledger.Message{Source: source, Untargeted: true, Delay: 5 * time.Second}))
	l.Verify()
}

func TestStartLatest(t *testing.T) {
	d, l := deploy(t)
	source := d.CreateTopic("in", 2)
	d.Configure(`sources: [{topic: NAME-in, start: latest}]`)
	for partition := range int32(2) {
		l.Send(repeat(5, ledger.Message{Source: source, Partition: partition, Fate: ledger.Unseen})...)
	}
	in := d.Start()
	in.Await(tarry.ActiveShards, tarry.InboxPartitions+2)
	l.Await(l.Send(ledger.Message{Source: source})...)
	in.Stop()

	// Latest applies the first time only, even to a partition that has been silent since.
	l.Send(ledger.Message{Source: source}, ledger.Message{Source: source, Partition: 1})
	d.Start()
	l.Verify()
}

func TestPartitionsAddedWhileRunning(t *testing.T) {
	d, l := deploy(t)
	source := d.CreateTopic("in", 1)
	// A new partition is read from its first record, whatever start says.
	d.Configure(`sources: [{topic: NAME-in, start: latest}]`)
	in := d.Start()
	in.Await(tarry.ActiveShards, tarry.InboxPartitions+1)
	l.Send(ledger.Message{Source: source, Delay: 5 * time.Second})

	d.Cluster.GrowTopic(t, source, 3)
	d.Cluster.GrowTopic(t, d.Inbox(), tarry.InboxPartitions+1)
	l.Reconnect()
	l.Send(
		ledger.Message{Source: source, Partition: 1},
		ledger.Message{Source: source, Partition: 2, Delay: 2 * time.Second},
		ledger.Message{Partition: tarry.InboxPartitions, Delay: 2 * time.Second},
	)
	l.Verify()
}

func TestMatchingTopicsAddedWhileRunning(t *testing.T) {
	d, l := deploy(t)
	// The pattern also fits the journals of the topics that it matches.
	d.Configure(`sources: [{pattern: '^(NAME.+)\.delay$', target: $1, allow: [NAME-out]}]`)
	send := func(suffix string) {
		target, source := d.CreateTopic(suffix, 1), d.CreateTopic(suffix+".delay", 2)
		l.Send(ledger.Message{Source: source, Partition: 1, Target: target, Untargeted: true, Delay: time.Second})
	}
	send("early")
	d.Start()
	send("late")
	l.Verify()
	if topic := d.Journal(d.Journal(d.Topic("early.delay"))); len(d.Cluster.EndOffsets(t, topic)) > 0 {
		t.Errorf("a journal was taken for a source: %s exists", topic)
	}
}

func TestPendingOutlivesItsSource(t *testing.T) {
	t.Parallel()
	park := func(t *testing.T) (d *tarry.Deployment, l *ledger.Ledger, source string, in *tarry.Instance) {
		d, l = deploy(t)
		source = d.CreateTopic("in", 1)
		d.Configure(`sources: [{topic: NAME-in}]`)
		in = d.Start()
		in.Await(tarry.Pending, len(l.Send(repeat(50, ledger.Message{Source: source, Delay: lead, Value: []byte("parked")})...)))
		return d, l, source, in
	}

	t.Run("records deleted", func(t *testing.T) {
		d, l, source, in := park(t)
		in.Kill()
		d.Cluster.DeleteRecords(t, source)
		d.Start()
		l.Verify()
	})
	t.Run("topic deleted", func(t *testing.T) {
		d, l, source, in := park(t)
		in.Kill()
		d.Cluster.DeleteTopic(t, source)
		d.Start()
		l.Verify()
	})
	t.Run("topic recreated while running", func(t *testing.T) {
		d, l, source, _ := park(t)
		d.Cluster.DeleteTopic(t, source)
		d.CreateTopic("in", 1)
		l.Reconnect()
		// Their offsets are below the checkpoint of the old topic.
		l.Send(repeat(5, ledger.Message{Source: source})...)
		l.Verify()
	})
}
