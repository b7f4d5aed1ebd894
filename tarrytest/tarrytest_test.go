package tarrytest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

const (
	inbox = "tarry.inbox"
	day   = 24 * time.Hour
)

func parallel(t *testing.T, configuration string) *Tarry {
	t.Parallel()
	return Start(t, configuration)
}

func record(topic, value string, options ...client.Option) *kgo.Record {
	return client.With(&kgo.Record{Topic: topic, Key: []byte(value), Value: []byte(value)}, options...)
}

// answer is a consumer's, for a record that it was given.
func answer(op string, r *kgo.Record) *kgo.Record {
	return &kgo.Record{Topic: inbox, Key: r.Key, Value: r.Value, Headers: append(slices.Clone(r.Headers), kgo.RecordHeader{Key: header.Op, Value: []byte(op)})}
}

// after advances, and returns what a topic has at that moment: unlike Records, it gives Tarry no further chance.
func (ty *Tarry) after(by time.Duration, topic string, want ...string) []*kgo.Record {
	ty.t.Helper()
	ty.Advance(by)
	records := ty.read(topic)
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		ty.t.Fatalf("%s ahead, %s has %q, want %q", ty.clock.Ahead(), topic, got, want)
	}
	return records
}

func (ty *Tarry) allIsWell() {
	ty.t.Helper()
	s, err := ty.api.Status(ty.t.Context())
	check(ty.t, err)
	if s.Lateness.MaxMs >= time.Minute.Milliseconds() || s.OverdueMs >= time.Minute.Milliseconds() || len(s.Problems) > 0 || s.ClockAheadMs != ty.clock.Ahead().Milliseconds() {
		ty.t.Errorf("lateness %+v, overdue %d ms, problems %q, clock %d ms ahead", s.Lateness, s.OverdueMs, s.Problems, s.ClockAheadMs)
	}
}

func TestAMessageWaitsItsWholeDelayHoweverFarTheClockIsAhead(t *testing.T) {
	ty := parallel(t, `
sources:
  - {topic: plain, target: plain.out}
  - {topic: events, target: events.out, delay_from: timestamp}`)
	var want []string
	for _, value := range []string{"first", "second", "third"} {
		byTarry := record("events", value, client.Delay(50*time.Minute))
		byTarry.Timestamp = ty.Now().Add(-20 * time.Minute)
		ty.Produce(
			record(inbox, value, client.Delay(30*time.Minute), client.Target("out")),
			record(inbox, value, client.At(ty.Now().Add(30*time.Minute)), client.Target("at"), client.ID(value)),
			record("plain", value, client.Delay(30*time.Minute)),
			record("events", value, client.Delay(30*time.Minute)), byTarry)
		topics := []string{"out", "at", "plain.out"}
		ty.Advance(29 * time.Minute)
		for _, topic := range topics {
			ty.after(0, topic, want...)
		}
		ty.after(0, "events.out", slices.Sorted(slices.Values(slices.Concat(want, want)))...)
		want = append(want, value)
		ty.after(time.Minute, "events.out", slices.Sorted(slices.Values(slices.Concat(want, want)))...)
		for _, topic := range topics {
			ty.after(0, topic, want...)
		}
	}
	ty.allIsWell()
	for _, r := range ty.Records("tarry.topology") {
		if strings.HasPrefix(string(r.Key), "timestamps/") {
			t.Errorf("a source is distrusted: %s", r.Value)
		}
	}
}

