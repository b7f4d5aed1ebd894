package wheel

import "container/heap"

// Release hands out due messages by priority, then due time, then the order in which they were added,
// until there are no more or take returns false. The message that take was given is released either way,
// and its payload may be kept. Release stops short where Advance has to cascade first.
//
// A named message is released only if it is also due by namedMs, the time up to which the caller has
// seen whatever might remove it. Until then it holds back the rest of its priority.
func (w *Wheel) Release(nowMs, namedMs int64, take func(Message) bool) error {
	defer func() { w.curtailed = false }()
	for _, t := range w.tiersOf("") {
		if drained, err := w.releaseTier(t, nowMs, namedMs, take); !drained {
			return err
		}
	}
	return nil
}

// Curtail is for take to call. It leaves whatever is due after ms to the next Release, so that a message
// which is about to be added for that time is not overtaken.
func (w *Wheel) Curtail(ms int64) {
	if !w.curtailed || ms < w.curtailedMs {
		w.curtailed, w.curtailedMs = true, ms
	}
}

// maxSkipped bounds a step in which millions of references turn out to lead nowhere.
const maxSkipped = 10_000

func (w *Wheel) releaseTier(t *tier, nowMs, namedMs int64, take func(Message) bool) (drained bool, err error) {
	ring, stored := t.firstStored()
	for {
		if w.curtailed {
			nowMs = min(nowMs, w.curtailedMs)
		}
		loaded := t.firstLoaded()
		var e entry
		switch {
		case min(stored.dueMs, loaded.dueMs, t.stagedFirst.dueMs) > nowMs:
			return true, nil
		case stored.before(loaded) && stored.before(t.stagedFirst):
			if !w.budget.admits(int(ring.layer)) {
				return false, nil
			}
			if _, err := w.load(t, ring); err != nil {
				return false, err
			}
			ring, stored = t.firstStored()
			continue
		case w.held(t, namedMs):
			return true, nil
		case t.stagedFirst.before(loaded):
			e, w.mustPark, w.arena.lent = t.popStaged(), true, true
		default:
			if e, err = w.popLoaded(t); err != nil {
				return false, err
			}
		}
		m, live := Message{DueMs: e.dueMs, Priority: t.priority, Payload: e.payload}, true
		if e.kind == entryReference {
			// What becomes of a reference may rest on staged changes, so they must be durable with it.
			w.mustPark = true
			if m, live, err = w.follow(e); err != nil {
				return false, err
			}
		}
		if !live {
			w.skipped++
		}
		if live && !take(m) || w.skipped >= maxSkipped {
			return false, nil
		}
	}
}

func (w *Wheel) takeChunk(r *ring) (*run, error) {
	id, err := r.pop(w.store, w.taken)
	if err != nil {
		return nil, err
	}
	return loadRun(w.store, id)
}

func (w *Wheel) load(t *tier, r *ring) (bytes int, err error) {
	run, err := w.takeChunk(r)
	if err != nil {
		return 0, err
	}
	w.account(run.costBytes)
	heap.Push(&t.loaded, run)
	return int(run.costBytes), nil
}

func (w *Wheel) popLoaded(t *tier) (entry, error) {
	r := t.loaded[0]
	e := r.head
	if err := r.next(); err != nil {
		return e, err
	}
	if e.kind == entryMessage {
		w.state.Pending--
	}
	if !r.touched {
		r.touched = true
		w.touched = append(w.touched, r)
	}
	if r.done {
		heap.Pop(&t.loaded)
		w.account(-r.costBytes)
	} else if len(t.loaded) > 1 {
		heap.Fix(&t.loaded, 0)
	}
	return e, nil
}
