package shard

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/wheel"
)

// A due message that its target cannot take is written once, to a track of the wheel, and lies there in order until
// the target can or missing_target_wait is up. Later messages for that target go behind it. The track is named for
// what it waits for, after a character that starts no queue's name. A message meets these in this order:
const (
	forQueue     = "~" // a queue that is gone
	forName      = "?" // a topic, or a queue of its name to be declared
	forTopic     = ">" // a topic whose name a queue already has
	forPartition = "/" // the topic, a slash, and the number in base 36, so that the longest name fits
	forLength    = "#" // the length of a queue with a max_length
	forNotices   = "@" // a partition of an ids topic, named likewise
	forBulk      = "!" // the end of the Bulk that has moved them
	forHistory   = "%" // the history topic
	forGate      = "+" // the way to a queue's gate, or earlier messages for it

	blockedKinds = forQueue + forName + forTopic + forPartition + forLength + forNotices + forBulk + forGate + forHistory
)

const (
	// maxBlockedTracks bounds a shard's memory under a flood of misspelt targets. Beyond it a message is parked
	// for a growing time instead, and so written again at each look.
	maxBlockedTracks = 1024
	minRecheckMs     = 500
	maxRecheckMs     = 60_000
)

// AnyPartition asks Targets about a topic as a whole.
const AnyPartition = -1

func isBlocked(track string) bool { return strings.Contains(blockedKinds, track[:1]) }

func partitionTrack(topic string, partition int32) string {
	return forPartition + topic + "/" + strconv.FormatInt(int64(partition), 36)
}

// topicOf returns what a track for a topic or partition waits for.
func topicOf(track string) (topic string, partition int32) {
	topic, number, ok := strings.Cut(track[1:], "/")
	if n, err := strconv.ParseInt(number, 36, 32); ok && err == nil {
		return topic, int32(n)
	}
	return topic, AnyPartition
}

// leavesUntilMs says which messages may leave a blocked track now: those that lie there at or before the time returned.
func (s *Shard) leavesUntilMs(track string, step *Step) int64 {
	if track[:1] == forQueue {
		return s.leavesForQueueUntilMs(track[1:], step)
	} else if track == forHistory {
		return s.historyLeavesUntilMs(step)
	} else if track[:1] == forGate {
		return s.leavesForGateUntilMs(track, step)
	} else if track == forBulk && s.Sweeping() && s.bulk.moves() {
		return math.MinInt64
	} else if track == forBulk {
		return step.NowMs
	}
	if track[:1] == forLength {
		if q := step.Router.Queue(track[1:]); q != nil && q.MaxLength != nil {
			return min(step.Backlogs.KnownUntilMs(q), step.NowMs)
		}
		return step.NowMs
	}
	topic, partition := topicOf(track)
	if track[:1] == forNotices {
		if step.takesNotices(topic, partition) || s.hasGone(topic, step) {
			return step.NowMs
		}
		return math.MinInt64
	}
	verdict, missingSinceMs := step.Targets.Ready(topic, partition)
	switch limitMs := step.NowMs - s.cfg.MissingTargetWait.Milliseconds(); {
	case verdict == Go, track[:1] == forName && meansQueue(step.Router, topic):
		return step.NowMs
	case verdict == Missing && missingSinceMs <= limitMs && topic != s.cfg.DLQTopic():
		return limitMs
	}
	return math.MinInt64
}

// Unblocked reports whether a step would take any message that waits for its target. Those do not count in WakeMs.
func (s *Shard) Unblocked(step *Step) (any bool) {
	for track := range s.wheel.Tracks() {
		if isBlocked(track) && s.leavesUntilMs(track, step) >= s.wheel.TrackDueMs(track) {
			any = true // the others are asked about too, which keeps their targets looked at
		}
	}
	return any
}

// GivesUpMs is when missing_target_wait is next up for a message that waits for its target, or wheel.Never.
func (s *Shard) GivesUpMs(nowMs int64) int64 {
	nextMs := int64(wheel.Never)
	for track := range s.wheel.Tracks() {
		waitMs := s.cfg.MissingTargetWait.Milliseconds()
		if sinceMs := s.wheel.TrackDueMs(track); isBlocked(track) && sinceMs > nowMs-waitMs && sinceMs <= nowMs {
			nextMs = min(nextMs, sinceMs+waitMs)
		}
	}
	return nextMs
}