func TestCancelsWinAndOrderHoldsAcrossPartitions(t *testing.T) {
	ty := parallel(t, "inbox: {partitions: 4}")
	var want []string
	for i := range 40 {
		id, delay := fmt.Sprint("m", i), client.Delay(time.Duration(40-i)*time.Minute)
		r := record(inbox, id, delay, client.Target("out"), client.ID(id))
		if r.Key = fmt.Append(nil, i*7); i%4 == 1 { // away from its home
			r = record(inbox, id, delay, client.Target("out"))
		}
		if ty.Produce(r); i%2 == 1 {
			want = slices.Insert(want, 0, id)
		}
	}
	for i := 0; i < 40; i += 2 {
		ty.Produce(client.Cancel(inbox, fmt.Sprint("m", i)))
	}
	ty.after(40*time.Minute, "out", want...)

	// One that is due at once waits for its home, and for the horizon.
	for i := range 10 {
		want = append(want, fmt.Sprint("now", i))
		ty.Produce(record(inbox, want[len(want)-1], client.Target("out"), client.ID(fmt.Sprint(i)), client.DedupeID(fmt.Sprint("d", i))))
		ty.after(0, "out", want...)
	}
	ty.allIsWell()
}

func TestDelaysAddUpAlongAChain(t *testing.T) {
	ty := parallel(t, `
sources:
  - {topic: start, target: next.delay, delay: 10m}
  - {pattern: '^(.+)\.delay$', target: wait, delay: 20m}
exchanges: [{name: late, type: fanout}]
bindings: [{exchange: late, queue: end}]
queues:
  - {name: wait, hold: true, ttl: 30m, dead_letter: {exchange: late}}
  - {name: end, delay: 40m}`)
	ty.Produce(record("start", "long")) // its release creates the next source
	ty.after(99*time.Minute, "end")
	ty.after(time.Minute, "end", "long")
	ty.Produce(record("new.delay", "short"))
	ty.after(90*time.Minute, "end", "long", "short")
	ty.allIsWell()
}

func TestNoOccurrenceOrWindowIsMissed(t *testing.T) {
	ty := parallel(t, `schedules: [{name: monthly, cron: "@monthly", target: months, value: m}]`)
	for _, policy := range []client.CatchUpPolicy{"once", "skip", "all"} {
		ty.Produce(record(inbox, "x", client.Target(string(policy)), client.ID(string(policy)), client.Cron("@every 10m"), client.CatchUp(policy)))
	}
	opens := ty.Now().UTC().Add(10 * time.Minute)
	ty.Produce(record(inbox, "w", client.Target("window"), client.Window(opens.Format("15:04-")+opens.Add(5*time.Minute).Format("15:04"))))
	ty.after(30*time.Minute, "window", "w")
	for _, policy := range []string{"once", "skip", "all"} {
		ty.after(0, policy, "x", "x", "x")
		ty.Produce(client.Cancel(inbox, policy))
	}
	now, months := ty.Now(), len(ty.Records("months"))
	ty.after(now.UTC().AddDate(1, 0, 0).Sub(now), "months", slices.Repeat([]string{"m"}, months+12)...)
	ty.allIsWell()
}

func TestALeaseRunsOutAndItsBackoffPasses(t *testing.T) {
	ty := parallel(t, `
queues:
  - {name: jobs, ack_timeout: 10m, retry: {attempts: 2, initial: 20m, jitter: 0}}
  - {name: gated, order: key, ack_timeout: 10m, retry: {initial: 20m, jitter: 0}}`)
	ty.Produce(record(inbox, "a", client.Target("jobs")))
	ty.Produce(answer("lease", ty.after(0, "jobs", "a")[0]))
	ty.after(29*time.Minute, "jobs", "a")
	ty.after(0, "jobs.dlq")
	ty.Produce(answer("lease", ty.after(time.Minute, "jobs", "a", "a")[1]))
	if died := ty.after(time.Hour, "jobs.dlq", "a")[0].Timestamp; ty.Now().Sub(died).Round(10*time.Minute) != 50*time.Minute {
		t.Errorf("it died at %s, and it is %s", died, ty.Now())
	}

	// A gate's timeout starts when the group has passed the message.
	second := record(inbox, "second", client.Target("gated"))
	second.Key = []byte("first")
	ty.Produce(record(inbox, "first", client.Target("gated")), second)
	first := ty.after(day, "gated", "first")[0]
	committed, err := kadm.NewClient(ty.kafka).CommitOffsets(t.Context(), "gated", kadm.OffsetsFromRecords(*first))
	check(t, errors.Join(err, committed.Error()))
	ty.after(29*time.Minute, "gated", "first")
	ty.Produce(answer("ack", ty.after(time.Minute, "gated", "first", "first")[1]))
	ty.after(0, "gated", "first", "first", "second")
}

