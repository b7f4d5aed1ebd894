package shard

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/wheel"
)

func TestAMessageComesOutWholeOnTheMillisecond(t *testing.T) {
	w := newWorld(t, "")
	sent := w.send("", "b", "1", "Tarry-Delay", "1.5s", "a", "", "tarry-origin", "forged", "tarry-priority", "3")
	sent.Key, sent.Value = []byte{}, nil
	sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: "b"})
	w.take(wheel.NewMemoryStore()).runFor(1499 * time.Millisecond)
	w.expect("out")

	w.take(wheel.NewMemoryStore()).runFor(time.Millisecond)
	want := append(headers("b", "1", "a", "", "tarry-priority", "3"), kgo.RecordHeader{Key: "b"})
	want = append(want, headers("tarry-due", "1800000001500", "tarry-origin", "orders/0/0")...)
	if got := w.on("out"); len(got) != 1 || got[0].Key == nil || got[0].Value != nil || !reflect.DeepEqual(got[0].Headers, want) {
		t.Fatalf("got %+v", got)
	}
}

func TestAnOwnerThatWasReplacedCannotCommit(t *testing.T) {
	w := newWorld(t, "")
	w.send("a", "tarry-delay", "1s")
	old := w.take(wheel.NewMemoryStore())
	w.take(wheel.NewMemoryStore()).runFor(time.Second)
	if _, err := old.transact(true); !errors.Is(err, ErrFenced) {
		t.Errorf("the old owner's step ended in %v", err)
	}
	w.expect("out", "a")
}

func TestAnOwnerThatWasOvertakenWhileRestoringCannotClaim(t *testing.T) {
	w := newWorld(t, "")
	w.send("a", "tarry-delay", "1s")
	old := w.take(wheel.NewMemoryStore())
	restored, err := w.restore(wheel.NewMemoryStore(), false)
	must(t, err)
	old.runFor(time.Second)
	if p, err := (&owner{world: w, Shard: restored}).transact(true); !errors.Is(err, ErrFenced) || len(p.Output) > 0 {
		t.Errorf("the claim produced %d records and ended in %v", len(p.Output), err)
	}
}

func TestACrashAfterTheCommitRepeatsNothing(t *testing.T) {
	w, disk := newWorld(t, ""), wheel.NewMemoryStore()
	w.send("a", "tarry-delay", "1s")
	w.send("b", "tarry-delay", "2s")
	o := w.take(disk)
	w.nowMs += 1000
	_, err := o.transact(true)
	must(t, err)
	w.take(disk).runFor(time.Minute)
	w.expect("out", "a", "b")
}

func TestStagedMessagesAreReadAgainAfterACrash(t *testing.T) {
	w, disk := newWorld(t, ""), wheel.NewMemoryStore()
	w.send("a", "tarry-delay", "1s")
	o := w.take(disk)
	w.nowMs += 1000
	w.send("b", "tarry-delay", "1s")
	p, err := o.transact(false)
	must(t, err)
	must(t, o.settle(p))
	if !o.Unparked() || o.Pending() != 0 {
		t.Fatalf("a step that need not park did: %d pending", o.Pending())
	}
	w.take(disk).runFor(time.Minute)
	w.expect("out", "a", "b")
}

func TestACopyThatMissedCompactedDeletionsIsFoundOut(t *testing.T) {
	w, stale := newWorld(t, ""), wheel.NewMemoryStore()
	w.send("a", "tarry-delay", "1s")
	w.take(stale)
	w.take(wheel.NewMemoryStore()).runFor(time.Minute)
	w.compact()
	if _, err := w.restore(stale, false); !errors.Is(err, wheel.ErrCorrupt) {
		t.Fatalf("the stale copy opened with %v", err)
	}
	if s, err := w.restore(stale, true); err != nil || s.Pending() != 0 || s.WakeMs() != 0 {
		t.Fatalf("restoring it gave %v", err)
	}
	w.take(stale).runFor(time.Minute)
	w.expect("out", "a")
}

func TestAnEmptyCopyWithoutItsCheckpointIsFoundOut(t *testing.T) {
	w, disk := newWorld(t, ""), wheel.NewMemoryStore()
	w.send("a")
	w.take(disk)
	must(t, disk.Apply([]wheel.Change{{Key: checkpointKey}}))
	if _, err := w.restore(disk, false); !errors.Is(err, wheel.ErrCorrupt) {
		t.Errorf("it opened with %v", err)
	}
}

