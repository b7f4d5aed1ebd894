package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

var (
	gateMessages = prometheus.NewDesc("tarry_gate_messages",
		"Messages at a queue's gate: waiting, or out (released, and neither acked nor dead).", []string{"queue", "state"}, nil)
	gateKeys = prometheus.NewDesc("tarry_gate_keys",
		"Keys of an ordered queue that are taken by a message, or held by a dead letter (dead).", []string{"queue", "state"}, nil)
	gateOldest = prometheus.NewDesc("tarry_gate_oldest_wait_seconds",
		"How long the oldest message that waits at a queue's gate has done so.", []string{"queue"}, nil)
)

// gates has series for each gated queue, and none for a key. They are 0 on all instances but that with the gate's home.
type gates struct{ pool *driver.Pool }

func (gates) Describe(to chan<- *prometheus.Desc) {
	to <- gateMessages
	to <- gateKeys
	to <- gateOldest
}

func (c gates) Collect(to chan<- prometheus.Metric) {
	topology, _ := c.pool.Control.Topology(context.Background(), false)
	if topology == nil {
		return
	}
	sums := map[string]apitypes.Gate{}
	shards, _ := c.pool.Shards()
	for _, s := range shards {
		for _, g := range shard.Gates(s.Held, topology, c.pool.Now().UnixMilli()) {
			g.Add(sums[g.Queue])
			sums[g.Queue] = g
		}
	}
	for _, q := range topology.Definitions().Queues {
		g, draining := sums[q.Name]
		if !q.Gated() && !draining {
			continue
		}
		to <- prometheus.MustNewConstMetric(gateMessages, prometheus.GaugeValue, float64(g.Waiting), q.Name, "waiting")
		to <- prometheus.MustNewConstMetric(gateMessages, prometheus.GaugeValue, float64(g.Out), q.Name, "out")
		to <- prometheus.MustNewConstMetric(gateKeys, prometheus.GaugeValue, float64(g.Keys), q.Name, "taken")
		to <- prometheus.MustNewConstMetric(gateKeys, prometheus.GaugeValue, float64(g.DeadKeys), q.Name, "dead")
		to <- prometheus.MustNewConstMetric(gateOldest, prometheus.GaugeValue, float64(g.OldestMs)/1000, q.Name)
	}
}
