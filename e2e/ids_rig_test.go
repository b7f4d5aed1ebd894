//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
)

// The partitions of the inbox and of the source "orders", before and after some are added.
const fewPartitions, morePartitions = tarry.InboxPartitions, 2 * tarry.InboxPartitions

// idsLead is lead for scenarios, which all send at once, and so take longer over it.
const idsLead = lead + 8*time.Second

// An idsRig is a deployment of two instances, on which many scenarios run at once.
type idsRig struct {
	*tarry.Deployment
	t             *testing.T
	first, second *tarry.Instance
	orders        string
	sources       []object
	shards        int
	scenarios     []*scenario

	mu      sync.Mutex
	written map[string]int64 // how many offsets of each topic the scenarios have used
}

// A scenario is a subtest that has topics and ids of its own, but shares its source.
type scenario struct {
	*idsRig
	t       *testing.T
	title   string
	run     func(*scenario)
	source  string
	name    string // starts its topics and its ids
	produce func(...*kgo.Record)
	// waiting is closed when it ends.
	waiting, goOn chan struct{}
}

func newIDsRig(t *testing.T) *idsRig {
	t.Parallel()
	r := &idsRig{Deployment: tarry.New(t, build, shared), t: t, shards: tarry.InboxPartitions, written: map[string]int64{}}
	r.orders = r.addSource("orders", fewPartitions, nil)
	return r
}

func (r *idsRig) addSource(suffix string, partitions int, settings object) string {
	source := object{"topic": r.CreateTopic(suffix, partitions), "allow": "NAME-*"}
	maps.Copy(source, settings)
	r.sources, r.shards = append(r.sources, source), r.shards+partitions
	return r.Topic(suffix)
}

func (r *idsRig) add(title, source string, run func(*scenario)) {
	r.scenarios = append(r.scenarios, &scenario{
		idsRig: r, title: title, run: run, source: source, name: fmt.Sprintf("s%02d-", len(r.scenarios)),
		waiting: make(chan struct{}), goOn: make(chan struct{}),
	})
}

// addForBoth matters where the inbox comes to hold a message that was sent elsewhere, and because only its
// timestamps are the broker's.
func (r *idsRig) addForBoth(title string, run func(*scenario)) {
	r.add(title+" in the inbox", r.Inbox(), run)
	r.add(title+" in a source", r.orders, run)
}

// play runs the scenarios, and each event once all of them wait for it. They do not call Parallel, since they could
// then hold all the places of -parallel while waiting for one that has none.
func (r *idsRig) play(events ...func()) {
	r.Configure(toJSON(r.t, object{"sources": r.sources}))
	r.first, r.second = r.Start(), r.Start()
	awaitSharingOf(r.t, r.shards, r.first, r.second)

	var running sync.WaitGroup
	defer running.Wait()
	for _, s := range r.scenarios {
		defer close(s.goOn)
		running.Go(func() {
			defer close(s.waiting)
			r.t.Run(s.title, func(t *testing.T) {
				s.t, s.produce = t, producer(t, r.Deployment, kgo.ManualPartitioner())
				s.run(s)
			})
		})
	}
	for _, event := range events {
		waiting := slices.DeleteFunc(slices.Clone(r.scenarios), func(s *scenario) bool {
			_, waits := <-s.waiting
			return !waits
		})
		event()
		for _, s := range waiting {
			s.goOn <- struct{}{}
		}
	}
	running.Wait()
	r.t.Run("Tarry writes to no source and makes no dead letter", r.checkOnlyScenariosWrote)
}

func (r *idsRig) checkOnlyScenariosWrote(t *testing.T) {
	for _, source := range r.sources {
		topic := source["topic"].(string)
		if extra := usedOffsets(t, topic) - r.written[topic]; extra != 0 {
			t.Errorf("%s has %d offsets beside the test's %d", topic, extra, r.written[topic])
		}
	}
	expect(t, r.DLQ())
}

