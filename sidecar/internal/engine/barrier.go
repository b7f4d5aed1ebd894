package engine

import "time"

const askReadersEvery = 100 * time.Millisecond

// A barrier holds a newly taken shard's named messages until the deployment has read all that their source held
// then, on every partition. A cancel that was sent while Tarry was down may lie on another partition than its
// message, and has to be passed on before that is released. A partition that gets no further for a session is not
// waited for: its owner is gone, and the others must go on.
type barrier struct {
	asked    bool            // the question under way was put since the shard was taken
	ends     map[int32]int64 // nil until known
	least    int64           // the fewest offsets that have been unread, or -1
	patience deadline
}

// A barrierQuestion is the one AskReaders that a source's shards share.
type barrierQuestion struct {
	open   bool
	nextAt deadline
}

func (e *Engine) barrierPatience() deadline {
	return e.after(e.Config.Kafka.SessionTimeout + 5*time.Second)
}

// askReaders returns how long it is until the barrier needs another look.
func (e *Engine) askReaders(h *holding) time.Duration {
	if e.now.Before(h.barrier.patience.from) { // a clock that was set back says nothing of the other readers
		h.barrier.patience = e.barrierPatience()
	} else if h.barrier.patience.left(e.now) == 0 {
		e.pass(h)
		return 0
	}
	q := e.ends.barriers[h.id.Source]
	if q == nil {
		q = new(barrierQuestion)
		e.ends.barriers[h.id.Source] = q
	}
	if left := q.nextAt.left(e.now); q.open || left > 0 {
		return max(left, askReadersEvery/2)
	}
	c := AskReaders{Topic: h.id.Source}
	for _, other := range e.holdings {
		if b := other.barrier; b != nil && other.id.Source == c.Topic {
			b.asked, c.WithEnds = true, c.WithEnds || b.ends == nil
		}
	}
	q.open = true
	e.do(c)
	return askReadersEvery
}

// Readers answers an AskReaders with the ends, if they were asked for, and the group's offsets. Either is nil if
// there was no answer.
func (e *Engine) Readers(now time.Time, c AskReaders, ends, read map[int32]int64) {
	e.setTime(now)
	*e.ends.barriers[c.Topic] = barrierQuestion{nextAt: e.after(askReadersEvery)}
	for _, h := range e.holdings {
		b := h.barrier
		if b == nil || !b.asked || h.id.Source != c.Topic {
			continue
		}
		if b.ends == nil {
			b.ends = ends
		}
		var unread int64
		for partition, end := range b.ends {
			unread += max(end-read[partition], 0)
		}
		switch {
		case len(b.ends) == 1, b.ends != nil && read != nil && unread == 0:
			e.pass(h)
		case b.ends != nil && read != nil && (b.least < 0 || unread < b.least):
			b.least, b.patience = unread, e.barrierPatience()
		}
	}
}

// pass lets the shard ask where its source ends. Only an answer to a later question covers what was passed on to it.
func (e *Engine) pass(h *holding) {
	h.barrier, h.staleListing = nil, e.ends.listing[h.id.Source]
	e.look(h)
}
