// Package push consumes the queues that have push URLs, and POSTs their messages to the application.
package push

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/router"
)

// Options are what pushing needs of its instance.
type Options struct {
	Deployment string
	Kafka      []kgo.Opt
	Log        *slog.Logger
	MaxDelay   time.Duration
	// Now is the clock by which messages expire.
	Now func() time.Time
	// Member has further options for the consumer of a queue.
	Member func(*router.Queue) []kgo.Opt
	// LeaveAfter is how long all of a queue's URLs may be down before its partitions go to other instances.
	LeaveAfter time.Duration
	// Grace is how long open requests may take to finish when pushing stops.
	Grace time.Duration
	// Deliveries has the labels queue and result, and Down has queue.
	Deliveries *prometheus.CounterVec
	Down       *prometheus.GaugeVec
}

// Run pushes until ctx ends. It asks for the queues at the start, and again whenever changed says so.
func Run(ctx context.Context, o Options, queues func() []router.Queue, changed <-chan struct{}) {
	var pushers sync.WaitGroup
	defer pushers.Wait()
	current := map[string]*pusher{}
	for ctx.Err() == nil {
		next := map[string]*pusher{}
		for _, q := range queues() {
			if q.Push == nil {
				continue
			}
			q = q.WithDefaults()
			old := current[q.Name]
			if old != nil && reflect.DeepEqual(old.queue, q) {
				next[q.Name] = old
				continue
			}
			life, stop := context.WithCancel(ctx)
			p := &pusher{Options: o, queue: q, stop: stop, done: make(chan struct{})}
			next[q.Name] = p
			pushers.Go(func() {
				defer close(p.done)
				if old != nil {
					<-old.done // or the two together could exceed prefetch
				}
				if err := p.run(life); err != nil {
					o.Log.Error("cannot push", "queue", q.Name, "error", err)
				}
			})
		}
		for name, p := range current {
			if next[name] != p {
				p.stop()
			}
		}
		current = next
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// A pusher serves one queue for as long as its settings stay the same.
type pusher struct {
	Options
	queue router.Queue
	pool  *pool
	stop  context.CancelFunc
	done  chan struct{}
}

func (p *pusher) run(ctx context.Context) error {
	q := &p.queue
	p.pool = &pool{prefetch: q.Push.Prefetch, log: p.Log.With("queue", q.Name), downGauge: p.Down.WithLabelValues(q.Name)}
	for _, address := range q.Push.URLs {
		e, err := newEndpoint(address, q)
		if err != nil {
			return err
		}
		p.pool.endpoints = append(p.pool.endpoints, e)
	}
	defer p.pool.close()
	defer p.stop()
	for p.pool.await(ctx, p.pool.hasRoom) {
		p.pool.rejoin()
		consumer, err := client.NewConsumer(client.Config{
			Deployment: p.Deployment, Queue: *q, Logger: p.Log, Now: p.Now,
			Prefetch: q.Push.Prefetch*len(q.Push.URLs) + maxSetAside,
			Timeout:  math.MaxInt64, // a request has its own, and a message that is set aside must spend no attempt
		}, slices.Concat(p.Kafka, p.Member(q))...)
		if err != nil {
			return err
		}
		p.consume(ctx, consumer)
		if err := consumer.Close(); err != nil {
			p.pool.log.Warn("left the queue's group uncleanly; some messages may be delivered again", "error", err)
		}
		p.pool.stayAway(ctx, p.LeaveAfter)
	}
	return nil
}

// consume returns, with no request open, when ctx ends or the application has been down for too long.
func (p *pusher) consume(ctx context.Context, consumer *client.Consumer) {
	var requests, watchers sync.WaitGroup
	taking, stopTaking := context.WithCancel(ctx)
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	watchers.Go(func() {
		defer stopTaking()
		if p.pool.awaitOutage(taking, p.LeaveAfter); taking.Err() == nil {
			p.pool.log.Warn("every push URL is paused; leaving the queue to other instances for now")
		}
	})
	watchers.Go(func() {
		defer stopSending()
		select {
		case <-ctx.Done():
			sleep.For(sending, p.Grace)
		case <-sending.Done():
		}
	})

	// A message is taken only when there is room for it, so that the choice of lane is as late as can be.
	for p.pool.await(taking, p.pool.hasRoom) {
		messages, err := p.take(taking, consumer)
		for _, m := range messages {
			if e := p.pool.acquire(); e != nil {
				requests.Go(func() { p.send(ctx, taking, sending, e, m) })
			} else {
				m.Requeue()
			}
		}
		if err != nil {
			break
		}
	}
	stopTaking()
	requests.Wait()
	stopSending()
	watchers.Wait()
}

// take returns as many messages as there is room for, or none after a while. They come together, since retries each
// need a lease first, and so share the wait for Kafka.
func (p *pusher) take(ctx context.Context, consumer *client.Consumer) ([]*client.Message, error) {
	if messages, err := consumer.ReceiveReady(ctx, p.pool.room()); err != nil || len(messages) > 0 {
		return messages, err
	}
	p.pool.setStarved(true)
	defer p.pool.setStarved(false)
	// The message that this calls back may turn out to have expired, and then another must be called.
	brief, cancel := context.WithTimeout(ctx, lastProbe)
	defer cancel()
	first, err := consumer.Receive(brief)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	more, err := consumer.ReceiveReady(ctx, p.pool.room()-1)
	return append([]*client.Message{first}, more...), err
}

// send returns once the message is settled or back in the queue.
func (p *pusher) send(ctx, taking, sending context.Context, e *endpoint, m *client.Message) {
	r := request{message: identify(m), sentAt: time.Now()}
	result, cause := e.deliver(sending, m.Record)
	r.answeredAt = time.Now()
	switch result {
	case acked, rejected:
		p.pool.passed(e, r)
	case unsent:
		if sending.Err() == nil {
			p.pool.suspend(ctx, e, cause)
		}
	case unavailable:
		r.wait = min(waitAsked(cause), p.longestWait())
		if p.pool.refused(taking, e, r, cause) {
			result = nacked
		}
		p.settle(taking, m, r, result, cause)
		return
	}
	defer p.pool.release(e)
	if result != acked && result != rejected && sending.Err() != nil {
		m.Requeue() // we cut it short, which is no fault of the message
		return
	}
	p.settle(taking, m, r, result, cause)
}

func (p *pusher) settle(ctx context.Context, m *client.Message, r request, result string, cause error) {
	p.Deliveries.WithLabelValues(p.queue.Name, result).Inc()
	switch result {
	case acked:
		m.Ack()
	case rejected:
		m.Reject(cause)
	case nacked:
		m.Nack(p.withDelay(cause, m.Attempt()))
	case unavailable:
		p.pool.setAside(ctx, r)
		m.Requeue()
	default:
		m.Requeue()
	}
}
