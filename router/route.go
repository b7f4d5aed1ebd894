package router

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

// A Router routes by one topology without allocating. It is not safe for concurrent use; make one for
// each goroutine.
type Router struct {
	*Topology

	// An exchange, destination or node has been seen if its mark here holds the current stamp.
	seen             []uint64
	stamp, nodeStamp uint64

	waiting           []*exchange
	matched, crossing []edge
	nodes, spareNodes []*node
	destinations      []Destination
}

// NewRouter returns a router for the topology.
func (t *Topology) NewRouter() *Router { return &Router{Topology: t, seen: make([]uint64, t.marks)} }

// A Result is where a message goes.
type Result struct {
	// Destinations has each queue and topic once, however many bindings lead there. If there is none, the
	// message is unroutable. The router's next call overwrites it.
	Destinations []Destination `json:"destinations"`
	// Drop says that an unroutable message is not to be a dead letter: either the exchange that it was
	// sent to asks for that, or all those at which it came to an end do.
	Drop bool `json:"drop,omitempty"`
	// Hops are the exchanges that it passed, in order. Only Explain fills them in.
	Hops []Hop `json:"hops,omitempty"`
}

// A Hop is what one exchange did with a message.
type Hop struct {
	Exchange string    `json:"exchange"`
	Type     string    `json:"type"`
	Matched  []Binding `json:"matched,omitempty"`
	// Alternate is the exchange that it went to because nothing matched.
	Alternate string `json:"alternate,omitempty"`
}

// Route follows the bindings from an exchange. An exchange that has been passed is not entered again,
// which cuts cycles. The error is for an unknown exchange or a key past MaxKeyBytes.
func (r *Router) Route(exchange, key string, headers []kgo.RecordHeader) (Result, error) {
	return r.route(exchange, key, headers, false)
}

// Explain is Route with the hops, and a result that may be kept.
func (r *Router) Explain(exchange, key string, headers []kgo.RecordHeader) (Result, error) {
	result, err := r.route(exchange, key, headers, true)
	result.Destinations = append([]Destination{}, result.Destinations...)
	return result, err
}

func (r *Router) route(name, key string, headers []kgo.RecordHeader, explain bool) (result Result, err error) {
	first := r.exchanges[name]
	if first == nil {
		return result, fmt.Errorf("there is no exchange %q", name)
	}
	r.stamp++
	r.waiting, r.destinations = r.waiting[:0], r.destinations[:0]
	r.reach(first)
	ends, drops := 0, 0
	for i := 0; i < len(r.waiting); i++ {
		e := r.waiting[i]
		if e.Type == Topic && len(key) > MaxKeyBytes {
			return Result{}, fmt.Errorf("the routing key has %d bytes, and topic exchange %q takes at most %d", len(key), e.Name, MaxKeyBytes)
		}
		edges := r.match(e, key, headers)
		if len(e.wants) > 0 {
			edges = r.crossable(edges, headers)
		}
		for _, edge := range edges {
			if edge.to != nil {
				r.reach(edge.to)
			} else if r.seen[edge.mark] != r.stamp {
				r.seen[edge.mark] = r.stamp
				r.destinations = append(r.destinations, edge.destination)
			}
		}
		if len(edges) == 0 && e.alternate != nil {
			r.reach(e.alternate)
		} else if len(edges) == 0 {
			if ends++; e.Unroutable == DropUnroutable {
				drops++
			}
		}
		if explain {
			result.Hops = append(result.Hops, hopOf(e, edges))
		}
	}
	result.Destinations = r.destinations
	result.Drop = len(r.destinations) == 0 && (first.Unroutable == DropUnroutable || ends > 0 && drops == ends)
	return result, nil
}

func hopOf(e *exchange, edges []edge) Hop {
	hop := Hop{Exchange: e.Name, Type: e.Type}
	for _, edge := range edges {
		hop.Matched = append(hop.Matched, *edge.binding)
	}
	if len(edges) == 0 && e.alternate != nil {
		hop.Alternate = e.Alternate
	}
	return hop
}

func (r *Router) reach(e *exchange) {
	if r.seen[e.mark] != r.stamp {
		r.seen[e.mark] = r.stamp
		r.waiting = append(r.waiting, e)
	}
}

func (r *Router) match(e *exchange, key string, headers []kgo.RecordHeader) []edge {
	r.matched = r.matched[:0]
	switch e.Type {
	case Direct:
		return e.byKey[key]
	case Fanout:
		return e.all
	case Topic:
		for _, n := range r.matchTopic(e.trie, key) {
			r.matched = append(r.matched, n.edges...)
		}
	case Headers:
		for _, edge := range e.all {
			if edge.matchesHeaders(headers) {
				r.matched = append(r.matched, edge)
			}
		}
	}
	return r.matched
}

// matchesHeaders compares names and values exactly. With nothing to match, "all" holds and "any" fails.
func (e *edge) matchesHeaders(headers []kgo.RecordHeader) bool {
	anyOne := strings.HasPrefix(e.binding.Match, MatchAny)
	for _, wanted := range e.wanted {
		if wanted.in(headers) == anyOne {
			return anyOne
		}
	}
	return !anyOne
}

// in goes by the last of a repeated header, as it was sent or as its sender meant it.
func (w wantedHeader) in(headers []kgo.RecordHeader) bool {
	for _, h := range slices.Backward(headers) {
		if h.Key == w.name {
			return string(h.Value) == w.value || string(header.Decode(headers, h)) == w.value
		}
	}
	return false
}
