package link

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAReaderHoldsLittleOfABacklogThatCompressesWell(t *testing.T) {
	const partitions, each, valueBytes = 4, 200, 100_000
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in"))
	must(t, err)
	defer broker.Close()
	seeds := kgo.SeedBrokers(broker.ListenAddrs()...)
	producer, err := kgo.NewClient(seeds, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer producer.Close()
	var records []*kgo.Record
	for i, zeros := int32(0), make([]byte, valueBytes); i < partitions*each; i++ {
		records = append(records, &kgo.Record{Topic: "in", Partition: i % partitions, Value: zeros})
	}
	must(t, producer.ProduceSync(ctx, records...).FirstErr())
	listed, err := kadm.NewClient(producer).ListTopics(ctx, "in")
	must(t, err)

	r, err := newReader([]kgo.Opt{seeds, kgo.MetadataMinAge(100 * time.Millisecond)}, partitions, nil)
	must(t, err)
	defer r.client.Close()
	for number := range int32(partitions) {
		r.add(&partition{topic: "in", topicID: listed["in"].ID, number: number, next: new(int64)})
	}
	// The target is slow: it takes a few of each partition at a time.
	for taken := 0; taken < len(records); must(t, ctx.Err()) {
		must(t, r.poll(ctx, 0))
		held := 0
		for _, p := range r.partitions {
			held += p.bytes
			for range min(len(p.waiting), 4) {
				if offset := p.waiting[0].Offset; offset != *p.next {
					t.Fatalf("partition %d gave offset %d, want %d", p.number, offset, *p.next)
				}
				p.pop()
				taken++
			}
		}
		if held > 3*fetchLimitBytes {
			t.Fatalf("the reader holds %d MiB", held>>20)
		}
	}
}