// usedOffsets counts records, aborted or not, and transactions' markers.
func usedOffsets(t *testing.T, topics ...string) (sum int64) {
	t.Helper()
	for _, topic := range topics {
		for _, end := range shared.EndOffsets(t, topic) {
			sum += end
		}
	}
	return sum
}

// addPartitions does not wait for Tarry to notice them, as no producer does.
func (r *idsRig) addPartitions() {
	shared.GrowTopic(r.t, r.Inbox(), morePartitions)
	shared.GrowTopic(r.t, r.orders, morePartitions)
}

// awaitEvent returns after the next of play's events.
func (s *scenario) awaitEvent() {
	s.t.Helper()
	s.waiting <- struct{}{}
	if _, happened := <-s.goOn; !happened {
		s.t.Fatal("the deployment has failed")
	}
	s.produce = producer(s.t, s.Deployment, kgo.ManualPartitioner()) // one that knows of added partitions
}

func (s *scenario) topic(suffix string) string {
	s.t.Helper()
	shared.CreateTopic(s.t, s.Topic(s.name+suffix), 1)
	return s.Topic(s.name + suffix)
}

func (s *scenario) queue(suffix string, policy object) string {
	s.t.Helper()
	queue := object{"name": s.Topic(s.name + suffix), "partitions": 1}
	maps.Copy(queue, policy)
	s.first.Post("/v1/queues", toJSON(s.t, queue))
	return s.Topic(s.name + suffix)
}

// ids returns that many, in sorted order.
func (s *scenario) ids(count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprintf("%s%03d", s.name, i))
	}
	return ids
}

// record has no key, so nothing but its headers ties it to another.
func (s *scenario) record(partition int, value string, headers ...string) *kgo.Record {
	return &kgo.Record{Topic: s.source, Partition: int32(partition), Value: []byte(value), Headers: ledger.Headers(headers...)}
}

func (s *scenario) cancel(partition int, id string, headers ...string) *kgo.Record {
	return s.record(partition, "", append(headers, "tarry-op", "cancel", "tarry-id", id)...)
}

// handBack is what a consumer sends about a delivery. It has no receipt unless headers give one.
func (s *scenario) handBack(partition int, delivery *kgo.Record, op string, headers ...string) *kgo.Record {
	return &kgo.Record{
		Topic: s.Inbox(), Partition: int32(partition), Key: delivery.Key, Value: delivery.Value,
		Headers: slices.Concat(delivery.Headers, ledger.Headers(append(headers, "tarry-op", op)...)),
	}
}

// send returns in a later millisecond, so that what is sent next has a later timestamp.
func (s *scenario) send(records ...*kgo.Record) {
	s.t.Helper()
	s.produce(records...)
	for _, r := range records {
		s.wrote(r.Topic, 1)
	}
	await.Time(time.Now().Add(time.Millisecond))
}

// sendEach sends one record for each item.
func sendEach[T any](s *scenario, items []T, record func(i int, item T) *kgo.Record) {
	s.t.Helper()
	var records []*kgo.Record
	for i, item := range items {
		records = append(records, record(i, item))
	}
	s.send(records...)
}

func (s *scenario) schedule(ids []string, version, target string, dueAt time.Time, partition func(i int) int) {
	s.t.Helper()
	sendEach(s, ids, func(i int, id string) *kgo.Record {
		return s.record(partition(i), id+" "+version, "tarry-id", id, "tarry-target", target, "tarry-at", epochMs(dueAt))
	})
}

func (s *scenario) cancelEach(ids []string, replies string) {
	s.t.Helper()
	sendEach(s, ids, func(i int, id string) *kgo.Record { return s.cancel(another(i), id, "tarry-reply-to", replies) })
}

// The partitions of an id's first record, and of two that follow once partitions have been added.
func original(i int) int   { return i % fewPartitions }
func another(i int) int    { return (i + 1) % morePartitions }
func yetAnother(i int) int { return (i + 2) % morePartitions }

