package client

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

const never = math.MaxInt64

// A Message is one delivery. Its Record is the receiver's to change, or to produce elsewhere: retries, dead letters
// and commits are made from a copy.
//
// Its methods are safe for concurrent use and do not wait for Kafka: the consumer keeps trying, and does not
// commit past the message meanwhile. The first of Ack, Nack and Reject counts.
type Message struct {
	*kgo.Record

	original  kgo.Record // as it was fetched; the consumer reads only this
	from      *partition
	expiresMs int64
	cost      int32 // bytes, roughly
	retry     bool
	gated     bool // a gate keeps it, and waits for its outcome

	// The rest is guarded by the consumer's lock.
	state   state
	ownsKey bool
	putBack bool          // so its Record may have been changed
	slot    int32         // its index in Consumer.held plus one, or 0
	sinceAt time.Duration // when it was handed out, by Consumer.now
	mark    int64         // partition.takenBytes when it entered the window
	worker  *worker       // whose handler has it
	notice  *notice       // nil on the happy path
}

type state uint8

const (
	waiting  state = iota // not handed out, or put back
	out                   // handed out
	detached              // leased for someone else to settle
	settling              // its outcome is on the way to Kafka
	finished
)

// passable reports whether the group's offset may move past the message.
func (m *Message) passable() bool { return m.state == finished || m.leased() }

func (m *Message) leased() bool { return m.notice != nil && m.notice.leased }

// leasing also counts a lease that Kafka may have without our knowing.
func (m *Message) leasing() bool { return m.notice != nil && m.notice.length > 0 }

// Receipt names this delivery. Once the message is leased, [Receipts] can settle it by that name.
func (m *Message) Receipt() string {
	if m.gated {
		return string(text(&m.original, header.Gate))
	}
	return place(&m.original)
}

// Attempt counts the deliveries of the message, from 1.
func (m *Message) Attempt() int { return Attempt(&m.original) }

// Ack finishes the message.
func (m *Message) Ack() { m.settle(ack) }

// Nack has the message retried after the queue's backoff, or dead-lettered if this was its last attempt.
// The cause may be nil, or marked by RetryAfter or Reject.
func (m *Message) Nack(cause error) { m.settle(failure(cause)) }

// Reject makes a dead letter of the message.
func (m *Message) Reject(cause error) { m.settle(failure(Reject(cause))) }

// Extend starts Config.Timeout afresh, and leases the message for length from now (the queue's AckTimeout
// if 0). The consumer renews its own leases, so only work that outlasts Timeout or follows Lease needs this.
func (m *Message) Extend(length time.Duration) {
	c := m.from.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.state == out || m.state == detached {
		m.sinceAt = c.now
		c.requestLease(m, length)
	}
}

// Requeue puts the message back at the front of its lane without spending an attempt. The caller must not
// use it again until it is received again. After [Consumer.Lease], it is for a message that never reached
// whoever was to settle it.
func (m *Message) Requeue() {
	c := m.from.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.state == detached && !c.closed {
		m.state = out
		c.out++
		c.hold(m)
	}
	c.requeue(m)
}

func (m *Message) settle(outcome *op) {
	c := m.from.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.state == out || m.state == detached {
		c.settle(m, outcome)
		c.wakeOne()
	}
}

func (c *Consumer) settle(m *Message, outcome *op) {
	c.takeBack(m)
	c.unhold(m)
	c.releaseKey(m)
	if outcome == ack && !m.leasing() && !m.gated {
		m.state = finished
		m.from.trim()
		return
	}
	m.state = settling
	c.addToOutbox(m).outcome = outcome
}

func (c *Consumer) requeue(m *Message) {
	if m.state != out {
		return
	}
	c.takeBack(m)
	m.state, m.putBack = waiting, true
	if !m.leasing() {
		c.unhold(m)
	}
	if m.leasing() || !m.from.leaving {
		l := m.from.lane
		i := slices.IndexFunc(l.front, func(other *Message) bool { return other.from == m.from && other.original.Offset > m.original.Offset })
		if i < 0 {
			i = len(l.front)
		}
		l.front = slices.Insert(l.front, i, m)
	}
	c.wakeOne()
}

// takeBack frees what a message occupies while it is handed out.
func (c *Consumer) takeBack(m *Message) {
	if m.state == out {
		c.out--
	}
	if c.alone == m {
		c.alone = nil
	}
	m.worker = nil
}

func (c *Consumer) hold(m *Message) {
	if m.slot == 0 {
		c.held = append(c.held, m)
		m.slot = int32(len(c.held))
	}
}

func (c *Consumer) unhold(m *Message) {
	if m.slot == 0 {
		return
	}
	n := len(c.held) - 1
	last := c.held[n]
	c.held[m.slot-1], last.slot = last, m.slot
	c.held[n], m.slot = nil, 0
	c.held = c.held[:n]
}
