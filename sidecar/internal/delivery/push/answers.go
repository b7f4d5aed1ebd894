package push

import (
	"slices"
	"time"
)

const (
	// pauseAfter different messages refused in a row pause a URL.
	pauseAfter = 4
	// sameTime is how soon after a refusal another message must be sent, for its passing to show that the URL was up.
	sameTime = 500 * time.Millisecond
	// A refused message that has not been sent to the URL for doubtFor has gone elsewhere.
	doubtFor = time.Minute

	maxPasses  = 64
	maxRefused = 4096
)

// A request is one POST of a message.
type request struct {
	message            string // the same on each of its attempts
	sentAt, answeredAt time.Time
	wait               time.Duration // that the answer asked for
}

// answers tells a URL that is unavailable from a message that it will not take. Both are refused, with a 429, 502,
// 503 or 504, so only what becomes of other messages can show which it is. In doubt it is the URL, since a message
// that waits too long is better than a dead letter that need not be one.
//
// A pass speaks only against the refusals that were sent before it: an application that is shutting down still
// finishes the requests that it has.
type answers struct {
	passes   []time.Time // when the latest were sent
	refusals map[string]*refusal

	// streak has the messages that have been refused in doubt since the last pass, up to pauseAfter.
	streak   []string
	streakAt time.Time
	probeAt  time.Time // when a paused URL may have its next request
}

// A refusal is what is known of a message that has been refused.
type refusal struct {
	firstSentAt, lastAt time.Time
	blamed              bool
}

func (a *answers) paused() bool { return len(a.streak) >= pauseAfter }

// pass notes that the application took a message, or rejected it.
func (a *answers) pass(r request) {
	a.passes = append(a.passes[max(len(a.passes)+1-maxPasses, 0):], r.sentAt)
	a.streak = nil
	delete(a.refusals, r.message)
}

// refuse reports whether the message is known to be at fault. That is so once it has been blamed, or when it is
// refused again although as many messages have passed meanwhile as are in doubt.
func (a *answers) refuse(r request) (blamed bool) {
	known, again := a.refusals[r.message]
	if !again {
		if a.refusals == nil || len(a.refusals) >= maxRefused {
			a.refusals = map[string]*refusal{}
		}
		known = &refusal{firstSentAt: r.sentAt}
		a.refusals[r.message] = known
	}
	known.lastAt = r.answeredAt
	if again && !a.paused() && (known.blamed || a.passedSince(known.firstSentAt) >= min(a.inDoubt(r.answeredAt), maxPasses)) {
		known.blamed = true
		return true
	}
	if len(a.streak) == 0 {
		a.streakAt = r.answeredAt
	}
	if !a.paused() && !slices.Contains(a.streak, r.message) {
		a.streak = append(a.streak, r.message)
	}
	// Waiting for as long as it has lasted doubles the wait with each probe.
	a.probeAt = r.answeredAt.Add(max(min(r.answeredAt.Sub(a.streakAt), lastProbe), firstProbe, r.wait))
	return false
}

// lasting reports whether a refusal is part of more than a moment's trouble. A pass that follows is then the end
// of that trouble, and says nothing about the message.
func (a *answers) lasting(r request) bool {
	return a.paused() || len(a.streak) > 0 && r.answeredAt.Sub(a.streakAt) > sameTime
}

// blame is for a message that was refused just before another passed.
func (a *answers) blame(r request) {
	if known := a.refusals[r.message]; known != nil {
		known.blamed = true
	}
}

func (a *answers) passedSince(at time.Time) (count int) {
	for _, sentAt := range a.passes {
		if sentAt.After(at) {
			count++
		}
	}
	return count
}

func (a *answers) inDoubt(now time.Time) (count int) {
	for _, known := range a.refusals {
		if !known.blamed && now.Sub(known.lastAt) < doubtFor {
			count++
		}
	}
	return count
}
