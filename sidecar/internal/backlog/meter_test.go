package backlog

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestABacklogThatCompressesWellIsCountedALittleAtATime(t *testing.T) {
	const messages, valueBytes = 1000, 100_000
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "jobs"))
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	records, zeros := make([]*kgo.Record, messages), make([]byte, valueBytes)
	for i := range records {
		records[i] = &kgo.Record{Topic: "jobs", Value: zeros}
	}
	m := &meter{client: client, group: "workers", topics: []string{"jobs"}}
	if err = client.ProduceSync(t.Context(), records...).FirstErr(); err == nil {
		err = m.locate(t.Context())
	}
	l := m.logs[partition{Topic: "jobs", Number: 0}]
	for err == nil && l.to < l.end {
		before := l.count
		if err = m.count(t.Context(), l); (l.count-before)*valueBytes > 2*fetchLimitBytes {
			t.Fatalf("one fetch brought %d messages", l.count-before)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	if l.count != messages {
		t.Errorf("counted %d, want %d", l.count, messages)
	}
}
