package sidecar

import (
	"testing"

	"github.com/tarry/tarry/sidecar/internal/cluster"
)

func TestInstancesWithDifferentConfigurationsAreReported(t *testing.T) {
	d := deploy(t, "exchanges: [{name: a}, {name: b}]")
	first := d.start()
	registry := first.topology.Registry()
	must(t, registry.Put(d.ctx, cluster.PeerPrefix+"tarry.killed", []byte(`{"format": 1, "settings": {"queues": "other"}}`)))
	awaitDiffering := func(want float64, instances ...*instance) {
		t.Helper()
		for _, in := range instances {
			d.await("the comparison", func() bool { return float64(in.metrics.Peers.Differing.Load()) == want })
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
	d.await("the others' entries to go", func() bool { return len(registry.List(cluster.PeerPrefix)) == 1 })

	before := registry.Revision(cluster.PeerPrefix)
	d.mustDeclare(first, "exchanges: [{name: c}]")
	if registry.Revision(cluster.PeerPrefix) != before {
		t.Error("it wrote its entry again")
	}
}
