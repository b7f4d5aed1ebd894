// Package metrics has what an instance counts, for Prometheus and for the status.
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/disk"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

// Metrics count only what has committed. All are kept as the work is done: a scrape reads no storage.
type Metrics struct {
	Registry *prometheus.Registry

	Pending, Active, Restoring         prometheus.Gauge
	Warming, Standby                   prometheus.Gauge
	Read, released, cascaded, restored prometheus.Counter
	dropped                            [len(shard.DropReasons)]prometheus.Counter
	Committed, Failed                  prometheus.Counter
	DeadLetters                        *prometheus.CounterVec
	lateness, held                     prometheus.Histogram
	// FirstDueMs gives the overdue time at the moment of the scrape, so it grows while the engine is stuck.
	FirstDueMs atomic.Int64
	// These serve the status as well.
	Peers  cluster.Findings
	Totals Totals
}

// New registers those that need no engine.
func New(budget *wheel.Budget, space *disk.Watch, now func() time.Time) *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.FirstDueMs.Store(wheel.Never)
	with := promauto.With(m.Registry)
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts{Name: name, Help: help} }
	gauge := func(name, help string) prometheus.GaugeOpts { return prometheus.GaugeOpts{Name: name, Help: help} }

	m.Pending = with.NewGauge(gauge("tarry_pending_messages", "Messages parked in this instance's active shards."))
	shards := with.NewGaugeVec(gauge("tarry_shards", "Shards that this instance owns (active, restoring) or keeps a copy of (warming, standby)."), []string{"state"})
	m.Active, m.Restoring = shards.WithLabelValues("active"), shards.WithLabelValues("restoring")
	m.Warming, m.Standby = shards.WithLabelValues("warming"), shards.WithLabelValues("standby")
	m.Read = with.NewCounter(counter("tarry_read_messages_total", "Records read from sources."))
	m.released = with.NewCounter(counter("tarry_released_messages_total", "Messages released to their targets."))
	m.cascaded = with.NewCounter(counter("tarry_cascaded_messages_total", "Messages moved to a finer layer of the wheel."))
	m.restored = with.NewCounter(counter("tarry_restored_records_total", "Journal records read in taking shards."))
	transactions := with.NewCounterVec(counter("tarry_transactions_total", "Kafka transactions."), []string{"result"})
	m.Committed, m.Failed = transactions.WithLabelValues("committed"), transactions.WithLabelValues("failed")
	m.DeadLetters = with.NewCounterVec(counter("tarry_dead_letters_total", "Dead letters written."), []string{"reason"})
	for _, reason := range dlq.Reasons() {
		m.DeadLetters.WithLabelValues(string(reason))
	}
	dropped := with.NewCounterVec(counter("tarry_dropped_messages_total", "Messages dropped because that was asked for."), []string{"reason"})
	for i, reason := range shard.DropReasons {
		m.dropped[i] = dropped.WithLabelValues(reason)
	}
	m.lateness = with.NewHistogram(prometheus.HistogramOpts{
		Name: "tarry_release_lateness_seconds", Help: "Time from a message's due time to the commit that released it, less any for which it was held.",
		Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60, 600},
	})
	m.held = with.NewHistogram(prometheus.HistogramOpts{
		Name: "tarry_release_held_seconds", Help: "Time for which a released message had been held, if it was.",
		Buckets: []float64{.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600},
	})
	with.NewGaugeFunc(gauge("tarry_oldest_overdue_seconds", "How long the longest overdue message has been due."),
		func() float64 { return float64(max(now().UnixMilli()-m.FirstDueMs.Load(), 0)) / 1000 })
	with.NewGaugeFunc(gauge("tarry_wheel_memory_bytes", "Memory that counts against memory_budget."),
		func() float64 { return float64(budget.UsedBytes()) })
	with.NewGaugeFunc(gauge("tarry_disk_free_bytes", "Free space on the data directory's disk."),
		func() float64 { return float64(space.FreeBytes()) })
	with.NewGaugeFunc(gauge("tarry_disk_low", "1 while reading and restoring have stopped for min_free_disk."), func() float64 {
		if space.Low() {
			return 1
		}
		return 0
	})
	with.NewGaugeFunc(gauge("tarry_clock_skew_seconds", "How far this instance's clock was ahead of the broker's, when last compared."),
		func() float64 { return float64(m.Peers.SkewMs.Load()) / 1000 })
	with.NewGaugeFunc(gauge("tarry_differing_instances", "Other instances whose configuration differs from this one's."),
		func() float64 { return float64(m.Peers.Differing.Load()) })
	return m
}

// Watch registers those that are read from the engines.
func (m *Metrics) Watch(pool *driver.Pool) {
	m.Registry.MustRegister(holds{pool}, gates{pool}, prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "tarry_blocked_targets", Help: "Topics that due messages are waiting for; tarry status says why."},
		func() float64 { return float64(len(pool.Blocked())) }))
}

// Transaction implements driver.Metrics.
func (m *Metrics) Transaction(committed bool) {
	if committed {
		m.Committed.Inc()
	} else {
		m.Failed.Inc()
	}
}

// Restored implements driver.Metrics.
func (m *Metrics) Restored(records int) { m.restored.Add(float64(records)) }

// Count implements driver.Metrics.
func (m *Metrics) Count(p *shard.Plan, committedMs int64) {
	m.Totals.Observe(p, committedMs)
	m.Read.Add(float64(p.Read))
	m.released.Add(float64(len(p.LateFromMs)))
	for i, count := range p.Dropped {
		m.dropped[i].Add(float64(count))
	}
	m.cascaded.Add(float64(p.Work.Cascaded))
	for _, fromMs := range p.LateFromMs {
		m.lateness.Observe(float64(max(committedMs-fromMs, 0)) / 1000)
	}
	for _, h := range p.Holdups {
		m.held.Observe(float64(h.Ms) / 1000)
	}
	for _, reason := range p.Deaths {
		m.DeadLetters.WithLabelValues(string(reason)).Inc()
	}
}
