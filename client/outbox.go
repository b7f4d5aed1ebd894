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

// A notice is what Tarry has been told about a message, and has yet to be. A message has at most one record on
// its way, so a failed lease is never sent again after the ack that ended it.
type notice struct {
	queued  bool // in the outbox, or being sent
	outcome *op

	length   time.Duration // of its lease; 0 if none was asked for
	leaseDue bool
	leased   bool
	renewAt  time.Duration

	needsLease bool // it may not go on without one
	oversize   bool // the inbox does not take it, so it cannot be leased
	resendAt   time.Duration
}

func (c *Consumer) addToOutbox(m *Message) *notice {
	if m.notice == nil {
		m.notice = &notice{}
	}
	if !m.notice.queued {
		m.notice.queued = true
		c.unsent++
		c.outbox = append(c.outbox, m)
		signal(c.sendNow)
	}
	return m.notice
}

func (c *Consumer) requestLease(m *Message, length time.Duration) {
	if length <= 0 {
		length = time.Duration(c.cfg.Queue.AckTimeout)
	}
	if m.oversize() {
		return
	}
	n := c.addToOutbox(m)
	n.length, n.leaseDue = length, true
}

// An outgoing is one record of a batch.
type outgoing struct {
	m       *Message
	op      *op
	whole   bool // carries the message
	receipt bool
	err     error
}

// keepSending writes in batches: what is queued during one round trip goes in the next.
func (c *Consumer) keepSending(ctx context.Context) {
	for ctx.Err() == nil {
		batch, held := c.collect()
		if len(batch) == 0 {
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
		err := c.send(ctx, batch)
		c.delivered(batch, sentAt)
		if err != nil && ctx.Err() == nil {
			c.warn("cannot write to Tarry; still trying, and not committing past those messages", "inbox", c.inbox, "error", err)
			sleep.For(ctx, resendAfter)
		}
	}
}

// send sets each record's error, and returns one of those that may pass.
func (c *Consumer) send(ctx context.Context, batch []outgoing) (err error) {
	records := make([]*kgo.Record, len(batch))
	for i := range batch {
		records[i] = c.write(&batch[i])
	}
	failed := c.kafka.Write(ctx, records...)
	for i := range batch {
		o := &batch[i]
		switch o.err = failed[records[i]]; {
		case !o.oversize():
			err = cmp.Or(err, o.err)
		case o.op.name != header.OpLease && c.deadLetter(ctx, o.m, o.op):
			o.err = nil
		}
	}
	return err
}

// copies reports that the record is for the message's queue, and not for the inbox.
func (o *outgoing) copies() bool { return o.op == giveBack && !o.m.gated }

// oversize reports that the inbox has refused the record for the size of its message.
func (o *outgoing) oversize() bool { return o.whole && kafka.TooLarge(o.err) }

// collect empties the outbox, but for the messages that are held until their resendAt.
func (c *Consumer) collect() (batch []outgoing, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	outbox := c.outbox
	c.outbox = nil
	for _, m := range outbox {
		n := m.notice
		switch {
		case m.from.gone && !m.leasing():
			// The partition's next owner reads it again; a nack from here would make two of it.
			m.state, n.queued = finished, false
			c.unsent--
		case n.resendAt > c.now:
			c.outbox = append(c.outbox, m)
		case m.gated && n.outcome != nil:
			batch = append(batch, outgoing{m: m, op: n.outcome, receipt: true})
		case n.outcome == ack, n.outcome != nil && (n.leased || !m.leasing()):
			batch = append(batch, outgoing{m: m, op: n.outcome, whole: !m.leasing(), receipt: m.leasing()})
		default:
			n.leaseDue = false
			batch = append(batch, outgoing{m: m, op: lease(n.length), whole: !n.leased && !m.gated, receipt: true})
		}
	}
	if len(batch)+len(c.outbox) < len(outbox) {
		c.announce()
	}
	return batch, len(c.outbox) > 0
}

func (c *Consumer) write(o *outgoing) *kgo.Record {
	q := &c.cfg.Queue
	if o.copies() {
		priority, _ := priorityOf(o.m, q)
		r := carry(o.m, q.TopicFor(priority, true), q)
		r.Partition = o.m.original.Partition // where the rest of its key is
		add(r, header.Queue, []byte(q.Name))
		return r
	}
	receipt := ""
	if o.receipt {
		receipt = o.m.Receipt()
	}
	if o.whole {
		return o.op.onto(carry(o.m, c.inbox, q), q.Name, receipt)
	}
	return o.op.onto(omitted(c.inbox, o.m.original.Key), q.Name, receipt)
}

func (c *Consumer) delivered(batch []outgoing, sentAt time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range batch {
		m, n := o.m, o.m.notice
		switch {
		case o.copies() && o.err != nil:
			m.state = finished // its lease brings it back, for the price of an attempt
		case o.copies():
			n.outcome = ack
		case o.oversize() && o.op.name == header.OpLease:
			c.forgoLease(m)
		case o.oversize():
			n.oversize, n.resendAt = true, c.now+resendOversizeAfter
		case o.err != nil:
			n.leaseDue = n.leaseDue || o.op.name == header.OpLease
		case o.op.name == header.OpLease:
			n.leased, n.renewAt = true, sentAt+o.op.delay/3
		default:
			m.state = finished
		}
		if m.state != finished && (n.leaseDue || n.outcome != nil) {
			c.outbox = append(c.outbox, m)
		} else {
			n.queued = false
			c.unsent--
		}
		if m.from.trim(); m.from.committed < m.from.awaitedTo {
			signal(c.commitNow)
		}
	}
	c.announce()
}
