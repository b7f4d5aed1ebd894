package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
)

// maxAbandoned bounds the handlers that ignored a timeout and were replaced. Beyond it they keep their place.
const maxAbandoned = 1024

// A Handler processes one message. Returning nil acks it, unless Config.ManualAck is set. An error or a
// panic nacks it; see also [Reject] and [RetryAfter].
//
// The context has the values of Run's, but ends only after Config.Timeout or Config.StopTimeout, or when Run
// returns.
type Handler func(ctx context.Context, m *Message) error

var errStopped = errors.New("the consumer stopped")

// Run handles messages until ctx ends, and then waits up to Config.StopTimeout for the running handlers. The
// messages of any that are still running go back to the queue without spending an attempt. It returns nil, or
// ErrClosed if the consumer was closed first. Call Close afterwards to commit and leave the group.
func (c *Consumer) Run(ctx context.Context, handler Handler) error {
	base, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(errStopped)
	workers := &pool{Consumer: c, handler: handler, taking: ctx, base: base}
	c.mu.Lock()
	defer c.mu.Unlock()
	for range c.cfg.Concurrency {
		workers.startWorker()
	}
	_ = c.await(ctx, func() bool { return c.closed })

	grace, endGrace := context.WithTimeout(base, c.cfg.StopTimeout)
	defer endGrace()
	_ = c.await(grace, func() bool { return workers.working == 0 })
	for _, m := range slices.Clone(c.held) {
		if m.worker != nil && m.worker.pool == workers {
			c.requeue(m)
		}
	}
	if ctx.Err() == nil {
		return ErrClosed
	}
	return nil
}

// A pool is the workers of one Run.
type pool struct {
	*Consumer
	handler      Handler
	taking, base context.Context

	working, abandoned int // guarded by the consumer's lock
}

// A worker keeps one context for all its messages, and is replaced if that has to be cancelled.
type worker struct {
	*pool
	ctx      context.Context
	cancel   context.CancelCauseFunc
	replaced bool
}

func (workers *pool) startWorker() {
	w := &worker{pool: workers}
	w.ctx, w.cancel = context.WithCancelCause(workers.base)
	workers.working++
	go w.work()
}

func (w *worker) replace(cause error) {
	w.cancel(cause)
	if w.abandoned < maxAbandoned {
		w.replaced = true
		w.abandoned++
		w.working--
		w.startWorker()
	}
}

// work settles one message and takes the next under a single hold of the lock.
func (w *worker) work() {
	c := w.Consumer
	c.mu.Lock()
	for w.taking.Err() == nil && w.ctx.Err() == nil {
		m, err := c.receive(w.taking)
		if err != nil {
			break
		}
		m.worker = w
		c.mu.Unlock()
		outcome := w.call(m)
		c.mu.Lock()
		switch {
		case m.worker != w: // settled, put back or timed out meanwhile
		case outcome == ack && c.cfg.ManualAck:
			m.worker = nil
		default:
			c.settle(m, outcome)
			if p := m.from; p.committed < p.awaitedTo && p.position() >= p.awaitedTo {
				signal(c.commitNow)
			}
		}
	}
	if w.replaced {
		w.abandoned--
	} else if w.working--; w.ctx.Err() != nil && w.taking.Err() == nil && !c.closed {
		w.startWorker()
	}
	c.announce()
	c.mu.Unlock()
}

func (w *worker) call(m *Message) (outcome *op) {
	defer func() {
		if cause := recover(); cause != nil {
			w.cfg.Logger.Error("the handler panicked", "receipt", m.Receipt(), "panic", cause, "stack", string(debug.Stack()))
			outcome = failure(fmt.Errorf("panic: %v", cause))
		}
	}()
	if err := w.handler(w.ctx, m); err != nil {
		return failure(err)
	}
	return ack
}
