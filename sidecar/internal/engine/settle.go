package engine

import (
	"fmt"
	"time"

	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

// The test clock may jump only while the engine has nothing to do, and only as far as its next work. While the engine
// settles it gathers nothing for a larger step, and rests neither between steps nor between surveys.

const (
	surveySettling = time.Millisecond
	// rateJump is less than the burst that a rate allows behind a backlog, so a jump costs none of the rate.
	rateJump = 100 * time.Millisecond
)

// settling is what the engine has been asked to finish.
type settling struct {
	atMs int64
	ends map[string][]int64

	askedUnread bool
	// Since all else was last found done, a step has been planned; and the last had nothing to commit.
	stepped, inVain bool
}

// Settle has the engine hurry to read the sources and ids topics to these ends, and to commit what is due now, until
// StopSettling.
func (e *Engine) Settle(now time.Time, ends map[string][]int64) {
	e.setTime(now)
	e.settling = &settling{atMs: e.nowMs(), ends: ends}
}

// StopSettling ends that.
func (e *Engine) StopSettling() { e.settling = nil }

// InStep reports whether a step has been planned and has not ended.
func (e *Engine) InStep() bool { return len(e.steps) > 0 }

// Finishing says that nothing should be read for now, or records that keep arriving would keep the engine from settling.
func (e *Engine) Finishing() bool { return e.settling != nil && (e.InStep() || !e.ready) }

func (e *Engine) hurry() {
	if e.waiting.lookAt, e.waiting.restUntil = (deadline{}), (deadline{}); e.parkAt.isSet() {
		e.parkAt = e.after(0)
	}
}

// Unsettled says what the engine has yet to wait for, or else for how long it has no work. What waits for something other than
// the time is not work. It follows Settle and Tick, and may give commands.
func (e *Engine) Unsettled() (idle time.Duration, cause string) {
	s := e.settling
	if e.Finishing() {
		return 0, "a transaction to commit"
	}
	if cause = e.unknown(); cause != "" {
		s.stepped, s.inVain = false, false
		return 0, cause
	}
	nowMs, nextMs := e.nowMs(), int64(wheel.Never)
	for _, h := range e.holdings {
		surveyMs, behind := h.shard.NextHorizonMs(s.atMs, nowMs)
		if behind != "" {
			s.stepped, s.inVain = false, false
			return 0, fmt.Sprintf("all of %s to be read, where a cancel or an ack may lie", behind)
		}
		leaves := h.mayLeave
		for _, wait := range h.waits {
			if until := e.Pacer.Until(wait.Queue); until != pace.Never && wait.Queue != nil && wait.Queue.Rate > 0 {
				nextMs = min(nextMs, nowMs+max(until, rateJump).Milliseconds()+1)
				leaves = leaves && (until > 0 || !s.stepped) // a high rate always has room for more
			}
		}
		if h.wakeMs <= s.atMs || leaves && !s.inVain {
			return 0, fmt.Sprintf("the due messages of %s to be released", h.id)
		}
		nextMs = min(nextMs, h.wakeMs, surveyMs, h.shard.GivesUpMs(nowMs))
	}
	const longestMs = int64(pace.Never / time.Millisecond)
	return time.Duration(min(max(nextMs-nowMs, 0), longestMs)) * time.Millisecond, ""
}

// unknown says what is yet to be read or asked.
func (e *Engine) unknown() string {
	for name, source := range e.sources {
		for partition := range int32(source.JournalPartitions) {
			if h := e.holding(shard.ID{Source: name, Partition: partition}); h == nil || !h.active() {
				return fmt.Sprintf("shard %s/%d, which this instance does not have", name, partition)
			}
		}
	}
	for _, h := range e.holdings {
		if !h.active() {
			return fmt.Sprintf("shard %s to be taken", h.id)
		}
		source, ids, ok := h.shard.Progress()
		for _, read := range [...]struct {
			shard.ID
			offset int64
		}{{h.id, source.Offset}, {h.idsID(), ids.Offset}} {
			if ends := e.settling.ends[read.Source]; int(read.Partition) < len(ends) && (!ok || read.offset < ends[read.Partition]) {
				return fmt.Sprintf("partition %d of %s to be read; an open transaction or a full disk would prevent that", read.Partition, read.Source)
			}
		}
		if h.shard.Unparked() {
			return "what has been read to be committed"
		}
	}
	if e.catalog.Asking() || e.Lengths.Measuring(e.now) {
		return "the broker to tell about a topic or a queue's length"
	}
	// An answer that was on its way may be from before a consumer's commit.
	if s := e.settling; len(e.unread.asking) == 0 && !s.askedUnread {
		s.askedUnread, e.unread.askAt = true, deadline{}
		e.askForUnread()
	}
	if len(e.unread.asking) > 0 {
		return "the broker to tell how far a gated queue's consumers have read"
	}
	return ""
}
