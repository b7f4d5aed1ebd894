package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

type kind int

const (
	plain kind = iota
	named
	paced
	job
	recurring
	cancel
)

const (
	everyMs        = 2000
	leastBackoffMs = 400
)

// A sent is a record that a producer was told is in Kafka, and what has become of it.
type sent struct {
	*kgo.Record
	kind     kind
	origin   string
	priority int
	dueMs    int64

	arrivals int
	cancel   *sent    // that was sent for it
	replies  []string // to a cancel
	mustWin  bool     // a cancel that came in time

	// Of a job: how many deliveries its consumers' answers call for, and whether a dead letter.
	least, most int
	dead        int
}

// A held is a delivery that a consumer has leased.
type held struct {
	job       *sent
	record    *kgo.Record
	partition int
	leasedMs  int64
}

type ledger struct {
	all      []*sent
	byOrigin map[string]*sent
	inHand   []held
}

func valueOf(record *kgo.Record, name string) string {
	value, _ := header.Last(record.Headers, name)
	return string(value)
}

func (w *world) produce(p int, like *kgo.Record, pairs ...string) *kgo.Record {
	record := &kgo.Record{
		Key: like.Key, Value: like.Value, Headers: slices.Clone(like.Headers),
		Partition: int32(p), Offset: int64(len(w.sources[p])), Timestamp: time.UnixMilli(w.nowMs), Attrs: appendTime,
	}
	for pair := range slices.Chunk(pairs, 2) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	w.sources[p] = append(w.sources[p], record)
	return record
}

func (w *world) send(k kind, p int, pairs ...string) *sent {
	s := &sent{kind: k, origin: fmt.Sprintf("%s/%d/%d", source, p, len(w.sources[p])), least: 1, most: 1}
	value := []byte(s.origin + strings.Repeat("x", w.rng.IntN(300)))
	switch k {
	case recurring:
		s.dueMs = w.nowMs + everyMs
	case plain, named, paced, job:
		delayMs := w.rng.Int64N([]int64{1, 100, 5000, 20_000, 600_000}[w.rng.IntN(5)])
		s.priority, s.dueMs = w.rng.IntN(2), w.nowMs+delayMs
		pairs = append(pairs, header.Delay, fmt.Sprint(delayMs), header.Priority, fmt.Sprint(s.priority))
	}
	if k == named || k == recurring {
		pairs = append(pairs, header.ID, s.origin)
	}
	s.Record = w.produce(p, &kgo.Record{Value: value}, pairs...)
	w.all, w.byOrigin[s.origin] = append(w.all, s), s
	return s
}

func (w *world) sendCancel(s *sent, p int) {
	s.cancel = w.send(cancel, p, header.Op, header.OpCancel, header.ID, s.origin, header.ReplyTo, "replies")
	s.cancel.mustWin = p == int(s.Partition) && w.latestClockMs+1000 < s.dueMs
}

// act is the producers' turn.
func (w *world) act() {
	p := w.rng.IntN(partitions)
	switch roll := w.rng.IntN(100); {
	case roll < 6:
		for range 1 + w.rng.IntN(10) {
			w.send(plain, p)
		}
	case roll < 14:
		w.send(named, p)
	case roll < 18:
		w.send(paced, p, header.Target, "slow")
	case roll < 23:
		w.send(job, p, header.Target, "jobs")
	case roll < 24 && w.chance(3):
		w.send(recurring, p, header.Cron, "@every 2s", header.CatchUp, header.CatchUpAll)
	case roll < 50 && len(w.all) > 0:
		if s := w.all[w.rng.IntN(len(w.all))]; s.kind == named && s.cancel == nil {
			w.sendCancel(s, w.nearly(int(s.Partition)))
		}
	}
}

// nearly is usually the partition itself, and sometimes the choice of another partitioner.
func (w *world) nearly(p int) int {
	if w.chance(3) {
		return w.rng.IntN(partitions)
	}
	return p
}

func (w *world) stopRecurring() {
	for _, s := range w.all {
		if s.kind == recurring {
			w.sendCancel(s, int(s.Partition))
		}
	}
}

// deliver is told of each step that commits.
func (w *world) deliver(st *step) {
	for p, plan := range st.plans {
		if plan == nil {
			continue
		}
		for _, record := range plan.Output {
			s := w.byOrigin[valueOf(record, header.Origin)]
			switch {
			case record.Topic == source:
				w.produce(int(record.Partition), record)
			case s == nil || record.Topic == "tarry.dlq":
				w.violate("a stray record on %s: %v", record.Topic, record.Headers)
			case record.Topic == "replies":
				s.replies = append(s.replies, valueOf(record, header.Result))
			case record.Topic == "jobs.dlq":
				s.dead++
			default:
				w.arrive(s, record, st.clockMs, st.readTo[p])
			}
		}
	}
}

