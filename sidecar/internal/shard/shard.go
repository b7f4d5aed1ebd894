// Package shard is the logic of one source partition and its journal partition. It has no Kafka client
// and no clock: records and the time go in, and each step comes out as a plan, the records of one
// transaction.
package shard

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/sidecar/internal/store"
	"github.com/tarry/tarry/wheel"
)

// An ID names a shard.
type ID struct {
	Source    string
	Partition int32
}

func (id ID) String() string { return id.Source + "/" + strconv.Itoa(int(id.Partition)) }

// Compare orders ids by source and partition.
func (id ID) Compare(other ID) int {
	return cmp.Or(strings.Compare(id.Source, other.Source), cmp.Compare(id.Partition, other.Partition))
}

// A Shard is not safe for concurrent use. After an error, or a plan that may not have committed, it must
// be closed and opened again from the journal.
type Shard struct {
	id         ID
	cfg        *config.Config
	source     config.Source
	rules      *header.Rules
	journal    string
	origin     string // tarry-origin, less the offset
	federation string // starts the topics that lead to other deployments

	replica *Replica
	overlay *store.Overlay // the replica, and the plans that it lacks
	budget  *wheel.Budget
	wheel   *wheel.Wheel

	// journalEnd is where the next step's first journal record must land. If it lands anywhere else,
	// someone else has written since, and what this shard knows may be out of date.
	journalEnd int64
	claimed    bool

	committed, planned checkpoint
	uncommitted        []*Plan  // those after the one and up to the other
	passing            bool     // as of the last commit
	read               Position // how far the source has been read, staged messages included
	reading            TopicID  // the source that records now come from
	readCount          int      // records since the last checkpoint that moved

	dropped    Dropped // since the last step that parked
	partitions int32   // of the source
	horizon    horizon
	sightings  sightings
	distrusts  bool // its records' timestamps
	// assumedMs was last taken in place of a timestamp. No later record counts from before it, and so overtakes that one.
	assumedMs int64

	lastTarget string
	scratch    message
	buf        []byte
}

// Open returns the shard that a replica describes, which must have been brought up to the journal's end.
func Open(id ID, cfg *config.Config, replica *Replica, budget *wheel.Budget) (*Shard, error) {
	c, err := replica.verified()
	if err != nil {
		return nil, err
	}
	overlay := store.New(replica.store)
	w, err := wheel.Open(overlay, c.Wheel, budget)
	if err != nil {
		return nil, err
	}
	source, ok := cfg.SourceFor(id.Source)
	if !ok {
		source.Partitioner = cfg.Partitioner // what it had parked is still released
	}
	return &Shard{
		id: id, cfg: cfg, source: source, rules: cfg.Rules(),
		journal: cfg.JournalTopic(id.Source), origin: id.String() + "/", federation: cfg.FederationPrefix(),
		replica: replica, overlay: overlay, budget: budget, wheel: w, journalEnd: replica.Next(),
		committed: c, planned: c, read: c.Source, horizon: horizon{ms: wheel.Never},
	}, nil
}

// Close frees the shard's memory. Whatever was read and not committed will be read again.
func (s *Shard) Close() { s.wheel.Close() }

// Claimed reports whether a step has committed since Open. The first writes nothing but a checkpoint:
// it shuts out any earlier owner, and shows that none got in first, before anything is released.
func (s *Shard) Claimed() bool { return s.claimed }

// Pending counts the messages that are safe in the journal.
func (s *Shard) Pending() int64 { return s.committed.Wheel.Pending }

// Checkpoint is how far the source has been read into the journal.
func (s *Shard) Checkpoint() Position { return s.committed.Source }

// LastTarget is the queue or topic of the last message that was read, or empty.
func (s *Shard) LastTarget() string { return s.lastTarget }

// Unparked reports whether anything waits for a step that parks.
func (s *Shard) Unparked() bool { return s.read != s.planned.Source || s.wheel.StagedBytes() > 0 }

// StagedBytes is the memory held by messages that wait for a step to park them.
func (s *Shard) StagedBytes() int { return s.wheel.StagedBytes() }

// FirstDueMs is at or before the earliest due time, or wheel.Never.
func (s *Shard) FirstDueMs() int64 { return s.wheel.FirstDueMs() }

// WakeMs is when the shard next needs a step, parking aside, or wheel.Never.
func (s *Shard) WakeMs() int64 {
	switch {
	case s.claimed:
		return s.wheel.WakeMs(s.horizon.ms)
	case len(s.uncommitted) > 0:
		return wheel.Never
	}
	return 0
}

// ParseID is the inverse of ID.String.
func ParseID(s string) (ID, bool) {
	source, number, _ := strings.Cut(s, "/")
	partition, err := strconv.ParseInt(number, 10, 32)
	return ID{Source: source, Partition: int32(partition)}, err == nil
}
