package wheel

import "sync"

const minBlockBytes, blockBytes = 1 << 10, 128 << 10

var blocks = sync.Pool{New: func() any { return new([blockBytes]byte) }}

// An arena holds staged payloads. Most are only copied into a chunk, and their blocks are then used again: fresh memory
// for each step would cost more than the copying.
type arena struct {
	free   []byte
	pooled []*[blockBytes]byte
	bytes  int
	// lent says that a caller may have kept one of the payloads.
	lent bool
}

// keep returns a copy of prefix and payload.
func (a *arena) keep(prefix, payload []byte) []byte {
	size := len(prefix) + len(payload)
	switch {
	case size <= len(a.free):
	case size <= blockBytes && a.bytes >= blockBytes/4:
		block := blocks.Get().(*[blockBytes]byte)
		a.free, a.pooled = block[:], append(a.pooled, block)
	default:
		a.free = make([]byte, max(size, min(max(a.bytes, minBlockBytes), blockBytes)))
	}
	kept := a.free[:size:size]
	copy(kept[copy(kept, prefix):], payload)
	a.free, a.bytes = a.free[size:], a.bytes+size
	return kept
}

func (a *arena) reset() {
	for i := 0; i < len(a.pooled) && !a.lent; i++ {
		blocks.Put(a.pooled[i])
	}
	*a = arena{}
}
