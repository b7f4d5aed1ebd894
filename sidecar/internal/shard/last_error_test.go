package shard

import (
	"strings"
	"testing"
	"time"

	"github.com/tarry/tarry/wheel"
)

// The consumer nacks the first attempt with "disk full". Each word of a script is what becomes of the next one.
func TestAMessageThatDiesLaterKeepsItsConsumersLastError(t *testing.T) {
	const kept = "; the consumer's last error: disk full"
	for _, c := range []struct{ queue, script, topic, reason, want string }{
		{"", "timeout timeout timeout", "jobs.dlq", "attempts", "the consumer did not acknowledge it in time" + kept},
		{"", "bare-nack bare-nack bare-nack", "jobs.dlq", "attempts", "disk full"},
		{"", "timeout nack bare-nack", "jobs.dlq", "attempts", "disk full"},
		{"", "timeout bare-reject", "jobs.dlq", "rejected", "disk full"},
		{"", "late-reject", "jobs.dlq", "rejected", "disk full"},
		{"", "timeout new-error timeout", "jobs.dlq", "attempts", "the consumer did not acknowledge it in time; the consumer's last error: new"},
		{"ttl: 3s", "", "jobs.dlq", "expired", "before it could be released" + kept},
		{"ttl: 12s", "timeout", "jobs.dlq", "expired", `its TTL ran out in queue "jobs"` + kept},
		{"", "refused", "jobs.dlq", "undeliverable", "the test says so" + kept},
		{"", "deleted", "tarry.dlq", "unroutable", `there is no queue "jobs"` + kept},
		{"", "deleted-then-nack", "tarry.dlq", "unroutable", "declare it" + kept},
		{"dead_letter: {queue: first}", "bare-reject", "second.dlq", "expired", `its time in queue "second" was up` + kept},
	} {
		t.Run(c.queue+" "+c.script, func(t *testing.T) {
			w := newWorld(t, `
sources: [{topic: orders, target: jobs}]
queues:
  - {name: first, hold: true, ttl: 1s, dead_letter: {queue: second}}
  - {name: second, hold: true, ttl: 1s}
  - {name: jobs, ack_timeout: 10s, retry: {steps: [5s, 5s, 5s]}, `+c.queue+`}`)
			w.send("a")
			o := w.take(wheel.NewMemoryStore())
			w.answer(w.on("jobs")[0], "nack", "tarry-error", "disk full")
			o.run()
			undeclare := func() { w.define(newWorld(t, "").cfg.Definitions()) }
			for i, word := range strings.Fields(c.script) {
				switch word {
				case "refused":
					w.verdicts["jobs"] = Never
					continue
				case "deleted":
					undeclare()
					continue
				}
				o.runFor(5 * time.Second)
				delivered, receipt := w.on("jobs")[i+1], string(rune('a'+i))
				bare := func(op string) {
					w.send("", "tarry-op", op, "tarry-queue", "jobs", "tarry-receipt", receipt, "tarry-record", "omitted")
				}
				switch word {
				case "nack":
					w.answer(delivered, "nack")
				case "new-error":
					w.answer(delivered, "nack", "tarry-error", "new")
				case "deleted-then-nack":
					undeclare()
					w.answer(delivered, "nack")
				case "timeout", "late-reject":
					w.answer(delivered, "lease", "tarry-receipt", receipt)
					bare("lease")
					if o.runFor(10 * time.Second); word == "late-reject" {
						bare("reject")
					}
				default:
					w.answer(delivered, "lease", "tarry-receipt", receipt)
					bare(strings.TrimPrefix(word, "bare-"))
				}
			}
			o.runFor(time.Minute)
			w.expect(c.topic, "a")
			w.expectHeaders(c.topic, 0, "tarry-death-reason", c.reason)
			if got := valueOf(w.on(c.topic)[0], "tarry-error"); !strings.HasSuffix(got, c.want) || strings.Count(got, ";") > strings.Count(c.want, ";")+strings.Count(c.script, "then") {
				t.Errorf("tarry-error is %q, want %q", got, c.want)
			}
			for _, r := range w.output {
				if count := len(r.Headers) - len(without(r.Headers, "tarry-error")); count > 1 {
					t.Errorf("a record on %s has %d tarry-error headers", r.Topic, count)
				}
			}
		})
	}
}

func TestARefusedAnswerKeepsItsConsumersError(t *testing.T) {
	w := newWorld(t, "sources: [{topic: orders, target: jobs}]\nqueues: [{name: jobs}]")
	w.send("a")
	o := w.take(wheel.NewMemoryStore())
	w.answer(w.on("jobs")[0], "nack", "tarry-error", "disk full", "tarry-unknown", "x")
	o.run()
	w.expect("tarry.dlq", "a")
	if got := valueOf(w.on("tarry.dlq")[0], "tarry-error"); !strings.HasSuffix(got, "; the consumer's last error: disk full") {
		t.Errorf("tarry-error is %q", got)
	}
}
