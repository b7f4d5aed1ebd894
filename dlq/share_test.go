package dlq

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

// A shareRig writes letters as the broker does, which kfake does not. Group "g" is queue "q"'s, on whichever topic.
type shareRig struct {
	*rig
	cluster *kfake.Cluster
	queue   router.Queue
}

func newShareRig(t *testing.T, topics ...string) *shareRig {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(1, append(topics, "tarry.inbox", "tarry.replayed", "tarry.dlq")...))
	must(t, err)
	t.Cleanup(cluster.Close)
	r := &shareRig{rig: connectRig(t, cluster.ListenAddrs()[0]), cluster: cluster, queue: router.Queue{Name: "q"}}
	r.QueueOf = func(group, _ string) *router.Queue {
		if group == "g" {
			return &r.queue
		}
		return nil
	}
	return r
}

// brokersLetter takes the original as topic/partition/offset.
func brokersLetter(group, original string) *kgo.Record {
	at := strings.SplitN(original, "/", 3)
	return &kgo.Record{Topic: "tarry.dlq", Headers: headers(
		"__dlq.errors.topic", at[0], "__dlq.errors.partition", at[1], "__dlq.errors.offset", at[2], "__dlq.errors.group", group,
		"__dlq.errors.delivery.count", "1", "__dlq.errors.message", "Offset rejected by client.")}
}

func copiedLetter(original, key, value string) *kgo.Record {
	r := brokersLetter("g", original)
	r.Key, r.Value = []byte(key), []byte(value)
	return r
}

func message(topic, key, value string, pairs ...string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Headers: headers(pairs...)}
}

// A fate is a letter, and what its replay sends or else part of why it is skipped.
type fate struct {
	letter        *kgo.Record
	sent, skipped string
}

