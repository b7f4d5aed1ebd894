// Package tarrytest runs Tarry and an embedded broker inside a test, with a clock that the test moves.
//
//	tarry := tarrytest.Start(t, `sources: [{topic: orders.unpaid, target: orders.cancel, delay: 30m}]`)
//	tarry.Produce(&kgo.Record{Topic: "orders.unpaid", Value: []byte("1842")})
//	tarry.Advance(30 * time.Minute)
//	cancelled := tarry.Records("orders.cancel")
//
// Each Start has a broker, a clock and ports of its own, so tests may run in parallel. The broker is that of "tarry dev": it
// creates a topic as soon as anyone names it. See docs/clock.md.
package tarrytest

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/devbroker"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/testclock"
	"github.com/tarry/tarry/sidecar"
)

// requestTimeout bounds a start, and each request to the broker.
const requestTimeout = time.Minute

// Tarry is a running instance. Its methods fail the test if they cannot do their work, so call Advance, Produce and
// Records from the test's own goroutine.
type Tarry struct {
	t           testing.TB
	broker, url string
	clock       *testclock.Clock
	api         *apiclient.Client
	kafka       *kgo.Client
}

// Start returns once Tarry is ready, and stops it when the test ends. The configuration is the YAML of a file, and may be
// empty. Its data_dir, http section and ways of reaching Kafka are set aside. Warnings go to the test's log.
func Start(t testing.TB, configuration string) *Tarry {
	t.Helper()
	cfg, err := config.Parse("configuration", []byte(configuration))
	check(t, err)
	return start(t, cfg)
}

// StartFile is Start with the configuration in a file.
func StartFile(t testing.TB, path string) *Tarry {
	t.Helper()
	cfg, err := config.Load(path)
	check(t, err)
	return start(t, cfg)
}

func start(t testing.TB, cfg *config.Config) *Tarry {
	t.Helper()
	broker, err := devbroker.Start(devbroker.Options{AutoCreate: func(topic string) bool { return !cfg.Internal(topic) }})
	check(t, err)
	t.Cleanup(broker.Close)
	broker.Configure(cfg)
	cfg.DataDir, cfg.MinFreeDisk, cfg.HTTP = t.TempDir(), 0, config.HTTP{Listen: "127.0.0.1:0"}
	check(t, broker.EnsureSources(cfg))
	instance, err := sidecar.New(cfg, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	check(t, err)
	ty := &Tarry{t: t, broker: broker.Addr(), url: instance.URL(), clock: testclock.New()}

	// Not the test's context, which ends before the cleanups of consumers that still need Tarry.
	ctx, stop := context.WithCancel(testclock.With(context.Background(), ty.clock))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := instance.Run(ctx); err != nil {
			t.Errorf("tarrytest: Tarry has stopped: %v", err)
		}
	}()
	t.Cleanup(func() { stop(); <-stopped })
	select {
	case <-instance.Ready():
	case <-stopped:
		t.FailNow()
	case <-time.After(requestTimeout):
		t.Fatalf("tarrytest: Tarry was not ready after %s", requestTimeout)
	}

	ty.api, err = apiclient.New(ty.url, "")
	check(t, err)
	ty.kafka, err = kgo.NewClient(kgo.SeedBrokers(ty.broker), kgo.ProducerLinger(0))
	check(t, err)
	t.Cleanup(ty.kafka.Close)
	return ty
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("tarrytest: %v", err)
	}
}

// Broker is the broker's host:port.
func (ty *Tarry) Broker() string { return ty.broker }

// URL is where Tarry serves HTTP. It needs no token.
func (ty *Tarry) URL() string { return ty.url }

// Now is Tarry's time: the machine's, plus all advances. Use it to compute a tarry-at, and as client.Config.Now.
func (ty *Tarry) Now() time.Time { return ty.clock.Now().Round(0) }

// Advance reads all that the broker has acknowledged, lets the time pass, and returns once all that fell due is
// committed. It does not wait for consumers.
func (ty *Tarry) Advance(by time.Duration) {
	ty.t.Helper()
	_, err := ty.api.Advance(context.Background(), by.String())
	check(ty.t, err)
}

// Produce returns once the broker has acknowledged the records.
func (ty *Tarry) Produce(records ...*kgo.Record) {
	ty.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	check(ty.t, ty.kafka.ProduceSync(ctx, records...).FirstErr())
}

// Records returns the committed records of a topic, in the order of their timestamps, once all that is due now has been released.
// It joins no group, so it takes nothing from a consumer.
func (ty *Tarry) Records(topic string) []*kgo.Record {
	ty.t.Helper()
	ty.Advance(0)
	return ty.read(topic)
}

func (ty *Tarry) read(topic string) (records []*kgo.Record) {
	ty.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	spans, err := kafka.Spans(ctx, kadm.NewClient(ty.kafka), topic, (*kadm.Client).ListCommittedOffsets)
	check(ty.t, err)
	for _, span := range spans {
		check(ty.t, kafka.Scan(ctx, []kgo.Opt{kgo.SeedBrokers(ty.broker)}, topic, span, func(r *kgo.Record) error {
			records = append(records, r)
			return nil
		}))
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	return records
}
