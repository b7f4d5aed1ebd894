package shard

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tarry/tarry/wheel"
)

const (
	// inTimeMs is how long before a due time a cancel or ack must reach Kafka to be sure to win.
	inTimeMs = 1000
	// pressedForMs is how long a horizon is kept up after a named message came that was due at once, as more will.
	pressedForMs = 10_000
	longAgo      = math.MinInt64 / 2
)

// A named message or note waits in the wheel for one of these.
const (
	guardSource    = "s" // the horizon of the shard's source
	guardForeign   = "f" // and that of the source whose name follows, in which its id is known
	guardHome      = "h" // no cancel can name it, so only a home's objection
	guardNotes     = "n" // the horizons of the source and of the inbox, from which retries claim their ids
	guardQuestions = "q" // the same, and someone is waiting
)

func (s *Shard) guardOf(name string, t tag) string {
	_, series, _ := strings.Cut(name, " ")
	switch kind := name[:1]; {
	case kind == repeatPrefix, kind == schedulePrefix, kind == occurrencePrefix && strings.HasPrefix(series, schedulePrefix):
		return guardHome
	case t.away && t.peer.Source != s.id.Source:
		return guardForeign + t.peer.Source
	}
	return guardSource
}

// A Horizon keeps timers from outrunning the records that withdraw them, on whichever partition those lie.
type Horizon struct {
	Source string
	// All that the source had at AskedMs has had its effect, if that is not 0. So have the claims that this shard had
	// committed when CommittedSeq gave Seq.
	AskedMs int64
	Seq     uint64
	// That is so for this shard once it has read its ids partition to End.
	End int64
}

// A horizon is the latest Horizon of a source that the shard has reached.
type horizon struct {
	askedMs int64
	seq     uint64
}

func (h horizon) and(other horizon) horizon {
	return horizon{min(h.askedMs, other.askedMs), min(h.seq, other.seq)}
}

func (s *Shard) horizonOf(source string) horizon {
	if h, ok := s.horizons[source]; ok {
		return h
	}
	return horizon{askedMs: longAgo}
}

// CommittedSeq is for a Horizon. It is 0 until the shard has sent what it has claimed.
func (s *Shard) CommittedSeq() uint64 { return s.notified.Wheel.NextSeq }

// Approach gives the shard a horizon to reach.
func (s *Shard) Approach(h Horizon) {
	const most = 64 // behind a backlog, the nearest and the latest will do
	if len(s.ahead) >= most {
		s.ahead = slices.Delete(s.ahead, most/2, most/2+1)
	}
	s.ahead, s.upgrading = append(s.ahead, h), s.upgrading && h.Source != s.id.Source
	s.reachHorizons()
}

func (s *Shard) reachHorizons() {
	before := len(s.ahead)
	s.ahead = slices.DeleteFunc(s.ahead, func(h Horizon) bool {
		if h.End > s.IDsOffset() {
			return false
		}
		reached := s.horizonOf(h.Source)
		if reached.seq = max(reached.seq, h.Seq); h.AskedMs != 0 {
			reached.askedMs = max(reached.askedMs, h.AskedMs)
		}
		s.horizons[h.Source] = reached
		return true
	})
	if len(s.ahead) < before {
		s.allow(wheel.Never)
	}
}

// checkClock forgets what was learnt by a clock that has since been set back.
func (s *Shard) checkClock(nowMs int64) {
	s.ahead = slices.DeleteFunc(s.ahead, func(h Horizon) bool { return h.AskedMs > nowMs })
	for source, h := range s.horizons {
		if h.askedMs > nowMs {
			s.horizons[source] = horizon{longAgo, h.seq}
		}
	}
}

// allow tells the wheel what may go. With a time, that is for the tracks of pauses, rates and gates: there a message is due when it is let through.
func (s *Shard) allow(throughMs int64) {
	allow := func(guard string, h horizon) {
		switch dueMs := h.askedMs + inTimeMs; {
		case throughMs == wheel.Never:
			s.wheel.Allow(guard, dueMs, h.seq)
		case throughMs <= dueMs:
			s.wheel.Allow(guard, wheel.Never, h.seq)
		default:
			s.wheel.Allow(guard, math.MinInt64, h.seq)
		}
	}
	own := s.horizonOf(s.id.Source)
	allow(guardSource, own)
	for source, h := range s.horizons {
		allow(guardForeign+source, own.and(h))
	}
	notes := own.and(s.horizonOf(s.inbox))
	if s.removed { // its messages are not read, so notes stay for them and no answer waits for them
		notes.askedMs = s.horizonOf(s.inbox).askedMs
	} else {
		s.wheel.Allow(guardNotes, notes.askedMs, notes.seq)
	}
	s.wheel.Allow(guardQuestions, notes.askedMs, notes.seq)
	s.wheel.Allow(guardHome, wheel.Never, own.seq)
}

// A Need is a shard's for the horizon of a source.
type Need struct {
	Source string
	// FromMs is when it must begin to move.
	FromMs int64
	// Pressing says that a message or a reply is due, and waits for it.
	Pressing bool
	ForNotes bool

	keptUp bool // nothing waits for it yet
}

// Needs yields them, some more than once.
func (s *Shard) Needs(nowMs int64) iter.Seq[Need] {
	return func(yield func(Need) bool) {
		s.checkClock(nowMs)
		more := true
		if sinceMs := nowMs - s.pressedMs; s.upgrading || sinceMs >= 0 && sinceMs < pressedForMs {
			more = yield(Need{s.id.Source, nowMs, s.upgrading, !s.upgrading, true})
		}
		for guard, firstMs := range s.wheel.Guards() {
			if guard == guardNotes && s.removed {
				continue
			}
			sources, leadMs := [2]string{s.id.Source}, int64(inTimeMs)
			if guard == "" {
				continue
			}
			switch guard[:1] {
			case guardForeign:
				sources[1] = guard[1:]
			case guardNotes, guardQuestions:
				sources[1], leadMs = s.inbox, 0
			}
			for _, source := range sources {
				h := s.horizonOf(source)
				unconfirmed := h.seq < s.unconfirmedSeq
				if source == "" || guard == guardHome && !unconfirmed {
					continue
				}
				behind := unconfirmed || h.askedMs+leadMs < firstMs && guard != guardHome
				pressing := behind && firstMs <= nowMs+1 && (firstMs != math.MinInt64 || unconfirmed) && guard != guardNotes
				more = more && yield(Need{source, max(firstMs, longAgo) - leadMs, pressing, leadMs == 0, false})
			}
		}
	}
}

// NextHorizonMs is for the test clock. It names a source whose horizon is needed by atMs and is older than that. Otherwise it
// gives a time at which the horizon should next be found, soon enough for messages that are due together to leave together.
func (s *Shard) NextHorizonMs(atMs, nowMs int64) (nextMs int64, behind string) {
	nextMs = wheel.Never
	for need := range s.Needs(nowMs) {
		switch h := s.horizonOf(need.Source); {
		case need.keptUp:
		case need.FromMs > atMs && need.ForNotes:
			nextMs = min(nextMs, need.FromMs)
		case need.FromMs > atMs:
			nextMs = min(nextMs, need.FromMs+inTimeMs/2)
		case h.askedMs < atMs || h.seq < s.unconfirmedSeq:
			behind = need.Source
		}
	}
	return nextMs, behind
}
