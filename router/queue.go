package router

import (
	"cmp"
	"slices"
	"time"

	"github.com/tarry/tarry/internal/calendar"
)

// A Queue is a topic with a policy and one group that reads it.
type Queue struct {
	Name string `yaml:"name" json:"name"`
	// RenamedFrom has the queue's earlier names. Whatever is for one of those is for this queue.
	RenamedFrom Names `yaml:"renamed_from" json:"renamed_from,omitempty" doc:"Its earlier names. It takes over the messages that wait for those, or are still sent to them."`
	// Topic and Group are the queue's name if empty. A topic of another name is taken to have other
	// readers too.
	Topic string `yaml:"topic" json:"topic,omitempty"`
	Group string `yaml:"group" json:"group,omitempty"`
	// ShareGroup need not be set for a share group that exists already.
	ShareGroup bool `yaml:"share_group" json:"share_group,omitempty" doc:"Its group is a share group of Kafka 4.2 or later, and not a consumer group."`
	// Partitions is the least that the queue's topics have. If 0, Tarry creates them with DefaultPartitions and adds none.
	Partitions int32 `yaml:"partitions" json:"partitions,omitempty"`

	// Delay is added to the due time of each message that enters.
	Delay Duration `yaml:"delay" json:"delay,omitempty"`
	// TTL counts from that due time. A message's own TTL applies if it is lower.
	TTL *Duration `yaml:"ttl" json:"ttl,omitempty"`
	// MaxLength is the most messages that the group may have left to read; with a gate, the most that wait or are out.
	MaxLength *int64 `yaml:"max_length" json:"max_length,omitempty"`
	// Hold makes a queue with no topic and no consumer, whose messages wait until they expire.
	Hold       bool        `yaml:"hold" json:"hold,omitempty"`
	DeadLetter *DeadLetter `yaml:"dead_letter" json:"dead_letter,omitempty"`

	Retry Retry `yaml:"retry" json:"retry,omitzero"`
	// AckTimeout is how long a lease lasts; DefaultAckTimeout if 0.
	AckTimeout Duration `yaml:"ack_timeout" json:"ack_timeout,omitempty"`
	// Lanes give the queue a topic for each band of priorities. WithDefaults puts the highest first.
	Lanes []Lane `yaml:"lanes" json:"lanes,omitempty"`
	// Push has no JSON form: only the configuration file may make Tarry call a URL.
	Push *Push `yaml:"push" json:"-"`

	Window *Window `yaml:"window" json:"window,omitempty" doc:"When it releases, as in: mon-fri 09:00-21:00 Asia/Shanghai. Days and zone are optional."`
	// Rate is for the whole deployment.
	Rate Rate `yaml:"rate" json:"rate,omitempty" doc:"The most that all instances together release, such as 500/s or 30/m."`

	// Order, InFlight and PerKey each give the queue a gate: its messages wait in Tarry, and its consumers must answer each.
	Order  Order  `yaml:"order" json:"order,omitempty" doc:"none, the default, or key. With key, a key's next message is released only once the one before is acked or dead."`
	OnDead OnDead `yaml:"on_dead" json:"on_dead,omitempty" doc:"free, the default, or hold. With hold, a dead letter keeps its key shut until it is replayed or skipped."`
	// InFlight is the most messages that are out: released, and not yet acked or dead.
	InFlight *int    `yaml:"in_flight" json:"in_flight,omitempty" doc:"The most messages that are out: released, and not yet acked or dead."`
	PerKey   *PerKey `yaml:"per_key" json:"per_key,omitempty" doc:"Limits for each value of a header, or each record key. The values take turns."`

	windows []*calendar.Window // by lane, in a Topology's copy
	gate    string             // from Topology.KeepGates
}