func (w *world) arrive(s *sent, record *kgo.Record, clockMs, readTo int64) {
	dueMs := s.dueMs
	if s.kind == recurring {
		// The series starts by the clock of the instance that read it, if that is behind the broker's.
		if occurrence, _ := strconv.ParseInt(valueOf(record, header.Occurrence), 10, 64); s.arrivals == 0 && occurrence < dueMs {
			s.dueMs = occurrence
		} else if occurrence != s.dueMs+int64(s.arrivals)*everyMs {
			w.violate("doubled or lost: %s fired for %d as its occurrence %d", s.origin, occurrence-s.dueMs, s.arrivals)
		}
		dueMs = s.dueMs + int64(s.arrivals)*everyMs
	}
	if s.arrivals++; clockMs < dueMs {
		w.violate("early: %s, of kind %d, delivery %d, by %d ms", s.origin, s.kind, s.arrivals, dueMs-clockMs)
	}
	if !slices.Equal(record.Value, s.Value) {
		w.violate("changed: %s", s.origin)
	}
	switch s.kind {
	case plain:
		for _, other := range w.all {
			if other.kind == plain && other.arrivals == 0 && other.Partition == s.Partition && other.priority == s.priority &&
				other.Offset < readTo && cmp.Or(cmp.Compare(other.dueMs, s.dueMs), cmp.Compare(other.Offset, s.Offset)) < 0 {
				w.violate("out of order: %s overtook %s", s.origin, other.origin)
			}
		}
	case job:
		w.handle(s, record)
	}
}

// handle is a consumer that takes a delivery: it finishes it, nacks it or leases it.
func (w *world) handle(s *sent, record *kgo.Record) {
	if attempt := valueOf(record, header.Attempt); attempt != strconv.Itoa(s.arrivals) {
		w.violate("doubled or lost: delivery %d of %s is attempt %s", s.arrivals, s.origin, attempt)
	}
	s.least, s.most, s.dueMs = s.arrivals, s.arrivals, w.nowMs+leastBackoffMs
	switch p := w.rng.IntN(partitions); w.rng.IntN(4) {
	case 0:
	case 1:
		w.produce(p, record, header.Op, header.OpNack)
		s.least, s.most = s.arrivals+1, s.arrivals+1
	default:
		leased := w.produce(p, record, header.Receipt, fmt.Sprint(s.origin, "#", s.arrivals), header.Op, header.OpLease)
		w.inHand = append(w.inHand, held{s, leased, p, w.nowMs})
		s.least, s.most = s.arrivals+1, s.arrivals+1
	}
}

// consume settles leases, soon or late, twice or on the wrong partition, or never.
func (w *world) consume() {
	w.inHand = slices.DeleteFunc(w.inHand, func(h held) bool {
		if !w.calm && !w.chance(30) {
			return false
		}
		op := []string{header.OpAck, header.OpAck, header.OpNack, header.OpLease, ""}[w.rng.IntN(5)]
		p := w.nearly(h.partition)
		if op == header.OpLease {
			p = h.partition // elsewhere it could not be told from a first lease
		}
		if attempt, _ := strconv.Atoi(valueOf(h.record, header.Attempt)); op == header.OpAck && attempt == h.job.arrivals {
			if h.job.least = attempt; p == h.partition && w.latestClockMs+1000 < h.leasedMs+leaseMs {
				h.job.most = attempt
			}
		}
		for i := 0; op != "" && i <= w.rng.IntN(2); i++ {
			w.produce(p, h.record, header.Op, op)
		}
		return true
	})
}

// audit comes after the backlog has drained.
func (w *world) audit() {
	for _, s := range w.all {
		if s.cancel != nil {
			replies := strings.Join(s.cancel.replies, " and ")
			if replies == header.ResultCancelled {
				s.least, s.most = 0, 0
				w.count("messages cancelled")
			} else if replies != header.ResultNotFound || s.cancel.mustWin {
				w.violate("the cancel of %s was answered %q; in time: %v", s.origin, replies, s.cancel.mustWin)
			}
		}
		// A job's dead letter stands for the delivery after its last attempt.
		switch outcomes := s.arrivals + s.dead; {
		case s.kind == cancel || s.kind == recurring:
		case outcomes < s.least:
			w.violate("lost: %s had %d outcomes of %d", s.origin, outcomes, s.least)
		case outcomes > s.most || s.dead > 0 && s.arrivals != attempts:
			w.violate("doubled: %s had %d deliveries and %d dead letters", s.origin, s.arrivals, s.dead)
		}
		w.counts["deliveries"] += s.arrivals
	}
}
