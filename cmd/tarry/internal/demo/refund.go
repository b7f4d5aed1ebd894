package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/router"
)

var errBankDown = errors.New("the bank is not answering")

// refundQueue allows three attempts.
func (s *stage) refundQueue() router.Queue {
	return router.Queue{Name: s.name("refunds"), Partitions: 1, Retry: router.Retry{
		Steps: []router.Duration{router.Duration(700 * time.Millisecond), router.Duration(1400 * time.Millisecond)},
	}}
}

// refund follows one message through its queue. It is delivered several times, so it keeps its own account
// and is not in the ledger.
type refund struct {
	*stage

	sent     *kgo.Record
	consumer *client.Consumer
	letters  dlq.Topic
}

func failedRefund(ctx context.Context, s *stage) error {
	q, connection := s.refundQueue().WithDefaults(), s.cluster.Connection
	consumer, err := client.NewConsumer(client.Config{Deployment: s.config.Name, Queue: q, Logger: slog.New(slog.DiscardHandler)}, connection...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	r := refund{
		stage: s, consumer: consumer,
		letters: dlq.Topic{Kafka: connection, Deployment: s.config.Name, Queue: q.Name},
		sent: client.With(&kgo.Record{Topic: client.Inbox(s.config.Name), Key: []byte("refund-77"), Value: []byte(`{"amount":1250}`)},
			client.Target(q.Name)),
	}

	s.audience.Narrate(fmt.Sprintf("The queue %s allows %d attempts, and waits longer after each.", q.Name, q.Retry.Attempts))
	if err := s.producer.ProduceSync(ctx, r.sent).FirstErr(); err != nil {
		return fmt.Errorf("sending %s: %w", r.sent.Key, err)
	}
	for attempt := 1; attempt <= q.Retry.Attempts; attempt++ {
		m, err := r.receive(ctx, attempt)
		if err != nil {
			return err
		}
		m.Nack(errBankDown)
		r.tell("nacked", "attempt %d: %v", attempt, errBankDown)
	}
	letter, err := r.awaitDeath(ctx)
	if err != nil {
		return err
	}
	r.tell("dead", "in %s, reason %s: %s", q.DeadLetter.Topic, letter.Reason, letter.Error)

	s.audience.Narrate(fmt.Sprintf(`The bank is back. The dead letter is replayed, as by "tarry dlq replay --queue %s".`, q.Name))
	if _, err := r.letters.Replay(ctx, dlq.ReplayOptions{}); err != nil {
		return fmt.Errorf("replaying %s: %w", r.sent.Key, err)
	}
	m, err := r.receive(ctx, 1)
	if err != nil {
		return err
	}
	m.Ack()
	r.tell("acked", "attempt 1: refunded")
	return nil
}

func (r refund) receive(ctx context.Context, attempt int) (*client.Message, error) {
	m, err := r.consumer.Receive(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("waiting for attempt %d of %s: %w", attempt, r.sent.Key, err)
	case !bytes.Equal(m.Key, r.sent.Key) || !bytes.Equal(m.Value, r.sent.Value):
		return nil, fmt.Errorf("%s arrived with another key or value than it was sent with", r.sent.Key)
	case m.Attempt() != attempt:
		return nil, fmt.Errorf("%s arrived as attempt %d instead of %d", r.sent.Key, m.Attempt(), attempt)
	}
	return m, nil
}

func (r refund) awaitDeath(ctx context.Context) (dlq.Letter, error) {
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-r.tarry.done:
			return dlq.Letter{}, r.tarry.failure()
		}
		page, err := r.letters.List(ctx, dlq.Query{})
		if err != nil {
			return dlq.Letter{}, fmt.Errorf("waiting for the dead letter of %s: %w", r.sent.Key, err)
		}
		if len(page.Letters) > 0 {
			return page.Letters[0], nil
		}
	}
}

func (r refund) tell(event, format string, args ...any) {
	r.audience.Narrate(fmt.Sprintf("%s  %-7s  %s   %s", time.Now().Format("15:04:05.000"), event, r.sent.Key, fmt.Sprintf(format, args...)))
}
