package publish

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/sleep"
)

// maxWaiters bounds the requests that wait for an answer; more are refused.
const maxWaiters = 4096

// replies follows the deployment's replies topic from the first request on, so that a deployment which
// makes none needs neither the topic nor the connection.
type replies struct {
	topic     string
	opts      []kgo.Opt
	provision func(context.Context) error

	// starting is a lock that a request can give up on. It guards stop.
	starting chan struct{}
	stop     func()
	// deleted says that the topic is gone or is another, which a client never follows.
	deleted atomic.Bool

	mu      sync.Mutex
	waiters map[string][]*waiter // by tarry-id
	count   int
}

// A waiter hears every answer about its id, because its own can arrive before Kafka has acknowledged the
// question, and so before its origin is known.
type waiter struct {
	id      string
	results map[string]string // by tarry-origin; guarded by replies.mu
	heard   chan struct{}
}

// follow returns once any answer that is written from now on will be read.
func (r *replies) follow(ctx context.Context) error {
	select {
	case r.starting <- struct{}{}:
		defer func() { <-r.starting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.stop != nil {
		if !r.deleted.Load() {
			return nil
		}
		r.stop()
		r.stop = nil
		r.deleted.Store(false)
	}
	if err := r.provision(ctx); err != nil {
		return err
	}
	client, err := kafka.FollowFromEnd(ctx, r.topic, append(slices.Clip(r.opts),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), // an aborted cancel has cancelled nothing
		kgo.FetchMaxWait(time.Second),
		kgo.KeepRetryableFetchErrors(), // to hear at once that the topic was deleted
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	)...)
	if err != nil {
		return err
	}
	reading, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var reader sync.WaitGroup
	reader.Go(func() {
		for ; reading.Err() == nil; sleep.For(reading, 100*time.Millisecond) {
			if err := client.Run(reading, r.hear); errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition) {
				r.deleted.Store(true)
			}
		}
	})
	r.stop = func() {
		cancel()
		reader.Wait()
		client.Close()
	}
	return nil
}

// close stops following. It is final.
func (r *replies) close() {
	if r.starting <- struct{}{}; r.stop != nil {
		r.stop()
	}
}

func (r *replies) hear(reply *kgo.Record) {
	text := func(name string) string {
		value, _ := header.Last(reply.Headers, name)
		return string(value)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.waiters[text(header.ID)] {
		w.results[text(header.Origin)] = text(header.Result)
		select {
		case w.heard <- struct{}{}:
		default:
		}
	}
}

// expect must come before the question is sent, and be followed by forget.
func (r *replies) expect(id string) (*waiter, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count == maxWaiters {
		return nil, apitypes.Errorf(http.StatusTooManyRequests, "%d operations are waiting for their answers; nothing was sent", maxWaiters)
	}
	w := &waiter{id: id, results: map[string]string{}, heard: make(chan struct{}, 1)}
	r.waiters[id] = append(r.waiters[id], w)
	r.count++
	return w, nil
}

func (r *replies) forget(w *waiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count--
	if r.waiters[w.id] = slices.DeleteFunc(r.waiters[w.id], func(other *waiter) bool { return other == w }); len(r.waiters[w.id]) == 0 {
		delete(r.waiters, w.id)
	}
}

// await returns the tarry-result for a question that Kafka has acknowledged, or nothing if ctx ends first.
func (r *replies) await(ctx context.Context, w *waiter, question *kgo.Record) string {
	origin := fmt.Sprintf("%s/%d/%d", question.Topic, question.Partition, question.Offset)
	for {
		r.mu.Lock()
		result := w.results[origin]
		r.mu.Unlock()
		if result != "" || ctx.Err() != nil {
			return result
		}
		select {
		case <-w.heard:
		case <-ctx.Done():
		}
	}
}