// A Lane takes the messages whose priority is at least MinPriority and fits no higher lane. The lowest
// lane also takes all below it.
type Lane struct {
	Name        string `yaml:"name" json:"name"`
	MinPriority int    `yaml:"min_priority" json:"min_priority,omitempty"`
	// Weight is the lane's share while several have messages. With no weights, a higher lane always wins.
	Weight int `yaml:"weight" json:"weight,omitempty"`
	// Window takes the place of the queue's.
	Window *Window `yaml:"window" json:"window,omitempty" doc:"Takes the place of the queue's; none is always open."`
}

// Push makes Tarry consume a queue and POST its messages.
type Push struct {
	// URLs share the work by their free capacity.
	URLs []string `yaml:"url"`
	// Prefetch is the most requests that each URL has open at once; 16 if 0.
	Prefetch int `yaml:"prefetch"`
	// Timeout is how long a request may take; 10 seconds if 0.
	Timeout Duration `yaml:"timeout"`
}

// Defaults of a Queue.
const (
	DefaultPartitions = 6
	DefaultAckTimeout = Duration(30 * time.Second)
)

// A DeadLetter says where a queue's dead messages go: to a topic, or through an exchange.
type DeadLetter struct {
	Topic    string `yaml:"topic" json:"topic,omitempty"`
	Exchange string `yaml:"exchange" json:"exchange,omitempty"`
	// Queue is RabbitMQ's default exchange with that queue's name as the routing key.
	Queue string `yaml:"queue" json:"queue,omitempty"`
	// RoutingKey replaces the message's own.
	RoutingKey *string `yaml:"routing_key" json:"routing_key,omitempty"`
}

// WithDefaults fills in what was left empty, so that two spellings of one queue are equal.
func (q Queue) WithDefaults() Queue {
	if !q.Hold {
		q.Topic, q.Group = cmp.Or(q.Topic, q.Name), cmp.Or(q.Group, q.Name)
		q.Partitions = cmp.Or(q.Partitions, DefaultPartitions)
		q.Retry, q.AckTimeout = q.Retry.withDefaults(), cmp.Or(q.AckTimeout, DefaultAckTimeout)
	}
	q.Lanes = slices.SortedStableFunc(slices.Values(q.Lanes), func(a, b Lane) int { return cmp.Compare(b.MinPriority, a.MinPriority) })
	q.RenamedFrom = slices.Compact(slices.Sorted(slices.Values(q.RenamedFrom)))
	if p := q.Push; p != nil {
		q.Push = &Push{URLs: p.URLs, Prefetch: cmp.Or(p.Prefetch, 16), Timeout: cmp.Or(p.Timeout, Duration(10*time.Second))}
	}
	if q.spellGate(); q.DeadLetter == nil {
		q.DeadLetter = &DeadLetter{Topic: q.Name + ".dlq"}
	}
	return q
}

// Shared reports whether the queue reads a topic that is not its own.
func (q *Queue) Shared() bool { return q.Topic != "" && q.Topic != q.Name }

// Topics lists the topics that the queue's group reads: one for each lane, in the order of Lanes; or its
// one topic, followed if that is shared by the queue's own topic for retries.
func (q *Queue) Topics() (topics []string) {
	for _, lane := range q.Lanes {
		topics = append(topics, q.Name+"."+lane.Name)
	}
	switch {
	case q.Hold || len(topics) > 0:
		return topics
	case q.Shared():
		return []string{q.Topic, q.Name + ".retry"}
	}
	return []string{q.Name}
}

// LaneOf is the index in Lanes of the lane for a priority. The queue must have its defaults.
func (q *Queue) LaneOf(priority uint8) int {
	i := 0
	for i < len(q.Lanes)-1 && int(priority) < q.Lanes[i].MinPriority {
		i++
	}
	return i
}

// TopicFor is where a message of that priority goes. One that comes again, as a retry or a replay, must
// reach no other group. The queue must have its defaults.
func (q *Queue) TopicFor(priority uint8, again bool) string {
	switch {
	case len(q.Lanes) > 0:
		return q.Name + "." + q.Lanes[q.LaneOf(priority)].Name
	case again && q.Shared():
		return q.Name + ".retry"
	}
	return q.Topic
}
