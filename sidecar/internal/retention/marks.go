package retention

import (
	"slices"
	"time"
)

// marksPerGrace bounds the marks of a topic, and by how much records outstay the grace period.
const marksPerGrace = 4

// A mark says that by then all readers had passed these offsets, by partition. Kafka does not tell when an offset
// was committed, so the grace period counts from a mark.
type mark struct {
	AtMs    int64   `json:"at_ms"`
	Offsets []int64 `json:"offsets"`
}

// advance takes how far all readers are now. It returns the marks to keep, oldest first, and the offsets that they
// had passed a grace period ago.
func advance(marks []mark, read []int64, now time.Time, grace time.Duration) (next []mark, before []int64) {
	for _, m := range marks {
		// What a reader has gone back to must be read anew.
		offsets := slices.Clone(m.Offsets[:min(len(m.Offsets), len(read))])
		for p := range offsets {
			offsets[p] = min(offsets[p], read[p])
		}
		next = append(next, mark{m.AtMs, offsets})
	}
	age := func(m mark) time.Duration { return now.Sub(time.UnixMilli(m.AtMs)) }
	if last := len(next) - 1; last < 0 || age(next[last]) >= grace/marksPerGrace && !slices.Equal(next[last].Offsets, read) {
		next = append(next, mark{now.UnixMilli(), read})
	}
	for i, m := range slices.Backward(next) {
		if age(m) >= grace {
			return next[i:], m.Offsets
		}
	}
	return next, nil
}

func (m mark) equal(other mark) bool {
	return m.AtMs == other.AtMs && slices.Equal(m.Offsets, other.Offsets)
}
