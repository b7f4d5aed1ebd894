// Package ledger sends messages through a deployment and accounts for each one:
// it arrives exactly once for a read_committed consumer, never early, and intact.
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

// Ledger is used from its test's goroutine.
type Ledger struct {
	// Target is where messages go unless they name another: a topic with one partition.
	Target string

	t          testing.TB
	deployment *tarry.Deployment
	consumer   *kgo.Client
	watched    map[string]bool
	// The broker's limit is on a batch, so only a lone large record may exceed the usual one.
	producer, largeProducer *kgo.Client

	mu       sync.Mutex
	entries  []*Entry            // by number
	order    []*Entry            // by arrival
	strays   []Arrival           // of no entry
	readTo   map[partition]int64 // the offset after the last one consumed
	fetchErr error               // the latest, for a failure report
}

type partition struct {
	topic  string
	number int32
}

const maxBatchBytes = 512 << 10

// New creates the ledger's target, and consumes it and the dead letters until the test ends.
func New(t testing.TB, d *tarry.Deployment) *Ledger {
	t.Helper()
	l := &Ledger{
		Target: d.CreateTopic("out", 1), t: t, deployment: d,
		watched: map[string]bool{}, readTo: map[partition]int64{},
	}
	l.producer, l.largeProducer = l.newProducer(maxBatchBytes), l.newProducer(64<<20)
	l.consumer = l.newClient(
		kgo.ConsumeTopics(l.Target, d.DLQ()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a marker is the last offset of a partition
		kgo.FetchMaxWait(500*time.Millisecond),
	)
	l.watched[l.Target], l.watched[d.DLQ()] = true, true

	var consuming sync.WaitGroup
	consuming.Go(func() { l.consume(t.Context()) })
	t.Cleanup(func() {
		consuming.Wait()
		if t.Failed() {
			t.Logf("the ledger had read up to %v; its last fetch error: %v", l.readTo, l.fetchErr)
		}
	})
	return l
}

func (l *Ledger) newProducer(maxBytes int32) *kgo.Client {
	return l.newClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(maxBytes),
	)
}

func (l *Ledger) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := l.deployment.Cluster.Client(opts...)
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(client.Close)
	return client
}

// consume survives fetch errors: tests remove topics and brokers on purpose, and
// a record that it could not read is reported as missing.
func (l *Ledger) consume(ctx context.Context) {
	for ctx.Err() == nil {
		fetches := l.consumer.PollFetches(ctx)
		now := time.Now()
		l.mu.Lock()
		if ctx.Err() == nil {
			l.fetchErr = cmp.Or(fetches.Err(), l.fetchErr)
		}
		fetches.EachRecord(func(r *kgo.Record) { l.book(Arrival{Record: r, At: now}) })
		l.mu.Unlock()
	}
}

func (l *Ledger) book(a Arrival) {
	l.readTo[partition{a.Topic, a.Partition}] = a.Offset + 1
	if a.Attrs.IsControl() {
		return
	}
	number, err := strconv.Atoi(a.Header(numberHeader))
	if err != nil || number < 0 || number >= len(l.entries) {
		l.strays = append(l.strays, a)
		return
	}
	e := l.entries[number]
	e.arrivals = append(e.arrivals, a)
	l.order = append(l.order, e)
}

// Send produces messages in order, and returns once Kafka has acknowledged them all.
func (l *Ledger) Send(messages ...Message) []*Entry {
	l.t.Helper()
	entries := make([]*Entry, len(messages))
	records := make([]*kgo.Record, len(messages))
	producer := l.producer
	for i, m := range messages {
		m.Source, m.Target = cmp.Or(m.Source, l.deployment.Inbox()), cmp.Or(m.Target, l.Target)
		// A forbidden target, such as Kafka's own topics, has records that are not ours.
		if !l.watched[m.Target] && m.Fate != Dead {
			l.watched[m.Target] = true
			l.consumer.AddConsumeTopics(m.Target)
		}
		l.mu.Lock()
		entries[i] = newEntry(m, len(l.entries), time.Now())
		l.entries = append(l.entries, entries[i])
		l.mu.Unlock()
		records[i] = entries[i].record
		if len(messages) == 1 && len(records[i].Value) > maxBatchBytes/2 {
			producer = l.largeProducer
		}
	}
	// A delivery timeout would count from each record's timestamp, which some tests set back.
	ctx, cancel := context.WithTimeout(l.t.Context(), await.Patience)
	defer cancel()
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		l.t.Fatalf("send: %v", err)
	}
	return entries
}

