package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

const (
	// surveyEvery is how often the follower asks where the journals end.
	surveyEvery = time.Second
	// warmFor is how long a copy counts as warm after it last had all of its journal.
	warmFor = 3 * surveyEvery
	// gatherFor is how long a warm copy waits for the others, so that one rebalance moves them all.
	gatherFor = 5 * time.Second
	// rereadAfter keeps a journal that does not add up from being read again and again.
	rereadAfter = 5 * time.Minute
)

// A Role is why an instance follows a shard that it does not own.
type Role int

// The roles.
const (
	// Standby is in case the owner goes.
	Standby Role = iota + 1
	// Successor gets the shard once its copy is warm.
	Successor
)

// A follower keeps local copies of other instances' shards up with their journals. But for what Pool calls, it is for
// one goroutine.
type follower struct {
	*Pool
	roles     atomic.Pointer[map[shard.ID]Role]
	published atomic.Pointer[map[shard.ID]followState]
	wake      alarm

	followed map[shard.ID]*followed
	reader   *journalReader // nil if there is nothing to read, or what there is has changed
	// warmSince is when a successor's copy was first seen to be warm, since the group was last told.
	warmSince, toldAt time.Time
}

type followState struct {
	reading, damaged bool
	// soundAt is when the copy, which has passed its check, last had all of the journal; zero before that.
	soundAt time.Time
}

func (s followState) warm(now time.Time) bool { return now.Sub(s.soundAt).Abs() < warmFor }

type followed struct {
	reading reading
	state   followState
	copy    *localCopy
	holds   int64
	askedAt time.Time // for the journal's end
	whole   bool      // the copy does not end within a step
	retryAt time.Time
}

// Follow says which shards to keep copies of, in a map that must not change.
func (p *Pool) Follow(roles map[shard.ID]Role) {
	p.follower.roles.Store(&roles)
	p.follower.wake.ring()
}

// Following counts the shards that the instance is to keep copies of: those that are behind, and those that are warm.
func (p *Pool) Following() (warming, warm int) {
	states := p.follower.states()
	for id := range *p.follower.roles.Load() {
		if states[id].warm(p.Now()) {
			warm++
		} else {
			warming++
		}
	}
	return warming, warm
}

func newFollower(p *Pool) *follower {
	f := &follower{Pool: p, followed: map[shard.ID]*followed{}}
	f.roles.Store(new(map[shard.ID]Role))
	f.publish()
	return f
}

func (f *follower) states() map[shard.ID]followState { return *f.published.Load() }

func (f *follower) publish() {
	states := make(map[shard.ID]followState, len(f.followed))
	for id, c := range f.followed {
		states[id] = c.state
	}
	f.published.Store(&states)
}

func (f *follower) run(ctx context.Context) {
	defer f.closeReader()
	var roles *map[shard.ID]Role
	for surveyAt := time.Now(); ctx.Err() == nil; {
		woken := f.wake.set(ctx)
		if latest := f.roles.Load(); latest != roles || !time.Now().Before(surveyAt) {
			roles = latest
			f.choose(*roles)
			f.survey(ctx)
			surveyAt = time.Now().Add(surveyEvery)
		}
		f.publish()
		f.Changed()
		f.tellGroup(*roles)
		if len(*roles)+len(f.followed) == 0 {
			<-woken.Done()
			continue
		}
		wait, cancel := context.WithDeadline(woken, surveyAt)
		f.read(wait)
		cancel()
	}
}

// choose makes what is followed agree with the roles. A shard that has been given to this instance is followed until
// its engine takes the copy, which then seldom lacks anything.
func (f *follower) choose(roles map[shard.ID]Role) {
	sources := f.Control.Sources()
	for id, c := range f.followed {
		if roles[id] == 0 && !f.owns(id) || c.copy.holds.Load() != c.holds || c.reading.source.JournalID != sources[id.Source].JournalID {
			f.stop(c, nil)
			delete(f.followed, id)
		}
	}
	for id := range roles {
		source, known := sources[id.Source]
		local := f.copies.of(id)
		if holds := local.holds.Load(); known && f.followed[id] == nil && !local.held.Load() {
			f.followed[id] = &followed{reading: reading{id: id, source: source}, copy: local, holds: holds}
		}
	}
}

// hasRoom leaves a margin, so that other instances' shards do not stop this one from reading its own sources.
func (f *follower) hasRoom() bool {
	free := f.Disk.FreeBytes() // 0 also if it cannot be measured
	return !f.Disk.Low() && (free == 0 || free >= f.Disk.MinBytes+f.Disk.MinBytes/2)
}

// survey learns where the journals end, and starts on the copies that are not being read.
func (f *follower) survey(ctx context.Context) {
	journals := kadm.TopicsSet{}
	for _, c := range f.followed {
		if !f.hasRoom() {
			f.stop(c, errDiskLow)
		} else if time.Now().After(c.retryAt) {
			journals.Add(c.reading.source.Journal)
		}
	}
	if len(journals) == 0 {
		return
	}
	brief, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	askedAt := f.Now()
	ends, err := kadm.NewClient(f.Admin).ListEndOffsets(brief, journals.Topics()...)
	if err != nil && ctx.Err() == nil {
		f.Log.Failed("finding the ends of other instances' journals", err)
	}
	for id, c := range f.followed {
		end, ok := ends.Lookup(c.reading.source.Journal, id.Partition)
		if !ok || end.Err != nil || end.Offset < 0 || time.Now().Before(c.retryAt) || ctx.Err() != nil {
			continue
		}
		c.reading.journalEnd, c.askedAt = end.Offset, askedAt
		f.advance(c, func() error {
			if c.state.reading {
				return nil
			}
			f.closeReader()
			if err := f.openReplica(&c.reading, c.state.damaged); err != nil {
				return err
			}
			c.state, c.whole = followState{reading: true}, c.reading.replica.Next() == end.Offset
			return nil
		})
	}
}

