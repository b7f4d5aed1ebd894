package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarry/tarry/internal/sleep"
)

const (
	watchInterval = 50 * time.Millisecond
	// slowAfter is how long a message runs before it is leased.
	slowAfter = time.Second
	// aloneFor is how long a suspect keeps the next one waiting. A slow one must not stall its partition.
	aloneFor = 200 * time.Millisecond
)

// Lease passes received messages on to someone else, such as a worker in another process. It returns once
// they are leased for length (the queue's AckTimeout if 0) and the group has committed past them, as far as
// earlier messages that are not handed out allow. The consumer then neither counts nor extends them: they
// come back unless they are settled in time, by their own methods or through [Receipts].
//
// One that is too large for the inbox cannot be leased. It becomes a dead letter, so that it is not lost if whoever
// gets it fails. After an error the messages are still the caller's, to settle or Requeue.
func (c *Consumer) Lease(ctx context.Context, length time.Duration, messages ...*Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	if slices.ContainsFunc(messages, func(m *Message) bool { return m.from.consumer != c || m.state != out }) {
		return errors.New("client: Lease takes only messages that this consumer handed out and that are not settled")
	}
	if err := c.secure(ctx, length, messages); err != nil {
		return err
	}
	for _, m := range messages {
		if m.state == out {
			c.takeBack(m)
			c.unhold(m)
			c.releaseKey(m)
			m.state = detached
		}
	}
	c.wakeOne()
	return nil
}

// secure leases messages and commits past them. Without the commit, a process that keeps dying would keep
// reading the same record and extending its lease, which would never run out.
func (c *Consumer) secure(ctx context.Context, length time.Duration, messages []*Message) error {
	for _, m := range messages {
		if m.oversize() {
			c.settle(m, cannotLease)
			continue
		}
		c.requestLease(m, length)
		m.notice.needsLease = true
		m.from.awaitedTo = max(m.from.awaitedTo, m.original.Offset+1)
	}
	err := c.await(ctx, func() bool {
		for ; len(messages) > 0; messages = messages[1:] {
			m := messages[0]
			p := m.from
			if m.oversize() {
				continue
			}
			if m.notice.queued || p.committed <= m.original.Offset && !p.gone && (!p.stuck() || p.position() > m.original.Offset) {
				if p.position() > m.original.Offset && !m.notice.queued && !p.leaving {
					signal(c.commitNow)
				}
				return c.closed
			}
		}
		return true
	})
	if err == nil && c.closed {
		return ErrClosed
	}
	return err
}

// risky reports whether a message may have killed a consumer before.
func (m *Message) risky() bool { return m.retry || m.suspect() }

// guard leases the risky ones among messages that are about to be handled, and returns those still to be.
func (c *Consumer) guard(ctx context.Context, messages ...*Message) ([]*Message, error) {
	risky := slices.DeleteFunc(slices.Clone(messages), func(m *Message) bool { return !m.risky() })
	for _, m := range messages {
		m.sinceAt = never // the wait for Kafka is not the handler's time
	}
	err := c.secure(ctx, 0, risky)
	for _, m := range messages {
		if m.sinceAt = c.now; err != nil {
			c.requeue(m)
		}
	}
	return slices.DeleteFunc(messages, func(m *Message) bool { return m.state != out }), err
}

// keepWatch is the one clock for all messages, so that none needs a timer.
func (c *Consumer) keepWatch(ctx context.Context) {
	for sleep.For(ctx, watchInterval) {
		c.mu.Lock()
		c.now = time.Since(c.startedAt)
		// Backwards, since settling moves the last into the gap.
		for i := len(c.held) - 1; i >= 0; i-- {
			c.watch(c.held[i])
		}
		c.announce()
		c.mu.Unlock()
	}
}

func (c *Consumer) watch(m *Message) {
	p := m.from
	// sinceAt was read from a clock that may have been an interval behind.
	age := max(c.now-m.sinceAt, 0) - watchInterval
	if c.alone == m && age > aloneFor {
		c.alone = nil
	}
	switch {
	case m.state == out && age > c.cfg.Timeout:
		c.cfg.Logger.Warn("nacking a message that was not settled in time", "receipt", m.Receipt(), "timeout", c.cfg.Timeout)
		cause := fmt.Errorf("not settled within %s", c.cfg.Timeout)
		if m.worker != nil {
			m.worker.replace(cause)
		}
		c.settle(m, failure(cause))
	case m.leasing():
		if !m.notice.queued && c.now >= m.notice.renewAt {
			c.requestLease(m, m.notice.length)
		}
	case p.gone:
	case age > slowAfter, p.outgrown(m, pinBytes), m.original.Offset < p.awaitedTo && (age > 0 || m.sinceAt == never):
		c.requestLease(m, 0)
	}
}
