package offsets

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

// Kafka cannot change a group's type, so a consumer group becomes a share group by being deleted. Its offsets wait
// in the registry meanwhile, so that any instance can finish what another began.

const (
	movePrefix = "moving/"
	moveFormat = 1
)

// A move is in the registry under movePrefix and the group's name.
type move struct {
	Format int `json:"format"`
	// Offsets are by topic id, in hex, and by partition.
	Offsets map[string]map[int32]int64 `json:"offsets"`
}

func readMove(reg *registry.Registry, group string) (m move, err error) {
	m = move{Format: moveFormat, Offsets: map[string]map[int32]int64{}}
	if stored := reg.Get(movePrefix + group); stored != nil {
		if err = json.Unmarshal(stored, &m); m.Format > moveFormat {
			err = wheel.ErrNewerFormat
		}
	}
	if err != nil {
		return m, fmt.Errorf("the entry %q: %w", movePrefix+group, err)
	}
	return m, nil
}

func idOf(topic topics.Info) string { return hex.EncodeToString(topic.ID[:]) }

// Retire deletes a consumer group that has no members, and keeps its offsets for StartShared. It reports whether
// the name is free.
func (k *Keeper) Retire(ctx context.Context, reg *registry.Registry, group string, existing map[string]topics.Info) (free bool, err error) {
	fetched, err := k.admin.FetchOffsets(kadm.RequireStable(ctx), group)
	if err = cmp.Or(err, fetched.Error()); errors.Is(err, kerr.GroupIDNotFound) {
		return true, nil
	}
	if err = cmp.Or(err, reg.Sync(ctx)); err != nil {
		return false, err
	}
	m, err := readMove(reg, group)
	if err != nil {
		return false, err
	}
	changed := false
	fetched.Each(func(o kadm.OffsetResponse) {
		// An instance that has yet to get the new configuration may have brought the group back, with start offsets.
		if topic, ok := existing[o.Topic]; ok && o.At >= 0 && o.Metadata != startMetadata {
			id := idOf(topic)
			if m.Offsets[id] == nil {
				m.Offsets[id] = map[int32]int64{}
			}
			if was, ok := m.Offsets[id][o.Partition]; !ok || was != o.At {
				m.Offsets[id][o.Partition], changed = o.At, true
			}
		}
	})
	if changed {
		value, _ := json.Marshal(m) // plain data cannot fail
		if err := reg.Put(ctx, movePrefix+group, value); err != nil {
			return false, err
		}
	}
	// The request would delete a share group too, which another instance may have made by now.
	listed, err := k.admin.ListGroups(ctx)
	switch now, ok := listed[group]; {
	case err != nil:
		return false, err
	case !ok || sharegroups.Is(now):
		return true, nil
	}
	deleted, err := k.admin.DeleteGroup(ctx, group)
	switch err = cmp.Or(err, deleted.Err); {
	case err == nil, errors.Is(err, kerr.GroupIDNotFound):
		return true, nil
	case errors.Is(err, kerr.NonEmptyGroup):
		return false, nil
	}
	return false, err
}

// StartShared gives share groups their start offsets: those that Retire kept, and otherwise as Start does. That also
// creates a group, so that no consumer group can take its name. It returns the errors by group.
//
// Kafka allows this only while a group has no members. What they then find without an offset is left to the
// group's share.auto.offset.reset.
func (k *Keeper) StartShared(ctx context.Context, reg *registry.Registry, subs []Subscription, existing map[string]topics.Info) map[string]error {
	byGroup, failed := map[string][]Subscription{}, map[string]error{}
	var groups []string
	for _, s := range subs {
		if byGroup[s.Group] == nil {
			groups = append(groups, s.Group)
		}
		byGroup[s.Group] = append(byGroup[s.Group], s)
	}
	if len(groups) == 0 {
		return failed
	}
	for group, at := range sharegroups.PositionsOf(ctx, k.client, groups...) {
		err := at.Err
		if err == nil && (reg.Has(movePrefix+group) || len(unstarted(byGroup[group], at)) > 0) {
			err = k.startShared(ctx, reg, group, byGroup[group], existing)
		}
		if err != nil && !errors.Is(err, kerr.NonEmptyGroup) {
			failed[group] = err
		}
	}
	return failed
}

// unstarted has, for each partition without a start offset, whether its topic is foreign.
func unstarted(subs []Subscription, at sharegroups.Positions) map[groupPartition]bool {
	found := map[groupPartition]bool{}
	for _, s := range subs {
		for p := range int32(s.Partitions) {
			if at.At(s.Topic, p).Start < 0 {
				found[groupPartition{s.Group, s.Topic, p}] = s.Foreign
			}
		}
	}
	return found
}

func (k *Keeper) startShared(ctx context.Context, reg *registry.Registry, group string, subs []Subscription, existing map[string]topics.Info) error {
	if err := reg.Sync(ctx); err != nil {
		return err
	}
	moving := reg.Has(movePrefix + group)
	m, err := readMove(reg, group)
	if err != nil {
		return err
	}
	var names []string
	for _, s := range subs {
		names = append(names, s.Topic)
	}
	starts, startErr := k.admin.ListStartOffsets(ctx, names...)
	ends, endErr := k.admin.ListEndOffsets(ctx, names...)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return err
	}
	// Asked last, so that no consumer has the time to join, read and leave before the change.
	at := sharegroups.PositionsOf(ctx, k.client, group)[group]
	if at.Err != nil {
		return at.Err
	}
	wanted := map[groupPartition]int64{}
	for p, foreign := range unstarted(subs, at) {
		if start, ok := starts.Lookup(p.topic, p.partition); ok && (!foreign || start.Offset == ends[p.topic][p.partition].Offset) {
			wanted[p] = start.Offset
		}
	}
	for name, topic := range existing {
		for partition, offset := range m.Offsets[idOf(topic)] {
			if p := (groupPartition{group, name, partition}); offset > at.At(name, partition).Start {
				wanted[p] = max(wanted[p], offset)
			}
		}
	}
	var offsets kadm.Offsets
	for p, offset := range wanted {
		offsets.AddOffset(p.topic, p.partition, offset, -1)
	}
	altered, err := k.admin.AlterShareGroupOffsets(ctx, group, offsets)
	if err = cmp.Or(err, altered.Error()); err != nil || !moving {
		return err
	}
	return reg.Put(ctx, movePrefix+group, nil)
}
