//go:build e2e

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

// awaitSharing waits until both instances have some of the inbox's shards, and none twice.
func awaitSharing(t *testing.T, a, b *tarry.Instance) {
	t.Helper()
	awaitSharingOf(t, tarry.InboxPartitions, a, b)
}

func awaitSharingOf(t *testing.T, shards int, a, b *tarry.Instance) {
	t.Helper()
	await.Until(t, func() error {
		ofA, ofB := a.Metric(tarry.ActiveShards), b.Metric(tarry.ActiveShards)
		if ofA == 0 || ofB == 0 || ofA+ofB != shards {
			return fmt.Errorf("the instances have %d and %d of %d shards", ofA, ofB, shards)
		}
		return nil
	})
}

// stream returns messages that fall due steadily over a span of time.
func stream(count int, from time.Time, span time.Duration) []ledger.Message {
	messages := spread(count, ledger.Message{})
	for i := range messages {
		messages[i].At = from.Add(span * time.Duration(i+1) / time.Duration(count))
	}
	return messages
}

func TestInstanceJoinsAndLeaves(t *testing.T) {
	t.Parallel()
	for name, leavesAfter := range map[string]bool{"before the due time": false, "after the due time": true} {
		t.Run(name, func(t *testing.T) {
			d, l := deploy(t)
			// A handover that waited for the session to expire would be far too late.
			d.Configure(`kafka: {session_timeout: 45s}`)
			first := d.Start()
			sent := l.Send(spread(30, ledger.Message{Delay: 20 * time.Second})...)
			first.Await(tarry.Pending, len(sent))

			second := d.Start()
			awaitSharing(t, first, second)
			if leavesAfter {
				l.Await(sent...)
			}
			second.Stop()

			checkOnTime(t, l, sent)
			l.Verify()
			first.Await(tarry.Pending, 0)
		})
	}
}

func TestPausedInstanceRepeatsNothing(t *testing.T) {
	d, l := deploy(t)
	paused, other := d.Start(), d.Start()
	awaitSharing(t, paused, other)
	sent := l.Send(stream(600, time.Now(), 20*time.Second)...)
	paused.AwaitAtLeast(tarry.Released, 20)

	paused.Signal(syscall.SIGSTOP)
	other.Await(tarry.ActiveShards, tarry.InboxPartitions)
	// It wakes up holding overdue messages that the other has already released.
	l.Await(sent[:400]...)
	paused.Signal(syscall.SIGCONT)

	awaitSharing(t, paused, other)
	l.Verify()
	other.Stop()
	l.Verify()
}

func TestBrokerOutage(t *testing.T) {
	t.Parallel()
	// Longer than the session, transaction and request timeouts, and the wait for a missing target.
	const outage = 40 * time.Second
	cluster := kafka.StartForTest(t, kafka.Options{})
	d := tarry.New(t, build, cluster)
	d.Configure(`missing_target_wait: 3s`)
	l := ledger.New(t, d)
	in := d.Start()
	l.Await(l.Send(spread(30, ledger.Message{})...)...)
	in.Await(tarry.Pending, len(l.Send(stream(900, time.Now().Add(lead), 20*time.Second)...)))

	// A lone Kafka 4.4 broker that is killed halfway through a commit can skip its
	// markers on restart, and so hide the partitions from read_committed consumers.
	cluster.AwaitNoTransactions(t)
	broker := cluster.Nodes[0]
	if err := broker.Stop(t.Context(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	await.Time(time.Now().Add(outage))
	if _, err := in.Get("/healthz"); err != nil {
		t.Errorf("a supervisor would restart Tarry for the broker's fault: %v", err)
	}
	if err := broker.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.Verify()
}
