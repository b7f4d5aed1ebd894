package rabbitmq

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

const (
	dlqSuffix = ".dlq"
	// maxNameLength leaves room for dlqSuffix or a lane's name, and for the numbers that settle collisions.
	maxNameLength = header.MaxTopicLength - 20
)

var notInTopic = regexp.MustCompile(`[^a-zA-Z0-9._-]+`)

// queues gives out the names that can stay before any others, so that a renamed queue never takes one.
func (c *converter) queues(all []queue) {
	var unique []queue
	for _, q := range all {
		if _, seen := c.queueNames[q.Name]; seen {
			c.note(Skipped, item("queue", q.Name), "it is listed twice; the first was used")
			continue
		}
		unique, c.queueNames[q.Name] = append(unique, q), ""
		if c.legal(q.Name) == q.Name && !c.topics[compared(q.Name)] {
			c.queueNames[q.Name] = c.claim(q.Name)
		}
	}
	for _, q := range unique {
		if c.queueNames[q.Name] != "" {
			continue
		}
		legal, why := c.legal(q.Name), "Kafka does not tell . from _, so its name is taken"
		if legal != q.Name {
			why = "its name is illegal, too long or reserved as a topic's"
		}
		c.queueNames[q.Name] = c.claim(legal)
		c.note(Changed, item("queue", q.Name), "is now %q, for producers and consumers too: %s", c.queueNames[q.Name], why)
	}
	for _, q := range unique {
		c.queue(q)
	}
}

func compared(topic string) string { return strings.ReplaceAll(topic, "_", ".") }

func (c *converter) legal(name string) string {
	name = notInTopic.ReplaceAllString(name, "-")
	if d := c.deployment; header.CheckTopic(name[:min(len(name), maxNameLength)]) != nil || d.Internal(name) ||
		d.Internal(compared(name)) || d.Internal(compared(name)+dlqSuffix) {
		name = "q-" + name
	}
	return name[:min(len(name), maxNameLength)]
}

// claim takes a topic's name, with a number after it if it is taken.
func (c *converter) claim(wanted string) string {
	name := wanted
	for n := 2; c.topics[compared(name)]; n++ {
		name = fmt.Sprintf("%s-%d", wanted, n)
	}
	c.topics[compared(name)] = true
	return name
}

func (c *converter) queue(q queue) {
	subject, kind := item("queue", q.Name), classicQueues
	switch argument, _ := q.Arguments["x-queue-type"].(string); cmp.Or(argument, q.Type) {
	case "quorum":
		kind = quorumQueues
	case "stream":
		kind = streams
		c.note(Changed, subject, "a stream becomes a queue; give each further reader of its topic a group of its own")
	}
	s := c.settingsOf(q.resource, kind, subject)
	s.takeText("queue-type")
	out := router.Queue{Name: c.queueNames[q.Name], Hold: router.AllowList(c.hold).Allows(q.Name)}
	c.deadLetter(&out, s, subject)
	c.ttl(&out, s, subject)
	c.maxLength(&out, s, subject)
	c.lanes(&out, s, subject)
	if out.DeadLetter == nil {
		c.deadLetterTopic(&out, subject)
	}
	if q.AutoDelete {
		c.note(Skipped, subject, "auto_delete: it stays until you remove it")
	}
	c.leftovers(s, subject)
	c.out.Queues = append(c.out.Queues, out)
}

func (c *converter) deadLetter(q *router.Queue, s settings, subject string) {
	exchange, hasExchange := s.takeText("dead-letter-exchange")
	key, hasKey := s.takeText("dead-letter-routing-key")
	switch {
	case !hasExchange && hasKey:
		c.note(Skipped, subject, "it has a dead-letter routing key but no dead-letter exchange")
	case !hasExchange:
	case exchange == "" && !hasKey:
		c.returnByKey(q, subject)
	case exchange == "" && c.queueNames[key] == "":
		c.note(Skipped, subject, "it dead-letters to queue %q, which is missing", key)
	case exchange == "":
		q.DeadLetter = &router.DeadLetter{Queue: c.queueNames[key]}
	case len(key) > router.MaxKeyBytes:
		c.note(Skipped, subject, "its dead-letter routing key is over %d bytes, so its dead-letter exchange is not used", router.MaxKeyBytes)
	case !c.useExchange(exchange):
		c.note(Skipped, subject, "its dead-letter %v", c.missing(exchange))
	case hasKey:
		q.DeadLetter = &router.DeadLetter{Exchange: exchange, RoutingKey: &key}
	default:
		q.DeadLetter = &router.DeadLetter{Exchange: exchange}
	}
}

