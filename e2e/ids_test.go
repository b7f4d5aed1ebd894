//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/internal/apitypes"
)

// Each scenario begins on few partitions, and goes on once more have been added.
func TestIDsHoldOnAnyPartition(t *testing.T) {
	r := newIDsRig(t)
	r.addForBoth("the last version stands", lastVersionStands)
	r.addForBoth("a dedupe id passes once", dedupeIDPassesOnce)
	r.add("a repeated nack makes one retry", r.orders, repeatedNackMakesOneRetry)
	r.add("an ack ends its lease", r.Inbox(), ackEndsItsLease)
	r.addForBoth("a cancel drops a message", cancelDropsAMessage)
	r.addForBoth("a cancel drops a retry", cancelDropsARetry)
	r.addForBoth("a cancel drops a lease", cancelDropsALease)
	r.addForBoth("a cancel drops copies", cancelDropsCopies)
	r.addForBoth("a cancel drops held occurrences", cancelDropsHeldOccurrences)
	r.addForBoth("a cancel is remembered", cancelIsRemembered)

	r.add("ids come from the key", r.addTimeouts("keyed", "key"), idsComeFrom(func(r *kgo.Record, id string) {
		r.Key = []byte(id)
	}))
	r.add("ids come from a header", r.addTimeouts("labelled", object{"header": "order"}), idsComeFrom(func(r *kgo.Record, id string) {
		r.Key, r.Headers = []byte("customer"), append(r.Headers, ledger.Headers("order", id)...)
	}))

	r.add("a cancel behind a transaction wins", r.addSource("payments", fewPartitions, nil), func(s *scenario) {
		cancelBehindATransactionWins(s, func() {}, func() {})
	})
	narrow, wide := r.addSource("narrow", 4, nil), r.addSource("wide", 24, nil)
	r.add("a cancel costs the same on more partitions", narrow, func(s *scenario) { cancelCostsTheSame(s, narrow, wide) })
	r.play(r.addPartitions)
}

func lastVersionStands(s *scenario) {
	out, ids := s.topic("out"), s.ids(100)
	s.schedule(ids, "first", out, time.Now().Add(time.Hour), original)
	s.awaitPending(ids...)
	s.awaitEvent()

	// Some second versions are on partitions that Tarry has yet to find, so it reads them after the third.
	dueAt := time.Now().Add(idsLead)
	s.schedule(ids, "second", out, dueAt, another)
	s.schedule(ids, "third", out, dueAt, yetAnother)
	s.checkInTime(dueAt)
	shared.Read(s.t, out, len(ids))
	s.flush(s.source)
	s.expectAll(out, byValue, suffixed(ids, "third")...)
	s.awaitPending()
}

func dedupeIDPassesOnce(s *scenario) {
	out, replies, ids := s.topic("out"), s.topic("replies"), s.ids(100)
	for partition := range morePartitions {
		if partition == fewPartitions {
			s.awaitEvent()
		}
		sendEach(s, ids, func(_ int, id string) *kgo.Record {
			r := s.record(partition, id, "tarry-dedupe-id", id, "tarry-target", out, "tarry-reply-to", replies)
			r.Key = []byte(id)
			return r
		})
	}
	s.flush(s.source)
	s.expectAll(out, byValue, ids...)
	results := append(slices.Repeat([]string{"duplicate"}, morePartitions-1), "scheduled")
	s.expectAll(replies, func(r *kgo.Record) string { return string(r.Key) + " " + client.Result(r) }, suffixed(ids, results...)...)
}

// deliver sends a message with each id through a queue, and returns the first attempts in the ids' order.
func (s *scenario) deliver(queue string, ids []string) []*kgo.Record {
	s.t.Helper()
	sendEach(s, ids, func(i int, id string) *kgo.Record {
		return s.record(original(i), id, "tarry-id", id, "tarry-target", queue)
	})
	deliveries := shared.Read(s.t, queue, len(ids))
	slices.SortFunc(deliveries, func(a, b *kgo.Record) int { return bytes.Compare(a.Value, b.Value) })
	return deliveries
}

