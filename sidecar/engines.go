package sidecar

import (
	"context"
	"sync"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/wheel"
)

// forEngines implements driver.Control.
type forEngines struct {
	*discovery
	*timestamps
}

func (c forEngines) Sources() map[string]engine.Source { return c.discovery.sources() }
func (c forEngines) RefreshSoon()                      { c.refreshSoon() }
func (c forEngines) Schedules() *[]config.Schedule     { return c.schedules.Load() }

func (c forEngines) Topology(ctx context.Context, fresh bool) (*router.Topology, map[string]bool) {
	if fresh {
		c.topology.awaitFresh(ctx)
	}
	v, _ := c.topology.latest() // which has reported it
	return v.Topology, v.Paused
}

func (s *Sidecar) newPool(control driver.Control, pacer *pace.Pacer) *driver.Pool {
	var (
		pool      *driver.Pool
		mu        sync.Mutex
		announced int // how many shards the log last told of
	)
	pool = driver.NewPool(driver.Options{
		Config: s.cfg, Instance: s.instance, Engines: s.engines, Kafka: s.opts, Admin: s.admin, Now: s.now, Log: s.log,
		DB: s.dir.db, Users: &s.dir.users, Budget: s.budget, Disk: s.disk, Pacer: pacer, Control: control, Metrics: s.metrics,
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
			s.metrics.active.Set(float64(active))
			s.metrics.restoring.Set(float64(len(shards) - active))
			s.metrics.pending.Set(float64(pending))
			s.metrics.firstDueMs.Store(firstDueMs)
			switch {
			case !all || active < len(shards):
				return
			case !s.isReady():
				close(s.ready)
				s.log.Info("ready", "shards", active, "pending", pending)
			case active != announced:
				s.log.Info("shards have moved", "shards", active, "pending", pending)
			}
			announced = active
		},
	})
	s.metrics.watch(pool)
	s.pool.Store(pool)
	return pool
}

// wakeEngines says that the sources, the topology or the schedules may have changed.
func (s *Sidecar) wakeEngines() {
	if pool := s.pool.Load(); pool != nil {
		pool.Wake()
	}
}
