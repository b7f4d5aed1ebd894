package shard

import (
	"testing"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/wheel"
)

// No check of the file can see this loop: the queue's topic is a source, whose producer sends to "orders".
const looping = `
sources: [{topic: orders, exchange: events}, {pattern: '^jobs$'}]
exchanges: [{name: events, type: fanout}]
queues: [{name: jobs}]
bindings: [{exchange: events, queue: jobs}]`

func TestALoopBetweenSourcesEndsAsADeadLetter(t *testing.T) {
	for name, c := range map[string]struct {
		added []string
		dies  bool
	}{
		"untouched":                    {nil, true},
		"sent again by an application": {[]string{"tarry-delay", "0"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, looping)
			o := w.take(wheel.NewMemoryStore())
			w.send("a")
			for round := 0; round < 2*header.MaxHops; round++ {
				if o.run(); len(w.on("jobs")) <= round {
					break
				}
				again := w.send("a", c.added...)
				again.Headers = append(again.Headers, w.on("jobs")[round].Headers...)
			}
			if !c.dies {
				w.expect("tarry.dlq")
				return
			}
			if rounds := len(w.on("jobs")); rounds != header.MaxHops {
				t.Errorf("it went round %d times", rounds)
			}
			w.expect("tarry.dlq", "a")
			w.expectDeath(0, dlq.Loop, `"jobs"`)
		})
	}
}
