package shard

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/wheel"
)

// A Store is a shard's part of the local disk.
type Store interface {
	wheel.Store
	// Apply makes changes in order; a crash may leave only the first of them made.
	Apply([]wheel.Change) error
	Clear() error
}

// A Replica is the local copy of a journal partition. Live steps and restores change it in one way only:
// by applying committed journal records, and then marking how far they went.
type Replica struct {
	store Store
	next  Position
	// failed stops all later changes, whose mark would hide the gap.
	failed error
	// Fresh says that the copy was started from nothing, so that a fault in it is the journal's.
	Fresh bool
	// Sound spares it the check against the checkpoint's digest.
	Sound bool
}

// OpenReplica continues the copy in store. It starts over if that belongs to another journal, is ahead
// of this one's end, or is not to be trusted.
func OpenReplica(store Store, journalEnd Position, distrust bool) (*Replica, error) {
	r := &Replica{store: store}
	found, err := loadFixed(store, markKey, &r.next)
	if err != nil && !errors.Is(err, wheel.ErrCorrupt) {
		return nil, err
	}
	if found && !distrust && r.next.Topic == journalEnd.Topic && r.next.Offset <= journalEnd.Offset {
		return r, nil
	}
	r.next, r.Fresh = Position{Topic: journalEnd.Topic}, true
	return r, store.Clear()
}

// Next is the journal offset from which the copy must be continued.
func (r *Replica) Next() int64 { return r.next.Offset }

// CatchUp takes the next committed records of the journal, markers included, and reports whether the copy has
// reached end. A step that was open there is followed to its marker, so that it is applied whole. Applying
// some records again after a crash does no harm.
func (r *Replica) CatchUp(records []*kgo.Record, end int64) (done bool, err error) {
	if len(records) == 0 {
		return false, nil
	}
	changes := make([]wheel.Change, 0, len(records)+1)
	var next int64
	for _, record := range records {
		if next = record.Offset + 1; !Foreign(record) {
			changes = append(changes, wheel.Change{Key: record.Key, Value: record.Value})
		} else if done = next >= end; done {
			break
		}
	}
	return done, r.apply(changes, next)
}

// Foreign reports whether a record read from a journal is not part of a step: a transaction's marker,
// or something that was produced there by mistake.
func Foreign(record *kgo.Record) bool {
	return record.Attrs.IsControl() || !record.Attrs.IsTransactional()
}

func (r *Replica) apply(changes []wheel.Change, next int64) error {
	if r.next.Offset = next; r.failed == nil {
		r.failed = r.store.Apply(append(changes, wheel.Change{Key: markKey, Value: encodeFixed(r.next)}))
	}
	return r.failed
}

// verified returns the latest checkpoint if the copy holds just what that describes. A copy that was
// away for long does not: it has missed deletions that compaction has since removed.
func (r *Replica) verified() (checkpoint, error) {
	c := checkpoint{Source: Position{Offset: -1}}
	found, err := loadFixed(r.store, checkpointKey, &c)
	if err == nil && !found && !r.Fresh {
		// With nothing pending the digest would not show it, and the source would be read again.
		err = fmt.Errorf("%w: it has no checkpoint", wheel.ErrCorrupt)
	}
	if err != nil || r.Sound {
		return c, err
	}
	digest, err := wheel.DigestOf(r.store)
	if err == nil && digest != c.Wheel.Digest {
		err = fmt.Errorf("%w: its %d keys are not the %d that the checkpoint describes",
			wheel.ErrCorrupt, digest.Keys, c.Wheel.Digest.Keys)
	}
	return c, err
}
