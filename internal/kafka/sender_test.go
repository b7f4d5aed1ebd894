package kafka

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const limit = 10_000

var headers = []kgo.RecordHeader{{Key: "name", Value: []byte("value")}}

// start returns a client of a cluster whose topics "user" and "own" take batches of limit bytes.
func start(t *testing.T) (context.Context, *Producer) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "user", "own"),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": fmt.Sprint(limit)}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	client, err := NewMixedProducer(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumeTopics("user", "own"), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx, client
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestEachRecordGoesInOrderWithItsCodec(t *testing.T) {
	for name, write := range map[string]func(context.Context, *Producer, []*kgo.Record) (failed int){
		"Sender": func(ctx context.Context, c *Producer, records []*kgo.Record) int {
			s := c.NewSender(ctx, func(string) int { return limit })
			s.Send(records)
			_, _ = s.Flush()
			return len(records) - s.Acked()
		},
		"Write": func(ctx context.Context, c *Producer, records []*kgo.Record) int {
			return len(c.Write(ctx, records...))
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, client := start(t)
			random := rand.New(rand.NewPCG(1, 2))
			var records []*kgo.Record
			want := map[string][]*kgo.Record{}
			for i := range 100 {
				r := &kgo.Record{Topic: "own", Partition: random.Int32N(2), Value: fmt.Appendf(make([]byte, 500), "%d", i)}
				if i%4 > 0 {
					r.Topic, r.Headers = "user", headers
					r.Value = append(r.Value, make([]byte, []int{0, 1000, 4000, 9000, 30_000}[random.IntN(5)])...)
				}
				at := fmt.Sprint(r.Topic, r.Partition)
				records, want[at] = append(records, r), append(want[at], r)
			}
			if failed := write(ctx, client, records); failed > 0 {
				t.Fatalf("%d records failed", failed)
			}
			for read := 0; read < len(records); {
				fetches := client.PollFetches(ctx)
				if err := fetches.Err(); err != nil {
					t.Fatal(err)
				}
				for r := range fetches.RecordsAll() {
					read++
					codec := kgo.CodecNone
					if r.Topic == "own" {
						codec = kgo.CodecSnappy
					} else if len(r.Value) > limit {
						codec = kgo.CodecGzip
					}
					if !bytes.Equal(r.Value, want[fmt.Sprint(r.Topic, r.Partition)][r.Offset].Value) || r.Attrs.CompressionType() != uint8(codec) {
						t.Fatalf("%s/%d@%d is out of order, or has codec %d for %d", r.Topic, r.Partition, r.Offset, r.Attrs.CompressionType(), codec)
					}
				}
			}
		})
	}
}

func TestSizeWithinIsWhatTheBrokerMeasures(t *testing.T) {
	ctx, client := start(t)
	sent := map[bool]int{}
	for size := limit - 350; size < limit; size += 3 {
		r := &kgo.Record{Topic: "user", Key: []byte("key"), Value: append(noise(size), make([]byte, 2*limit)...), Headers: headers}
		fits := BatchSizeWithin(r, limit) <= limit
		s := client.NewSender(ctx, func(string) int { return limit })
		s.Send([]*kgo.Record{r})
		if failures, err := s.Flush(); err != nil || fits != (len(failures) == 0) {
			t.Fatalf("%d bytes: fits is %v, but the broker said %v, %v", size, fits, failures, err)
		}
		sent[fits]++
	}
	if len(sent) != 2 {
		t.Errorf("the sizes are all on one side of the limit: %v", sent)
	}
}
