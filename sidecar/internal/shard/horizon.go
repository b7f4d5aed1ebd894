package shard

import (
	"math"

	"github.com/tarry/tarry/wheel"
)

const (
	// inTimeMs is how long before a due time a cancel or ack must reach the partition to be sure to win.
	inTimeMs = 1000
	// The source's end is asked for again this long before the horizon is reached, so that no release waits.
	probeLeadMs = 300
	// probeEarlyMs is the same for a due time that comes after a quiet spell.
	probeEarlyMs = 20
)

// A horizon keeps timers from outrunning the records that withdraw them. A named message is released only
// once the source has been read to where it ended at about the message's due time.
type horizon struct {
	// unread is the offset of the first source record that has not been ingested.
	unread int64
	// ms is the due time up to which named messages may go. With no source to read, it is wheel.Never.
	ms int64

	// The source ended at end when it was asked, at askedMs.
	waiting      bool
	end, askedMs int64
}

func (h *horizon) readTo(offset int64) {
	if h.unread = offset; h.waiting && offset >= h.end {
		h.waiting, h.ms = false, h.askedMs+inTimeMs
	}
}

// check forgets what was learnt by a clock that has since been set back.
func (h *horizon) check(nowMs int64) {
	if h.ms != wheel.Never && h.ms > nowMs+inTimeMs {
		h.ms = math.MinInt64 / 2
	}
}

// ProbeMs is when the shard wants to be told where its source ends, or wheel.Never.
func (s *Shard) ProbeMs() int64 {
	h := &s.horizon
	first := s.wheel.FirstDueMs()
	if s.HasWaiting() {
		first = 0 // they may leave at any moment
	}
	if s.claimed && s.wheel.HasNames() && !h.waiting && max(first, h.ms) != wheel.Never {
		return max(first-probeEarlyMs, h.ms-probeLeadMs)
	}
	return wheel.Never
}

// SourceEnds gives the source's high watermark, and the time from just before it was asked for.
func (s *Shard) SourceEnds(offset, askedMs int64) {
	h := &s.horizon
	h.waiting, h.end, h.askedMs = true, offset, askedMs
	h.readTo(h.unread)
}
