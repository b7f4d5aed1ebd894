package wheel

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// A Message is an opaque payload with the time and priority at which it is released.
type Message struct {
	// DueMs is the due time, in ms since 1970. Round it up: a tick late is allowed, early is not.
	DueMs int64
	// Priority puts a message before those of lower priority that are also due.
	Priority uint8
	Payload  []byte
	// Name, of at most MaxNameBytes, lets a message be found, replaced and removed until it is released.
	Name string
	// Note marks a named message that is only bookkeeping, and does not count as pending.
	Note bool
	// Track, of at most MaxTrackBytes, sets the message aside for ReleaseTrack. It is not given back.
	Track string
}

// A Wheel holds messages until they are due. It is not safe for concurrent use.
type Wheel struct {
	store  Store
	budget *Budget
	state  State

	tiers []*tier // by track, then highest priority first
	// taken lists the chunks that are in the store but in no ring: loaded, or about to be deleted.
	taken       map[chunkID]struct{}
	loadedBytes int64

	arena       arena
	stagedBytes int
	names       map[string]*nameChange

	// What this step has done so far.
	touched     []*run
	created     []chunkID
	changes     []Change
	mustPark    bool
	curtailed   bool
	curtailedMs int64
	skipped     int // references that led nowhere
}

// Open returns the wheel that a store and its state describe. It reads a few keys of each layer, and
// no messages.
func Open(store Store, state State, budget *Budget) (*Wheel, error) {
	w := &Wheel{store: store, budget: budget, state: state, taken: map[chunkID]struct{}{}}
	err := eachRing(store, func(first chunkID) error {
		r := &w.tier(first.track, first.priority).rings[first.layer]
		r.cursor = first.first
		return r.refill(store, w.taken)
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Close gives the wheel's memory back to the budget.
func (w *Wheel) Close() { w.account(-w.loadedBytes) }

func (w *Wheel) account(bytes int64) {
	w.loadedBytes += bytes
	w.budget.usedBytes.Add(bytes)
}

func (w *Wheel) tier(track string, priority uint8) *tier {
	i, ok := slices.BinarySearchFunc(w.tiers, priority, func(t *tier, p uint8) int {
		return cmp.Or(cmp.Compare(t.track, track), cmp.Compare(p, t.priority))
	})
	if !ok {
		w.tiers = slices.Insert(w.tiers, i, newTier(strings.Clone(track), priority))
	}
	return w.tiers[i]
}

// Add stages a copy of a message that has no name, of at most MaxPayloadBytes. It can be released at once,
// but is durable only after a step that parks. Add must not be called from within Release.
func (w *Wheel) Add(m Message) {
	w.stage(m, entry{position: position{clampDue(m.DueMs), w.state.NextSeq}, payload: w.keep(nil, m.Payload)})
}

// Due times are kept within a range in which their differences cannot overflow.
const minDueMs, maxDueMs = math.MinInt64 / 4, math.MaxInt64 / 4

func clampDue(dueMs int64) int64 { return min(max(dueMs, minDueMs), maxDueMs) }

func (w *Wheel) keep(prefix, payload []byte) []byte {
	w.stagedBytes += len(prefix) + len(payload)
	return w.arena.keep(prefix, payload)
}

func (w *Wheel) stage(m Message, e entry) {
	w.tier(m.Track, m.Priority).stage(e)
	w.state.NextSeq += uint64(len(e.payload) + entryOverheadBytes)
	w.stagedBytes += entryOverheadBytes
}

// entryOverheadBytes is what a message costs in memory besides its payload.
const entryOverheadBytes = 48

// StagedBytes is the memory held by messages that were added since the last step that parked.
func (w *Wheel) StagedBytes() int { return w.stagedBytes }

// State goes with the store as it will be once the latest Changes are applied.
func (w *Wheel) State() State { return w.state }

// FirstDueMs is at or before the earliest due time outside the tracks, or Never.
func (w *Wheel) FirstDueMs() int64 { return w.TrackDueMs("") }

// Due reports whether a message of that priority may be due, outside the tracks.
func (w *Wheel) Due(priority uint8, nowMs int64) bool {
	return slices.ContainsFunc(w.tiersOf(""), func(t *tier) bool { return t.priority == priority && t.firstDueMs() <= nowMs })
}

// WakeMs is when Release, given namedMs, or Advance will next have work, or Never. Until then the wheel
// needs no calls.
func (w *Wheel) WakeMs(namedMs int64) int64 {
	wake := int64(Never)
	for _, t := range w.tiers {
		first := t.firstDueMs()
		if t.track == "" && !w.held(t, namedMs) {
			wake = min(wake, first)
		}
		for i := range t.rings {
			if reach := t.rings[i].reachMs(); reach < first {
				wake = min(wake, reach)
			}
		}
	}
	return wake
}
