package declared

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tarry/tarry/router"
)

// The entry is spelt out, as format 1 stored it.
func TestAKnownQueueOfFormat1IsRead(t *testing.T) {
	const stored = `{"format":1,"ack_timeout":"30s","dead_letter_topic":"jobs.dlq","groups":{"jobs":"workers"}}`
	build := func(entry []byte) (*State, error) {
		return Build(router.Definitions{}, map[string][]byte{"known/jobs": entry}, router.Reserved{}, nil)
	}
	s, err := build([]byte(stored))
	if err != nil {
		t.Fatal(err)
	}
	left := s.LeftTopics()
	if !s.Topology.Gone("jobs") || s.Topology.Former("jobs").DeadLetter.Topic != "jobs.dlq" || !slices.Equal(left, []LeftTopic{{"jobs", "workers", "jobs"}}) {
		t.Errorf("got %+v, and left topics %v", s.Topology.Former("jobs"), left)
	}
	if s, err = build(s.Drained(left)["known/jobs"]); err != nil || !s.Topology.Gone("jobs") || s.LeftTopics() != nil {
		t.Errorf("once its topic is drained: %v, %v", s.LeftTopics(), err)
	}
	if _, err := build([]byte(strings.Replace(stored, `"format":1`, `"format":2`, 1))); err == nil {
		t.Error("a newer format was read")
	}
}

// The first version reports as damaged whatever it does not know under Prefix.
func TestKnownQueuesAreStoredWhereTheFirstVersionDoesNotLook(t *testing.T) {
	s, err := Build(router.Definitions{Queues: []router.Queue{{Name: "jobs"}}}, nil, router.Reserved{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	writes := s.Remember(false)
	list := func(prefix string) map[string][]byte {
		found := map[string][]byte{}
		for key, value := range writes {
			if rest, ok := strings.CutPrefix(key, prefix); ok {
				found[rest] = value
			}
		}
		return found
	}
	if seen := list(Prefix); len(seen) > 0 {
		t.Errorf("it would read %q", seen)
	}
	if s, err = Build(router.Definitions{}, Entries(list), router.Reserved{}, nil); err != nil || !s.Topology.Gone("jobs") {
		t.Errorf("the queue is not known: %v", err)
	}
}

// Two gates of one queue would each let out its whole limit.
func TestAQueueKeepsItsGateWhateverItsNames(t *testing.T) {
	gated := func(name string, renamedFrom ...string) router.Queue {
		return router.Queue{Name: name, RenamedFrom: renamedFrom, InFlight: new(1)}
	}
	entries := map[string][]byte{}
	for _, step := range []struct {
		change string
		queues []router.Queue
		gates  []string
	}{
		{"at first", []router.Queue{gated("a")}, []string{"a"}},
		{"renamed", []router.Queue{gated("b", "a")}, []string{"a"}},
		{"on an instance with the older file", []router.Queue{gated("a")}, []string{"a"}},
		{"renamed again, with the latest name first", []router.Queue{gated("c", "b", "a")}, []string{"a"}},
		{"without renamed_from", []router.Queue{gated("c")}, []string{"a"}},
		{"beside a new queue of its first name", []router.Queue{gated("a"), gated("c"), gated("d")}, []string{"a.2", "a", "d"}},
		{"merged into another", []router.Queue{gated("a"), gated("d", "c")}, []string{"a.2", "d"}},
	} {
		for _, when := range []string{"before", "after"} {
			s, err := Build(router.Definitions{Queues: step.queues}, entries, router.Reserved{}, nil)
			if err != nil {
				t.Fatal(err)
			}
			for i, q := range step.queues {
				if got := s.Topology.Queue(q.Name).GateName(); got != step.gates[i] {
					t.Errorf("%s, %s that is recorded: %s has the gate %s, want %s", step.change, when, q.Name, got, step.gates[i])
				}
			}
			writes := s.Remember(true)
			if maps.Copy(entries, writes); when == "after" && len(writes) > 0 {
				t.Errorf("%s: it is recorded twice: %q", step.change, writes)
			}
		}
	}
}