func (r *shareRig) expectFates(fates ...fate) Report {
	r.Helper()
	var want, got []string
	for _, f := range fates {
		if r.produce(f.letter); f.sent != "" {
			want = append(want, f.sent)
		}
	}
	report := r.replay(ReplayOptions{}, len(want))
	r.replay(ReplayOptions{}, 0)
	for _, record := range r.inbox() {
		value := strconv.Quote(string(record.Value))
		if record.Value == nil {
			value = "null"
		}
		got = append(got, fmt.Sprintf("%s %s %s", record.Key, value, strings.ReplaceAll(spelled(record.Headers), "tarry-", "")))
	}
	if !slices.Equal(got, want) {
		r.Errorf("sent\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	for _, f := range fates {
		if f.skipped != "" && !slices.ContainsFunc(report.Skips, func(s Skip) bool { return s.At.Offset == f.letter.Offset && strings.Contains(s.Why, f.skipped) }) {
			r.Errorf("letter %d was not skipped with %q: %v", f.letter.Offset, f.skipped, report.Skips)
		}
	}
	return report
}

func TestAnOriginalIsTheRecordAtItsOffsetOrNothing(t *testing.T) {
	r := newShareRig(t, "plain", "txn", "again")
	must(t, r.cluster.CreateTopic("compacted", 1, map[string]string{"cleanup.policy": "compact"}))
	r.produce(message("plain", "old", "0"), &kgo.Record{Topic: "plain", Key: []byte("tombstone")}, message("plain", "empty", ""),
		&kgo.Record{Topic: "plain"}, message("plain", "k", "v", "mine", "x"), message("again", "new", "new"))
	must(t, r.cluster.DeleteRecords("plain", 0, 1))
	for _, key := range []string{"a", "a", "b"} {
		r.produce(message("compacted", key, key))
	}
	r.cluster.Compact()
	txn, err := kgo.NewClient(r.Kafka[0], kgo.TransactionalID("txn"))
	must(t, err)
	defer txn.Close()
	for _, value := range []string{"aborted", "committed", "open"} {
		must(t, txn.BeginTransaction())
		must(t, txn.ProduceSync(r.ctx, message("txn", "k", value)).FirstErr())
		if value != "open" {
			must(t, txn.EndTransaction(r.ctx, value == "committed"))
		}
	}
	older := brokersLetter("g", "again/0/0")
	older.Timestamp = time.Now().Add(-time.Minute)
	withHeaders := copiedLetter("deleted/0/1", "k", "later broker")
	withHeaders.Headers = append(headers("mine", "y", "tarry-death-reason", "expired", "tarry-death-count", "1"), withHeaders.Headers...)

	report := r.expectFates(
		fate{letter: brokersLetter("g", "plain/0/0"), skipped: "Kafka has deleted it"},
		fate{letter: brokersLetter("g", "plain/0/1"), sent: `tombstone null op=replay origin=plain/0/1 death-count=1 queue=q`},
		fate{letter: brokersLetter("g", "plain/0/2"), sent: `empty "" op=replay origin=plain/0/2 death-count=1 queue=q`},
		fate{letter: brokersLetter("g", "plain/0/3"), sent: ` null op=replay origin=plain/0/3 death-count=1 queue=q`},
		fate{letter: brokersLetter("g", "plain/0/5"), skipped: "no such offset"},
		fate{letter: brokersLetter("g", "plain/7/1"), skipped: "no such offset"},
		fate{letter: brokersLetter("g", "plain/4294967296/1"), skipped: "do not say where"},
		fate{letter: brokersLetter("g", "plain/0/-1"), skipped: "do not say where"},
		fate{letter: brokersLetter("g", "deleted/0/0"), skipped: "topic was deleted"},
		fate{letter: older, skipped: "newer than the letter"},
		fate{letter: brokersLetter("g", "compacted/0/0"), skipped: "compacted"},
		fate{letter: brokersLetter("g", "txn/0/0"), skipped: "aborted"},
		fate{letter: brokersLetter("g", "txn/0/1"), skipped: "is no record"},
		fate{letter: brokersLetter("g", "txn/0/2"), sent: `k "committed" op=replay origin=txn/0/2 death-count=1 queue=q`},
		fate{letter: copiedLetter("txn/0/0", "k", "aborted"), skipped: "aborted"},
		fate{letter: copiedLetter("txn/0/4", "k", "open"), skipped: "still open"},
		fate{letter: copiedLetter("plain/0/4", "k", "v"), sent: `k "v" mine=x op=replay origin=plain/0/4 death-count=1 queue=q`},
		fate{letter: copiedLetter("plain/0/4", "k", "other"), sent: `k "other" op=replay origin=plain/0/4 death-count=1 queue=q`},
		fate{letter: copiedLetter("plain/0/0", "old", "0"), sent: `old "0" op=replay origin=plain/0/0 death-count=1 queue=q`},
		fate{letter: withHeaders, sent: `k "later broker" mine=y op=replay origin=deleted/0/1 death-count=2 queue=q`},
	)
	if report.WithoutHeaders != 2 {
		t.Errorf("%d were reported to lack their headers, want 2", report.WithoutHeaders)
	}
	if l, err := r.Get(r.ctx, Position{}); err != nil || l.Missing != RecordPart || l.WhyMissing == nil {
		t.Errorf("a letter whose original is gone: %+v (%v)", l, err)
	}
}

func TestAQueuesShareLetterIsReplayedAfreshAndNeverBesideItsGate(t *testing.T) {
	r := newShareRig(t, "q")
	gate := func(queue string) string {
		return string(header.GateReceipt{Serial: 1, Destination: header.GateDestination(queue, queue)}.AppendTo(nil))
	}
	r.queue.RenamedFrom = []string{"was"}
	r.produce(
		message("q", "k", "v", "mine", "x", "tarry-origin", "in/0/9", "tarry-origin-id", "id", "tarry-queue", "was", "tarry-attempt", "4",
			"tarry-death-count", "2", "tarry-expires", "1", "tarry-gate", gate("elsewhere")),
		message("q", "k", "v", "tarry-queue", "q", "tarry-gate", gate("q")),
		message("q", "k", "v", "tarry-queue", "neighbour"),
		message("q", "k", "v", "tarry-delay", "1h", "tarry-target", "private", "tarry-death-reason", "invalid", "tarry-death-queue", "private"),
	)
	r.expectFates(
		fate{letter: brokersLetter("g", "q/0/0"), sent: `k "v" mine=x origin=in/0/9 origin-id=id op=replay death-count=3 queue=q`},
		fate{letter: brokersLetter("g", "q/0/1"), skipped: "the gate of queue q kept"},
		fate{letter: brokersLetter("g", "q/0/2"), skipped: `for queue "neighbour"`},
		fate{letter: brokersLetter("g", "q/0/3"), sent: `k "v" op=replay origin=q/0/3 death-count=1 queue=q`},
	)
	r.queue.Order = router.OrderKey
	r.produce(copiedLetter("q/0/99", "k", "its tarry-gate is not known"))
	r.replay(ReplayOptions{}, 0)
}

func TestAForgedLetterShowsOnlyWhatItsGroupReads(t *testing.T) {
	topics := []string{"orders", "private", "denied", "tarry.history", "__kafkas"}
	r := newShareRig(t, topics...)
	for _, topic := range topics {
		r.produce(message(topic, "k", "of "+topic))
	}
	r.cluster.ControlKey(kmsg.DescribeShareGroupOffsets.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.DescribeShareGroupOffsetsResponse)
		group := kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: req.(*kmsg.DescribeShareGroupOffsetsRequest).Groups[0].GroupID}
		for _, topic := range topics {
			if topic != "private" {
				group.Topics = append(group.Topics, kmsg.DescribeShareGroupOffsetsResponseGroupTopic{
					Topic: topic, Partitions: make([]kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition, 1),
				})
			}
		}
		resp.Groups = append(resp.Groups, group)
		return resp, nil, true
	})
	refused := brokersLetter("other", "orders/0/0")
	refused.Headers = Death{Reason: Forbidden, Source: "in", Target: "orders"}.Mark(refused.Headers)
	r.Source = func(string) Defaults { return Defaults{Allow: []string{}} }
	r.expectFates(
		fate{letter: brokersLetter("other", "orders/0/0"), sent: `k "of orders" op=replay origin=orders/0/0 death-count=1 target=orders`},
		fate{letter: brokersLetter("other", "private/0/0"), skipped: "does not read that topic"},
		fate{letter: brokersLetter("other", "tarry.history/0/0"), skipped: "Tarry's own"},
		fate{letter: brokersLetter("other", "__kafkas/0/0"), skipped: "Tarry's own"},
		fate{letter: refused, skipped: "not in the allow list"},
	)
	r.MayRead = func(topic string) bool { return topic != "denied" && topic != "tarry.history" }
	r.produce(brokersLetter("other", "denied/0/0"))
	if keys := r.keys(Query{}); strings.TrimSpace(keys) != "" {
		t.Errorf("listed the keys %q", keys)
	}
}

