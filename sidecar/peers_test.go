package sidecar

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tarry/tarry/sidecar/internal/trouble"
)

func TestInstancesWithDifferentConfigurationsAreReported(t *testing.T) {
	d := deploy(t, "exchanges: [{name: a}, {name: b}]")
	first := d.start()
	registry := first.topology.registry.Load()
	must(t, registry.Put(d.ctx, peerPrefix+"tarry.killed", []byte(`{"format": 1, "settings": {"queues": "other"}}`)))
	awaitDiffering := func(want float64, instances ...*instance) {
		t.Helper()
		for _, in := range instances {
			d.await("the comparison", func() bool { return float64(in.metrics.differing.Load()) == want })
		}
	}
	d.yaml = "exchanges: [{name: a, type: fanout}]"
	second := d.start()
	awaitDiffering(1, first, second)
	if !d.logged.has("settings=[exchanges]") || d.logged.has("tarry.killed") {
		t.Error("the log does not name just the difference")
	}

	d.yaml = "exchanges: [{name: b, type: direct}, {name: a}]"
	must(t, second.Reload(d.config()))
	awaitDiffering(0, first, second)
	must(t, second.stop())
	d.await("the others' entries to go", func() bool { return len(registry.List(peerPrefix)) == 1 })

	before := registry.Revision(peerPrefix)
	d.mustDeclare(first, "exchanges: [{name: c}]")
	if registry.Revision(peerPrefix) != before {
		t.Error("it wrote its entry again")
	}
}

// The embedded broker has no LogAppendTime, so its time is made up here.
func TestAWrongClockIsReported(t *testing.T) {
	before := time.Unix(1_800_000_000, 0)
	after := before.Add(10 * time.Second)
	for appendedAt, want := range map[time.Time]float64{before.Add(5 * time.Second): 0, before.Add(-time.Second): 1, after.Add(time.Minute): -60} {
		var logged transcript
		p := peers{Sidecar: &Sidecar{log: &trouble.Log{Logger: slog.New(slog.NewTextHandler(&logged, nil))}, metrics: newMetrics(nil, nil)}}
		p.reportSkew(before, appendedAt, after)
		if got := float64(p.metrics.skewMs.Load()) / 1000; got != want || logged.has("clock differs") != (want != 0) {
			t.Errorf("got %v s, want %v s and a warning unless that is 0", got, want)
		}
	}
}

func TestSecretsAreNotPartOfWhatInstancesCompare(t *testing.T) {
	d := deploy(t, `
http: {token: SECRET}
queues: [{name: q, push: {url: "http://127.0.0.1:1/SECRET"}}]`)
	digestWith := func(secret string) string {
		d.yaml = strings.ReplaceAll(d.yaml, "SECRET", "SECRET"+secret)
		cfg := d.config()
		return digest(sharedSettings(cfg, new(cfg.Definitions()), cfg.Schedules))
	}
	if digestWith("one") != digestWith("two") {
		t.Error("a secret changes the digest")
	}
}