// Reconnect replaces the producer, whose view of a recreated or grown source is stale.
func (l *Ledger) Reconnect() {
	l.producer = l.newProducer(maxBatchBytes)
}

// Arrived returns the entries that have arrived so far, in the order they did.
func (l *Ledger) Arrived() []*Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.order)
}

// Arrival waits for an entry to arrive.
func (l *Ledger) Arrival(e *Entry) Arrival {
	l.t.Helper()
	l.Await(e)
	l.mu.Lock()
	defer l.mu.Unlock()
	return e.arrivals[0]
}

// Await waits until these entries have arrived somewhere, except those that must not.
func (l *Ledger) Await(entries ...*Entry) {
	l.t.Helper()
	missing := slices.Clone(entries)
	l.until(func() error {
		missing = slices.DeleteFunc(missing, func(e *Entry) bool { return e.Fate == Unseen || len(e.arrivals) > 0 })
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d messages have not arrived; the first is %s, due at %v",
				len(missing), len(entries), missing[0].origin(), missing[0].DueAt)
		}
		return nil
	})
}

// TakeStray waits for a record that the ledger did not send. Any that is not taken fails Verify.
func (l *Ledger) TakeStray() (stray Arrival) {
	l.t.Helper()
	l.until(func() error {
		if len(l.strays) == 0 {
			return errors.New("only the ledger's own messages have arrived")
		}
		stray, l.strays = l.strays[0], l.strays[1:]
		return nil
	})
	return stray
}

// until polls check under the lock, and gives up at once if an instance dies.
func (l *Ledger) until(check func() error) {
	l.t.Helper()
	var checkedAt time.Time
	await.Until(l.t, func() error {
		if time.Since(checkedAt) > time.Second {
			l.deployment.CheckAlive()
			checkedAt = time.Now()
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		return check()
	})
}

// Verify waits for every message to meet its fate, and fails the test if one met
// another. It needs a running instance.
func (l *Ledger) Verify() {
	l.t.Helper()
	l.Await(l.entries...)
	l.flush()
	l.Audit()
}

// Audit is Verify for what has arrived so far, and needs no instance.
func (l *Ledger) Audit() {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	var faults []error
	for _, e := range l.entries {
		if err := e.audit(l.deployment.DLQ()); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", e.origin(), err))
		}
	}
	for _, stray := range l.strays {
		faults = append(faults, fmt.Errorf("nobody sent %v", stray))
	}
	if len(faults) > 0 {
		l.t.Fatalf("%d faults among %d messages:\n%v", len(faults), len(l.entries), errors.Join(faults[:min(10, len(faults))]...))
	}
}

// flush brings out duplicates without sleeping. A probe that is due now follows,
// on its source partition, all that was due before it; once the probes are
// through and the targets are read to their end, nothing more is on its way.
func (l *Ledger) flush() {
	l.t.Helper()
	cluster := l.deployment.Cluster
	var probes []Message
	probed := map[string]bool{}
	for _, e := range l.entries {
		if !probed[e.Source] {
			probed[e.Source] = true
			for number := range cluster.EndOffsets(l.t, e.Source) {
				probes = append(probes, Message{Source: e.Source, Partition: number, Key: []byte("probe")})
			}
		}
	}
	l.Await(l.Send(probes...)...)

	for topic := range l.watched {
		for number, end := range cluster.EndOffsets(l.t, topic) {
			l.until(func() error {
				if at := l.readTo[partition{topic, number}]; at < end {
					return fmt.Errorf("%s/%d is readable to %d of %d: is a transaction still open?", topic, number, at, end)
				}
				return nil
			})
		}
	}
}

// Noise returns bytes that do not compress.
func Noise(size int) []byte {
	noise := make([]byte, size)
	rand.Read(noise)
	return noise
}
