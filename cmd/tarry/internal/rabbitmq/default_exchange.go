package rabbitmq

import (
	"maps"
	"slices"

	"github.com/tarry/tarry/router"
)

// returnByKey is for a queue that dead-letters through the default exchange and keeps each message's routing key.
// That is how many queues share one wait queue, and it would serve no purpose on a queue with consumers.
func (c *converter) returnByKey(q *router.Queue, subject string) {
	if c.defaultExchange == "" {
		for c.defaultExchange = "amq.default"; c.exchangeTypes[c.defaultExchange] != ""; {
			c.defaultExchange += "-"
		}
	}
	if !q.Hold {
		c.note(Changed, subject, "it returns each message to the queue that its routing key names, so it is taken for a wait queue; "+
			"remove its hold if something consumes it")
	}
	q.Hold, q.DeadLetter = true, &router.DeadLetter{Exchange: c.defaultExchange}
}

// addDefaultExchange writes out RabbitMQ's default exchange, if a queue needs it: a direct one to which each queue is
// bound by its name.
func (c *converter) addDefaultExchange(exported []binding) {
	if c.defaultExchange == "" {
		return
	}
	c.out.Exchanges = append(c.out.Exchanges, router.Exchange{Name: c.defaultExchange, Type: router.Direct})
	c.note(Changed, item("exchange", c.defaultExchange), "stands for the default exchange; bind each queue that you add to it, by the queue's name")

	oldNames := map[string]string{}
	for _, old := range slices.Sorted(maps.Keys(c.queueNames)) {
		name := c.queueNames[old]
		if len(old) <= router.MaxKeyBytes {
			oldNames[name] = old
			c.out.Bindings = append(c.out.Bindings, router.Binding{Exchange: c.defaultExchange, Queue: name, Key: old})
		}
		// A producer that names a renamed queue with tarry-target gives its messages the new name as their key.
		if _, taken := c.queueNames[name]; !taken {
			c.out.Bindings = append(c.out.Bindings, router.Binding{Exchange: c.defaultExchange, Queue: name, Key: name})
		}
	}

	// In a queue with no bindings every message has the queue's name as its routing key. Here the record of one
	// that a consumer rejects need not say so, as it may have been produced straight to the topic.
	for _, b := range exported {
		if b.Source != "" && b.DestinationType == "queue" {
			delete(oldNames, c.queueNames[b.Destination])
		}
	}
	for _, q := range c.out.Queues {
		if old, unbound := oldNames[q.Name]; unbound && !q.Hold && q.DeadLetter != nil && q.DeadLetter.Exchange != "" && q.DeadLetter.RoutingKey == nil {
			q.DeadLetter.RoutingKey = &old
		}
	}
}