// releaseBlocked goes before the step's other releases, which would otherwise join the tracks that it empties.
func (r *releaser) releaseBlocked() (err error) {
	for track := range r.wheel.Tracks() {
		if !isBlocked(track) || track == forBulk && r.moving || track[:1] == forGate {
			continue
		}
		untilMs := r.leavesUntilMs(track, &r.step)
		may := func(uint8) bool { return r.hasRoom() && r.leavesUntilMs(track, &r.step) >= untilMs }
		if r.from = strings.TrimPrefix(track, forBulk); untilMs != math.MinInt64 && err == nil {
			err = r.wheel.ReleaseTrackUntil(track, untilMs, wheel.Never, may, r.take)
		}
		if r.wheel.HasTrack(track) {
			r.noteBlocked(track)
		}
	}
	r.from = ""
	return err
}

func (r *releaser) noteBlocked(track string) {
	if r.blocked == nil {
		r.blocked = map[string]bool{}
	}
	r.blocked[track] = true
}

// behind parks m in the first of these tracks that holds earlier messages. One that comes from a track is ahead of
// those there, and in the tracks that it met before.
func (r *releaser) behind(m *message, tracks ...string) bool {
	order := func(track string) int {
		return strings.Index(blockedKinds, strings.Replace(track[:1], forTopic, forName, 1))
	}
	i := slices.IndexFunc(tracks, func(track string) bool {
		return r.blocked[track] && (r.from == "" || order(track) > order(r.from))
	})
	if i >= 0 {
		r.block(m, tracks[i])
	}
	return i >= 0
}

// block places m by its due time, which keeps the order whatever the clocks of the shard's owners say.
func (r *releaser) block(m *message, track string) { r.blockAt(m, track, m.dueMs) }

// blockAt places m no later than when it began to wait, so that it is looked at by the time that its wait is up.
func (r *releaser) blockAt(m *message, track string, atMs int64) {
	nowMs := r.step.NowMs
	if m.waitingSinceMs == 0 || m.waitingSinceMs > nowMs {
		m.waitingSinceMs = nowMs
	}
	if !r.blocked[track] && len(r.blocked) >= maxBlockedTracks {
		// At the lowest priority, or a large backlog of them would starve all below it.
		r.park(m, nowMs+min(max((nowMs-m.waitingSinceMs)/4, minRecheckMs), maxRecheckMs), 0)
		r.deferred[len(r.deferred)-1].Track = r.windowTrack(windowTarget{kind: ofBlocked}, m.waitingSinceMs)
		return
	}
	r.park(m, min(atMs, m.waitingSinceMs), m.priority)
	r.deferred[len(r.deferred)-1].Track = track
	r.noteBlocked(track)
}

// turnedAway deals with a message for which Place has not said Go.
func (r *releaser) turnedAway(m *message, q *router.Queue, topic string, partition int32, verdict Verdict, why string) {
	// What is for the deployment's dead letters has nowhere further to go, and waits as long as it takes.
	switch lastResort := m.death != "" && topic == r.cfg.DLQTopic(); {
	case verdict == Never && lastResort: // its topic as a whole may be in order, so no track would hold it
		r.park(m, r.step.NowMs+maxRecheckMs/4, 0)
		return
	case verdict == Never:
		r.stuck(*m, q, dlq.Undeliverable, why)
		return
	case verdict == Missing && !lastResort:
		_, sinceMs := r.step.Targets.Ready(topic, AnyPartition)
		if m.waitingSinceMs == 0 {
			sinceMs = r.step.NowMs
		}
		if wait := r.cfg.MissingTargetWait; max(sinceMs, m.waitingSinceMs)+wait.Milliseconds() <= r.step.NowMs {
			r.stuck(*m, q, dlq.Undeliverable, fmt.Sprintf("%s (waited %s)", why, header.FormatDuration(wait)))
			return
		} else if r.from != "" && partition == AnyPartition && r.from[1:] == topic {
			// It began to wait after it was due. Placed by that, it is not looked at again until its wait is up.
			r.blockAt(m, r.topicTrack(topic), wheel.Never)
			return
		}
	}
	if partition != AnyPartition {
		r.block(m, partitionTrack(topic, partition))
	} else {
		r.block(m, r.topicTrack(topic))
	}
}

func (r *releaser) topicTrack(topic string) string {
	if !meansQueue(r.step.Router, topic) {
		return forName + topic
	}
	return forTopic + topic
}
