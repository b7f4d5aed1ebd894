package kafka

import (
	"context"
	"encoding/binary"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A fetch is cut short wherever the limit runs out, also in the middle of a transaction.
func TestAClientWithAFetchLimitHoldsLittleAndReadsEachCommittedRecordOnce(t *testing.T) {
	const partitions, transactions, each, valueBytes, mostBytes = 3, 8, 30, 100_000, 2 << 20
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in"))
	must(err)
	defer broker.Close()
	seeds := kgo.SeedBrokers(broker.ListenAddrs()...)
	producer, err := kgo.NewClient(seeds, kgo.TransactionalID("writer"),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(err)
	defer producer.Close()

	// Every other transaction is aborted, and the next repeats its numbers.
	for transaction := range uint32(transactions) {
		var records []*kgo.Record
		for i, zeros := uint32(0), make([]byte, valueBytes); i < partitions*each; i++ {
			key := binary.BigEndian.AppendUint32(nil, transaction/2*each+i/partitions)
			records = append(records, &kgo.Record{Topic: "in", Partition: int32(i % partitions), Key: key, Value: zeros})
		}
		must(producer.BeginTransaction())
		must(producer.ProduceSync(ctx, records...).FirstErr())
		must(producer.EndTransaction(ctx, transaction%2 == 1))
	}

	fetchLimit := NewFetchLimit(mostBytes)
	reader, err := kgo.NewClient(append(fetchLimit.Options(), seeds, kgo.ConsumeTopics("in"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(50*time.Millisecond), kgo.MetadataMinAge(10*time.Millisecond))...)
	must(err)
	defer reader.Close()
	var next [partitions]uint32
	for left := partitions * each * transactions / 2; left > 0; {
		fetches := fetchLimit.Polled(reader, reader.PollRecords(ctx, 7))
		must(fetches.Err())
		if held := reader.BufferedFetchBytes(); held > 2*mostBytes {
			t.Fatalf("the client holds %d MiB", held>>20)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if got := binary.BigEndian.Uint32(r.Key); got != next[r.Partition] {
				t.Fatalf("partition %d gave record %d, want %d", r.Partition, got, next[r.Partition])
			}
			next[r.Partition]++
			left--
		})
	}
}
