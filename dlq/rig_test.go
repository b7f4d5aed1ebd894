package dlq

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/devbroker"
	"github.com/tarry/tarry/internal/probe"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func headers(pairs ...string) (hs []kgo.RecordHeader) {
	for pair := range slices.Chunk(pairs, 2) {
		hs = append(hs, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return hs
}

func spelled(hs []kgo.RecordHeader) string {
	var words []string
	for _, h := range hs {
		words = append(words, fmt.Sprintf("%s=%s", h.Key, h.Value))
	}
	return strings.Join(words, " ")
}

// A rig is a deployment's topics without the sidecar, so that what was replayed stays in the inbox.
type rig struct {
	*testing.T
	Topic
	ctx    context.Context
	broker *devbroker.Broker
	client *kgo.Client
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	broker, err := devbroker.Start(devbroker.Options{})
	must(t, err)
	t.Cleanup(broker.Close)
	must(t, broker.EnsureTopics("tarry.inbox", "tarry.replayed", "other"))
	must(t, broker.CreateTopic("tarry.dlq", 2, nil))
	r := connectRig(t, broker.Addr())
	r.broker = broker
	return r
}

func connectRig(t *testing.T, addr string) *rig {
	kafka := []kgo.Opt{kgo.SeedBrokers(addr)}
	client, err := kgo.NewClient(kafka[0], kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(8<<20))
	must(t, err)
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &rig{T: t, Topic: Topic{Kafka: kafka}, ctx: ctx, client: client}
}

func (r *rig) produce(records ...*kgo.Record) {
	r.Helper()
	must(r.T, r.client.ProduceSync(r.ctx, records...).FirstErr())
}

// bury writes letters numbered from 0 to alternate partitions. Every third was rejected by queue "q", and
// the rest expired on their way to topic "out".
func (r *rig) bury(n int) {
	var records []*kgo.Record
	for i := range n {
		death := Death{Reason: Expired, Target: "out", Error: "too Late", Count: 1, Time: time.Unix(int64(1000+i), 0)}
		if i%3 == 0 {
			death.Reason, death.Target, death.Queue, death.Error = Rejected, "", "q", "no"
		}
		name := []byte(strconv.Itoa(i))
		records = append(records, &kgo.Record{Topic: "tarry.dlq", Partition: int32(i % 2), Key: name, Value: name, Headers: death.Mark(nil)})
	}
	r.produce(records...)
}

func (r *rig) inbox() (records []*kgo.Record) {
	r.Helper()
	reader, err := probe.NewReader(r.Kafka, "tarry.inbox")
	must(r.T, err)
	defer reader.Close()
	must(r.T, reader.Drain(r.ctx, func(record *kgo.Record, _ time.Time) { records = append(records, record) }))
	return records
}

func (r *rig) expectEachOnce(n int) {
	r.Helper()
	records, seen := r.inbox(), map[string]bool{}
	for _, record := range records {
		seen[string(record.Value)] = true
	}
	if len(records) != n || len(seen) != n {
		r.Fatalf("the inbox has %d records, %d of them distinct; want %d", len(records), len(seen), n)
	}
}

func (r *rig) replay(o ReplayOptions, want int) Report {
	r.Helper()
	report, err := r.Replay(r.ctx, o)
	if err != nil || report.Done != want {
		r.Fatalf("replayed %+v (%v), want %d", report, err, want)
	}
	return report
}

// keys follows a query's pages to the end.
func (r *rig) keys(q Query) string {
	r.Helper()
	var keys []string
	for {
		page, err := r.List(r.ctx, q)
		must(r.T, err)
		for _, l := range page.Letters {
			keys = append(keys, string(l.Key))
		}
		if page.Next == nil {
			return strings.Join(keys, " ")
		}
		q.From = *page.Next
	}
}
