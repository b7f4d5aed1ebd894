//go:build e2e

package e2e

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

func TestDueWhileStopped(t *testing.T) {
	d, l := deploy(t)
	in := d.Start()
	in.Stop()
	now := time.Now()
	l.Send(ledger.Message{At: now.Add(-5 * time.Second)}, ledger.Message{At: now}, ledger.Message{At: now.Add(time.Second)})
	await.Time(now.Add(3 * time.Second))
	in.Restart()
	l.Verify()

	in.Stop()
	in.Restart()
	l.Verify()
}

func TestBurstInterrupted(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*tarry.Instance){
		"SIGTERM": (*tarry.Instance).Stop,
		"SIGKILL": (*tarry.Instance).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			d, l := deploy(t)
			in := d.Start()
			const count = 100_000
			l.Send(spread(count, ledger.Message{At: time.Now().Add(lead), Value: ledger.Noise(256)})...)
			// The high watermark moves before the first transaction commits.
			await.Promptly(t, func() error {
				if d.Cluster.EndOffsets(t, l.Target)[0] == 0 {
					return errors.New("the burst has not begun")
				}
				return nil
			})
			interrupt(in)
			t.Logf("interrupted with %d of %d produced", d.Cluster.EndOffsets(t, l.Target)[0], count)
			in.Restart()
			l.Verify()
			in.Await(tarry.Pending, 0)
		})
	}
}

func TestKilledWhileCascading(t *testing.T) {
	d, l := deploy(t)
	// A slot that is over the budget is cascaded instead of loaded.
	d.Configure(`memory_budget: 1MiB`)
	in := d.Start()
	rng := rand.New(rand.NewPCG(3, 4))
	messages := spread(30_000, ledger.Message{})
	for i := range messages {
		messages[i].Value = ledger.Noise(1000)
		messages[i].Delay = time.Duration(10_000+rng.IntN(10_000)) * time.Millisecond
	}
	l.Send(messages...)
	in.AwaitAtLeast(tarry.Cascaded, 1)
	in.Kill()
	in.Restart()

	// Once more, and this time the disk is lost too.
	in.AwaitAtLeast(tarry.Released, 1)
	in.Kill()
	in = d.Start()
	l.Verify()
	in.Await(tarry.Pending, 0)
}

func TestIntactDiskReadsOnlyTheJournalsTail(t *testing.T) {
	d, l := deploy(t)
	in := d.Start()
	pending := 0
	park := func(count int) {
		messages := repeat(count, ledger.Message{Fate: ledger.Unseen})
		for i := range messages {
			// Due times that are far apart cannot share a journal record.
			messages[i].Delay = time.Duration(1+i) * 5 * time.Hour
		}
		pending += len(l.Send(messages...))
		in.Await(tarry.Pending, pending)
	}
	for range 4 {
		park(500)
	}
	park(1)
	restored := func(in *tarry.Instance) int {
		in.Await(tarry.ActiveShards, tarry.InboxPartitions)
		in.Await(tarry.Pending, pending)
		return in.Metric(tarry.Restored)
	}

	in.Stop()
	in.Restart()
	afterStop := restored(in)
	in.Kill()
	in.Restart()
	afterKill := restored(in)
	in.Stop()
	whole := restored(d.Start())

	t.Logf("journal records read: %d after SIGTERM, %d after SIGKILL, %d with an empty disk", afterStop, afterKill, whole)
	if 4*max(afterStop, afterKill) >= whole {
		t.Error("an intact disk should spare most of the journal")
	}
	l.Verify()
}
