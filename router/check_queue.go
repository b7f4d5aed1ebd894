package router

import (
	"net/url"
	"reflect"
	"slices"
	"strings"
)

// Limits on a queue.
const (
	MaxLanes    = 16
	MaxPrefetch = 10_000
)

func (c *checker) queue(i int, q *Queue) bool {
	sound := c.begin("queues", i, MaxQueues)
	if c.topic("name", q.Name); c.queues[q.Name] != nil {
		c.fail("name", "there is already a queue of this name")
	}
	if c.renames(q); !sound() {
		return false
	}
	c.duration("delay", q.Delay)
	if q.TTL != nil {
		c.duration("ttl", *q.TTL)
	}
	c.deadLetter(q)
	if !q.Hold {
		c.retry(q.Retry)
		c.duration("ack_timeout", q.AckTimeout)
		if q.Push != nil {
			c.push(q.Push)
		}
		if q.Push != nil && q.ShareGroup {
			c.fail("share_group", "cannot go with push, which reads the queue in a consumer group; remove one or the other")
		}
		if !(q.Rate >= 0) {
			c.fail("rate", "%v is negative", q.Rate)
		}
		c.gate(q)
		q.windows = c.windows(q)
		if c.lanes(q); sound() {
			c.consumed(q)
		}
		return sound()
	}
	if q.Gated() {
		c.fail("hold", "a queue that holds has no consumers to answer its messages, so it takes no order, in_flight or per_key")
	} else if !reflect.DeepEqual(*q, Queue{Name: q.Name, RenamedFrom: q.RenamedFrom, Hold: true, Delay: q.Delay, TTL: q.TTL, DeadLetter: q.DeadLetter}) {
		c.fail("hold", "a queue that holds has no topic and no consumers, so it takes only delay, ttl, dead_letter and renamed_from")
	}
	return sound()
}

func (c *checker) deadLetter(q *Queue) {
	switch d := q.DeadLetter; {
	case countSet(d.Topic, d.Exchange, d.Queue) != 1:
		c.fail("dead_letter", "give just one of topic, exchange and queue")
	case d.RoutingKey != nil && d.Exchange == "":
		c.fail("dead_letter.routing_key", "is only for an exchange")
	case d.RoutingKey != nil:
		c.key("dead_letter.routing_key", *d.RoutingKey)
	case slices.Contains(q.Topics(), d.Topic):
		c.fail("dead_letter.topic", "%q is the queue's own topic", d.Topic)
	case d.Topic != "":
		c.topic("dead_letter.topic", d.Topic)
	}
}

// consumed checks a queue that has topics and a group. Queues may share a topic only if none owns it.
func (c *checker) consumed(q *Queue) {
	if q.Partitions < 1 || q.Partitions > 10_000 {
		c.fail("partitions", "%d is not between 1 and 10000", q.Partitions)
	}
	if q.MaxLength != nil && *q.MaxLength < 0 {
		c.fail("max_length", "%d is negative", *q.MaxLength)
	}
	if other, ok := c.groups[q.Group]; ok {
		c.fail("group", "%q is also the group of queue %q", q.Group, other)
	} else if q.Group == c.reserved.Group {
		c.fail("group", "%q is the group of Tarry itself; choose another", q.Group)
	} else if len(q.Group) > MaxNameBytes {
		c.fail("group", "has %d bytes; the most is %d", len(q.Group), MaxNameBytes)
	}
	c.groups[q.Group] = q.Name

	for _, topic := range q.Topics() {
		c.topic("topic", topic)
		compared := strings.ReplaceAll(topic, "_", ".")
		switch other := c.topics[compared]; {
		case other == nil:
			c.topics[compared] = q
		case !slices.Contains(other.Topics(), topic):
			c.fail("topic", "%q collides with a topic of queue %q: Kafka does not tell . from _", topic, other.Name)
		case !q.Shared() || !other.Shared() || topic != q.Topic || topic != other.Topic:
			c.fail("topic", "%q is also a topic of queue %q", topic, other.Name)
		}
	}
}

func (c *checker) retry(r Retry) {
	if r.Attempts < 1 {
		c.fail("retry.attempts", "%d is too few; it includes the first delivery, so 1 means no retries", r.Attempts)
	}
	if !(*r.Jitter >= 0 && *r.Jitter <= 1) {
		c.fail("retry.jitter", "%v is not between 0 and 1", *r.Jitter)
	}
	if len(r.Steps) > 0 {
		if r.Initial != nil || r.Factor != 0 || r.Max != 0 {
			c.fail("retry.steps", "takes the place of initial, factor and max; keep one way")
		}
		for _, step := range r.Steps {
			c.duration("retry.steps", step)
		}
		return
	}
	c.duration("retry.initial", *r.Initial)
	if c.duration("retry.max", r.Max); r.Max < *r.Initial {
		c.fail("retry.max", "%s is less than initial (%s)", r.Max, r.Initial)
	}
	if !(r.Factor >= 1 && r.Factor <= 1000) {
		c.fail("retry.factor", "%v is not between 1 and 1000", r.Factor)
	}
}

func (c *checker) lanes(q *Queue) {
	if len(q.Lanes) > MaxLanes {
		c.fail("lanes", "there are %d; the most is %d", len(q.Lanes), MaxLanes)
		return
	}
	if len(q.Lanes) > 0 && q.Shared() {
		c.fail("lanes", "each lane has a topic of its own, so the queue cannot also read topic %q", q.Topic)
	}
	for i, lane := range q.Lanes {
		switch earlier := q.Lanes[:i]; {
		case lane.Name == "" || lane.Name == "dlq" || lane.Name == "retry":
			c.fail("lanes", "a lane needs a name, other than dlq and retry")
		case slices.ContainsFunc(earlier, func(l Lane) bool { return l.Name == lane.Name }):
			c.fail("lanes", "two are named %.80q", lane.Name)
		case lane.MinPriority < 0 || lane.MinPriority > 255:
			c.fail("lanes", "lane %.80q: min_priority %d is not between 0 and 255", lane.Name, lane.MinPriority)
		case i > 0 && lane.MinPriority == earlier[i-1].MinPriority:
			c.fail("lanes", "%.80q and %.80q have the same min_priority", earlier[i-1].Name, lane.Name)
		case lane.Weight < 0 || lane.Weight > 1_000_000 || (lane.Weight == 0) != (q.Lanes[0].Weight == 0):
			c.fail("lanes", "lane %.80q: give every lane a weight from 1 to 1000000, or none for strict priority", lane.Name)
		}
	}
}

func (c *checker) push(p *Push) {
	if len(p.URLs) == 0 {
		c.fail("push", "needs a url")
	}
	for _, text := range p.URLs {
		// The URL is not repeated, as it may hold a secret.
		if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			c.fail("push.url", "is not a URL like http://127.0.0.1:8080/path")
		}
	}
	if p.Prefetch < 1 || p.Prefetch > MaxPrefetch {
		c.fail("push.prefetch", "%d is not between 1 and %d", p.Prefetch, MaxPrefetch)
	}
	c.duration("push.timeout", p.Timeout)
}
