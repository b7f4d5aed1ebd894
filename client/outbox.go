package client

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/sleep"
)

const (
	resendAfter = 250 * time.Millisecond
	// resendOversizeAfter is for a message that no topic has taken, which only an operator can mend.
	resendOversizeAfter = 10 * time.Second
)

// mail is what Tarry has been told about a message, and has yet to be. A message has at most one record on
// its way, so a failed lease is never sent again after the ack that ended it.
type mail struct {
	posted  bool // in the outbox, or being sent
	outcome *op

	length   time.Duration // of its lease; 0 if none was asked for
	leaseDue bool
	leased   bool
	renewAt  time.Duration

	needsLease bool // it may not go on without one
	oversize   bool // the inbox does not take it, so it cannot be leased
	resendAt   time.Duration
}

func (c *Consumer) post(m *Message) *mail {
	if m.mail == nil {
		m.mail = &mail{}
	}
	if !m.mail.posted {
		m.mail.posted = true
		c.unsent++
		c.outbox = append(c.outbox, m)
		signal(c.sendNow)
	}
	return m.mail
}

func (c *Consumer) requestLease(m *Message, length time.Duration) {
	if length <= 0 {
		length = time.Duration(c.cfg.Queue.AckTimeout)
	}
	if m.oversize() {
		return
	}
	box := c.post(m)
	box.length, box.leaseDue = length, true
}

// A letter is one record of a batch.
type letter struct {
	m       *Message
	op      *op
	whole   bool // carries the message
	receipt bool
	err     error
}

// keepSending writes in batches: what is posted during one round trip goes in the next.
func (c *Consumer) keepSending(ctx context.Context) {
	for ctx.Err() == nil {
		letters, held := c.collect()
		if len(letters) == 0 {
			var again <-chan time.Time
			if held {
				again = time.After(resendAfter)
			}
			select {
			case <-c.sendNow:
			case <-again:
			case <-ctx.Done():
			}
			continue
		}
		sentAt := time.Since(c.startedAt)
		err := c.send(ctx, letters)
		c.delivered(letters, sentAt)
		if err != nil && ctx.Err() == nil {
			c.warn("cannot write to Tarry; still trying, and not committing past those messages", "inbox", c.inbox, "error", err)
			sleep.For(ctx, resendAfter)
		}
	}
}

// send sets each letter's error, and returns one of those that may pass.
func (c *Consumer) send(ctx context.Context, letters []letter) (err error) {
	records := make([]*kgo.Record, len(letters))
	for i := range letters {
		records[i] = c.write(&letters[i])
	}
	failed := c.kafka.Write(ctx, records...)
	for i := range letters {
		l := &letters[i]
		switch l.err = failed[records[i]]; {
		case !l.oversize():
			err = cmp.Or(err, l.err)
		case l.op.name != header.OpLease && c.deadLetter(ctx, l.m, l.op):
			l.err = nil
		}
	}
	return err
}

// oversize reports that the inbox has refused the letter for the size of its message.
func (l *letter) oversize() bool { return l.whole && kafka.TooLarge(l.err) }

// collect empties the outbox, but for the messages that are held until their resendAt.
func (c *Consumer) collect() (letters []letter, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	outbox := c.outbox
	c.outbox = nil
	for _, m := range outbox {
		box := m.mail
		switch {
		case m.from.gone && !m.leasing():
			// The partition's next owner reads it again; a nack from here would make two of it.
			m.state, box.posted = finished, false
			c.unsent--
		case box.resendAt > c.now:
			c.outbox = append(c.outbox, m)
		case box.outcome == ack, box.outcome != nil && (box.leased || !m.leasing()):
			letters = append(letters, letter{m: m, op: box.outcome, whole: !m.leasing(), receipt: m.leasing()})
		default:
			box.leaseDue = false
			letters = append(letters, letter{m: m, op: lease(box.length), whole: !box.leased, receipt: true})
		}
	}
	if len(letters)+len(c.outbox) < len(outbox) {
		c.announce()
	}
	return letters, len(c.outbox) > 0
}

func (c *Consumer) write(l *letter) *kgo.Record {
	q := &c.cfg.Queue
	if l.op == giveBack {
		priority, _ := priorityOf(l.m, q)
		r := carry(l.m, q.TopicFor(priority, true), q)
		r.Partition = l.m.Partition // where the rest of its key is
		add(r, header.Queue, []byte(q.Name))
		return r
	}
	receipt := ""
	if l.receipt {
		receipt = l.m.Receipt()
	}
	if l.whole {
		return l.op.onto(carry(l.m, c.inbox, q), q.Name, receipt)
	}
	return l.op.onto(omitted(c.inbox, l.m.Key), q.Name, receipt)
}

func (c *Consumer) delivered(letters []letter, sentAt time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range letters {
		m, box := l.m, l.m.mail
		switch {
		case l.op == giveBack && l.err != nil:
			m.state = finished // its lease brings it back, for the price of an attempt
		case l.op == giveBack:
			box.outcome = ack
		case l.oversize() && l.op.name == header.OpLease:
			c.forgoLease(m)
		case l.oversize():
			box.oversize, box.resendAt = true, c.now+resendOversizeAfter
		case l.err != nil:
			box.leaseDue = box.leaseDue || l.op.name == header.OpLease
		case l.op.name == header.OpLease:
			box.leased, box.renewAt = true, sentAt+l.op.delay/3
		default:
			m.state = finished
		}
		if m.state != finished && (box.leaseDue || box.outcome != nil) {
			c.outbox = append(c.outbox, m)
		} else {
			box.posted = false
			c.unsent--
		}
		if m.from.trim(); m.from.committed < m.from.awaitedTo {
			signal(c.commitNow)
		}
	}
	c.announce()
}