func TestANewerJournalIsRefused(t *testing.T) {
	w := newWorld(t, "")
	w.take(wheel.NewMemoryStore())
	w.journal[0].Value[0]++
	if _, err := w.restore(wheel.NewMemoryStore(), false); !errors.Is(err, wheel.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func (w *world) expectDeath(i int, reason dlq.Reason, words string) *kgo.Record {
	w.t.Helper()
	letters := w.on("tarry.dlq")
	if i >= len(letters) {
		w.t.Fatalf("there are only %d dead letters", len(letters))
	}
	if death, _ := dlq.Read(letters[i].Headers); death.Reason != reason || !strings.Contains(death.Error, words) {
		w.t.Errorf("dead letter %d: %+v, want %s with %q", i, death, reason, words)
	}
	return letters[i]
}

func TestBadRecordsBecomeDeadLettersAndHoldUpNothing(t *testing.T) {
	w := newWorld(t, `sources: [{topic: orders, allow: ["ok.*", "tarry.*"]}]`)
	w.send("typo", "tarry-dealy", "1s", "tarry-target", "ok.a")
	w.send("elsewhere", "tarry-target", "payroll")
	w.send("internal", "tarry-target", "tarry.journal.orders")
	w.send("nowhere")
	w.send("good", "tarry-target", "ok.a")
	w.take(wheel.NewMemoryStore())
	w.expect("ok.a", "good")
	w.expect("tarry.dlq", "typo", "elsewhere", "internal", "nowhere")
	if letter := w.expectDeath(0, dlq.Invalid, "orders/0@0: "); valueOf(letter, "tarry-dealy") != "1s" {
		t.Error("the header at fault was removed")
	}
	w.expectDeath(1, dlq.Forbidden, "allow list")
	w.expectDeath(2, dlq.Forbidden, "own topics")
	w.expectDeath(3, dlq.Unroutable, "no tarry-target or")
}

func TestOnlyAMissingTargetRunsOutOfTime(t *testing.T) {
	w := newWorld(t, "")
	w.verdicts = map[string]Verdict{"missing": Missing, "late": Missing, "offline": Later, "small": Never, "tarry.dlq": Missing}
	for _, topic := range []string{"missing", "late", "offline", "small", "out"} {
		w.send(topic, "tarry-target", topic)
	}
	o := w.take(wheel.NewMemoryStore())
	w.expect("out", "out")
	o.runFor(time.Minute)
	delete(w.verdicts, "late")
	delete(w.verdicts, "tarry.dlq")
	o.runFor(4*time.Minute - time.Millisecond)
	w.expect("late", "late")
	w.expect("tarry.dlq", "small")
	o.runFor(time.Millisecond)
	w.expectDeath(1, dlq.Undeliverable, "waited 5m")

	o.runFor(10 * time.Minute)
	delete(w.verdicts, "offline")
	o.runFor(15 * time.Second)
	w.expect("tarry.dlq", "small", "missing")
	if got := w.on("offline"); len(got) != 1 || valueOf(got[0], "tarry-due") != "1800000000000" {
		t.Errorf("after the outage: %+v", got)
	}
}

func TestWaitingMessagesStarveNoLowerPriority(t *testing.T) {
	w := newWorld(t, "")
	w.verdicts["offline"] = Later
	for range 5000 {
		w.send("waits", "tarry-target", "offline", "tarry-priority", "9")
	}
	w.send("healthy")
	o := w.take(wheel.NewMemoryStore())
	w.send("also healthy")
	for range 5 { // each step is so slow that all who wait are due again
		w.nowMs += maxRecheckMs
		p, err := o.transact(true)
		must(t, err)
		must(t, o.settle(p))
	}
	w.expect("out", "healthy", "also healthy")
}

func TestRecordsRemovedUnreadAreReported(t *testing.T) {
	w := newWorld(t, "")
	w.send("read")
	o := w.take(wheel.NewMemoryStore())
	if from := o.Resume(SourceLog{Topic: sourceID, Start: 8, End: 9}, w.nowMs); from != 8 {
		t.Errorf("resumes at %d", from)
	}
	o.run()
	w.expectDeath(0, dlq.Gap, "offsets 1 to 7 of orders/0")
}

func TestARecreatedSourceIsBelievedOnlyOnceItGivesARecord(t *testing.T) {
	w := newWorld(t, "")
	w.send("old")
	o := w.take(wheel.NewMemoryStore())
	from := o.Resume(SourceLog{Topic: TopicID{3}}, w.nowMs)
	if o.run(); from != 0 || o.Checkpoint() != (Position{sourceID, 1}) {
		t.Fatalf("resumes at %d with checkpoint %v", from, o.Checkpoint())
	}
	o.SourceStartsAt(2, w.nowMs)
	must(t, o.Ingest(&kgo.Record{Value: []byte("new"), Offset: 2}, w.router.Topology, w.nowMs))
	o.run()
	w.expectDeath(0, dlq.Gap, "offsets 0 to 1")
	w.expect("out", "old", "new")
}

func FuzzMessage(f *testing.F) {
	f.Add((&message{key: []byte{}, headers: headers("a", "b"), target: "t", hasDueMs: true, death: dlq.Gap}).appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m, again message
		if m.decode(data) != nil {
			return
		}
		encoded := m.appendTo(nil)
		if must(t, again.decode(encoded)); !bytes.Equal(again.appendTo(nil), encoded) {
			t.Errorf("%+v became %+v", m, again)
		}
	})
}
