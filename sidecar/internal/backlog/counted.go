package backlog

import "math/bits"

// counted remembers which offsets in [from, to) of one partition hold committed messages, so that none is
// read twice as the group advances. It takes two bits an offset, and nothing for long runs without messages.
type counted struct {
	from, to int64
	count    int64
	words    []word // ascending
}

// A word covers the 64 offsets from base.
type word struct {
	base int64
	bits uint64
}

// add takes offsets in ascending order.
func (t *counted) add(offset int64) {
	if base := offset &^ 63; len(t.words) == 0 || t.words[len(t.words)-1].base != base {
		t.words = append(t.words, word{base: base})
	}
	t.words[len(t.words)-1].bits |= 1 << (offset & 63)
	t.count++
}

// narrow keeps what lies in [from, end). It starts afresh if the group was rewound or the log truncated.
func (t *counted) narrow(from, end int64) {
	if from < t.from || from >= t.to || end < t.to {
		*t = counted{from: from, to: from}
		return
	}
	t.from = from
	for len(t.words) > 0 && t.words[0].base < from {
		first := &t.words[0]
		read := first.bits & (1<<min(from-first.base, 64) - 1)
		t.count -= int64(bits.OnesCount64(read))
		if first.bits &^= read; first.bits != 0 {
			return
		}
		t.words = t.words[1:]
	}
}
