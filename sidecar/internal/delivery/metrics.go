package delivery

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/tarry/tarry/sidecar/internal/control"
)

// queueCounters forget a deleted queue at the next scrape, so that queues which come and go leave no series.
type queueCounters struct {
	*prometheus.CounterVec
	topology *control.Topology
}

// Collect implements prometheus.Collector.
func (c queueCounters) Collect(out chan<- prometheus.Metric) {
	v := c.topology.Current()
	all := make(chan prometheus.Metric)
	go func() {
		defer close(all)
		c.CounterVec.Collect(all)
	}()
	// The vector is locked until it has been collected.
	deleted := map[string]bool{}
	for metric := range all {
		if queue := queueOf(metric); v.Topology.Queue(queue) == nil {
			deleted[queue] = true
		} else {
			out <- metric
		}
	}
	for queue := range deleted {
		c.DeletePartialMatch(prometheus.Labels{"queue": queue})
	}
}

func queueOf(counter prometheus.Metric) string {
	var written dto.Metric
	_ = counter.Write(&written) // a counter's cannot fail
	for _, label := range written.GetLabel() {
		if label.GetName() == "queue" {
			return label.GetValue()
		}
	}
	return ""
}
