package client

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

// A gated queue keeps each message that it has released until it hears the outcome. So every outcome is written, none
// carries the message, and the receipt is the gate's.

// isGated is false for a copy that an application has made of a gated queue's record in another topic or for another queue.
func isGated(r *kgo.Record) bool {
	value := text(r, header.Gate)
	if len(value) == 0 {
		return false
	}
	receipt, ok := header.ParseGateReceipt(string(value))
	return ok && receipt.OfTopic(r.Topic) && receipt.OfQueue(Queue(r))
}

// ordersKeys reports that a message which moved to the end of its partition could fall behind a later one of its key.
// A gate with an order releases no later one meanwhile.
func (c *Consumer) ordersKeys(m *Message) bool {
	return c.cfg.OrderByKey && (!m.gated || c.cfg.Queue.Order != router.OrderKey)
}

// takesKey reports whether a message waits for the one before it with its key. After a crash, a gated queue's
// partition can have several of one key, of which all but the last have been answered.
func (c *Consumer) takesKey(m *Message) bool {
	if len(m.original.Key) == 0 {
		return false
	} else if !m.gated || c.cfg.OrderByKey && !m.retry {
		return c.cfg.OrderByKey && !m.retry
	}
	_, busy := m.from.keys[string(m.original.Key)]
	return m.suspect() || busy && !c.cfg.OrderByKey
}

// returnToGate gives back the gated messages that wait and keep the commit from passing a later one that was handed out.
// The partition's next owner would otherwise repeat that one, beside the next of its key.
func (c *Consumer) returnToGate(p *partition) {
	inTheWay := false
	for i := p.window.len() - 1; i >= 0; i-- {
		switch m := p.window.at(i); {
		case !m.gated:
		case m.state != waiting || m.leasing():
			inTheWay = true
		case inTheWay && !c.ordersKeys(m):
			c.settle(m, giveBack)
		}
	}
}
