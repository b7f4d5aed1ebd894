package offsets

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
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

func readMove(ctx context.Context, reg *registry.Registry, group string) (m move, err error) {
	if err := reg.Sync(ctx); err != nil {
		return m, err
	}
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

func idOf(s Subscription) string { return hex.EncodeToString(s.TopicID[:]) }

// ErrJoinedEarly is for a share group that got members before the offsets of the consumer group that it replaces.
var ErrJoinedEarly = errors.New("its consumers joined before it had the consumer group's offsets")

// An OtherTopicError names a topic that a consumer group reads and its queue does not have.
type OtherTopicError struct{ Topic string }

func (e OtherTopicError) Error() string { return "it has offsets on topic " + e.Topic }

// Retire replaces a consumer group that has no members with a share group. It takes all of that group's subscriptions,
// and reports whether the consumer group is gone. If so, what is left to do after an error falls to StartShared.
func (k *Keeper) Retire(ctx context.Context, reg *registry.Registry, group string, subs []Subscription) (gone bool, err error) {
	committed, err := k.consumersOffsets(ctx, group)
	if err != nil {
		return false, err
	}
	m, err := saveMove(ctx, reg, group, subs, committed)
	if err != nil {
		return false, err
	}
	// The request would delete a share group too, which another instance may have made by now.
	listed, err := k.admin.ListGroups(ctx)
	switch now, ok := listed[group]; {
	case err != nil:
		return false, err
	case !ok || kafka.IsShareGroup(now):
		return true, nil
	}
	// A consumer may have joined, committed and left meanwhile.
	if now, err := k.consumersOffsets(ctx, group); err != nil || !maps.Equal(now, committed) {
		return false, err
	}
	deleted, err := k.admin.DeleteGroup(ctx, group)
	switch err = cmp.Or(err, deleted.Err); {
	case errors.Is(err, kerr.NonEmptyGroup):
		return false, nil
	case errors.Is(err, kerr.GroupIDNotFound):
		return true, nil
	case err != nil:
		return false, err
	}
	// The entry is not read again: if it was that other instance's share group after all, the entry is gone too.
	return true, k.startShared(ctx, reg, group, subs, m)
}

// consumersOffsets leaves out start offsets, with which an instance that has yet to get the new configuration may have
// brought the group back.
func (k *Keeper) consumersOffsets(ctx context.Context, group string) (map[groupPartition]int64, error) {
	fetched, err := k.admin.FetchOffsets(kadm.RequireStable(ctx), group)
	if err = cmp.Or(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	found := map[groupPartition]int64{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 && o.Metadata != startMetadata {
			found[groupPartition{group, o.Topic, o.Partition}] = o.At
		}
	})
	return found, nil
}

// saveMove adds offsets to the group's entry.
func saveMove(ctx context.Context, reg *registry.Registry, group string, subs []Subscription, committed map[groupPartition]int64) (move, error) {
	m, err := readMove(ctx, reg, group)
	if err != nil {
		return m, err
	}
	var others []string
	changed := false
	for p, offset := range committed {
		i := slices.IndexFunc(subs, func(s Subscription) bool { return s.Topic == p.topic })
		if i < 0 {
			others = append(others, p.topic)
			continue
		}
		id := idOf(subs[i])
		if m.Offsets[id] == nil {
			m.Offsets[id] = map[int32]int64{}
		}
		if was, ok := m.Offsets[id][p.partition]; !ok || was != offset {
			m.Offsets[id][p.partition], changed = offset, true
		}
	}
	if len(others) > 0 {
		return m, OtherTopicError{slices.Min(others)}
	} else if !changed {
		return m, nil
	}
	value, _ := json.Marshal(m) // plain data cannot fail
	return m, reg.Put(ctx, movePrefix+group, value)
}

// StartShared gives share groups their start offsets: those that Retire kept, and otherwise as Start does. That also
// creates a group, so that no consumer group can take its name. It returns the errors by group.
//
// Kafka allows this only while a group has no members. What they then find without an offset is left to the
// group's share.auto.offset.reset.
func (k *Keeper) StartShared(ctx context.Context, reg *registry.Registry, subs []Subscription) map[string]error {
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
			var m move
			if m, err = readMove(ctx, reg, group); err == nil {
				err = k.startShared(ctx, reg, group, byGroup[group], m)
			}
		}
		if err != nil {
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

func (k *Keeper) startShared(ctx context.Context, reg *registry.Registry, group string, subs []Subscription, m move) error {
	if len(subs) == 0 { // with no names, Kafka would be asked about every topic
		return nil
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
	repeats := false // whether consumers get what the consumer group has read, as things stand
	for _, s := range subs {
		for partition, offset := range m.Offsets[idOf(s)] {
			if p, now := (groupPartition{group, s.Topic, partition}), at.At(s.Topic, partition); offset > now.Start && now.Lag != 0 {
				wanted[p], repeats = max(wanted[p], offset), repeats || offset > starts[s.Topic][partition].Offset
			}
		}
	}
	if len(wanted) > 0 || !at.Started() {
		var offsets kadm.Offsets
		for p, offset := range wanted {
			offsets.AddOffset(p.topic, p.partition, offset, -1)
		}
		altered, err := k.admin.AlterShareGroupOffsets(ctx, group, offsets)
		if err = cmp.Or(err, altered.Error()); errors.Is(err, kerr.NonEmptyGroup) && repeats {
			return ErrJoinedEarly
		} else if err != nil && !errors.Is(err, kerr.NonEmptyGroup) {
			return err
		}
	}
	if len(m.Offsets) == 0 {
		return nil
	}
	return reg.Put(ctx, movePrefix+group, nil)
}
