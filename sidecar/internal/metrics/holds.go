package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

var (
	heldCount = prometheus.NewDesc("tarry_held_messages",
		"Due messages that are held back. Those for no queue have an empty queue.", []string{"queue", "cause"}, nil)
	heldOldest = prometheus.NewDesc("tarry_held_oldest_seconds",
		"How long the oldest of tarry_held_messages has been due.", []string{"queue", "cause"}, nil)
)

// holds has a series for each queue and cause, and none for what a producer can make up.
type holds struct{ pool *driver.Pool }

func (holds) Describe(to chan<- *prometheus.Desc) {
	to <- heldCount
	to <- heldOldest
}

func (c holds) Collect(to chan<- prometheus.Metric) {
	topology, paused := c.pool.Control.Topology(context.Background(), false)
	if topology == nil {
		return
	}
	var tracks []shard.HeldTrack
	shards, _ := c.pool.Shards()
	for _, s := range shards {
		tracks = append(tracks, s.Held...)
	}
	type labels struct{ queue, cause string }
	sums := map[labels]apitypes.Hold{}
	for _, h := range shard.Holds(tracks, topology, paused, c.pool.Now().UnixMilli()) {
		if topology.Queue(h.Queue) == nil {
			h.Queue = ""
		}
		sum := sums[labels{h.Queue, h.Cause}]
		sums[labels{h.Queue, h.Cause}] = apitypes.Hold{Count: sum.Count + h.Count, OldestMs: max(sum.OldestMs, h.OldestMs)}
	}
	collect := func(queue string) {
		for _, cause := range apitypes.HoldCauses {
			sum := sums[labels{queue, cause}]
			to <- prometheus.MustNewConstMetric(heldCount, prometheus.GaugeValue, float64(sum.Count), queue, cause)
			to <- prometheus.MustNewConstMetric(heldOldest, prometheus.GaugeValue, float64(sum.OldestMs)/1000, queue, cause)
		}
	}
	collect("")
	for _, q := range topology.Definitions().Queues {
		collect(q.Name)
	}
}
