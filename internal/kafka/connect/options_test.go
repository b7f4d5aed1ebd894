package connect

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
)

func TestBatchesAreCompressedAsConfigured(t *testing.T) {
	for name, want := range map[string]kgo.CompressionCodecType{
		"": kgo.CodecNone, "none": kgo.CodecNone, "gzip": kgo.CodecGzip, "snappy": kgo.CodecSnappy, "lz4": kgo.CodecLz4, "zstd": kgo.CodecZstd,
	} {
		t.Run(name, func(t *testing.T) {
			broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
			if err != nil {
				t.Fatal(err)
			}
			defer broker.Close()
			opts, err := Options(config.Kafka{Brokers: broker.ListenAddrs(), Compression: name})
			if err != nil {
				t.Fatal(err)
			}
			client, err := kgo.NewClient(append(opts, kgo.DefaultProduceTopic("t"), kgo.ConsumeTopics("t"))...)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := client.ProduceSync(ctx, kgo.StringRecord(strings.Repeat("a", 1000))).FirstErr(); err != nil {
				t.Fatal(err)
			}
			records := client.PollFetches(ctx).Records()
			if len(records) != 1 {
				t.Fatalf("read %d records", len(records))
			}
			if got := kgo.CompressionCodecType(records[0].Attrs.CompressionType()); got != want {
				t.Errorf("codec %d, want %d", got, want)
			}
		})
	}
}
