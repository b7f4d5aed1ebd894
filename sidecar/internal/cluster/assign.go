package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// A candidate is a member as it joined.
type candidate struct {
	sources    map[string]bool // those whose journals it knows of
	owned      map[shard.ID]bool
	generation int32 // in which it was given those
	copies     map[shard.ID]driver.Copy
	diskLow    bool
}

// readiness orders the members by how soon they could serve a shard, in a way that changes little while they catch up.
func (c candidate) readiness(id shard.ID) int {
	switch local, has := c.copies[id]; {
	case local.Warm:
		return 3
	case local.Followed:
		return 2
	case has, c.owned[id]:
		return 1
	case c.diskLow:
		return -1
	}
	return 0
}

// A share is what one member is given.
type share struct {
	owned   []shard.ID
	follows map[shard.ID]driver.Role
}

// assign shares out the shards of sources with so many partitions, and returns a share for each member.
//
// Each shard has a successor, such that the members' counts would be even. It stays with its owner until the successor's
// copy is warm. Then it is given to nobody, so that the owner finishes its step first, and again says that another
// round must follow at once. A shard with no owner goes straight to the best copy.
func assign(members []candidate, partitions map[string]int32, standbys int) (shares []share, again bool) {
	a := assignment{members: members, planned: make([]map[shard.ID]bool, len(members))}
	shares = make([]share, len(members))
	for m := range members {
		a.planned[m], shares[m].follows = map[shard.ID]bool{}, map[shard.ID]driver.Role{}
	}
	var ids []shard.ID
	for _, source := range slices.Sorted(maps.Keys(partitions)) {
		for p := range partitions[source] {
			if id := (shard.ID{Source: source, Partition: p}); a.able(id) != nil {
				ids = append(ids, id)
			}
		}
	}
	holders := a.place(ids)
	for a.evenOut() {
	}

	for _, id := range ids {
		holder := holders[id]
		successor := slices.IndexFunc(a.planned, func(planned map[shard.ID]bool) bool { return planned[id] })
		switch {
		case successor == holder:
			shares[holder].owned = append(shares[holder].owned, id)
		case !members[successor].copies[id].Warm:
			shares[holder].owned = append(shares[holder].owned, id)
			shares[successor].follows[id] = driver.Successor
		case members[holder].owned[id]:
			holder, again = successor, true
			shares[successor].follows[id] = driver.Standby
		default:
			holder = successor
			shares[holder].owned = append(shares[holder].owned, id)
		}

		others := slices.DeleteFunc(a.able(id), func(m int) bool { return m == holder || m == successor })
		slices.SortStableFunc(others, func(m, n int) int {
			return cmp.Or(members[n].readiness(id)-members[m].readiness(id), len(shares[m].follows)-len(shares[n].follows))
		})
		for _, m := range others[:min(standbys, len(others))] {
			shares[m].follows[id] = driver.Standby
		}
	}
	return shares, again
}

// An assignment is where the shards should end up. Members go by their indexes.
type assignment struct {
	members []candidate
	planned []map[shard.ID]bool
}

func (a assignment) able(id shard.ID) (members []int) {
	for m, c := range a.members {
		if c.sources[id.Source] {
			members = append(members, m)
		}
	}
	return members
}

// place plans each shard for the member that can serve it soonest, and returns those.
func (a assignment) place(ids []shard.ID) map[shard.ID]int {
	holders := map[shard.ID]int{}
	var ownerless []shard.ID
	for _, id := range ids {
		owners := slices.DeleteFunc(a.able(id), func(m int) bool { return !a.members[m].owned[id] })
		if len(owners) == 0 {
			ownerless = append(ownerless, id)
			continue
		}
		holders[id] = slices.MaxFunc(owners, func(m, n int) int { return cmp.Compare(a.members[m].generation, a.members[n].generation) })
		a.planned[holders[id]][id] = true
	}
	for _, id := range ownerless {
		worth := func(m int) int64 {
			switch c := a.members[m]; {
			case c.copies[id].Warm:
				return 1 << 62
			case c.diskLow:
				return -1
			default:
				return c.copies[id].Next
			}
		}
		holders[id] = slices.MaxFunc(a.able(id), func(m, n int) int {
			return cmp.Or(cmp.Compare(worth(m), worth(n)), len(a.planned[n])-len(a.planned[m]))
		})
		a.planned[holders[id]][id] = true
	}
	return holders
}

// evenOut plans one shard of a full member for one that has at least two fewer, and reports whether there was one.
func (a assignment) evenOut() bool {
	order := make([]int, len(a.members))
	for m := range order {
		order[m] = m
	}
	slices.SortStableFunc(order, func(m, n int) int { return len(a.planned[m]) - len(a.planned[n]) })
	for _, to := range order {
		for _, from := range slices.Backward(order) {
			if len(a.planned[from])-len(a.planned[to]) < 2 {
				break
			}
			if id, ok := a.pick(from, to); ok {
				delete(a.planned[from], id)
				a.planned[to][id] = true
				return true
			}
		}
	}
	return false
}

// pick chooses the shard that the taker is readiest for, and then one of the source that the two share least evenly.
func (a assignment) pick(from, to int) (shard.ID, bool) {
	taker, surplus := a.members[to], map[string]int{}
	var ids []shard.ID
	for id := range a.planned[from] {
		if surplus[id.Source]++; taker.sources[id.Source] {
			ids = append(ids, id)
		}
	}
	for id := range a.planned[to] {
		surplus[id.Source]--
	}
	if ids == nil {
		return shard.ID{}, false
	}
	return slices.MaxFunc(ids, func(x, y shard.ID) int {
		return cmp.Or(taker.readiness(x)-taker.readiness(y), surplus[x.Source]-surplus[y.Source], x.Compare(y))
	}), true
}
