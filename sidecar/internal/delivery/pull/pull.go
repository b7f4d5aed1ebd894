// Package pull hands a queue's messages to workers that ask over HTTP. It remembers nothing about a message
// once that is leased, so any instance can settle it.
package pull

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
)

const (
	defaultWait = 20 * time.Second
	maxWait     = time.Minute
	minLease    = time.Second
	maxLease    = 12 * time.Hour

	// An answer has at least one message, and no more once it holds maxAnswerBytes.
	maxAnswerBytes = 4 << 20
	kafkaTimeout   = 15 * time.Second
	// However short its wait, a receive gives the group joinTimeout to admit the instance, and then the first fetch its time.
	joinTimeout = 15 * time.Second
	firstFetch  = 2 * time.Second
)

// Options are what a Service needs of its instance.
type Options struct {
	Deployment string
	Kafka      []kgo.Opt
	Log        *slog.Logger
	MaxDelay   time.Duration
	// Now is the clock by which messages expire.
	Now func() time.Time
	// MaxPolls bounds the receives that are open at once.
	MaxPolls int
	// Linger is how long the instance stays in a queue's group after the last receive.
	Linger time.Duration
	// Queue returns nil if there is none of that name.
	Queue func(ctx context.Context, name string) (*router.Queue, error)
	// Gone reports whether there was such a queue, and is none now.
	Gone func(name string) bool
	// HasShareGroup reports whether only share consumers can read a queue.
	HasShareGroup func(*router.Queue) bool
	// Joined is told how each receive's wait for the queue's group ended.
	Joined func(*router.Queue, error)
	// Deliveries has the labels queue and result.
	Deliveries *prometheus.CounterVec
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	receipts *client.Receipts
	running  context.Context
	stop     context.CancelFunc
	busy     sync.WaitGroup // polls, and members that have yet to leave

	mu      sync.Mutex
	polls   int
	members map[string]*member
	refused map[string]refusal
}

// New returns a Service whose polls end with ctx. It must be closed.
func New(ctx context.Context, o Options) (*Service, error) {
	// Without cancellation, a request would last as long as an outage.
	receipts, err := client.NewReceipts(o.Deployment, append(slices.Clip(o.Kafka), kgo.AllowIdempotentProduceCancellation())...)
	if err != nil {
		return nil, err
	}
	s := &Service{Options: o, receipts: receipts, members: map[string]*member{}, refused: map[string]refusal{}}
	s.running, s.stop = context.WithCancel(ctx)
	return s, nil
}

// Receive returns messages that are leased, or none if the wait runs out.
func (s *Service) Receive(ctx context.Context, queue string, request apitypes.ReceiveRequest) (apitypes.Received, error) {
	answer := apitypes.Received{Messages: []apitypes.Delivery{}}
	wait := defaultWait
	if request.Wait != nil {
		wait = time.Duration(*request.Wait)
	}
	if err := cmp.Or(between("wait", wait, 0, maxWait), s.checkLease(request.Lease)); err != nil {
		return answer, err
	}
	q, err := s.pullable(ctx, queue)
	if err != nil {
		return answer, err
	}
	from, err := s.enter(q)
	if err != nil {
		return answer, err
	}
	defer s.exit(from)

	ctx, cancel := context.WithTimeout(ctx, max(wait, joinTimeout)+kafkaTimeout)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	var messages []*client.Message
	if wait, err = s.awaitJoin(ctx, from, wait); err == nil {
		messages, err = gather(ctx, from.consumer, cmp.Or(request.Max, 1), wait)
	}
	if err == nil && len(messages) > 0 {
		err = from.consumer.Lease(ctx, time.Duration(request.Lease), messages...)
	} else if err == nil {
		answer.Warning, err = s.explainNone(from)
	}
	// This is the last moment at which a caller is known to have hung up.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		requeue(messages)
		switch {
		case s.running.Err() != nil:
			err = errStopping
		case errors.Is(err, client.ErrClosed): // the queue's settings changed, or another receive met a refusal
			err = s.refusalOf(queue)
		case errors.Is(err, context.DeadlineExceeded):
			err = errors.New("the messages could not be leased in time, since Kafka did not answer; try again")
		}
		return answer, err
	}
	for _, m := range messages {
		answer.Messages = append(answer.Messages, apitypes.Delivery{Receipt: m.Receipt(), Attempt: m.Attempt(), Message: apitypes.MessageOf(m.Record)})
	}
	s.Deliveries.WithLabelValues(queue, "received").Add(float64(len(messages)))
	return answer, nil
}

// gather waits only for the first message. What it returns is the caller's, even with an error.
func gather(ctx context.Context, c *client.Consumer, limit int, wait time.Duration) ([]*client.Message, error) {
	messages, err := c.ReceiveReady(ctx, limit)
	if err == nil && len(messages) == 0 {
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		var first *client.Message
		if first, err = c.Receive(waiting); errors.Is(err, context.DeadlineExceeded) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		messages, err = c.ReceiveReady(ctx, limit-1)
		messages = slices.Insert(messages, 0, first)
	}
	size := 0
	for i, m := range messages {
		if size >= maxAnswerBytes {
			requeue(messages[i:])
			return messages[:i], err
		}
		size += len(m.Key) + len(m.Value)
		for _, h := range m.Headers {
			size += len(h.Key) + len(h.Value)
		}
	}
	return messages, err
}

func requeue(messages []*client.Message) {
	for _, m := range messages {
		m.Requeue()
	}
}

func (s *Service) pullable(ctx context.Context, name string) (*router.Queue, error) {
	q, err := s.Queue(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case q == nil:
		return nil, apitypes.Errorf(http.StatusNotFound, "there is no queue %.80q; declare it", name)
	case q.Hold:
		return nil, apitypes.Errorf(http.StatusConflict, "queue %q only holds messages; pull from the queue that it dead-letters to", name)
	case q.Push != nil:
		return nil, apitypes.Errorf(http.StatusConflict, "queue %q is pushed to a URL, so it cannot be pulled", name)
	case s.HasShareGroup(q):
		return nil, apitypes.Errorf(http.StatusConflict, "queue %q has a share group, which only Kafka's share consumers can join, so it cannot be pulled", name)
	}
	return q, nil
}

func (s *Service) checkLease(length router.Duration) error {
	if length == 0 {
		return nil
	}
	return between("lease", time.Duration(length), minLease, min(maxLease, s.MaxDelay))
}

func between(field string, d, least, most time.Duration) error {
	if d < least || d > most {
		return apitypes.Errorf(http.StatusUnprocessableEntity, "%s must be between %s and %s", field, router.Duration(least), router.Duration(most))
	}
	return nil
}
