package bench

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Spread is how the due times of a backlog are distributed. Every message
// stays pending while it is measured.
type Spread string

// The spreads.
const (
	SpreadConstant Spread = "constant"
	SpreadHour     Spread = "hour"
	SpreadMonth    Spread = "30d"
	// SpreadCascade is random over one slot of the wheel, a few minutes ahead.
	SpreadCascade Spread = "cascade"
)

// timing returns the header that says when message i is due.
type timing func(i int) kgo.RecordHeader

// timing makes messages due in an hour or more.
func (s Spread) timing() timing {
	var window time.Duration
	switch s {
	case SpreadHour:
		window = time.Hour
	case SpreadMonth:
		window = 30 * 24 * time.Hour
	default:
		header := kgo.RecordHeader{Key: "tarry-delay", Value: []byte("1h")}
		return func(int) kgo.RecordHeader { return header }
	}
	return randomOver(time.Now().Add(time.Hour), window)
}

func randomOver(from time.Time, window time.Duration) timing {
	return func(int) kgo.RecordHeader { return dueHeader(from.Add(rand.N(window))) }
}

func dueHeader(at time.Time) kgo.RecordHeader {
	return kgo.RecordHeader{Key: "tarry-at", Value: strconv.AppendInt(make([]byte, 0, 13), at.UnixMilli(), 10)}
}

const keyBytes = 16

// filler is the half of each value that compresses.
const filler = `{"status":"unpaid","currency":"EUR","items":[]} `

var contentType = []byte("application/octet-stream")

// newRecord makes message i. Its key and value follow from i alone, so a
// consumer can check them without anything having been kept.
func newRecord(i, valueBytes int, due kgo.RecordHeader) *kgo.Record {
	var index [keyBytes / 2]byte
	binary.BigEndian.PutUint64(index[:], uint64(i))
	buf := hex.AppendEncode(make([]byte, 0, keyBytes+valueBytes+8), index[:])
	buf = appendValue(buf, i, valueBytes)
	return &kgo.Record{
		Key:   buf[:keyBytes],
		Value: buf[keyBytes:],
		Headers: []kgo.RecordHeader{
			due,
			{Key: "content-type", Value: contentType},
			{Key: "trace-id", Value: buf[:keyBytes]},
		},
	}
}

// appendValue appends message i's value: half random, half repeated text.
func appendValue(dst []byte, i, size int) []byte {
	middle, end := len(dst)+size/2, len(dst)+size
	var random rand.PCG
	random.Seed(uint64(i), uint64(i)*0x9e3779b97f4a7c15)
	for len(dst) < middle {
		dst = binary.LittleEndian.AppendUint64(dst, random.Uint64())
	}
	dst = dst[:middle]
	for len(dst) < end {
		dst = append(dst, filler[:min(len(filler), end-len(dst))]...)
	}
	return dst
}

// indexOf returns the i that newRecord made this key from.
func indexOf(key []byte) (uint64, bool) {
	var index [keyBytes / 2]byte
	if len(key) != keyBytes {
		return 0, false
	}
	_, err := hex.Decode(index[:], key)
	return binary.BigEndian.Uint64(index[:]), err == nil
}

// hasUserHeaders reports whether the headers of newRecord that are not
// Tarry's are still there, in their order.
func hasUserHeaders(r *kgo.Record) bool {
	for i := 1; i < len(r.Headers); i++ {
		if r.Headers[i].Key == "trace-id" {
			before := r.Headers[i-1]
			return bytes.Equal(r.Headers[i].Value, r.Key) && before.Key == "content-type" && bytes.Equal(before.Value, contentType)
		}
	}
	return false
}