func TestRatesPausesLengthsAndDedupeGoByTheClock(t *testing.T) {
	ty := parallel(t, `
queues:
  - {name: slow, rate: 6/h}
  - {name: keyed, per_key: {header: tenant, rate: 6/h}}
  - {name: fast, rate: 100/s}
  - {name: paused}
  - {name: short, max_length: 1}`)
	_, err := ty.api.Pause(t.Context(), "paused", true)
	check(t, err)
	for i := range 5 {
		keyed := record(inbox, "k", client.Target("keyed"))
		keyed.Headers = append(keyed.Headers, kgo.RecordHeader{Key: "tenant", Value: []byte("t")})
		ty.Produce(record(inbox, "s", client.Target("slow"), client.ID(fmt.Sprint(i))), record(inbox, "p", client.Target("paused")), keyed,
			record(inbox, "l", client.Target("short"), client.Delay(time.Minute)), record(inbox, "d", client.Target("once"), client.DedupeID("d")))
	}
	for range 300 {
		ty.kafka.Produce(t.Context(), record(inbox, "f", client.Target("fast"), client.Delay(25*time.Minute-4*time.Second)), nil)
	}
	check(t, ty.kafka.Flush(t.Context()))
	ty.after(25*time.Minute, "fast", slices.Repeat([]string{"f"}, 300)...)
	ty.after(0, "slow", "s", "s", "s")
	ty.after(0, "keyed", "k", "k", "k")
	ty.after(0, "short", "l")
	ty.after(0, "short.dlq", "l", "l", "l", "l")
	ty.Produce(record(inbox, "d", client.Target("once"), client.DedupeID("d")))
	ty.after(0, "once", "d", "d")
	ty.after(day, "paused")
	_, err = ty.api.Pause(t.Context(), "paused", false)
	check(t, err)
	ty.after(0, "paused", "p", "p", "p", "p", "p")
}

func TestAConsumerExpiresMessagesByTheClock(t *testing.T) {
	ty := parallel(t, "queues: [{name: jobs, ttl: 10m, partitions: 1}]")
	ty.Produce(record(inbox, "stale", client.Target("jobs")))
	ty.after(time.Hour, "jobs", "stale")
	ty.Produce(record("jobs", "straight"))
	queue := router.Queue{Name: "jobs", TTL: new(router.Duration(10 * time.Minute))}
	consumer, err := client.NewConsumer(client.Config{Queue: queue, Now: ty.Now, Concurrency: 1}, kgo.SeedBrokers(ty.Broker()))
	check(t, err)
	ctx, stop := context.WithTimeout(t.Context(), requestTimeout)
	defer stop()
	var handled []string
	check(t, consumer.Run(ctx, func(_ context.Context, m *client.Message) error {
		handled = append(handled, string(m.Value))
		stop()
		return nil
	}))
	check(t, consumer.Close())
	if !slices.Equal(handled, []string{"straight"}) {
		t.Errorf("handled %q", handled)
	}
	ty.after(0, "jobs.dlq", "stale")
}

