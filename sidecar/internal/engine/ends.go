package engine

import (
	"slices"
	"time"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

const (
	// sightEvery is how far behind the time of sending a timestamp can be, and still pass for it.
	sightEvery = time.Second
	// probeAlongMs lets a shard that would soon want its source's end share an answer that is coming anyway.
	probeAlongMs = 200
	probeRetryMs = 250
	// recommitAfterMs is how often a quiet source's offset is given to the group again, with a later time.
	recommitAfterMs = 5000
)

// ends is the state of the questions about where sources end. Shards need the answers to release named messages, and
// to judge timestamps.
type ends struct {
	sightAt  deadline
	listing  map[string]bool
	barriers map[string]*barrierQuestion
}

// askForEnds returns how long it is until it has more to ask.
func (e *Engine) askForEnds() time.Duration {
	sight := e.ends.sightAt.left(e.now) == 0
	if sight {
		e.ends.sightAt = e.after(sightEvery)
	}
	var topics []string
	next, nextMs := e.ends.sightAt.left(e.now), int64(wheel.Never)
	for _, h := range e.holdings {
		if sight && h.shard != nil {
			e.catalog.Want(h.source.Journal) // or it would be forgotten while the shard is idle
		}
		if h.barrier != nil {
			next = min(next, e.askReaders(h))
		}
		switch topic := h.id.Source; {
		case !h.reading || e.ends.listing[topic]:
		case h.probeMs <= e.nowMs(), sight && h.shard.DelayFrom() == config.FromSending:
			topics, e.ends.listing[topic] = append(topics, topic), true
		default:
			nextMs = min(nextMs, h.probeMs)
		}
	}
	if topics != nil {
		e.do(ListEnds{topics, e.nowMs()})
	}
	return min(next, e.untilMs(nextMs))
}

// ListedEnds answers a ListEnds. A partition that ends lacks gave no answer.
func (e *Engine) ListedEnds(now time.Time, c ListEnds, ends map[shard.ID]int64) {
	e.setTime(now)
	for _, topic := range c.Topics {
		delete(e.ends.listing, topic)
	}
	for _, h := range e.holdings {
		if !h.reading || !slices.Contains(c.Topics, h.id.Source) {
			continue
		} else if h.staleListing {
			h.staleListing = false
			continue
		}
		end, ok := ends[h.id]
		if !ok {
			h.probeMs = max(h.probeMs, e.nowMs()+probeRetryMs)
			continue
		}
		if h.shard.SawEnd(end, c.AskedMs); h.probeMs <= c.AskedMs+probeAlongMs {
			h.shard.SourceEnds(end, c.AskedMs)
			e.waiting.restUntil = deadline{}
		}
		e.look(h)
		e.noteOffset(h)
	}
}

// noteOffset gives the group a shard's checkpoint. Other shards take that to mean that the cancels before it have
// been passed on.
func (e *Engine) noteOffset(h *holding) {
	at := NoteOffset{h.id, h.shard.Checkpoint(), h.shard.UnreadSinceMs()}
	sinceMs := at.UnreadSinceMs - h.noted.UnreadSinceMs
	same := at.ID == h.noted.ID && at.Position == h.noted.Position && sinceMs >= 0 && sinceMs < recommitAfterMs
	if h.reading && !same && !h.shard.Passing(e.nowMs()) {
		h.noted = at
		e.do(at)
	}
}