func repeatedNackMakesOneRetry(s *scenario) {
	queue, values := s.queue("jobs", object{"retry": object{"attempts": 9, "steps": []string{"1ms"}}}), s.ids(12)
	// They have no ids, by which one retry might replace another.
	sendEach(s, values, func(i int, value string) *kgo.Record { return s.record(original(i), value, "tarry-target", queue) })
	nack := func(deliveries []*kgo.Record, partitions int) {
		for partition := range partitions {
			sendEach(s, deliveries, func(_ int, r *kgo.Record) *kgo.Record { return s.handBack(partition, r, "nack") })
		}
	}
	nack(shared.Read(s.t, queue, len(values)), fewPartitions)
	deliveries := shared.Read(s.t, queue, 2*len(values))
	s.awaitEvent()

	nack(deliveries, morePartitions) // the first attempts too, whose retries are long out
	s.flush(s.Inbox())
	s.expectAll(queue, byAttempt, suffixed(values, "attempt 1", "attempt 2", "attempt 3")...)
}

// receiptIfEven gives every other delivery a receipt. The rest are known by their headers.
func receiptIfEven(i int, delivery *kgo.Record) []string {
	if i%2 != 0 {
		return nil
	}
	return []string{"tarry-receipt", receipt(delivery)}
}

func ackEndsItsLease(s *scenario) {
	queue, ids := s.queue("jobs", object{"ack_timeout": "1h"}), s.ids(2*morePartitions+1)
	deliveries := s.deliver(queue, ids)
	sendEach(s, deliveries, func(i int, r *kgo.Record) *kgo.Record {
		return s.handBack(original(i), r, "lease", receiptIfEven(i, r)...)
	})
	s.awaitPending(ids...)
	s.awaitEvent()

	sendEach(s, deliveries[:len(ids)-1], func(i int, r *kgo.Record) *kgo.Record {
		return s.handBack(i/2, r, "ack", receiptIfEven(i, r)...)
	})
	s.awaitPending(ids[len(ids)-1])
	s.expectAll(queue, byAttempt, suffixed(ids, "attempt 1")...)
}

// cancelledIDs is how many ids cancelAllButLast needs: one for each partition, one for the command, and one to keep.
const cancelledIDs = morePartitions + 2

// cancelAllButLast also cancels the last id in another source, where it means nothing. It returns that id.
func (s *scenario) cancelAllButLast(ids []string) (kept string) {
	s.t.Helper()
	replies, kept := s.topic("replies"), ids[morePartitions+1]
	s.cancelEach(ids[:morePartitions], replies)
	astray := s.cancel(0, kept, "tarry-reply-to", replies)
	if astray.Topic = s.Inbox(); s.source == s.Inbox() {
		astray.Topic = s.orders
	}
	s.send(astray)
	s.expectAll(replies, byResult, append(suffixed(ids[:morePartitions], "cancelled"), kept+" not-found")...)
	s.operate("cancel", ids[morePartitions])
	return kept
}

func cancelDropsAMessage(s *scenario) {
	out, ids := s.topic("out"), s.ids(cancelledIDs)
	sendEach(s, ids, func(i int, id string) *kgo.Record {
		return s.record(original(i), id, "tarry-id", id, "tarry-target", out, "tarry-delay", "1h")
	})
	s.awaitPending(ids...)
	s.awaitEvent()

	kept := s.cancelAllButLast(ids)
	s.operate("fire", kept)
	s.awaitPending()
	expect(s.t, out, kept)
}

func cancelDropsARetry(s *scenario) {
	queue, ids := s.queue("jobs", object{"retry": object{"steps": []string{"1h"}}}), s.ids(cancelledIDs)
	sendEach(s, s.deliver(queue, ids), func(i int, r *kgo.Record) *kgo.Record {
		return s.handBack(original(i), r, "nack", receiptIfEven(i, r)...)
	})
	s.awaitPending(ids...)
	s.awaitEvent()

	kept := s.cancelAllButLast(ids)
	s.operate("fire", kept)
	s.awaitPending()
	s.expectAll(queue, byAttempt, append(suffixed(ids, "attempt 1"), kept+" attempt 2")...)
}

func cancelDropsALease(s *scenario) {
	queue, ids := s.queue("jobs", object{"ack_timeout": "1h", "retry": object{"steps": []string{"1ms"}}}), s.ids(cancelledIDs)
	deliveries := s.deliver(queue, ids)
	sendEach(s, deliveries, func(i int, r *kgo.Record) *kgo.Record {
		return s.handBack(original(i), r, "lease", "tarry-receipt", receipt(r))
	})
	s.awaitPending(ids...)
	s.awaitEvent()

	kept := s.cancelAllButLast(ids)
	s.awaitPending(kept)
	// The consumers know nothing of the cancels, and their failures must bring no cancelled message back.
	sendEach(s, deliveries, func(i int, r *kgo.Record) *kgo.Record {
		return s.handBack(i%morePartitions, r, "nack", "tarry-receipt", receipt(r))
	})
	s.flush(s.Inbox())
	s.awaitPending()
	s.expectAll(queue, byAttempt, append(suffixed(ids, "attempt 1"), kept+" attempt 2")...)
}

