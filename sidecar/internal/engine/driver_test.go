package engine_test

import (
	"errors"
	"slices"
	"time"

	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/targets"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

// A driver carries out an engine's commands, in moves so small that anything can happen between two of them.
type driver struct {
	*instance
	engine *engine.Engine
	dead   bool
	heard  [partitions]bool
	owned  map[shard.ID]bool

	fetching [partitions]bool
	next     [partitions]int64 // in the source
	shards   [partitions]*shard.Shard
	tasks    []task
	applies  []engine.Apply
	producer

	// planned describes the last step. No other is planned between it and its Commit.
	planned   planning
	idleSteps int // in a row, at one time, that came to nothing
}

// A planning is what held when a step was planned.
type planning struct {
	clockMs int64
	readTo  [partitions]int64
	paused  map[string]bool
}

// A task goes on beside the engine, from a time on, until it reports that it is done.
type task struct {
	fromMs int64
	move   func() (done bool)
}

func shardID(p int) shard.ID { return shard.ID{Source: source, Partition: int32(p)} }

// move reports whether there may be more to do at this time.
func (d *driver) move() (busy bool) {
	d.engine.SetTopology(d.topology, d.paused)
	for _, part := range [...]func() bool{d.moveTasks, d.moveProducer, d.apply, d.fetch} {
		if busy = part() || busy; d.dead {
			return false
		}
		d.execute()
	}
	now := d.now()
	if d.bug == roundsDown {
		now = now.Add(63 * time.Millisecond) // as if due times were cut down to a slot of the second layer
	}
	if d.engine.Tick(now); d.engine.UntilStep(now) <= 0 {
		d.execute()
		d.step(now)
		busy = true
	}
	return d.execute() || busy
}

func (d *driver) step(now time.Time) {
	if d.idleSteps++; d.planned.clockMs != d.clockMs() {
		d.idleSteps = 0
	} else if d.idleSteps == maxCalmMoves/2 {
		d.violate("the engine spins: it keeps asking for steps that do nothing")
	}
	d.planned = planning{d.clockMs(), d.next, d.paused}
	if d.engine.Step(now); d.commit != nil {
		d.commit.followed = true
		d.count("steps planned during a commit")
	}
	if len(d.applies) > 0 {
		d.count("steps planned ahead of the disk")
	}
	for p, s := range d.shards {
		if d.fetching[p] && s.HasWaiting() {
			d.waitedMs[p] = d.latestClockMs
		}
	}
}

func (d *driver) execute() (any bool) {
	for _, command := range d.engine.Commands() {
		switch c := command.(type) {
		case engine.Take:
			for _, t := range c {
				d.take(t)
			}
		case engine.Leave:
		case engine.Dropped:
			d.dropped(c.Err)
		case engine.Fetch:
			d.fetching[c.ID.Partition], d.next[c.ID.Partition] = true, c.Offset
		case engine.StopFetching:
			d.fetching[c.ID.Partition], d.next[c.ID.Partition] = false, 0
		case engine.Commit:
			d.begin(c)
		case engine.Count:
			if slices.ContainsFunc(c.Plans, func(p *shard.Plan) bool { return p.Work.Cascaded > 0 }) {
				d.count("cascades")
			}
			continue
		case engine.Apply:
			d.applies = append(d.applies, c)
		case engine.LookUp:
			d.lookUp(c)
		case engine.Measure:
			d.measure(c)
		case engine.ListEnds:
			d.listEnds(c)
		case engine.AskReaders:
			d.askReaders(c)
		case engine.NoteOffset:
			d.ask(func(ok bool) func() {
				if ok {
					d.groupOffsets[c.ID.Partition] = c
				}
				return func() {}
			}, false)
		case engine.Distrust:
			d.distrusted = true
			d.count("sources distrusted")
		default:
			d.violate("unexpected command %T", c)
		}
		any = true
	}
	return any
}

func (d *driver) dropped(err error) {
	switch {
	case errors.Is(err, wheel.ErrCorrupt):
		d.count("copies found stale or damaged")
	case !errors.Is(err, engine.ErrStepFailed) && !errors.Is(err, errCrash):
		d.violate("unexpected error: %v", err)
	}
}

func (d *driver) moveTasks() (busy bool) {
	for i := 0; i < len(d.tasks) && !d.dead; i++ {
		if t := d.tasks[i]; t.fromMs <= d.nowMs && !d.chance(4) {
			if busy = true; t.move() {
				d.tasks, i = slices.Delete(d.tasks, i, i+1), i-1
			}
		}
	}
	return busy
}

// ask puts a question to Kafka, which may fail. The answer is out of date by the time that the engine has it.
func (d *driver) ask(question func(ok bool) (answer func()), mayFail bool) {
	answer, atMs := question(!mayFail || !d.chance(12)), d.nowMs
	if d.chance(10) {
		atMs += d.rng.Int64N(1500)
	}
	d.tasks = append(d.tasks, task{atMs, func() bool {
		answer()
		return true
	}})
}

func (d *driver) lookUp(c engine.LookUp) {
	if slices.Contains(c.Topics, d.silentTopic) {
		d.tasks = append(d.tasks, task{d.nowMs + 100, func() bool {
			d.lookUp(c)
			return true
		}})
		return
	}
	d.ask(func(ok bool) func() {
		infos := map[string]topics.Info{}
		for _, name := range c.Topics {
			if ok {
				infos[name] = d.describe(name)
			} else {
				d.count("lookups failed")
			}
		}
		return func() { d.engine.LookedUp(d.now(), c, infos) }
	}, true)
}

func (d *driver) measure(c engine.Measure) {
	d.ask(func(ok bool) func() {
		var r *targets.Reading
		if ok && !d.unmeasurable {
			r = &targets.Reading{AtLeast: d.boundedEnd - d.boundedRead, AtMost: d.boundedEnd - d.boundedRead}
			r.Ends = map[targets.Partition]int64{{Topic: bounded}: d.boundedEnd}
		}
		return func() { d.engine.Measured(d.now(), c, r) }
	}, true)
}

func (d *driver) listEnds(c engine.ListEnds) {
	d.ask(func(ok bool) func() {
		ends := map[shard.ID]int64{}
		for p := 0; p < partitions && ok; p++ {
			ends[shardID(p)] = int64(len(d.sources[p]))
		}
		return func() { d.engine.ListedEnds(d.now(), c, ends) }
	}, true)
}

func (d *driver) askReaders(c engine.AskReaders) {
	d.ask(func(ok bool) func() {
		var ends, read map[int32]int64
		if ok {
			read = map[int32]int64{}
			for p, noted := range d.groupOffsets {
				read[int32(p)] = max(noted.Offset, 0)
			}
		}
		if c.WithEnds && !d.chance(12) {
			ends = map[int32]int64{}
			for p, records := range d.sources {
				ends[int32(p)] = int64(len(records))
			}
		}
		return func() { d.engine.Readers(d.now(), c, ends, read) }
	}, true)
}

func (d *driver) take(t engine.Taking) {
	p := t.ID.Partition
	j, noted := d.journals[p], d.groupOffsets[p]
	end := j.end
	log := shard.SourceLog{Topic: sourceID, End: int64(len(d.sources[p])), AskedMs: d.clockMs(), Unread: noted.Offset, UnreadSinceMs: noted.UnreadSinceMs}
	var replica *shard.Replica
	d.tasks = append(d.tasks, task{move: func() bool {
		r := engine.Restoration{ID: t.ID, Log: log}
		done := false
		if replica == nil {
			replica, r.Err = shard.OpenReplica(d.disks[p], shard.Position{Topic: journalID, Offset: end}, t.Distrust)
			done = r.Err == nil && replica.Next() == end
		}
		if r.Err == nil && !done {
			if done, r.Err = replica.CatchUp(j.fetch(replica.Next(), 1+d.rng.IntN(200)), end); r.Err == nil && !done {
				return false
			}
		}
		if r.Err == nil {
			r.Shard, r.Err = shard.Open(t.ID, d.cfg, replica, d.budget)
		}
		if !d.dies(r.Err) {
			d.shards[p] = r.Shard
			d.engine.Restored(d.now(), r)
		}
		return true
	}})
}

// dies decides whether a write that stopped halfway was the end of the process, or only an error.
func (d *driver) dies(err error) bool {
	if errors.Is(err, errCrash) && d.chance(2) {
		d.count("crashes while writing")
		d.crash()
	}
	return d.dead
}

func (d *driver) apply() (busy bool) {
	if len(d.applies) == 0 || d.chance(2) {
		return false
	}
	errs := map[shard.ID]error{}
	for _, plan := range d.applies[0].Plans {
		if d.unwritten[plan] {
			continue
		}
		if errs[plan.Shard] = plan.Apply(); d.dies(errs[plan.Shard]) {
			return false
		}
	}
	d.applies = d.applies[1:]
	d.engine.Applied(d.now(), errs)
	return true
}

func (d *driver) fetch() (busy bool) {
	for p, records := range d.sources {
		from := d.next[p]
		if !d.fetching[p] || from == int64(len(records)) || d.engine.Full() || d.chance(3) {
			continue
		}
		d.next[p], busy = min(from+int64(1+d.rng.IntN(20)), int64(len(records))), true
		d.engine.Read(d.now(), engine.Fetched{ID: shardID(p), Records: records[from:d.next[p]], Distrusted: d.distrusted})
		d.execute()
	}
	return busy
}
