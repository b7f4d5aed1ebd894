package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/tarry/tarry/sidecar/internal/shard"
)

// A named message may go only when no cancel that came in time can still reach it, from whichever partition. The engine
// finds that out by surveys, each of which tells how far a source's shards have committed, and then where the source and
// its ids topic end. No clock but its own has a part in it.
//
//	survey 1   the source ends at A
//	survey 2   every shard has committed up to A, so all its claims and operations are sent; the ids topic ends at B
//	survey 3   every shard has committed up to B; it now ends at C
//	survey 4   likewise up to C; it ends at D, and a shard that has read to D has the horizon of survey 1
//
// That allows for a notice's longest way: by the home of a dedupe id and the home of an id to a holder. Each survey starts
// such a series and takes those before it on. In a quiet deployment one is enough.
const (
	relayHops = 2
	// Surveys follow each other at these intervals: while a message is due and waits, while a series is open, and otherwise.
	surveySoon, surveyOpen, surveyQuiet = 10 * time.Millisecond, 50 * time.Millisecond, 250 * time.Millisecond
	// maxOpen bounds the series that wait for a shard which is far behind.
	maxOpen = 16
	// stalledAfter is when such a wait is worth an operator's attention.
	stalledAfter = 5 * time.Second
)

// A watch is the surveys of one source.
type watch struct {
	// As of the last Tick.
	wanting      []*holding
	forMessages  bool
	pressedSince time.Time // zero if nothing is

	answeredAt time.Time
	asked      *asked // nil between surveys

	readings []reading // the series that wait for the source to be read
	readMs   int64     // when the last that no longer does began
	relays   []relay   // those that wait for the ids topic
	behind   shard.ID  // a partition for which the oldest waits
}

// asked is what the engine knew when it asked for a survey.
type asked struct {
	read map[shard.ID]shard.Position
	seqs map[*shard.Shard]uint64
}

type reading struct {
	askedMs int64
	ends    []int64
}

type relay struct {
	startedMs, readMs int64
	seqs              map[*shard.Shard]uint64
	hops              int
	ends              []int64
}

// askForSurveys returns how long it is until it has more to ask.
func (e *Engine) askForSurveys() time.Duration {
	next, nowMs := maxIdle, e.nowMs()
	pressed := map[*watch]bool{}
	for _, w := range e.watches {
		w.wanting, w.forMessages = w.wanting[:0], false
	}
	for _, h := range e.holdings {
		if !h.active() {
			continue
		}
		for need := range h.shard.Needs(nowMs) {
			if need.FromMs > nowMs {
				next = min(next, e.untilMs(need.FromMs))
				continue
			}
			w := e.watches[need.Source]
			if w == nil {
				w = new(watch)
				e.watches[need.Source] = w
			}
			if w.forMessages = w.forMessages || !need.ForNotes; !slices.Contains(w.wanting[max(len(w.wanting)-1, 0):], h) {
				w.wanting = append(w.wanting, h)
			}
			if need.Pressing && h.wakeMs > nowMs {
				pressed[w] = true
			}
		}
	}
	for _, source := range slices.Sorted(maps.Keys(e.watches)) {
		w := e.watches[source]
		if !pressed[w] {
			w.pressedSince = time.Time{}
		} else if w.pressedSince.IsZero() {
			w.pressedSince = e.now
		}
		interval := w.interval(e.now)
		if e.settling != nil {
			interval = surveySettling
		}
		switch left := (deadline{w.answeredAt, w.answeredAt.Add(interval)}).left(e.now); {
		case w.asked != nil:
		case len(w.wanting) == 0 && left == 0:
			delete(e.watches, source)
		case left > 0:
			next = min(next, left)
		default:
			e.survey(source, w)
		}
	}
	return next
}

func (w *watch) interval(now time.Time) time.Duration {
	switch {
	case !w.pressedSince.IsZero():
		return min(max(now.Sub(w.pressedSince)/8, surveySoon), surveyOpen)
	case len(w.readings)+len(w.relays) > 0:
		return surveyOpen
	}
	return surveyQuiet
}

func (e *Engine) survey(name string, w *watch) {
	source, known := e.sources[name]
	w.asked = &asked{read: map[shard.ID]shard.Position{}, seqs: map[*shard.Shard]uint64{}}
	c := Survey{Source: name, AskedMs: e.nowMs()}
	if known {
		c.Ends = append(c.Ends, source.IDs)
	}
	if source.Partitions > 0 {
		c.Ends = append(c.Ends, name)
	}
	own, others := 0, slices.Clone(c.Ends)
	for _, h := range e.holdings {
		if !h.active() || h.id.Source != name && !slices.Contains(w.wanting, h) {
			continue
		}
		if w.asked.seqs[h.shard] = h.shard.CommittedSeq(); !slices.Contains(c.Ends, h.source.IDs) {
			c.Ends = append(c.Ends, h.source.IDs)
		}
		if at, ids, ok := h.shard.Progress(); ok && h.id.Source == name {
			at = e.readForHorizon(NoteOffset{ID: h.id, Position: at, OperationsRead: h.shard.OperationsProgress()})
			w.asked.read[h.id], w.asked.read[h.idsID()], own = at, ids, own+1
		}
	}
	if own < source.JournalPartitions {
		c.Progress = others
	}
	e.do(c)
}