func cancelDropsCopies(s *scenario) {
	exchange, ids := s.Topic(s.name+"events"), s.ids(cancelledIDs)
	var bindings []object
	for _, suffix := range []string{"mail", "sms"} {
		bindings = append(bindings, object{"exchange": exchange, "queue": s.queue(suffix, object{"delay": "1h"})})
	}
	s.first.Post("/v1/declare", toJSON(s.t, object{"exchanges": []object{{"name": exchange, "type": "fanout"}}, "bindings": bindings}))
	sendEach(s, ids, func(i int, id string) *kgo.Record {
		return s.record(original(i), id, "tarry-id", id, "tarry-exchange", exchange)
	})
	s.awaitPending(slices.Repeat(ids, len(bindings))...)
	s.awaitEvent()

	kept := s.cancelAllButLast(ids)
	s.awaitPending(kept, kept)
}

func cancelDropsHeldOccurrences(s *scenario) {
	queue, ids := s.queue("reports", nil), s.ids(cancelledIDs)
	s.first.Post("/v1/queues/"+queue+"/pause", "{}")
	sendEach(s, ids, func(i int, id string) *kgo.Record {
		return s.record(original(i), id, "tarry-id", id, "tarry-target", queue, "tarry-cron", "@every 1s")
	})
	s.awaitListed("id_prefix="+s.name, func(pending []apitypes.PendingSummary) error {
		if len(pending) < 2*len(ids) {
			return fmt.Errorf("only %d series and occurrences are pending", len(pending))
		}
		return nil
	})
	s.awaitEvent()

	kept := s.cancelAllButLast(ids)
	s.first.Post("/v1/queues/"+queue+"/resume", "{}")
	shared.Read(s.t, queue, 1)
	s.operate("cancel", kept)
	s.awaitPending()
	for _, r := range shared.Read(s.t, queue, 1) {
		if byValue(r) != kept {
			s.t.Fatalf("an occurrence of %s came after its cancel", r.Value)
		}
	}
}

func cancelIsRemembered(s *scenario) {
	out, replies, returns, ids := s.topic("out"), s.topic("replies"), s.topic("returns"), s.ids(morePartitions+3)
	early, found, lapsed, plain := ids[:morePartitions], ids[morePartitions], ids[morePartitions+1], ids[morePartitions+2]
	s.send(s.record(0, "cancelled", "tarry-id", found, "tarry-target", out, "tarry-delay", "1h"))
	s.awaitPending(found)
	sendEach(s, slices.Concat(early, []string{found}), func(i int, id string) *kgo.Record {
		return s.cancel((i+1)%fewPartitions, id, "tarry-reply-to", replies, "tarry-remember", "1h")
	})
	s.send(s.cancel(0, lapsed, "tarry-reply-to", replies, "tarry-remember", "1ms"), s.cancel(0, plain, "tarry-reply-to", replies))
	s.expectAll(replies, byResult, append(suffixed(early, "remembered"), found+" cancelled", lapsed+" remembered", plain+" not-found")...)
	s.awaitEvent()

	sendEach(s, ids, func(i int, id string) *kgo.Record {
		return s.record(i%morePartitions, id, "tarry-id", id, "tarry-target", out, "tarry-reply-to", returns)
	})
	s.expectAll(returns, byResult, append(suffixed(early, "cancelled"), found+" cancelled", lapsed+" scheduled", plain+" scheduled")...)
	s.flush(s.source)
	s.expectAll(out, byValue, lapsed, plain)
	s.awaitPending()
}

// addTimeouts adds a source like the README's, whose records need none of Tarry's headers.
func (r *idsRig) addTimeouts(suffix string, idFrom any) string {
	return r.addSource(suffix, 2, object{"target": r.CreateTopic(suffix+".out", 1), "delay": "1h", "id_from": idFrom})
}