func (r *idsRig) wrote(topic string, offsets int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written[topic] += offsets
}

// operate runs `tarry cancel` or `tarry fire`, which must find the id.
func (s *scenario) operate(command, id string) {
	s.t.Helper()
	newOperator(s.t).must(s.second, nil, command, id, "--source", s.source)
}

// checkInTime guards a test of promise 7, which says nothing of what is sent in the last second.
func (s *scenario) checkInTime(dueAt time.Time) {
	s.t.Helper()
	if time.Until(dueAt) <= time.Second {
		s.t.Fatal("the machine was too slow to send in time")
	}
}

// awaitListed waits until the pending messages that a query selects pass a check.
func (s *scenario) awaitListed(query string, check func([]apitypes.PendingSummary) error) {
	s.t.Helper()
	await.Until(s.t, func() error {
		var page apitypes.PendingPage
		if err := getJSON(s.first, "/v1/pending?limit=1000&"+query, &page); err != nil {
			return err
		}
		if len(page.Missing) > 0 {
			return fmt.Errorf("the list lacks %v", page.Missing)
		}
		return check(page.Items)
	})
}

// awaitPending waits until the scenario's pending messages have just these ids, each as often as it is given.
func (s *scenario) awaitPending(want ...string) {
	s.t.Helper()
	want = slices.Sorted(slices.Values(want))
	s.awaitListed("id_prefix="+s.name, func(pending []apitypes.PendingSummary) error {
		var got []string
		for _, m := range pending {
			got = append(got, m.ID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("%d messages are pending, want %d: %s", len(got), len(want), firstDifference(got, want))
		}
		return nil
	})
}

// flush returns once Tarry has acted on all that was sent to a source. By promise 7, a named message that is due
// over a second from now is not released before that.
func (s *scenario) flush(source string) {
	s.t.Helper()
	probes := s.topic("probes" + strconv.FormatInt(time.Now().UnixMilli(), 10))
	partitions := slices.Collect(maps.Keys(shared.EndOffsets(s.t, source)))
	sendEach(s, partitions, func(_ int, partition int32) *kgo.Record {
		return client.With(&kgo.Record{Topic: source, Partition: partition},
			client.ID(fmt.Sprint(probes, "/", partition)), client.Delay(1100*time.Millisecond), client.Target(probes))
	})
	shared.Read(s.t, probes, len(partitions))
}

// expectAll checks that a topic's records are described by just these texts, in any order.
func (s *scenario) expectAll(topic string, describe func(*kgo.Record) string, want ...string) {
	s.t.Helper()
	var got []string
	for _, r := range shared.Read(s.t, topic, len(want)) {
		got = append(got, describe(r))
	}
	want = slices.Sorted(slices.Values(want))
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Fatalf("%s has %d records, want %d: %s", topic, len(got), len(want), firstDifference(got, want))
	}
}

func byValue(r *kgo.Record) string { return string(r.Value) }

func byAttempt(r *kgo.Record) string { return fmt.Sprint(byValue(r), " attempt ", client.Attempt(r)) }

func byResult(r *kgo.Record) string {
	return ledger.Arrival{Record: r}.Header("tarry-id") + " " + client.Result(r)
}

// suffixed returns each id with each suffix.
func suffixed(ids []string, suffixes ...string) (texts []string) {
	for _, id := range ids {
		for _, suffix := range suffixes {
			texts = append(texts, id+" "+suffix)
		}
	}
	return texts
}

func firstDifference(got, want []string) string {
	for len(got) > 0 && len(want) > 0 && got[0] == want[0] {
		got, want = got[1:], want[1:]
	}
	return fmt.Sprintf("%q in place of %q", got[:min(5, len(got))], want[:min(5, len(want))])
}

func epochMs(at time.Time) string { return strconv.FormatInt(at.UnixMilli(), 10) }

func toJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return string(text)
}