// Surveyed answers a Survey, with ends as for ListedEnds. A partition that read lacks is not known to have been read at all.
func (e *Engine) Surveyed(now time.Time, c Survey, read map[shard.ID]NoteOffset, ends map[string][]int64) {
	e.setTime(now)
	w := e.watches[c.Source]
	before := w.asked
	if w.asked, w.answeredAt = nil, now; w.readMs > c.AskedMs || len(w.readings) > 0 && w.readings[0].askedMs > c.AskedMs {
		w.readings, w.relays, w.readMs = nil, nil, 0 // the clock has been set back
	}
	for id, at := range read {
		if _, own := before.read[id]; !own {
			before.read[id] = e.readForHorizon(at)
		}
	}
	e.sighted(c.Source, ends[c.Source], c.AskedMs)

	source, known := e.sources[c.Source]
	sourceEnds, idsEnds := ends[c.Source], ends[source.IDs]
	if len(sourceEnds) < source.Partitions {
		sourceEnds = []int64{-1}
	}
	w.readings = appendOpen(w.readings, reading{c.AskedMs, sourceEnds})
	// A home that has never read its ids partition may have a journal still to upgrade.
	for partition := range int32(source.Homes) {
		if w.behind = (shard.ID{Source: source.IDs, Partition: partition}); before.read[w.behind].Topic != source.IDsID {
			return
		}
	}
	if known && len(idsEnds) < source.JournalPartitions {
		return
	}

	for i, r := range slices.Backward(w.readings) {
		behind, reached := before.reached(c.Source, source.ID, r.ends)
		if w.behind = behind; reached {
			w.readMs, w.readings = r.askedMs, slices.Delete(w.readings, 0, i+1)
			break
		}
	}
	w.relays = appendOpen(w.relays, relay{c.AskedMs, w.readMs, before.seqs, relayHops, idsEnds})
	for i := len(w.relays) - 1; i >= 0; i-- {
		r := &w.relays[i]
		behind, reached := before.reached(source.IDs, source.IDsID, r.ends)
		switch {
		case !reached && c.AskedMs-r.startedMs > stalledAfter.Milliseconds():
			w.behind = behind
		case !reached:
		case r.hops > 1 && !slices.Equal(r.ends, idsEnds):
			r.hops, r.ends = r.hops-1, idsEnds
		default:
			e.giveHorizons(c.Source, *r, ends)
			w.relays, i = slices.Delete(w.relays, 0, i+1), 0
		}
	}
}

// reached reports whether a topic had been read to those ends, and otherwise names a partition that had not.
func (a *asked) reached(topic string, id shard.TopicID, ends []int64) (shard.ID, bool) {
	for partition, end := range ends {
		at := shard.ID{Source: topic, Partition: int32(partition)}
		if got := a.read[at]; end < 0 || end > 0 && (got.Topic != id || got.Offset < end) {
			return at, false
		}
	}
	return shard.ID{}, true
}

func appendOpen[T any](open []T, latest T) []T {
	return append(open[:min(len(open), maxOpen-1)], latest)
}

func (e *Engine) giveHorizons(source string, r relay, ends map[string][]int64) {
	for _, h := range e.holdings {
		if seq, asked := r.seqs[h.shard]; asked && int(h.id.Partition) < len(ends[h.source.IDs]) && ends[h.source.IDs][h.id.Partition] >= 0 {
			h.shard.Approach(shard.Horizon{Source: source, AskedMs: r.readMs, Seq: seq, End: ends[h.source.IDs][h.id.Partition]})
			e.readSource(h)
			e.look(h)
		}
	}
	e.waiting.lookAt, e.waiting.restUntil = deadline{}, deadline{}
}

// A Stall is a source whose named messages, leases or replies have long been waiting for its horizon.
type Stall struct {
	Source string
	// Behind is a partition of it or of its ids topic that has not been read far enough.
	Behind shard.ID
	ForMs  int64
}

// Stalled has them in no order.
func (e *Engine) Stalled(now time.Time) (stalls []Stall) {
	for source, w := range e.watches {
		sinceMs := now.UnixMilli()
		if len(w.readings) > 0 {
			sinceMs = w.readings[0].askedMs
		}
		if len(w.relays) > 0 {
			sinceMs = min(sinceMs, w.relays[0].startedMs)
		}
		waiting := w.forMessages || !w.pressedSince.IsZero()
		if forMs := now.UnixMilli() - sinceMs; waiting && forMs > stalledAfter.Milliseconds() && w.behind.Source != "" {
			stalls = append(stalls, Stall{source, w.behind, forMs})
		}
	}
	return stalls
}