func idsComeFrom(setID func(r *kgo.Record, id string)) func(*scenario) {
	return func(s *scenario) {
		out, replies, ids := s.source+".out", s.topic("replies"), s.ids(4)
		byRecord, byCommand, replaced, overridden := ids[0], ids[1], ids[2], ids[3]
		order := func(partition int, id, value string, headers ...string) *kgo.Record {
			r := s.record(partition, value, headers...)
			setID(r, id)
			return r
		}
		s.send(order(0, byRecord, "paid"), order(0, byCommand, "paid"), order(0, replaced, "old"),
			order(1, byRecord, "has a tarry-id", "tarry-id", overridden), s.record(0, "unnamed"), s.record(0, "unnamed"))
		s.awaitPending(ids...)
		s.awaitEvent()

		shared.GrowTopic(s.t, s.source, 3)
		s.produce = producer(s.t, s.Deployment, kgo.ManualPartitioner())
		s.send(order(2, byRecord, "", "tarry-op", "cancel", "tarry-reply-to", replies), order(2, replaced, "new", "tarry-delay", "0"))
		s.expectAll(replies, byResult, byRecord+" cancelled")
		s.operate("cancel", byCommand)
		s.operate("fire", overridden)
		s.awaitPending()
		s.expectAll(out, byValue, "new", "has a tarry-id")
		s.awaitListed("source="+s.source, func(pending []apitypes.PendingSummary) error {
			if len(pending) != 2 {
				return fmt.Errorf("%+v are pending, want the two without ids", pending)
			}
			return nil
		})
	}
}

// cancelBehindATransactionWins calls its functions before and after the cancel is sent.
func cancelBehindATransactionWins(s *scenario, before, after func()) {
	const blocked = 1 // the partition with the transaction
	out, replies, ids := s.topic("out"), s.topic("replies"), s.ids(2)
	s.awaitEvent()
	doomed, kept, dueAt := ids[0], ids[1], time.Now().Add(idsLead)
	message := func(partition int, value string, headers ...string) *kgo.Record {
		return s.record(partition, value, append(headers, "tarry-target", out, "tarry-at", epochMs(dueAt))...)
	}
	s.send(message(0, doomed, "tarry-id", doomed), message(0, kept, "tarry-id", kept), message(0, "unnamed"), message(2, "unnamed"))
	s.awaitPending(ids...)
	before()

	other, err := shared.Client(kgo.TransactionalID(s.Topic(s.name)), kgo.TransactionTimeout(3*await.Patience),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(s.t, err)
	defer other.Close()
	must(s.t, other.BeginTransaction())
	must(s.t, other.ProduceSync(s.t.Context(), message(blocked, "in the transaction")).FirstErr())
	s.send(s.cancel(blocked, doomed, "tarry-reply-to", replies))
	s.checkInTime(dueAt)
	after()

	s.expectAll(out, byValue, "unnamed", "unnamed")
	must(s.t, other.EndTransaction(s.t.Context(), kgo.TryCommit))
	s.wrote(s.source, 2) // the record and the marker
	s.expectAll(replies, byResult, doomed+" cancelled")
	s.awaitPending()
	s.expectAll(out, byValue, "unnamed", "unnamed", kept, "in the transaction")
}

// cancelCostsTheSame sends cancels one at a time, as those sent together share records. Moving shards add to a
// count, and an id that happens to be at home takes from it, so it compares the least on one source with the most
// on the other.
func cancelCostsTheSame(s *scenario, narrow, wide string) {
	out, replies, ids := s.topic("out"), s.topic("replies"), s.ids(6)
	known, sources := ids[:3], []string{narrow, wide}
	for _, s.source = range sources {
		sendEach(s, known, func(_ int, id string) *kgo.Record {
			return s.record(0, id, "tarry-id", id, "tarry-target", out, "tarry-delay", "1h")
		})
	}
	s.awaitPending(slices.Repeat(known, len(sources))...)
	s.awaitEvent()

	used := func(source string) int64 { return usedOffsets(s.t, source, s.Journal(source), s.IDs(source)) }
	var results []string
	for result, ids := range map[string][]string{"cancelled": known, "not-found": ids[len(known):]} {
		costs := map[string][]int64{}
		for _, id := range ids {
			before := map[string]int64{}
			for _, s.source = range sources {
				before[s.source], results = used(s.source), append(results, id+" "+result)
				s.send(s.cancel(1, id, "tarry-reply-to", replies))
			}
			s.expectAll(replies, byResult, results...)
			for _, source := range sources {
				costs[source] = append(costs[source], used(source)-before[source])
			}
		}
		s.t.Logf("%s: %v offsets on few partitions, %v on many", result, costs[narrow], costs[wide])
		if slices.Min(costs[wide]) > 2*slices.Max(costs[narrow]) {
			s.t.Errorf("a cancel that is answered %s costs more on more partitions", result)
		}
	}
}