func TestPushPullDeadLettersAndHistoryGoByTheClock(t *testing.T) {
	var attempts atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		attempts.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	t.Cleanup(server.Close)
	ty := parallel(t, `
queues:
  - {name: pushed, partitions: 1, ttl: 2h, retry: {attempts: 2, initial: 20m, jitter: 0}, push: {url: "`+server.URL+`"}}
  - {name: pulled, partitions: 1, ttl: 2h, ack_timeout: 10m, retry: {initial: 20m, jitter: 0}}`)
	ctx := t.Context()
	await := func(id, kinds string) (events []apitypes.HistoryEvent) {
		t.Helper()
		for began := time.Now(); ; {
			ty.Advance(0)
			history, err := ty.api.History(ctx, apitypes.HistoryQuery{ID: id, Limit: 100})
			check(t, err)
			var got []string
			for _, e := range history.Events {
				if e.Kind != "leased" {
					got, events = append(got, e.Kind), append(events[:len(got)], e)
				}
			}
			if strings.Join(got, " ") == kinds {
				return events
			} else if time.Since(began) > requestTimeout {
				t.Fatalf("the history of %s is %q, want %q", id, got, kinds)
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
	ago := func(at time.Time, want time.Duration) {
		t.Helper()
		if got := ty.Now().Sub(at); got.Round(10*time.Minute) != want {
			t.Errorf("it was %s ago, want %s", got, want)
		}
	}
	ty.Advance(400 * day)

	ty.Produce(record(inbox, "a", client.Target("pushed"), client.ID("a")))
	await("a", "scheduled released nacked")
	ty.after(10*time.Minute, "pushed", "a")
	ty.after(10*time.Minute, "pushed", "a", "a")
	events := await("a", "scheduled released nacked released nacked dead")
	ago(events[0].Time, 20*time.Minute)
	ago(events[5].Time, 0)
	if attempts.Load() != 2 {
		t.Errorf("it was pushed %d times", attempts.Load())
	}

	ty.Produce(record(inbox, "stale", client.Target("pulled"), client.ID("stale")))
	ty.Advance(3 * time.Hour)
	ty.Produce(record(inbox, "b", client.Target("pulled"), client.ID("b")))
	for attempt := 1; attempt <= 2; attempt++ {
		got, err := ty.api.Receive(ctx, "pulled", apitypes.ReceiveRequest{})
		if check(t, err); len(got.Messages) != 1 || *got.Messages[0].Value != "b" || got.Messages[0].Attempt != attempt {
			t.Fatalf("attempt %d received %+v", attempt, got)
		}
		want := append([]string{"stale"}, slices.Repeat([]string{"b"}, attempt)...)
		ty.after(25*time.Minute, "pulled", want...)
		ty.after(5*time.Minute, "pulled", append(want, "b")...)
	}

	for since, want := range map[time.Duration]int{5 * time.Hour: 1, 3 * time.Hour: 0} {
		filter := apitypes.DeadLetterFilter{Since: ty.Now().Add(-since), Until: ty.Now()}
		filter.Queue = "pushed"
		if counts, err := ty.api.CountDeadLetters(ctx, filter, false); err != nil || counts.Total != want {
			t.Errorf("%d died in the last %s, want %d: %v", counts.Total, since, want, err)
		}
	}
	ty.after(0, "pulled.dlq", "stale")
	ty.allIsWell()
}

func TestAdvancesAddUpAndAreBounded(t *testing.T) {
	ty := parallel(t, "queues: [{name: slow, rate: 6/h}]")
	refused := func(by string, status int, words string) {
		t.Helper()
		if _, err := ty.api.Advance(t.Context(), by); apiclient.Status(err) != status || !strings.Contains(err.Error(), words) {
			t.Errorf("advancing by %q: %v; want status %d and %q", by, err, status, words)
		}
	}
	for by, words := range map[string]string{
		"-1m": "only goes forward", "": "not a duration", "soon": "not a duration", "1M": "ambiguous", "P1Y": "ambiguous", "10:30": "ambiguous",
		"40000d": "100 years", "999999999d": "too long",
	} {
		refused(by, http.StatusUnprocessableEntity, words)
	}

	// Meanwhile records keep arriving.
	ty.Produce(record(inbox, "x", client.Target("out"), client.Delay(2*time.Hour)))
	ctx, stop := context.WithCancel(t.Context())
	var advances, traffic sync.WaitGroup
	traffic.Go(func() {
		for ctx.Err() == nil {
			ty.kafka.ProduceSync(ctx, record(inbox, "noise", client.Target("noise")))
		}
	})
	for _, by := range []string{"30m", "PT30M", "1800000", " 30 minutes", "0"} {
		advances.Go(func() {
			if _, err := ty.api.Advance(t.Context(), by); err != nil {
				t.Error(err)
			}
		})
	}
	advances.Wait()
	stop()
	traffic.Wait()
	if got := ty.Records("out"); len(got) != 1 || ty.clock.Ahead() != 2*time.Hour {
		t.Fatalf("%s ahead, %d were released", ty.clock.Ahead(), len(got))
	}

	ty.clock.MaxStops = 20
	ty.Produce(record(inbox, "tick", client.Target("ticks"), client.ID("tick"), client.Cron("@every 1s")))
	for _, by := range []string{"365d", "30s"} {
		refused(by, http.StatusUnprocessableEntity, "was not moved: one advance stops at most 20 times")
	}
	ty.Produce(client.Cancel(inbox, "tick"))
	for i := range 25 {
		ty.Produce(record(inbox, "each", client.Target("ticks"), client.Delay(time.Duration(i+1)*time.Minute)),
			record(inbox, "together", client.Target("ticks"), client.At(ty.Now().Truncate(time.Minute).Add(5*time.Minute))))
	}
	refused("1h", http.StatusUnprocessableEntity, "was not moved")
	if ty.clock.Ahead() != 2*time.Hour {
		t.Fatalf("the clock is %s ahead", ty.clock.Ahead())
	}
	for range 3 {
		ty.Advance(9 * time.Minute)
	}
	ty.Advance(1500 * time.Microsecond)

	// What a rate lets out cannot be told from due times.
	for range 25 {
		ty.Produce(record(inbox, "paced", client.Target("slow")))
	}
	refused("1d", http.StatusUnprocessableEntity, "of 1d: one advance stops at most 20 times")

	open, err := kgo.NewClient(kgo.SeedBrokers(ty.Broker()), kgo.TransactionalID("open"))
	check(t, err)
	defer open.Close()
	check(t, open.BeginTransaction())
	check(t, open.ProduceSync(t.Context(), record(inbox, "y", client.Target("out"), client.Delay(time.Hour))).FirstErr())
	patience := ty.clock.Patience
	ty.clock.Patience = 2 * time.Second
	refused("1h", http.StatusServiceUnavailable, "has moved 0s of 1h: it has waited 2s for partition")
	ty.clock.Patience = patience
	check(t, open.EndTransaction(t.Context(), kgo.TryCommit))
	ty.after(time.Hour, "out", "x", "y")
}

func TestAnAdvanceMayUseAllItsStops(t *testing.T) {
	ty := parallel(t, "")
	ty.clock.MaxStops = 1
	ty.Produce(record(inbox, "x", client.Target("out"), client.Delay(time.Hour)))
	ty.after(2*time.Hour, "out", "x")
}

func TestAMessageForADeletedQueueWaitsAndThenDies(t *testing.T) {
	ty := parallel(t, "missing_target_wait: 1h")
	_, err := ty.api.Declare(t.Context(), router.Definitions{Queues: []router.Queue{{Name: "gone"}}}, false)
	check(t, err)
	ty.Produce(record(inbox, "x", client.Target("gone"), client.Delay(time.Minute)))
	ty.Advance(0)
	_, err = ty.api.ForceDelete(t.Context(), apitypes.Queue, "gone")
	check(t, err)
	ty.after(59*time.Minute, "gone.dlq")
	if died := ty.after(time.Hour, "gone.dlq", "x")[0].Timestamp; ty.Now().Sub(died).Round(time.Hour) != time.Hour {
		t.Errorf("it died at %s, and it is %s", died, ty.Now())
	}
}