// read applies what arrives before ctx ends. While it is catching up it rests, on two cores for as long as it has
// worked, so that releases on this machine are not late.
func (f *follower) read(ctx context.Context) {
	if f.reader == nil {
		f.openReader()
	}
	if f.reader == nil {
		<-ctx.Done()
		return
	}
	var worked time.Duration
	f.reader.poll(ctx, func(id shard.ID, records []*kgo.Record, fetchErr error) {
		c := f.followed[id]
		if !c.state.reading {
			return
		}
		began, warm := time.Now(), c.state.warm(f.Now())
		f.advance(c, func() error {
			if !f.hasRoom() {
				return errDiskLow
			}
			_, err := c.reading.replica.CatchUp(records, math.MaxInt64)
			c.whole = len(records) > 0 && shard.Foreign(records[len(records)-1])
			return cmp.Or(err, fetchErr)
		})
		if !warm {
			f.countRestored(records)
		}
		if !c.state.warm(f.Now()) {
			worked += time.Since(began)
		}
	})
	sleep.For(ctx, 2*worked/time.Duration(max(runtime.GOMAXPROCS(0), 2)))
}

// advance changes a copy while nothing else can, and then sees whether it has caught up.
func (f *follower) advance(c *followed, change func() error) {
	err := c.copy.borrow(c.holds, func() (err error) {
		if err = change(); err == nil {
			err = f.check(c)
		}
		if c.copy.soundAt = c.state.soundAt; err != nil {
			c.copy.soundAt = time.Time{}
		}
		return err
	})
	if err != nil {
		f.stop(c, err)
	}
}

// check does for a copy that has caught up what taking it would otherwise have to: it compares it with its checkpoint.
func (f *follower) check(c *followed) error {
	r := &c.reading
	if !c.whole || r.replica.Next() < r.journalEnd {
		return nil
	}
	if c.askedAt.Sub(c.state.soundAt).Abs() >= soundFor {
		s, err := shard.Open(r.id, f.Config, r.replica, f.Budget)
		if err != nil {
			return err
		}
		s.Close()
	}
	c.state.soundAt = c.askedAt
	return nil
}

// stop leaves a copy until a later survey.
func (f *follower) stop(c *followed, cause error) {
	if c.state.reading {
		f.closeReader()
	}
	c.state = followState{damaged: c.state.damaged || errors.Is(cause, wheel.ErrCorrupt)}
	switch {
	case cause == nil, errors.Is(cause, errHeld):
	case errors.Is(cause, errSourceChanged):
		f.Control.RefreshSoon()
	case errors.Is(cause, errDiskLow):
		if f.Log.Due("no room to follow") {
			f.Log.Warn("the disk is too full for copies of other instances' shards, so those stay where they are; free some space")
		}
	case c.state.damaged && c.reading.replica != nil && !c.reading.replica.Fresh:
		f.Log.Warn("the copy of another instance's shard is stale or damaged; reading its journal again", "shard", c.reading.id, "error", cause)
	default:
		if c.state.damaged {
			c.retryAt = time.Now().Add(rereadAfter)
		}
		f.Log.Failed("following another instance's shard", fmt.Errorf("%s: %w", c.reading.id, cause))
	}
}

func (f *follower) openReader() {
	var readings []*reading
	for _, c := range f.followed {
		if c.state.reading {
			readings = append(readings, &c.reading)
		}
	}
	if readings == nil {
		return
	}
	var err error
	if f.reader, err = f.readJournals(readings); err != nil {
		f.Log.Failed("following other instances' shards", err)
	}
}

func (f *follower) closeReader() {
	if f.reader != nil {
		f.reader.client.Close()
		f.reader = nil
	}
}

// tellGroup asks for the shards that were waiting for their copies to be warm.
func (f *follower) tellGroup(roles map[shard.ID]Role) {
	journals, behind := map[string]bool{}, false
	for id, c := range f.followed {
		switch {
		case roles[id] != Successor:
		case c.state.warm(f.Now()):
			journals[c.reading.source.Journal] = true
		case c.state.reading:
			behind = true
		}
	}
	if len(journals) == 0 {
		f.warmSince = time.Time{}
		return
	}
	if f.warmSince.IsZero() {
		f.warmSince = time.Now()
	}
	if behind && time.Since(f.warmSince) < gatherFor || time.Since(f.toldAt) < surveyEvery {
		return
	}
	for _, d := range f.drivers {
		d.post(func() {
			for journal := range journals {
				d.engine.Expect(d.Now(), journal)
			}
		})
	}
	f.warmSince, f.toldAt = time.Time{}, time.Now()
	f.group.Rebalance()
}
