package sidecar

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/inspect"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// inspected is the engine as other goroutines may use it. It implements inspect.Instance.
type inspected struct {
	engine  *engine
	running context.Context
}

// A slotReport is a slot as of the last step.
type slotReport struct {
	inspect.ShardReport
	restored *atomic.Int64 // in thousandths; a restore goes on between steps
}

func (s *slot) report(active bool) slotReport {
	r := slotReport{inspect.ShardReport{ID: s.id, Active: active, Pending: s.pending, FirstDueMs: s.firstDueMs, Read: -1}, &s.restored}
	if s.reading {
		if at := s.shard.Checkpoint(); at.Topic == s.source.id {
			r.Read = at.Offset
		} else {
			r.Read = s.resumeAt
		}
	}
	return r
}

const maxToldCauses = 5

// Report does not wait for the engine, which may be stuck on Kafka just when someone asks.
func (i inspected) Report() inspect.Report {
	e, nowMs := i.engine, time.Now().UnixMilli()
	host, _ := os.Hostname() // it is only a label
	r := inspect.Report{OverdueMs: max(nowMs-e.metrics.firstDueMs.Load(), 0), Links: e.links.Statuses(), Problems: e.complaints.lasting()}
	r.InstanceStatus = apitypes.InstanceStatus{
		ID: e.instance, Host: host, State: apitypes.InstanceStarting, Version: e.Version, Started: e.started.UTC(),
		DiskFreeBytes: e.disk.FreeBytes(), ClockSkewMs: e.metrics.skewMs.Load(),
	}
	if e.isReady() {
		r.State = apitypes.InstanceReady
	}
	r.Totals, r.Lateness = e.metrics.tally.Read(nowMs)
	if reports := e.reports.Load(); reports != nil {
		for _, held := range *reports {
			if held.Restored = 1; !held.Active {
				held.Restored = float64(held.restored.Load()) / 1000
			}
			r.Shards, r.Pending = append(r.Shards, held.ShardReport), r.Pending+held.Pending
		}
	}
	r.InstanceStatus.Shards = len(r.Shards)

	if causes := e.catalog.Waiting(time.Now()); len(causes) > 0 {
		if more := len(causes) - maxToldCauses; more > 0 {
			causes = append(causes[:maxToldCauses], fmt.Sprintf("and %d more", more))
		}
		r.Problems = append(r.Problems, "messages are blocked by their target: "+strings.Join(causes, "; "))
	}
	r.Problems = append(r.Problems, *e.discovery.newSources.problems.Load()...)
	if e.disk.Low() {
		r.Problems = append(r.Problems, "its disk is nearly full, so it reads no sources")
	}
	if skew := time.Duration(r.ClockSkewMs) * time.Millisecond; skew.Abs() > maxSkew {
		r.Problems = append(r.Problems, fmt.Sprintf("its clock differs from the broker's by %s", skew))
	}
	if e.metrics.differing.Load() > 0 {
		r.Problems = append(r.Problems, "its configuration differs from another instance's; its log says where")
	}
	return r
}

func (i inspected) Members(ctx context.Context) (map[string]string, error) {
	members, err := i.engine.group.members(ctx)
	hosts := map[string]string{}
	for instance, m := range members {
		hosts[instance] = m.host
	}
	return hosts, err
}

func (i inspected) Journals() map[string]inspect.Journal {
	journals := map[string]inspect.Journal{}
	for name, s := range i.engine.discovery.sources() {
		journals[name] = inspect.Journal{ID: hexID(s.journalID), Partitions: s.journalPartitions}
	}
	return journals
}

// visit runs a function on the engine's goroutine, between two steps, or else fails and never runs it.
func (i inspected) visit(ctx context.Context, do func()) error {
	var taken atomic.Bool
	done := make(chan struct{})
	i.engine.handBack(func() {
		if taken.CompareAndSwap(false, true) {
			do()
			close(done)
		}
	})
	select {
	case <-done:
	case <-ctx.Done():
	case <-i.running.Done():
	}
	if taken.CompareAndSwap(false, true) {
		return errors.New("the instance is stopping, or is waiting for Kafka")
	}
	<-done
	return nil
}

// active returns the slot of a shard that is owned and in service, or nil.
func (e *engine) active(id shard.ID) *slot {
	if s := e.slots[id]; s != nil && s.shard != nil && s.shard.Claimed() && e.group.assignment()[id] {
		return s
	}
	return nil
}

func (i inspected) View(ctx context.Context) (*inspect.View, error) {
	e, view := i.engine, new(inspect.View)
	err := i.visit(ctx, func() {
		e.dir.users.Add(1)
		snapshot := e.dir.db.Snapshot()
		view.Close = func() {
			snapshot.Close()
			e.dir.users.Done()
		}
		for id := range e.slots {
			if s := e.active(id); s != nil {
				store := e.watched(s, snapshot.Space(id.String()))
				view.Shards = append(view.Shards, inspect.ShardView{ID: id, Pending: s.shard.Pending(), Store: store})
			}
		}
	})
	slices.SortFunc(view.Shards, func(a, b inspect.ShardView) int { return a.ID.Compare(b.ID) })
	return view, err
}

func (i inspected) Import(ctx context.Context, id shard.ID, batch string, arrivals []*shard.Arrival) (result apitypes.Imported, err error) {
	e, parked := i.engine, make(chan error, 1)
	err = i.visit(ctx, func() {
		switch s := e.active(id); {
		case s == nil:
			parked <- errRevoked
		case e.disk.Low():
			parked <- errDiskLow
		default:
			s.awaitingPark = append(s.awaitingPark, parked)
			var err error
			if result, err = s.shard.Import(batch, arrivals, e.now().UnixMilli()); err != nil {
				e.drop(s, err)
				return
			}
			s.look()
			e.parkAt = time.Now()
			s.tellIfParked()
		}
	})
	if err != nil {
		return result, err
	}
	select {
	case err = <-parked:
	case <-ctx.Done():
		err = errors.New("the transaction did not commit in time")
	case <-i.running.Done():
		err = errNotJoined
	}
	if err != nil {
		return apitypes.Imported{}, fmt.Errorf("shard %s: %w", id, err)
	}
	return result, nil
}

func (s *slot) tellIfParked() {
	if !s.shard.Unparked() {
		s.tell(nil)
	}
}

// tell ends the wait of those who staged something in the slot's shard.
func (s *slot) tell(err error) {
	for _, waiter := range s.awaitingPark {
		waiter <- err
	}
	s.awaitingPark = nil
}
