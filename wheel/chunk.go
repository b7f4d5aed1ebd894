package wheel

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// A stored chunk is a header and an s2 block, cut into parts of at most MaxValueBytes:
//
//	format (1 byte) | number of parts (2) | CRC-32C of the block (4) | block
//
// The block holds one entry after another, each relative to the one before, the first to the key:
//
//	due time step (uvarint) | seq step (varint) | length<<2 + kind (uvarint) | payload
//
// The kinds are those of entryKind.
const (
	chunkFormat    = 1
	chunkHeaderLen = 7
	entryKindBits  = 2

	// chunkBytes is the most payload in a chunk, unless one message is larger.
	chunkBytes = 64 << 10

	// MaxValueBytes bounds the value of a Change, so that each fits in one Kafka record.
	MaxValueBytes = 512 << 10
	// MaxPayloadBytes bounds one message.
	MaxPayloadBytes = 1 << 30
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type entryKind uint8

const (
	entryMessage   entryKind = iota
	entryReference           // to a named message
	entryNote                // under a name only
	entryKindCount
)

// An entry is a message in its place.
type entry struct {
	position
	kind    entryKind
	payload []byte
}

type chunkScratch struct{ body, block []byte }

var scratchPool = sync.Pool{New: func() any { return new(chunkScratch) }}

// encodeChunk returns the parts of a chunk of sorted entries, the first of them relative to previous.
func encodeChunk(previous position, entries []entry) [][]byte {
	scratch := scratchPool.Get().(*chunkScratch)
	defer scratchPool.Put(scratch)

	body := scratch.body[:0]
	for _, e := range entries {
		body = binary.AppendUvarint(body, uint64(e.dueMs-previous.dueMs))
		body = binary.AppendVarint(body, int64(e.seq-previous.seq))
		body = binary.AppendUvarint(body, uint64(len(e.payload))<<entryKindBits|uint64(e.kind))
		body = append(body, e.payload...)
		previous = e.position
	}
	block := s2.Encode(scratch.block[:cap(scratch.block)], body)
	scratch.body, scratch.block = body, block

	size := chunkHeaderLen + len(block)
	parts := make([][]byte, (size+MaxValueBytes-1)/MaxValueBytes)
	value := append(make([]byte, 0, size+crc32.Size), chunkFormat)
	value = binary.BigEndian.AppendUint16(value, uint16(len(parts)))
	value = binary.BigEndian.AppendUint32(value, crc32.Checksum(block, castagnoli))
	value = append(value, block...)
	for i := range parts {
		parts[i] = slices.Clip(value[i*MaxValueBytes : min((i+1)*MaxValueBytes, size)])
	}
	parts[len(parts)-1] = value[(len(parts)-1)*MaxValueBytes:] // with room for its seal
	return parts
}

// chunkParts reads the number of parts from the first.
func chunkParts(first []byte) (int, error) {
	switch {
	case len(first) < chunkHeaderLen || first[0] == 0:
		return 0, fmt.Errorf("%w: a chunk is missing or cut short", ErrCorrupt)
	case first[0] > chunkFormat:
		return 0, fmt.Errorf("chunk format %d: %w", first[0], ErrNewerFormat)
	}
	return int(binary.BigEndian.Uint16(first[1:])), nil
}

// readChunk fetches the parts that follow the first, and decodes the whole.
func readChunk(store Store, value []byte, partKey func(int) []byte) (body []byte, parts int, err error) {
	if parts, err = chunkParts(value); err != nil {
		return nil, 0, err
	}
	for i := 1; i < parts; i++ {
		part, err := store.Get(partKey(i))
		if err != nil {
			return nil, 0, err
		}
		value = append(value, part...)
	}
	body, err = decodeChunk(value)
	return body, parts, err
}

// decodeChunk checks a chunk's joined parts and returns its entries, still encoded.
func decodeChunk(value []byte) ([]byte, error) {
	if _, err := chunkParts(value); err != nil {
		return nil, err
	}
	block := value[chunkHeaderLen:]
	if crc32.Checksum(block, castagnoli) != binary.BigEndian.Uint32(value[3:]) {
		return nil, fmt.Errorf("%w: a chunk fails its checksum", ErrCorrupt)
	}
	if n, err := s2.DecodedLen(block); err != nil || n > MaxPayloadBytes+chunkBytes {
		return nil, fmt.Errorf("%w: a chunk has an impossible length", ErrCorrupt)
	}
	body, err := s2.Decode(nil, block)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return body, nil
}

var errEntry = fmt.Errorf("%w: a chunk has a malformed entry", ErrCorrupt)

// decodeEntry reads the entry that follows previous.
func decodeEntry(body []byte, previous position) (e entry, rest []byte, err error) {
	dueStep, a := binary.Uvarint(body)
	if a <= 0 {
		return e, nil, errEntry
	}
	seqStep, b := binary.Varint(body[a:])
	if b <= 0 {
		return e, nil, errEntry
	}
	tag, c := binary.Uvarint(body[a+b:])
	if c <= 0 {
		return e, nil, errEntry
	}
	body = body[a+b+c:]
	length := tag >> entryKindBits
	e.position = position{dueMs: previous.dueMs + int64(dueStep), seq: previous.seq + uint64(seqStep)}
	if length > uint64(len(body)) || e.before(previous) {
		return e, nil, errEntry
	}
	if e.kind = entryKind(tag & (1<<entryKindBits - 1)); e.kind >= entryKindCount {
		return e, nil, fmt.Errorf("entry kind %d: %w", e.kind, ErrNewerFormat)
	}
	e.payload = body[:length:length]
	return e, body[length:], nil
}
