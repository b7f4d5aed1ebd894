package declared

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
)

// knownPrefix starts the key of an entry for each name that a queue has had, in the file or declared. The entry outlasts
// the queue, so that the name is never taken for a plain topic's. It is not under Prefix, where the first version
// would report it as damaged.
const knownPrefix = "known/"

// A known is what is still needed of a queue when it is gone.
type known struct {
	Format          int             `json:"format"`
	AckTimeout      router.Duration `json:"ack_timeout,omitempty"`
	DeadLetterTopic string          `json:"dead_letter_topic,omitempty"`
	// Groups has the last reader of each topic that has been the queue's own, and may hold something unread.
	Groups map[string]string `json:"groups,omitempty"`
	// Gate is the name of its gate, if it has had one.
	Gate string `json:"gate,omitempty"`
}

func (k known) queue(name string) router.Queue {
	return router.Queue{Name: name, AckTimeout: k.AckTimeout, DeadLetter: &router.DeadLetter{Topic: k.DeadLetterTopic}}
}

func (k known) write(name string, writes Writes) {
	k.Format = format
	writes[knownPrefix+name], _ = json.Marshal(k) // plain data cannot fail
}

// OwnTopics lists those of a queue's topics that are there for it alone.
func OwnTopics(q *router.Queue) []string {
	return slices.DeleteFunc(q.Topics(), func(topic string) bool { return q.Shared() && topic == q.Topic })
}

// Remember returns what to write so that the queues in force are known as they are. With onlyNew it leaves alone those
// that are known otherwise, as they are while instances have different files.
func (s *State) Remember(onlyNew bool) Writes {
	writes := Writes{}
	for _, q := range s.Topology.Definitions().Queues {
		if k, ok := s.known[q.Name]; !ok || !onlyNew || q.Gated() && k.Gate != q.GateName() {
			s.remember(&q, writes)
		}
	}
	return writes
}

// remember takes a queue with its defaults.
func (s *State) remember(q *router.Queue, writes Writes) {
	was, ok := s.known[q.Name]
	now := known{Format: format, AckTimeout: q.AckTimeout, DeadLetterTopic: q.DeadLetter.Topic, Groups: map[string]string{}, Gate: was.Gate}
	if inForce := s.Topology.Queue(q.Name); inForce != nil && inForce.Gated() {
		now.Gate = inForce.GateName()
	}
	maps.Copy(now.Groups, was.Groups)
	for _, topic := range OwnTopics(q) {
		now.Groups[topic] = q.Group
	}
	if !ok || was.AckTimeout != now.AckTimeout || was.DeadLetterTopic != now.DeadLetterTopic || was.Gate != now.Gate || !maps.Equal(was.Groups, now.Groups) {
		now.write(q.Name, writes)
	}
	for _, name := range q.RenamedFrom {
		if _, ok := s.known[name]; !ok {
			known{AckTimeout: q.AckTimeout, DeadLetterTopic: q.DeadLetter.Topic}.write(name, writes)
		}
		if s.pauses[name] && !s.pauses[q.Name] { // so that the pause outlasts renamed_from
			writes[Prefix+pausedPrefix+q.Name] = pauseEntry
		}
	}
}

// A LeftTopic was a queue's own, and no queue reads it now.
type LeftTopic struct{ Queue, Group, Topic string }

// LeftTopics are in order of queue and topic.
func (s *State) LeftTopics() (left []LeftTopic) {
	read := map[string]bool{}
	for _, q := range s.Topology.Definitions().Queues {
		for _, topic := range q.Topics() {
			read[topic] = true
		}
	}
	for name, k := range s.known {
		for topic, group := range k.Groups {
			if !read[topic] {
				left = append(left, LeftTopic{name, group, topic})
			}
		}
	}
	slices.SortFunc(left, func(a, b LeftTopic) int { return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Topic, b.Topic)) })
	return left
}

// Drained returns what to write so that these are left topics no longer.
func (s *State) Drained(topics []LeftTopic) Writes {
	writes, changed := Writes{}, map[string]known{}
	for _, left := range s.LeftTopics() {
		if slices.Contains(topics, left) {
			k, ok := changed[left.Queue]
			if !ok {
				k = s.known[left.Queue]
				k.Groups = maps.Clone(k.Groups)
			}
			delete(k.Groups, left.Topic)
			changed[left.Queue] = k
			k.write(left.Queue, writes)
		}
	}
	return writes
}

// formerQueues are in order of name.
func (s *State) formerQueues() (list []apitypes.ListedFormerQueue) {
	for _, name := range slices.Sorted(maps.Keys(s.known)) {
		if q := s.Topology.Resolve(name); q == nil {
			list = append(list, apitypes.ListedFormerQueue{Name: name})
		} else if q.Name != name {
			list = append(list, apitypes.ListedFormerQueue{Name: name, RenamedTo: q.Name})
		}
	}
	return list
}

// forget returns what to write to make a former queue's name a plain topic's.
func (s *State) forget(name string) (Writes, error) {
	if s.Topology.Former(name) == nil {
		return nil, apitypes.Errorf(http.StatusNotFound, "there is no former queue %.80q", name)
	}
	writes := Writes{knownPrefix + name: nil}
	if s.pauses[name] {
		writes[Prefix+pausedPrefix+name] = nil
	}
	q := s.Topology.Resolve(name)
	if q == nil {
		return writes, nil
	}
	heir := s.byKey[keyOf(apitypes.Queue, q.Name)]
	if heir.inFile() {
		return nil, apitypes.Errorf(http.StatusConflict, "%s has %q in renamed_from: remove it from the configuration file, and send SIGHUP", heir, name)
	}
	for _, it := range s.items {
		if it.binds(apitypes.Queue, name) || it.deadLettersTo(apitypes.Queue, name) {
			return nil, apitypes.Errorf(http.StatusConflict, "%s still refers to %q; make it refer to %s", it, name, heir)
		}
	}
	next := *heir.Queue
	next.RenamedFrom = slices.DeleteFunc(slices.Clone(next.RenamedFrom), func(old string) bool { return old == name })
	value, err := json.Marshal(item{Format: formatOf(next), Queue: &next})
	writes[Prefix+heir.key()] = value
	return writes, err
}
