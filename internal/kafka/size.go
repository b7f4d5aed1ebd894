package kafka

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// DefaultBatchBytes is a batch that a topic with Kafka's default max.message.bytes takes.
	DefaultBatchBytes = 1_000_012
	// MaxBatchBytes bounds a batch before compression. It keeps a request below the brokers' default limit of 100 MiB.
	MaxBatchBytes = 96 << 20

	minBatchBytes = 512 // the least that franz-go lets a limit be
	headerBytes   = 61  // what a batch takes besides its records
	// Beyond maxBestBytes, gzip's best level could take longer than a transaction may.
	maxBestBytes = 16 << 20
)

// BatchSize is a little more than the size of an uncompressed batch that holds just this record.
func BatchSize(r *kgo.Record) int { return headerBytes + recordBytes(r) }

func recordBytes(r *kgo.Record) int {
	size := 35 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 8 + len(h.Key) + len(h.Value)
	}
	return size
}

// BatchSizeWithin returns the size of the batch in which a record would go, alone, to a topic that takes limit bytes. It
// is more than limit if the record does not fit even when gzipped.
func BatchSizeWithin(r *kgo.Record, limit int) int {
	size := BatchSize(r)
	if size <= limit || size > MaxBatchBytes {
		return size
	}
	gzipped, codec := gzipWithin(limit).Compress(new(bytes.Buffer), encode(r))
	if codec != kgo.CodecGzip {
		return size
	}
	return min(size, headerBytes+len(gzipped))
}

// encode returns a record as it is at the start of a batch.
func encode(r *kgo.Record) []byte {
	record := kmsg.Record{Key: r.Key, Value: r.Value}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, kmsg.Header(h))
	}
	body := record.AppendTo(make([]byte, 0, recordBytes(r)))[1:] // less its length, which was not known
	return append(binary.AppendVarint(nil, int64(len(body))), body...)
}

var (
	quickGzip, _ = kgo.DefaultCompressor(kgo.GzipCompression())
	bestGzip, _  = kgo.DefaultCompressor(kgo.GzipCompression().WithLevel(gzip.BestCompression))
)

// gzipWithin is a compressor for a batch of at most so many bytes. It tries as hard as the record's producer may
// have, but only if it must.
type gzipWithin int

func (limit gzipWithin) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	out, codec := quickGzip.Compress(dst, src)
	if headerBytes+len(out) <= int(limit) || len(src) > maxBestBytes {
		return out, codec
	}
	dst.Reset()
	return bestGzip.Compress(dst, src)
}
