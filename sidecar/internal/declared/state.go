// Package declared joins the topology of the configuration file to what has been declared at run time, and
// decides what a change to it must write. It does no I/O.
//
// Each declared item is one registry entry: under Prefix, the key is "exchange/NAME", "queue/NAME" or
// "binding/ID", and the value is JSON such as {"format":1,"queue":{"name":"billing"}}.
package declared

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/wheel"
)

// Prefix starts the registry key of every declared item.
const Prefix = "declared/"

const (
	format = 1
	// gatedFormat is that of a queue with a gate, which a reader of format 1 would run without it.
	gatedFormat = 2
	// shareFormat is that of a queue with share_group, whose name an earlier reader would give to a consumer group.
	shareFormat = 3
)

// An item is just one of an exchange, a queue and a binding, as it was written.
type item struct {
	Format   int              `json:"format"`
	Exchange *router.Exchange `json:"exchange,omitempty"`
	Queue    *router.Queue    `json:"queue,omitempty"`
	Binding  *router.Binding  `json:"binding,omitempty"`

	kind   apitypes.Kind
	name   string // a binding's is its id
	stored string // the entry that it was decoded from; empty for one of the file
}

func keyOf(kind apitypes.Kind, name string) string { return string(kind) + "/" + name }

func newestFormat(key string) int {
	if strings.HasPrefix(key, keyOf(apitypes.Queue, "")) {
		return shareFormat
	}
	return format
}

// formatOf is the oldest in which a queue can be stored.
func formatOf(q router.Queue) int {
	switch {
	case q.ShareGroup:
		return shareFormat
	case new(q.WithDefaults()).Gated():
		return gatedFormat
	}
	return format
}

func (it *item) key() string { return keyOf(it.kind, it.name) }

func (it *item) inFile() bool { return it.stored == "" }

func (it *item) identify() *item {
	switch {
	case it.Exchange != nil:
		it.kind, it.name = apitypes.Exchange, it.Exchange.Name
	case it.Queue != nil:
		it.kind, it.name = apitypes.Queue, it.Queue.Name
	case it.Binding != nil:
		it.kind, it.name = apitypes.Binding, apitypes.BindingID(*it.Binding)
	}
	return it
}

func (it *item) String() string {
	if b := it.Binding; b != nil {
		return fmt.Sprintf("binding from %.80q to %.80q with key %.80q", b.Exchange, cmp.Or(b.Queue, b.Topic, b.ToExchange), b.Key)
	}
	return fmt.Sprintf("%s %.80q", it.kind, it.name)
}

func itemsOf(d router.Definitions) (items []*item) {
	for _, e := range d.Exchanges {
		items = append(items, (&item{Format: format, Exchange: &e}).identify())
	}
	for _, q := range d.Queues {
		items = append(items, (&item{Format: formatOf(q), Queue: &q}).identify())
	}
	for _, b := range d.Bindings {
		items = append(items, (&item{Format: format, Binding: &b}).identify())
	}
	return items
}

// compile gives each faulty item's first problem. Of two that collide, the later is at fault.
func compile(items []*item, reserved router.Reserved) (*router.Topology, map[*item]string) {
	var d router.Definitions
	lists := map[string][]*item{}
	for _, it := range items {
		switch it.kind {
		case apitypes.Exchange:
			d.Exchanges, lists["exchanges"] = append(d.Exchanges, *it.Exchange), append(lists["exchanges"], it)
		case apitypes.Queue:
			d.Queues, lists["queues"] = append(d.Queues, *it.Queue), append(lists["queues"], it)
		case apitypes.Binding:
			d.Bindings, lists["bindings"] = append(d.Bindings, *it.Binding), append(lists["bindings"], it)
		}
	}
	topology, problems := router.Compile(d, reserved)
	faults := map[*item]string{}
	for _, p := range slices.Backward(problems) {
		faults[lists[p.List][p.Index]] = strings.TrimPrefix(p.Field+": "+p.Text, ": ")
	}
	// The router reports only the first item past a limit, and leaves out the rest as well.
	for list, limit := range map[string]int{"exchanges": router.MaxExchanges, "queues": router.MaxQueues, "bindings": router.MaxBindings} {
		for _, it := range lists[list][min(limit, len(lists[list])):] {
			faults[it] = fmt.Sprintf("there may be at most %d %s", limit, list)
		}
	}
	return topology, faults
}

// A State is the topology at one moment. It never changes.
type State struct {
	Topology *router.Topology
	// Problems has a sentence for each declared item that is left out or refers to nothing.
	Problems []string
	// Paused has the names of the queues that release nothing.
	Paused map[string]bool
	// Downstreams are in order of id.
	Downstreams []apitypes.Downstream

	reserved router.Reserved
	items    []*item          // the file's, then the declared ones that the file does not hide
	byKey    map[string]*item // the same
	stored   map[string]*item // all that are declared
	known    map[string]known // by the queue's name
	pauses   map[string]bool  // the names that have an entry
	faults   map[*item]string
	listing  func() apitypes.Listing
}

