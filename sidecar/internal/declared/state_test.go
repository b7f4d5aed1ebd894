package declared

import (
	"strings"
	"testing"

	"github.com/tarry/tarry/router"
)

// A release that reads only format 1 would ignore the gate's keys, so it must refuse the entry. Other queues stay readable to it.
func TestAQueueIsStoredInTheOldestFormatThatHoldsIt(t *testing.T) {
	const stored = `{"format":2,"queue":{"name":"jobs","order":"Key","on_dead":"hold","in_flight":24,"per_key":{"header":"tenant","in_flight":4,"rate":"10/s"}}}`
	s, err := Build(router.Definitions{}, map[string][]byte{"queue/jobs": []byte(stored)}, router.Reserved{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	q := s.Topology.Queue("jobs")
	if q == nil || q.Order != router.OrderKey || q.OnDead != router.OnDeadHold || *q.InFlight != 24 || *q.PerKey.InFlight != 4 || q.PerKey.Rate != 10 {
		t.Fatalf("got %+v, with problems %q", q, s.Problems)
	}
	writes, _, err := s.Declare(router.Definitions{Queues: []router.Queue{{Name: "jobs", Order: "none"}, {Name: "events", Order: "KEY"}, {Name: "tasks", ShareGroup: true}}})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"jobs": `{"format":1,`, "events": `{"format":2,`, "tasks": `{"format":3,`} {
		if got := string(writes[Prefix+"queue/"+name]); !strings.HasPrefix(got, want) {
			t.Errorf("stored %s, want %s…", got, want)
		}
	}
}

func TestAQueueWithAShareGroupKeepsItsFormatWhenANameIsForgotten(t *testing.T) {
	const stored = `{"format":3,"queue":{"name":"tasks","renamed_from":["old"],"share_group":true}}`
	s, err := Build(router.Definitions{}, map[string][]byte{"queue/tasks": []byte(stored), "known/old": []byte(`{"format":1}`)}, router.Reserved{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	writes, err := s.forget("old")
	if got := string(writes[Prefix+"queue/tasks"]); err != nil || got != `{"format":3,"queue":{"name":"tasks","share_group":true}}` {
		t.Errorf("stored %s (%v)", got, err)
	}
}
