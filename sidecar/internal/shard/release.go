package shard

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/wheel"
)

// Targets knows which topics can take what. Asking first keeps one bad target from failing the
// transaction that carries all the others.
type Targets interface {
	// Place sets the record's partition, which comes in as the source's, or says why it cannot go now.
	Place(record *kgo.Record, partitioner string) (Verdict, string)
	// Spent says that Place has taken so long that the step should release no more.
	Spent() bool
}

// Backlogs knows how much each queue's group has left to read.
type Backlogs interface {
	// Admit counts a message into a queue with a MaxLength and says Go; or Never if that is full; or Later
	// if it cannot tell.
	Admit(q *router.Queue) Verdict
}

// A Verdict is what Targets says of a record.
type Verdict int

// The verdicts.
const (
	Go      Verdict = iota
	Later           // Kafka is in trouble, which is waited out however long it takes
	Missing         // the topic is absent or closed to Tarry, which is waited out for a while
	Never           // the topic will not take this record
	Unknown         // Kafka cannot be asked; the step fails, so that no message loses its place
)

const (
	minRecheckMs = 500
	maxRecheckMs = 15_000
)

// A releaser turns one step's due messages into records, and into messages to park again.
type releaser struct {
	*Shard
	step Step
	plan *Plan
	room int // bytes
	err  error

	// Of the message in hand.
	name     string
	keptName bool
	atGate   bool

	sources map[string]bool        // whether a topic is one
	queued  map[*router.Queue]bool // the queues that have had a message parked at their gate in this step

	builder  recordBuilder
	deferred []wheel.Message
}

// release adds what is due to the plan, and reports whether the step must park.
func (s *Shard) release(step Step, p *Plan) (park bool, err error) {
	r := releaser{
		Shard: s, step: step, plan: p, room: step.ReleaseBytes,
		builder: recordBuilder{origin: s.origin, partition: s.id.Partition, now: time.UnixMilli(step.NowMs)},
	}
	defer s.forgetScratch()
	s.horizon.check(step.NowMs)
	if err = s.wheel.Release(step.NowMs, s.horizon.ms, r.take); err == nil {
		// The waiting have had to wait already, and get room of their own so that a burst cannot starve them.
		r.room = max(r.room, step.ReleaseBytes/4)
		err = r.releaseWaiting()
	}
	if err == nil {
		err = r.err
	}
	for _, m := range r.deferred {
		if m.Name == "" {
			s.wheel.Add(m)
		} else if err == nil {
			err = s.wheel.Put(m)
		}
	}
	// What was taken out of the wheel has to be back in it in the same transaction.
	return step.Park || len(r.deferred) > 0 || s.dropped[DroppedUnroutable] > 0, err
}

func (r *releaser) hasRoom() bool { return r.err == nil && r.room > 0 && !r.step.Targets.Spent() }

func (r *releaser) take(due wheel.Message) bool {
	r.room -= len(due.Payload)/8 + 100 // also for one that comes to nothing
	m := &r.scratch
	if due.Note {
		return r.hasRoom()
	}
	if r.err = m.decode(due.Payload); r.err != nil {
		return false
	}
	if !m.hasDueMs {
		m.dueMs = due.DueMs
	}
	r.name, r.keptName = due.Name, false
	target := m.target
	r.dispatch(m)
	r.leaveNote(due.Name, m, target)
	return r.hasRoom()
}

// park keeps the name of the message in hand, so that it can be withdrawn for as long as it only waits.
func (r *releaser) park(m *message, atMs int64, priority uint8) {
	m.hasDueMs = m.dueMs != atMs
	r.room -= m.size()
	r.deferred = append(r.deferred, wheel.Message{Name: r.name, DueMs: atMs, Priority: priority, Payload: m.appendTo(nil)})
	r.name, r.keptName = "", r.keptName || r.name != ""
}

// send produces m to its topic, or to q's if there is a q.
func (r *releaser) send(m *message, q *router.Queue) {
	if lateMs := r.step.NowMs - m.expiresMs; m.expiresMs != 0 && lateMs > 0 {
		r.die(*m, q, dlq.Expired, fmt.Sprintf("its TTL had run out %d ms before it could be released", lateMs))
		return
	}
	record, partitioner := r.builder.build(m, q), r.source.Partitioner
	if m.death != "" {
		partitioner = config.PartitionerMurmur2
	} else if m.stage == toPartition || r.federates(record.Topic) {
		partitioner = config.PartitionerSame
	}
	if m.byDefault && record.Topic == r.id.Source {
		r.stuck(*m, nil, dlq.Undeliverable, fmt.Sprintf("it would go back to its source, %q, and from there round for ever", record.Topic))
		return
	}
	if !r.hop(m, record) {
		return
	}
	verdict, why := r.step.Targets.Place(record, partitioner)
	if verdict == Go && q != nil && q.MaxLength != nil && m.attempt == 0 {
		if verdict = r.step.Backlogs.Admit(q); verdict == Never {
			r.die(*m, q, dlq.MaxLength, fmt.Sprintf("queue %q was full: its max_length is %d", q.Name, *q.MaxLength))
			return
		}
	}
	switch verdict {
	case Go:
		r.room -= m.size()
		r.plan.Output = append(r.plan.Output, record)
		if m.death != "" {
			r.plan.Deaths = append(r.plan.Deaths, m.death)
		} else if m.stage != toReplyTopic && m.stage != toPartition {
			r.plan.LateFromMs = append(r.plan.LateFromMs, max(m.dueMs, m.sentMs))
		}
	case Unknown:
		r.err = fmt.Errorf("no broker tells about topic %q", record.Topic)
	default:
		r.wait(m, q, verdict, why)
	}
}

func (r *releaser) wait(m *message, q *router.Queue, verdict Verdict, why string) {
	nowMs := r.step.NowMs
	if m.waitingSinceMs == 0 {
		m.waitingSinceMs = nowMs
	}
	waitMs := min(max((nowMs-m.waitingSinceMs)/4, minRecheckMs), maxRecheckMs)
	// What is for the deployment's dead letters has nowhere further to go, and waits as long as it takes.
	if lastResort := m.death != "" && m.target == r.cfg.DLQTopic(); verdict != Later && !lastResort {
		if m.missingSinceMs == 0 {
			m.missingSinceMs = nowMs
		}
		leftMs := m.missingSinceMs + r.cfg.MissingTargetWait.Milliseconds() - nowMs
		if verdict == Never || leftMs <= 0 {
			if verdict == Missing {
				why = fmt.Sprintf("%s (waited %s)", why, header.FormatDuration(r.cfg.MissingTargetWait))
			}
			r.stuck(*m, q, dlq.Undeliverable, why)
			return
		}
		waitMs = min(waitMs, leftMs)
	}
	// It waits at the lowest priority, or a large backlog of waiting messages would starve all below it.
	r.park(m, nowMs+waitMs, 0)
}
