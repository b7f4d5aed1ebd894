package kafka

import (
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// usualGrowth is how many times its size on the wire a fetch may take in memory, before fetches are made smaller.
	usualGrowth         = 3
	recordOverheadBytes = 200
)

// errFetchLimit leaves a batch for the next fetch.
var errFetchLimit = errors.New("too much has been fetched and not yet polled")

// A FetchLimit bounds the records that a client has fetched and not yet handed over. Kafka's own limits count
// compressed bytes, and a few megabytes of those can be gigabytes of records. It is for one client, which must have
// its Options and pass each poll to Polled.
type FetchLimit struct {
	meter fetchMeter
	// The client's own limits.
	fetchBytes, partitionBytes int32
}

type fetchMeter struct {
	kgo.Decompressor
	mostBytes int

	mu   sync.Mutex
	held map[partitionID]weight
	// heldBytes is the sum of their memoryBytes.
	heldBytes int
}

type weight struct{ wireBytes, memoryBytes int }

// NewFetchLimit returns a limit that stops decompressing once about so much is held.
func NewFetchLimit(mostBytes int) *FetchLimit {
	return &FetchLimit{meter: fetchMeter{Decompressor: kgo.DefaultDecompressor(), mostBytes: mostBytes, held: map[partitionID]weight{}}}
}

// Options returns what the client needs.
func (r *FetchLimit) Options() []kgo.Opt {
	return []kgo.Opt{kgo.WithDecompressor(&r.meter), kgo.WithHooks(&r.meter)}
}

// Polled gives back what a poll has handed over, and sizes the next fetches for records like those. It clears the
// errors that are the limit's own.
func (r *FetchLimit) Polled(client *kgo.Client, fetches kgo.Fetches) kgo.Fetches {
	if r.fetchBytes == 0 {
		r.fetchBytes, r.partitionBytes = client.OptValue(kgo.FetchMaxBytes).(int32), client.OptValue(kgo.FetchMaxPartitionBytes).(int32)
	}
	if handed := r.meter.release(fetches); handed.memoryBytes > 0 {
		scale := min(usualGrowth*float64(handed.wireBytes)/float64(handed.memoryBytes), 1)
		client.UpdateFetchMaxBytes(max(int32(scale*float64(r.fetchBytes)), 1), max(int32(scale*float64(r.partitionBytes)), 1))
	}
	return fetches
}

// Decompress implements kgo.Decompressor.
func (r *fetchMeter) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	r.mu.Lock()
	spent := r.heldBytes >= r.mostBytes
	r.mu.Unlock()
	if spent {
		return nil, errFetchLimit
	}
	return r.Decompressor.Decompress(src, codec)
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (r *fetchMeter) OnFetchBatchRead(_ kgo.BrokerMetadata, topic string, number int32, batch kgo.FetchBatchMetrics) {
	if batch.NumRecords == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key, size := partitionID{topic, number}, batch.UncompressedBytes+batch.NumRecords*recordOverheadBytes
	r.held[key] = weight{r.held[key].wireBytes + batch.CompressedBytes, r.held[key].memoryBytes + size}
	r.heldBytes += size
}

func (r *fetchMeter) release(fetches kgo.Fetches) (handed weight) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refused := false
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				p := &topic.Partitions[i]
				key := partitionID{topic.Topic, p.Partition}
				handed = weight{handed.wireBytes + r.held[key].wireBytes, handed.memoryBytes + r.held[key].memoryBytes}
				if delete(r.held, key); errors.Is(p.Err, errFetchLimit) {
					p.Err, refused = nil, true
				}
			}
		}
	}
	// What the client drops, of a partition that has been paused or removed, is never handed over.
	if r.heldBytes -= handed.memoryBytes; refused {
		clear(r.held)
		r.heldBytes = 0
	}
	return handed
}

// ProcessFetch is kgo.ProcessFetchPartition for a fetch that no client made. It stops once about so much is decompressed.
func ProcessFetch(opts kgo.ProcessFetchPartitionOpts, answer *kmsg.FetchResponseTopicPartition, mostBytes int) (fetched kgo.FetchPartition, next int64) {
	m := &NewFetchLimit(mostBytes).meter
	fetched, next = kgo.ProcessFetchPartition(opts, answer, m, func(batch kgo.FetchBatchMetrics) {
		m.OnFetchBatchRead(kgo.BrokerMetadata{}, opts.Topic, opts.Partition, batch)
	})
	if errors.Is(fetched.Err, errFetchLimit) {
		fetched.Err = nil
	}
	return fetched, next
}
