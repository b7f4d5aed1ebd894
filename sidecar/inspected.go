package sidecar

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/inspect"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// inspected implements inspect.Instance.
type inspected struct {
	*Sidecar
	engines   *driver.Pool
	group     *cluster.Group
	discovery *discovery
}

const maxToldCauses = 5

// Report does not wait for the engine, which may be stuck on Kafka just when someone asks.
func (i inspected) Report() inspect.Report {
	nowMs := time.Now().UnixMilli()
	host, _ := os.Hostname() // it is only a label
	r := inspect.Report{OverdueMs: max(nowMs-i.metrics.firstDueMs.Load(), 0), Links: i.links.Statuses(), Problems: i.log.Lasting()}
	r.InstanceStatus = apitypes.InstanceStatus{
		ID: i.instance, Host: host, State: apitypes.InstanceStarting, Version: i.Version, Started: i.started.UTC(),
		DiskFreeBytes: i.disk.FreeBytes(), ClockSkewMs: i.metrics.peers.SkewMs.Load(),
	}
	if i.isReady() {
		r.State = apitypes.InstanceReady
	}
	r.Totals, r.Lateness = i.metrics.tally.Read(nowMs)
	shards, _ := i.engines.Shards()
	for _, s := range shards {
		held := inspect.ShardReport{ID: s.ID, Active: s.Active, Pending: s.Pending, FirstDueMs: s.FirstDueMs, Read: s.Read, Restored: 1}
		if !s.Active {
			held.Restored = i.engines.Restored(s.ID)
		}
		r.Shards, r.Pending = append(r.Shards, held), r.Pending+s.Pending
	}
	r.InstanceStatus.Shards = len(r.Shards)

	if causes := i.engines.Blocked(); len(causes) > 0 {
		if more := len(causes) - maxToldCauses; more > 0 {
			causes = append(causes[:maxToldCauses], fmt.Sprintf("and %d more", more))
		}
		r.Problems = append(r.Problems, "messages are blocked by their target: "+strings.Join(causes, "; "))
	}
	r.Problems = append(r.Problems, *i.discovery.newSources.problems.Load()...)
	if i.disk.Low() {
		r.Problems = append(r.Problems, "its disk is nearly full, so it reads no sources")
	}
	if skew := time.Duration(r.ClockSkewMs) * time.Millisecond; skew.Abs() > cluster.MaxSkew {
		r.Problems = append(r.Problems, fmt.Sprintf("its clock differs from the broker's by %s", skew))
	}
	if i.metrics.peers.Differing.Load() > 0 {
		r.Problems = append(r.Problems, "its configuration differs from another instance's; its log says where")
	}
	return r
}

func (i inspected) Members(ctx context.Context) (map[string]string, error) {
	return i.group.Hosts(ctx)
}

func (i inspected) Journals() map[string]inspect.Journal {
	journals := map[string]inspect.Journal{}
	for name, s := range i.discovery.sources() {
		journals[name] = inspect.Journal{ID: hexID(s.JournalID), Partitions: s.JournalPartitions}
	}
	return journals
}

func (i inspected) View(ctx context.Context) (*inspect.View, error) {
	shards, end, err := i.engines.View(ctx)
	if err != nil {
		end()
		return nil, err
	}
	view := &inspect.View{Close: end}
	for _, s := range shards {
		view.Shards = append(view.Shards, inspect.ShardView(s))
	}
	return view, nil
}

func (i inspected) Import(ctx context.Context, id shard.ID, batch string, arrivals []*shard.Arrival) (apitypes.Imported, error) {
	return i.engines.Import(ctx, id, batch, arrivals)
}

func (i inspected) Listing(ctx context.Context) (apitypes.Listing, error) {
	return i.topology.List(ctx)
}

func (i inspected) Schedules() []config.Schedule { return *i.schedules.Load() }