// Entries returns what Build takes, given a registry's List.
func Entries(list func(prefix string) map[string][]byte) map[string][]byte {
	// In this order, a queue that is deleted between the two is known.
	entries := list(Prefix)
	for name, value := range list(knownPrefix) {
		entries[knownPrefix+name] = value
	}
	return entries
}

// Revision grows whenever Entries changes, given a registry's Revision.
func Revision(of func(prefix string) int64) int64 { return of(Prefix) + of(knownPrefix) }

// Build takes the registry's Entries, and fails only on one of a newer format.
// The previous state, which may be nil, saves decoding the entries that have not changed.
func Build(file router.Definitions, entries map[string][]byte, reserved router.Reserved, previous *State) (*State, error) {
	s := &State{Paused: map[string]bool{}, pauses: map[string]bool{}, known: map[string]known{}, reserved: reserved, byKey: map[string]*item{}, stored: map[string]*item{}}
	s.listing = sync.OnceValue(s.list)
	add := func(it *item) {
		if key := it.key(); s.byKey[key] == nil {
			s.items, s.byKey[key] = append(s.items, it), it
		}
	}
	for _, it := range itemsOf(file) {
		add(it)
	}
	var decoded map[string]*item
	if previous != nil {
		decoded = previous.stored
	}
	var downstreams []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if id, ok := strings.CutPrefix(key, downstreamPrefix); ok {
			downstreams = append(downstreams, id)
			continue
		}
		it := decoded[key]
		if it == nil || it.stored != string(entries[key]) {
			it = &item{stored: string(entries[key])}
			// The format is read apart, because a newer item may not decode.
			var head struct{ Format int }
			if json.Unmarshal(entries[key], &head) == nil && head.Format > newestFormat(key) {
				if !strings.HasPrefix(key, knownPrefix) {
					key = Prefix + key
				}
				return nil, fmt.Errorf("the entry %q has format %d: %w", key, head.Format, wheel.ErrNewerFormat)
			}
			if name, ok := strings.CutPrefix(key, pausedPrefix); ok {
				s.Paused[name], s.pauses[name] = true, true
				continue
			}
			if name, ok := strings.CutPrefix(key, knownPrefix); ok {
				var k known
				_ = json.Unmarshal(entries[key], &k) // even a damaged one says that there was such a queue
				s.known[name] = k
				continue
			}
			if json.Unmarshal(entries[key], it) != nil || it.identify().key() != key {
				s.Problems = append(s.Problems, fmt.Sprintf("the entry %q is damaged", Prefix+key))
				continue
			}
		}
		s.stored[key] = it
		if winner := s.byKey[key]; winner != nil && difference(winner, it) != "" {
			s.Problems = append(s.Problems, fmt.Sprintf("%s: the configuration file defines it otherwise, and wins", it))
		}
		add(it)
	}
	s.Topology, s.faults = compile(s.items, reserved)
	gates := map[string]string{}
	for name, k := range s.known {
		s.Topology.Remember(k.queue(name))
		gates[name] = k.Gate
	}
	s.Topology.KeepGates(gates)
	for name := range s.pauses {
		if q := s.Topology.Resolve(name); q != nil {
			s.Paused[q.Name] = true
		}
	}
	for _, id := range downstreams {
		s.federate(id, entries[downstreamPrefix+id])
	}
	for it, fault := range s.faults {
		s.Problems = append(s.Problems, fmt.Sprintf("%s: %s", it, fault))
	}
	slices.Sort(s.Problems)
	return s, nil
}

// WrittenQueues returns those that are in force, without their defaults.
func (s *State) WrittenQueues() (queues []router.Queue) {
	for _, it := range s.items {
		if it.kind == apitypes.Queue && s.faults[it] == "" {
			queues = append(queues, *it.Queue)
		}
	}
	return queues
}

// Listing has exchanges and queues in order of name, and bindings in order of id. It must not be changed.
func (s *State) Listing() apitypes.Listing { return s.listing() }

func (s *State) list() (l apitypes.Listing) {
	for _, key := range slices.Sorted(maps.Keys(s.byKey)) {
		it := s.byKey[key]
		standing := apitypes.Standing{Origin: apitypes.Declared, Problem: s.faults[it]}
		if it.inFile() {
			standing.Origin = apitypes.FromFile
		}
		switch it.kind {
		case apitypes.Exchange:
			l.Exchanges = append(l.Exchanges, apitypes.ListedExchange{Exchange: it.Exchange.WithDefaults(), Standing: standing})
		case apitypes.Queue:
			l.Queues = append(l.Queues, apitypes.ListedQueue{Queue: it.Queue.WithDefaults(), Standing: standing, Paused: s.Paused[it.name]})
		case apitypes.Binding:
			l.Bindings = append(l.Bindings, apitypes.ListedBinding{ID: it.name, Binding: it.Binding.WithDefaults(), Standing: standing})
		}
	}
	l.FormerQueues = s.formerQueues()
	return l
}
