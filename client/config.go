package client

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tarry/tarry/router"
)

// Config describes a Consumer. Only Queue.Name is required.
type Config struct {
	// Deployment is the name of the Tarry deployment; "tarry" if empty.
	Deployment string
	// Queue must be declared in that deployment. Its Topic, Group, Lanes, TTL, Order and AckTimeout should match
	// the declaration, although another AckTimeout does no harm: each lease says how long it lasts. A
	// DeadLetter.Topic takes what is too large for the inbox. The other fields, Retry among them, are Tarry's to
	// apply and are ignored here.
	Queue router.Queue

	// Concurrency is how many handlers Run calls at once; 16 if 0.
	Concurrency int
	// Prefetch is the most messages that are handed out and not yet settled; 256, or Concurrency if that
	// is more, if 0. The next message is chosen only when it is asked for, so none waits behind these.
	Prefetch int
	// OrderByKey hands out a first attempt only when the one before it with that key, on that partition,
	// is settled. A retry has given up its place, and records with no key have none.
	OrderByKey bool
	// ManualAck leaves a message unsettled when its handler returns nil, for a later Ack, Nack or Reject.
	ManualAck bool

	// Timeout is how long a message may stay unsettled. It is then nacked, and its handler is cancelled and
	// replaced. If 0 it is 30 minutes; or with OrderByKey, where others wait for it, the queue's AckTimeout.
	Timeout time.Duration
	// StopTimeout is how long Run waits for its handlers when it stops, and how long Close or a rebalance
	// waits for Kafka; 10 seconds if 0.
	StopTimeout time.Duration
	// Logger is slog's default if nil.
	Logger *slog.Logger
	// Now is the clock by which messages expire; time.Now if nil. In a test, give it that of tarrytest.
	Now func() time.Time
}

func (cfg Config) withDefaults() (Config, error) {
	switch q := cfg.Queue; {
	case q.Name == "":
		return cfg, errors.New("client: Config.Queue.Name is required")
	case q.Hold:
		return cfg, fmt.Errorf("client: queue %q only holds messages; consume the queue that it dead-letters to", q.Name)
	case q.ShareGroup:
		return cfg, fmt.Errorf("client: queue %q has a share group, and this is a consumer group's client; read it with kgo.ShareGroup", q.Name)
	case cfg.Concurrency < 0 || cfg.Prefetch < 0 || cfg.Timeout < 0 || cfg.StopTimeout < 0 || q.AckTimeout < 0:
		return cfg, errors.New("client: Concurrency, Prefetch, Timeout, StopTimeout and Queue.AckTimeout must not be negative")
	}
	cfg.Queue = cfg.Queue.WithDefaults()
	cfg.Concurrency = cmp.Or(cfg.Concurrency, 16)
	cfg.Prefetch = cmp.Or(cfg.Prefetch, max(256, cfg.Concurrency))
	if cfg.OrderByKey {
		cfg.Timeout = cmp.Or(cfg.Timeout, time.Duration(cfg.Queue.AckTimeout))
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Minute)
	cfg.StopTimeout = cmp.Or(cfg.StopTimeout, 10*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default()).With("queue", cfg.Queue.Name)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return cfg, nil
}
