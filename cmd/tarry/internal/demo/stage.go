package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/cmd/tarry/internal/scratch"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/devbroker"
	"github.com/tarry/tarry/internal/probe"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar"
)

// stage is what the scenes play on: a broker, Tarry, and the shop's producer
// and consumer.
type stage struct {
	audience Audience
	ledger   ledger

	broker   *devbroker.Broker // nil on the user's cluster
	cluster  *scratch.Run
	prefix   string // of every name; empty on the embedded broker
	config   *config.Config
	producer *kgo.Client
	reader   *probe.Reader
	tarry    *instance // nil while Tarry is stopped
}

// instance is a running sidecar.
type instance struct {
	url  string
	stop context.CancelFunc
	done chan struct{}
	err  error // valid once done is closed
}

func (s *stage) open(ctx context.Context, kafka *config.Kafka) error {
	dir, err := os.MkdirTemp("", "tarry-demo-")
	if err != nil {
		return err
	}
	s.config = config.Default()
	s.config.DataDir = dir
	if err := s.joinCluster(ctx, kafka); err != nil {
		return err
	}
	s.config.Name = s.name(s.config.Name)
	s.config.HTTP.Listen = "127.0.0.1:0"
	s.config.Inbox.Partitions = 1
	s.config.Inbox.Allow = []string{s.refundQueue().Name}
	s.config.Sources = s.shopSources()
	s.config.Queues = []router.Queue{s.refundQueue()}
	if err := s.config.Validate(); err != nil {
		return err
	}
	for _, topic := range []string{unpaidTopic, cancelTopic} {
		if err := s.cluster.CreateTopic(ctx, s.name(topic), 1); err != nil {
			return err
		}
	}
	if s.producer, err = kgo.NewClient(s.cluster.Connection...); err != nil {
		return err
	}
	if err := s.startTarry(ctx); err != nil {
		return err
	}
	// Reading the dead letters too turns a silent wait into an explanation.
	s.reader, err = probe.NewReader(s.cluster.Connection, s.name(cancelTopic), s.config.DLQTopic())
	return err
}

// close undoes as much of open as was done.
func (s *stage) close(ctx context.Context) error {
	_ = s.stopTarry() // Tarry is still running only if the story has already failed
	if s.reader != nil {
		s.reader.Close()
	}
	if s.producer != nil {
		s.producer.Close()
	}
	if s.config != nil {
		_ = os.RemoveAll(s.config.DataDir)
	}
	return s.leaveCluster(ctx)
}

func (s *stage) startTarry(ctx context.Context) error {
	tarry, err := sidecar.New(s.config, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	running := &instance{url: tarry.URL(), stop: stop, done: make(chan struct{})}
	s.tarry = running
	go func() {
		defer close(running.done)
		running.err = tarry.Run(ctx)
	}()
	select {
	case <-tarry.Ready():
		return nil
	case <-running.done:
		return running.failure()
	}
}

func (s *stage) stopTarry() error {
	running := s.tarry
	if running == nil {
		return nil
	}
	s.tarry = nil
	running.stop()
	<-running.done
	return running.err
}

// failure explains why an instance that should be running is not.
func (i *instance) failure() error {
	if i.err != nil {
		return i.err
	}
	return errors.New("the sidecar stopped before the story ended")
}

func (s *stage) send(ctx context.Context, messages ...unsent) error {
	for _, c := range messages {
		m := c.Message
		// A delay counts from the record's timestamp, which has no finer unit.
		m.SentAt = time.Now().Truncate(time.Millisecond)
		m.DueAt = m.SentAt.Add(c.timing.delay)
		m.Timing = fmt.Sprintf("no header: the topic's default of %s", c.timing.delay)
		record := &kgo.Record{Topic: c.source, Key: []byte(m.Key), Value: m.value, Headers: slices.Clone(m.headers), Timestamp: m.SentAt}
		if c.named {
			record = client.With(record, client.ID(m.Key))
		}
		if c.timing.header != nil {
			header := c.timing.header(m.DueAt)
			record.Headers = append(record.Headers, header)
			m.Timing = fmt.Sprintf("%s: %s", header.Key, header.Value)
		}
		if err := s.producer.ProduceSync(ctx, record).FirstErr(); err != nil {
			return fmt.Errorf("sending %s: %w", m.Key, err)
		}
		s.ledger.expect(m)
		s.audience.Sent(m)
	}
	return nil
}

// cancel takes back a named message that was sent.
func (s *stage) cancel(ctx context.Context, c unsent) error {
	if err := s.producer.ProduceSync(ctx, client.Cancel(c.source, c.Key)).FirstErr(); err != nil {
		return fmt.Errorf("cancelling %s: %w", c.Key, err)
	}
	s.audience.Cancelled(s.ledger.cancel(c.Key, time.Now()))
	return nil
}

// awaitParked waits until Tarry has committed every awaited message, or until
// one is due: on a very slow machine the count might never be seen whole.
func (s *stage) awaitParked(ctx context.Context) error {
	awaited := s.ledger.awaited()
	isDue := func(m Message) bool { return time.Now().After(m.DueAt) }
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for !slices.ContainsFunc(awaited, isDue) {
		select {
		case <-tick.C:
		case <-s.tarry.done:
			return s.tarry.failure()
		}
		if pending, err := probe.Pending(ctx, s.tarry.url); err != nil || pending >= len(awaited) {
			return err
		}
	}
	return nil
}

func (s *stage) awaitArrivals(ctx context.Context) error {
	for len(s.ledger.awaited()) > 0 {
		select {
		case <-s.tarry.done:
			return s.tarry.failure()
		default:
		}
		poll, cancel := context.WithTimeout(ctx, time.Second)
		err := s.reader.Poll(poll, s.arrive)
		cancel()
		if err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
			return err
		}
		if len(s.ledger.faults) > 0 {
			return errors.Join(s.ledger.faults...)
		}
	}
	return nil
}

func (s *stage) arrive(record *kgo.Record, at time.Time) {
	if m, ok := s.ledger.arrive(record, at); ok {
		s.audience.Arrived(m)
	}
}
