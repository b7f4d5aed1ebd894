package router

import (
	"fmt"
	"strings"
)

// An Order says which of a queue's messages go one after another.
type Order string

// The orders. Empty means OrderNone.
const (
	OrderNone Order = "none"
	OrderKey  Order = "key"
)

// OnDead says what becomes of an ordered key when its message dies.
type OnDead string

// The choices. Empty means OnDeadFree.
const (
	OnDeadFree OnDead = "free"
	OnDeadHold OnDead = "hold"
)

// PerKey limits each value of a header, and has the values take turns.
type PerKey struct {
	// Header is the record's key if empty. Messages that lack it share the empty value.
	Header   string `yaml:"header" json:"header,omitempty" doc:"The header whose values are limited. Without it, record keys are."`
	InFlight *int   `yaml:"in_flight" json:"in_flight,omitempty" doc:"The most messages of one value that are out."`
	Rate     Rate   `yaml:"rate" json:"rate,omitempty" doc:"The most that are released of one value, such as 10/s."`
}

// Gated reports whether the queue's messages wait in Tarry for room, so that its consumers must answer each. The queue
// must have its defaults.
func (q *Queue) Gated() bool { return q.Order == OrderKey || q.InFlight != nil || q.PerKey != nil }

// GateName is what the queue's gate is known by. It outlasts a renaming.
func (q *Queue) GateName() string {
	if q.gate != "" {
		return q.gate
	} else if len(q.RenamedFrom) > 0 {
		return q.RenamedFrom[0]
	}
	return q.Name
}

// KeepGates takes the GateName that each queue had, by the queue's name at the time, so that no change of names starts
// a second gate while the first has messages out. It must be called before the topology is used.
func (t *Topology) KeepGates(had map[string]string) {
	// One that has kept its gate through a renaming comes before a new queue of the old name.
	var heirs, others []*Queue
	for _, q := range t.definitions.Queues {
		if gate := had[q.Name]; gate != "" && gate != q.Name {
			heirs = append(heirs, t.queues[q.Name])
		} else {
			others = append(others, t.queues[q.Name])
		}
	}
	taken := map[string]bool{}
	for _, q := range append(heirs, others...) {
		gate := q.GateName()
		for _, name := range q.Names() {
			if had[name] != "" {
				gate = had[name]
				break
			}
		}
		for n := 2; taken[gate]; n++ {
			gate = fmt.Sprintf("%.200s.%d", q.Name, n)
		}
		if taken[gate] = true; gate != q.GateName() {
			q.gate = gate
		}
	}
	for i, q := range t.definitions.Queues {
		t.definitions.Queues[i].gate = t.queues[q.Name].gate
	}
}

// spellGate gives each setting its one spelling, in which a default is empty.
func (q *Queue) spellGate() {
	word := func(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
	if q.Order = Order(word(string(q.Order))); q.Order == OrderNone {
		q.Order = ""
	}
	if q.OnDead = OnDead(word(string(q.OnDead))); q.OnDead == OnDeadFree && q.Order == OrderKey {
		q.OnDead = ""
	}
	if q.PerKey != nil {
		q.PerKey = new(*q.PerKey)
		// Headers' names match in any letter case, if they are of one length.
		if q.PerKey.Header = strings.TrimSpace(q.PerKey.Header); len(word(q.PerKey.Header)) == len(q.PerKey.Header) {
			q.PerKey.Header = word(q.PerKey.Header)
		}
	}
}