type requestCounter struct{ clients, fetches atomic.Int32 }

func (c *requestCounter) OnNewClient(*kgo.Client) { c.clients.Add(1) }

func (c *requestCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() {
		c.fetches.Add(1)
	}
}

func TestManyShareLettersTakeFewFetches(t *testing.T) {
	const n = 2500
	r := newShareRig(t)
	must(t, r.cluster.CreateTopic("q", 3, nil))
	var messages, letters []*kgo.Record
	var keys []string
	for i := range n {
		m := message("q", strconv.Itoa(i), strconv.Itoa(i), "tarry-origin-id", fmt.Sprint("id", i))
		m.Partition, messages = int32(i%3), append(messages, m)
	}
	r.produce(messages...)
	for at, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		letter := brokersLetter("g", fmt.Sprintf("q/%d/%d", i%3, i/3))
		if at%10 == 9 {
			letter.Key, letter.Value, letter.Headers = messages[i].Key, messages[i].Value, Death{Reason: Expired, Target: "out"}.Mark(nil)
		}
		letters, keys = append(letters, letter), append(keys, strconv.Itoa(i))
	}
	r.produce(letters...)

	var count requestCounter
	counted := r.Topic
	counted.Kafka = append(slices.Clip(r.Kafka), kgo.WithHooks(&count))
	found, err := counted.Count(r.ctx, Query{Filter: Filter{ID: "id" + keys[n-2]}})
	if err != nil || found[Rejected] != 1 || count.clients.Load() > 3 || count.fetches.Load() > 30 {
		t.Errorf("found %v (%v) with %d clients and %d fetches", found, err, count.clients.Load(), count.fetches.Load())
	}
	if got := r.keys(Query{Limit: 999}); got != strings.Join(keys, " ") {
		t.Errorf("the pages have the keys %.80s…", got)
	}

	// A purge deletes up to the first letter that stays, though that is decided after later ones.
	purged, err := r.Purge(r.ctx, PurgeOptions{Filter: Filter{Key: []byte(keys[0]), Reasons: []Reason{Rejected}}})
	if err != nil || purged.Done != 1 || purged.Deleted != 1 {
		t.Errorf("purged %+v (%v)", purged, err)
	}
	r.replay(ReplayOptions{Limit: 10}, 10)
	needed := 0
	must(t, r.Originals(r.ctx, func(Original) { needed++ }))
	if want := n - n/10 - 10; needed != want {
		t.Errorf("%d originals are needed, want %d", needed, want)
	}
	pinned, err := r.Pinned(r.ctx)
	must(t, err)
	r.produce(brokersLetter("g", "q/0/0"))
	r.Topic = pinned
	r.replay(ReplayOptions{}, n-11)
	r.expectEachOnce(n - 1)
}