// deadLetterTopic keeps what RabbitMQ would have dropped out of a queue that happens to be <queue>.dlq.
func (c *converter) deadLetterTopic(q *router.Queue, subject string) {
	topic := c.claim(q.Name + dlqSuffix)
	if topic != q.Name+dlqSuffix {
		q.DeadLetter = &router.DeadLetter{Topic: topic}
	}
	if q.DeadLetter != nil {
		c.note(Changed, subject, "its dead letters go to topic %q; RabbitMQ drops them", topic)
	} else if q.TTL != nil || q.MaxLength != nil || q.Hold {
		c.note(Changed, subject, "its dead letters go to the topic <queue>%s; RabbitMQ drops them", dlqSuffix)
	}
}

func (c *converter) ttl(q *router.Queue, s settings, subject string) {
	switch ms, ok := s.takeCount("message-ttl"); {
	case !ok:
	case ms > header.DefaultMaxDelay.Milliseconds():
		c.note(Skipped, subject, "its TTL is over ten years")
	case ms == 0 && !q.Hold:
		c.note(Skipped, subject, "a TTL of 0 would expire nearly every message, as Tarry cannot see that a consumer is ready")
	default:
		q.TTL = new(router.Duration(time.Duration(ms) * time.Millisecond))
	}
	switch {
	case q.Hold && q.TTL == nil:
		c.note(Check, subject, "it holds but has no TTL, so each message needs a tarry-ttl")
	case q.Hold || q.TTL == nil:
	case q.DeadLetter != nil:
		c.note(Check, subject, "with a TTL and a dead-letter exchange it may be a wait queue, which an export cannot tell. "+
			"If nothing consumes it, name it with --hold: otherwise its messages stay on its topic and are not dead-lettered")
	default:
		c.note(Changed, subject, "a message that is already on its topic is not removed when it expires; consumers must check tarry-expires")
	}
}

// lanes gives each of the priorities 0 to x-max-priority a lane, or where they are too many, each band of them.
func (c *converter) lanes(q *router.Queue, s settings, subject string) {
	highest, ok := s.takeCount("max-priority")
	switch {
	case !ok || highest == 0:
		return
	case highest > math.MaxUint8:
		c.note(Skipped, subject, "x-max-priority is over %d", math.MaxUint8)
		return
	case q.Hold:
		c.note(Skipped, subject, "x-max-priority: a queue that holds has no lanes; its messages keep their tarry-priority")
		return
	}
	priorities := int(highest) + 1
	lanes := min(priorities, router.MaxLanes)
	for i := lanes - 1; i >= 0; i-- {
		lowest := i * priorities / lanes
		topic := c.claim(fmt.Sprintf("%s.p%d", q.Name, lowest))
		q.Lanes = append(q.Lanes, router.Lane{Name: strings.TrimPrefix(topic, q.Name+"."), MinPriority: lowest})
	}
	c.note(Changed, subject, "x-max-priority becomes %d lanes, the topics <queue>.%s to <queue>.%s. Producers set tarry-priority; "+
		"the Go client, push and pull take the highest first, and other consumers must choose for themselves",
		lanes, q.Lanes[lanes-1].Name, q.Lanes[0].Name)
	if lanes < priorities {
		c.note(Changed, subject, "its %d priorities share %d lanes, the most that a queue can have", priorities, lanes)
	}
}

func (c *converter) maxLength(q *router.Queue, s settings, subject string) {
	overflow, _ := s.takeText("overflow")
	n, ok := s.takeCount("max-length")
	if !ok {
		return
	}
	if q.Hold {
		c.note(Skipped, subject, "a queue that holds has no max_length")
		return
	}
	q.MaxLength = &n
	switch overflow {
	case "reject-publish", "reject-publish-dlx":
		c.note(Changed, subject, "when it is full the newest message is dead-lettered, and the produce still succeeds")
	default:
		c.note(Changed, subject, "when it is full the newest message is dead-lettered; in RabbitMQ it is the oldest")
	}
}
