package sidecar

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/control"
	"github.com/tarry/tarry/sidecar/internal/doctor"
)

func (d *deployment) problems(in *instance) string {
	return strings.Join(in.inspector.Load().Status(d.ctx).Problems, "\n")
}

func (d *deployment) diagnosed(check doctor.Check, words string) bool {
	d.Helper()
	report, err := Diagnose(context.Background(), d.config())
	must(d, err)
	return slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool {
		return f.Check == check && f.Level == doctor.Failure && strings.Contains(f.Fix, words)
	})
}

func TestANewSourceOverAnOldTopicWaitsForItsStart(t *testing.T) {
	for start, want := range map[string][]string{"earliest": {"scheduled", "old", "new"}, "latest": {"new"}} {
		t.Run(start, func(t *testing.T) {
			d := deploy(t, "sources: [{topic: orders, target: out}]")
			must(t, d.broker.EnsureTopics("orders"))
			d.send("orders", "scheduled", "tarry-delay", "0")
			d.send("orders", "old", "tarry-target", "out") // which gives no time, and so is no schedule
			in := d.start()
			d.send("tarry.inbox", "probe", "tarry-target", "out")
			d.expect("out", "probe")
			if !strings.Contains(d.problems(in), "source orders is new") || !strings.Contains(d.problems(in), control.StartChoice) ||
				!d.logged.has(control.StartChoice) || !d.diagnosed(doctor.Sources, control.StartChoice) {
				t.Errorf("the status, the log or the doctor does not ask for a start; the status has %q", d.problems(in))
			}
			if _, export := d.call(in, "GET /v1/export", ""); !strings.Contains(export, `"lacks":["the records of source orders`) {
				t.Errorf("an export does not say that it lacks the source: %s", export)
			}
			must(t, in.stop())

			d.yaml = "sources: [{topic: orders, target: out, start: " + start + "}]"
			in = d.start()
			d.send("orders", "new")
			want = append([]string{"probe"}, want...)
			d.expect("out", want...)
			if _, export := d.call(in, "GET /v1/export", ""); strings.Contains(export, "lacks") {
				t.Errorf("an export still lacks something: %s", export)
			}
			must(t, in.stop())

			// Once it has run, it needs no start.
			d.yaml = "sources: [{topic: orders, target: out}]"
			d.send("orders", "later")
			if in = d.start(); d.problems(in) != "" || d.diagnosed(doctor.Sources, control.StartChoice) {
				t.Errorf("a start is still asked for: %s", d.problems(in))
			}
			d.expect("out", append(want, "later")...)
		})
	}
}

func TestSomeNewSourcesNeedNoStart(t *testing.T) {
	d := deploy(t, `sources:
  - {topic: empty, target: out}
  - {topic: schedules, target: out}
  - {topic: etf1, dialect: etf1}
  - {pattern: '^created$', target: out}`)
	must(t, d.broker.EnsureTopics("empty", "schedules", "etf1"))
	d.send("schedules", "a", "tarry-delay", "1h", "tarry-id", "a")
	d.send("schedules", "b", "X-Delay", "3600000")
	d.send("etf1", "c", "scheduler-epoch", "2000000000", "scheduler-target-topic", "out")
	in := d.start()
	d.awaitPending(in, 3)
	d.send("empty", "d")
	d.expect("out", "d")

	must(t, d.broker.EnsureTopics("created"))
	must(t, d.client.ProduceSync(d.ctx, &kgo.Record{Topic: "created", Value: []byte("e"), Timestamp: time.Now().Add(-time.Hour)}).FirstErr())
	d.expect("out", "d", "e")
}

// A journal that was made by hand must not pass for a source that has run.
func TestAnEmptyJournalIsNoStart(t *testing.T) {
	d := deploy(t, "sources: [{topic: orders, target: out}]")
	must(t, d.broker.CreateTopic("tarry.journal.orders", 1, map[string]string{"cleanup.policy": "compact"}))
	must(t, d.start().stop())
	must(t, d.broker.EnsureTopics("orders"))
	d.send("orders", "old")
	if in := d.start(); !strings.Contains(d.problems(in), control.StartChoice) {
		t.Errorf("the status has %q", d.problems(in))
	}
}

func TestAPatternDoesNotTakeUpAnotherDeploymentsJournal(t *testing.T) {
	d := deploy(t, `sources: [{pattern: '^(.+)\.delay$', target: $1}]`)
	must(t, d.broker.EnsureTopics("other.topology", "other.journal.out.delay", "out.delay"))
	d.send("other.journal.out.delay", "a chunk")
	in := d.start()
	d.send("out.delay", "a")
	d.expect("out", "a")
	if d.problems(in) != "" || d.diagnosed(doctor.Sources, control.StartChoice) {
		t.Errorf("the journal is taken for a source: %s", d.problems(in))
	}
}
