package sidecar

import (
	"context"
	"sync"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/control"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/wheel"
)

// forEngines implements driver.Control.
type forEngines struct {
	*control.Discovery
	*control.Timestamps
	topology *control.Topology
}

func (c forEngines) Schedules() *[]config.Schedule { return c.topology.Schedules() }

func (c forEngines) Topology(ctx context.Context, fresh bool) (*router.Topology, map[string]bool) {
	if fresh {
		c.topology.AwaitFresh(ctx)
	}
	v := c.topology.Current()
	return v.Topology, v.Paused
}

func (s *Sidecar) newPool(known driver.Control, pacer *pace.Pacer) *driver.Pool {
	var (
		pool      *driver.Pool
		mu        sync.Mutex
		announced int // how many shards the log last told of
	)
	pool = driver.NewPool(driver.Options{
		Config: s.cfg, Instance: s.instance, Engines: s.engines, Kafka: s.opts, Admin: s.admin, Now: s.dueNow, Clock: s.clock, Log: s.log,
		DB: s.dir.DB, Users: &s.dir.Users, Budget: s.budget, Disk: s.disk, Pacer: pacer, Control: known, Metrics: s.metrics, Trace: s.trace,
		Changed: func() {
			mu.Lock()
			defer mu.Unlock()
			shards, all := pool.Shards()
			active, pending, firstDueMs := 0, int64(0), int64(wheel.Never)
			for _, r := range shards {
				if pending, firstDueMs = pending+r.Pending, min(firstDueMs, r.FirstDueMs); r.Active {
					active++
				}
			}
			s.metrics.Active.Set(float64(active))
			s.metrics.Restoring.Set(float64(len(shards) - active))
			warming, standby := pool.Following()
			s.metrics.Warming.Set(float64(warming))
			s.metrics.Standby.Set(float64(standby))
			s.metrics.Pending.Set(float64(pending))
			s.metrics.FirstDueMs.Store(firstDueMs)
			switch {
			case !all || active < len(shards):
				return
			case s.becomeReady():
				s.log.Info("ready", "shards", active, "pending", pending)
			case active != announced:
				s.log.Info("shards have moved", "shards", active, "pending", pending)
			}
			announced = active
		},
	})
	s.metrics.Watch(pool)
	s.pool.Store(pool)
	return pool
}

// wakeEngines says that the sources, the topology or the schedules may have changed.
func (s *Sidecar) wakeEngines() {
	if pool := s.pool.Load(); pool != nil {
		pool.Wake()
	}
}
