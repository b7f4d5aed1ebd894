//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
)

// Each scenario stores messages that are due after idsLead, and writes to other partitions while Tarry is down. Half
// of those partitions are new. Tarry comes back when all is overdue.
func TestWhatIsSentInTimeWinsAfterDowntime(t *testing.T) {
	r := newIDsRig(t)
	r.addForBoth("a cancel", cancelWinsAfterDowntime)
	r.addForBoth("a new version", versionWinsAfterDowntime)
	r.addForBoth("the cancel of a retry", cancelOfARetryWinsAfterDowntime)
	r.add("an ack", r.Inbox(), ackWinsAfterDowntime)
	r.add("a cancel behind a transaction", r.addSource("payments", fewPartitions, nil), func(s *scenario) {
		cancelBehindATransactionWins(s, s.awaitEvent, s.awaitEvent)
	})

	var allDueAt time.Time
	r.play(func() {
		// All have prepared, so that none uses up another's lead.
	}, func() {
		allDueAt = time.Now().Add(idsLead)
		r.first.Kill()
		r.second.Kill()
		r.addPartitions()
	}, func() {
		await.Time(allDueAt)
		r.second = r.Launch()
		r.first.Restart()
		r.second.AwaitReady()
	})
}

// someIDs returns enough to have two on each partition, and last one that the scenario leaves alone.
func (s *scenario) someIDs() (all, some []string, last string) {
	all = s.ids(2*morePartitions + 1)
	return all, all[:len(all)-1], all[len(all)-1]
}

// whileDown waits until the ids are pending, and returns once Tarry is back.
func (s *scenario) whileDown(pending []string, dueAt time.Time, send func()) {
	s.t.Helper()
	s.awaitPending(pending...)
	s.awaitEvent()
	send()
	s.checkInTime(dueAt)
	s.awaitEvent()
}

func cancelWinsAfterDowntime(s *scenario) {
	out, replies := s.topic("out"), s.topic("replies")
	all, cancelled, kept := s.someIDs()
	s.awaitEvent()
	dueAt := time.Now().Add(idsLead)
	s.schedule(all, "first", out, dueAt, original)
	s.whileDown(all, dueAt, func() { s.cancelEach(cancelled, replies) })
	s.expectAll(replies, byResult, suffixed(cancelled, "cancelled")...)
	s.awaitPending()
	expect(s.t, out, kept+" first")
}

func versionWinsAfterDowntime(s *scenario) {
	out := s.topic("out")
	all, replaced, kept := s.someIDs()
	s.awaitEvent()
	dueAt := time.Now().Add(idsLead)
	s.schedule(all, "first", out, dueAt, original)
	s.whileDown(all, dueAt, func() {
		s.schedule(replaced, "second", out, dueAt, another)
		s.schedule(replaced, "third", out, dueAt, yetAnother)
	})
	s.flush(s.source)
	s.awaitPending()
	s.expectAll(out, byValue, append(suffixed(replaced, "third"), kept+" first")...)
}

func cancelOfARetryWinsAfterDowntime(s *scenario) {
	queue, replies := s.queue("jobs", nil), s.topic("replies")
	all, cancelled, kept := s.someIDs()
	deliveries := s.deliver(queue, all)
	s.awaitEvent()
	dueAt := time.Now().Add(idsLead)
	sendEach(s, deliveries, func(i int, r *kgo.Record) *kgo.Record {
		return s.handBack(original(i), r, "nack", "tarry-at", epochMs(dueAt))
	})
	s.whileDown(all, dueAt, func() { s.cancelEach(cancelled, replies) })
	s.expectAll(replies, byResult, suffixed(cancelled, "cancelled")...)
	s.awaitPending()
	s.expectAll(queue, byAttempt, append(suffixed(all, "attempt 1"), kept+" attempt 2")...)
}

func ackWinsAfterDowntime(s *scenario) {
	// With one attempt, a lease that ran out first would be a dead letter, which no ack takes back.
	queue := s.queue("jobs", object{"retry": object{"attempts": 1}})
	all, acked, forgotten := s.someIDs()
	deliveries := s.deliver(queue, all)
	s.awaitEvent()
	dueAt := time.Now().Add(idsLead)
	sendEach(s, deliveries, func(i int, r *kgo.Record) *kgo.Record {
		return s.handBack(original(i), r, "lease", "tarry-receipt", receipt(r), "tarry-at", epochMs(dueAt))
	})
	s.whileDown(all, dueAt, func() {
		sendEach(s, deliveries[:len(acked)], func(i int, r *kgo.Record) *kgo.Record {
			return s.handBack(another(i), r, "ack", "tarry-receipt", receipt(r))
		})
	})
	s.awaitPending()
	expect(s.t, queue+".dlq", forgotten)
}