func TestOriginalsFetchedAheadAreBounded(t *testing.T) {
	const n, each = 80, 512 << 10
	r := newShareRig(t, "q")
	letters := make([]Letter, n)
	for i := range n {
		r.produce(&kgo.Record{Topic: "q", Value: bytes.Repeat([]byte{byte(i)}, each)})
	}
	for i := range letters {
		record := brokersLetter("g", fmt.Sprint("q/0/", n-1-i))
		record.Timestamp = time.Now()
		letters[i], _ = r.letterOf(record)
	}
	o := originals{Topic: r.Topic}
	defer o.close()
	must(t, o.completeFirst(r.ctx, letters))
	held := 0
	for _, l := range letters {
		held += len(l.Value)
	}
	if len(letters[0].Value) != each || letters[0].Value[0] != n-1 || held > maxAheadBytes+2*each {
		t.Errorf("the first letter has %d bytes, and all have %d", len(letters[0].Value), held)
	}
}

func TestAnOriginalThatCannotBeFetchedNowIsNotTakenForLost(t *testing.T) {
	r := newShareRig(t, "q")
	r.produce(message("q", "k", "v", "mine", "x"))
	r.produce(brokersLetter("g", "q/0/0"), copiedLetter("q/0/0", "k", "v"))
	var failures atomic.Int32
	id := r.cluster.TopicInfo("q").TopicID
	r.cluster.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		if topics := req.(*kmsg.FetchRequest).Topics; len(topics) != 1 || topics[0].TopicID != id || failures.Add(-1) < 0 {
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{TopicID: id, Partitions: []kmsg.FetchResponseTopicPartition{{ErrorCode: kerr.NotLeaderForPartition.Code}}}}
		return resp, nil, true
	})
	failures.Store(fetchAttempts)
	if report := r.replay(ReplayOptions{}, 0); report.Skipped != 2 {
		t.Errorf("reported %+v", report)
	}
	failures.Store(fetchAttempts)
	if _, err := r.Count(r.ctx, Query{Filter: Filter{Key: []byte("k")}}); !errors.Is(err, kerr.NotLeaderForPartition) {
		t.Errorf("a search by key passed over what it could not read: %v", err)
	}
	failures.Store(1)
	if report := r.replay(ReplayOptions{}, 2); report.WithoutHeaders != 0 {
		t.Errorf("reported %+v", report)
	}
}
