package inspect

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/testclock"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/control"
	"github.com/tarry/tarry/sidecar/internal/delivery"
	"github.com/tarry/tarry/sidecar/internal/disk"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/link"
	"github.com/tarry/tarry/sidecar/internal/metrics"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

// Local is the instance that a Service runs in.
type Local struct {
	Version   string
	Started   time.Time
	Topology  *control.Topology
	Discovery *control.Discovery
	Group     *cluster.Group
	Engines   *driver.Pool
	Links     *link.Links
	Delivery  *delivery.Service
	Disk      *disk.Watch
	Metrics   *metrics.Metrics
	Throttles *trouble.Throttles
	Clock     *testclock.Clock // nil except under "tarry dev"
	// StuckAfter is the constant of that name, except in tests.
	StuckAfter time.Duration

	watched atomic.Pointer[[]apitypes.Problem]
	rates   rateBacklogs
}

// Report does not wait for the engine, which may be stuck on Kafka just when someone asks.
func (l *Local) Report() Report {
	nowMs := l.Topology.Now().UnixMilli()
	host, _ := os.Hostname() // it is only a label
	r := Report{OverdueMs: max(nowMs-l.Metrics.FirstDueMs.Load(), 0), Links: l.Links.Statuses()}
	r.InstanceStatus = apitypes.InstanceStatus{
		ID: l.Topology.ID, Host: host, State: apitypes.InstanceStarting, Version: l.Version, Started: l.Started.UTC(),
		DiskFreeBytes: l.Disk.FreeBytes(), ClockSkewMs: l.Metrics.Peers.SkewMs.Load(),
	}
	if !l.Topology.Log.Starting() {
		r.State = apitypes.InstanceReady
	}
	r.Totals, r.Lateness = l.Metrics.Totals.Read(nowMs)
	r.HeldTimes = l.Metrics.Totals.HeldTimes(nowMs)
	shards, _ := l.Engines.Shards()
	toGates := l.Topology.Config.IDsTopic(l.Topology.Config.InboxTopic())
	for _, s := range shards {
		held := ShardReport{ID: s.ID, Active: s.Active, Pending: s.Pending, FirstDueMs: s.FirstDueMs, Read: s.Read, Restored: 1}
		held.Gates, held.NoticesWait = l.gates(s.Held, nowMs), shard.NoticesWaitFor(s.Held, toGates)
		if held.Holds = l.holds(s.Held, nowMs); !s.Active {
			held.Restored = l.Engines.Restored(s.ID)
		}
		r.Shards, r.Pending = append(r.Shards, held), r.Pending+s.Pending
	}
	r.InstanceStatus.Shards = len(r.Shards)
	r.Warming, r.Standby = l.Engines.Following()

	r.ProblemDetails, r.Blocked, r.Stalls, r.RateLows = l.problems(), l.Engines.Blocked(), l.Engines.Stalled(), l.rates.lows()
	for _, p := range r.ProblemDetails {
		r.Problems = append(r.Problems, p.Text)
	}
	if watched := l.watched.Load(); watched != nil {
		r.Watched = *watched
	}
	return r
}

// Journals has that of each source, by its name.
func (l *Local) Journals() map[string]Journal {
	journals := map[string]Journal{}
	for name, s := range l.Discovery.Sources() {
		journals[name] = Journal{ID: control.HexID(s.JournalID), Partitions: s.JournalPartitions}
	}
	return journals
}

// View must be closed.
func (l *Local) View(ctx context.Context) (*View, error) {
	shards, end, err := l.Engines.View(ctx)
	if err != nil {
		end()
		return nil, err
	}
	view := &View{Close: end}
	for _, s := range shards {
		view.Shards = append(view.Shards, ShardView(s))
	}
	return view, nil
}
