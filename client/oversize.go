package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/header"
)

// oversize reports that the inbox does not take the message even gzipped, so that Tarry can neither lease nor retry
// it. It is handled without a lease where that is safe, and where it would need Tarry it becomes a dead letter.
func (m *Message) oversize() bool { return m.notice != nil && m.notice.oversize }

// forgoLease follows a first lease that was too large for the inbox.
func (c *Consumer) forgoLease(m *Message) {
	n := m.notice
	n.oversize, n.length, n.leaseDue = true, 0, false
	switch {
	case n.outcome == ack:
		m.state = finished
	case n.outcome == giveBack:
		m.state, n.outcome = waiting, nil // for the partition's next owner to read again
	case m.state == waiting:
		c.unhold(m)
		if l := m.from.lane; m.from.leaving {
			l.front = slices.DeleteFunc(l.front, func(other *Message) bool { return other == m })
		}
	case m.state == out && n.needsLease:
		c.settle(m, cannotLease)
	}
}

// deadLetter does with an oversize message's outcome what Tarry would, except that it cannot retry. It reports
// whether Kafka has the dead letter.
func (c *Consumer) deadLetter(ctx context.Context, m *Message, outcome *op) bool {
	q := &c.cfg.Queue
	earlier, _ := dlq.Read(m.original.Headers)
	death := dlq.Death{Reason: dlq.Rejected, Error: outcome.reason, Count: earlier.Count + 1, Time: c.cfg.Now(), Queue: q.Name}
	if outcome == expired {
		death.Reason, death.Error = dlq.Expired, "expired before a consumer took it"
	} else if outcome.name != header.OpReject {
		death.Reason = dlq.Undeliverable
		death.Error = fmt.Sprintf("it is too large for topic %s, so it cannot be retried; raise that topic's max.message.bytes", c.inbox)
		if outcome.reason != "" {
			death.Error += "; before that, " + outcome.reason
		}
	}
	var errs []error
	for _, topic := range []string{q.DeadLetter.Topic, strings.TrimSuffix(c.inbox, ".inbox") + ".dlq"} {
		if topic == "" {
			continue // the queue forwards its dead, which only Tarry can do
		}
		r := carry(m, topic, q)
		r.Headers = death.Mark(slices.DeleteFunc(r.Headers, func(h kgo.RecordHeader) bool { return header.Is(h.Key, header.Expires) }))
		r.Partition = m.original.Partition
		err := c.writeIfExists(ctx, r)
		if err == nil {
			c.cfg.Logger.Warn("a message is too large for the inbox, and became a dead letter", "receipt", m.Receipt(), "inbox", c.inbox, "topic", topic)
			return true
		}
		errs = append(errs, fmt.Errorf("topic %s: %w", topic, err))
	}
	c.cfg.Logger.Error("a message is too large for the inbox and cannot become a dead letter, so nothing is committed past it; "+
		"raise the inbox's max.message.bytes, or let this client write to a dead-letter topic",
		"receipt", m.Receipt(), "inbox", c.inbox, "error", errors.Join(errs...))
	return false
}

// writeIfExists asks first, since the client would keep the whole outbox waiting for a missing topic to appear.
func (c *Consumer) writeIfExists(ctx context.Context, r *kgo.Record) error {
	listed, err := kadm.NewClient(c.kafka.Client).ListTopics(ctx, r.Topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return err
	}
	return c.kafka.Write(ctx, r)[r]
}
