// Package sample plays a small shop, so that a development deployment has something to show.
package sample

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/router"
)

// Topology is what must be declared before Start.
func Topology() router.Definitions {
	const partitions = 2
	steps := func(waits ...time.Duration) (r router.Retry) {
		for _, wait := range waits {
			r.Steps = append(r.Steps, router.Duration(wait))
		}
		return r
	}
	return router.Definitions{
		Exchanges: []router.Exchange{{Name: "shop", Type: router.Topic}, {Name: "announcements", Type: router.Fanout}},
		Queues: []router.Queue{
			{Name: "billing", Partitions: partitions, Retry: steps(time.Second, 3*time.Second)},
			{Name: "shipping", Partitions: partitions, Retry: steps(10*time.Second, time.Minute, 10*time.Minute)},
			{Name: "unpaid-orders", Partitions: partitions},
			{Name: "email", Partitions: partitions},
			{Name: "analytics", Partitions: partitions},
			{Name: "sms", Partitions: partitions, Retry: steps(20*time.Second, time.Minute), Lanes: []router.Lane{
				{Name: "high", MinPriority: 5, Weight: 4}, {Name: "low", Weight: 1},
			}},
		},
		Bindings: []router.Binding{
			{Exchange: "shop", Queue: "billing", Key: "order.*.paid"},
			{Exchange: "shop", Queue: "shipping", Key: "order.*.paid"},
			{Exchange: "shop", Queue: "analytics", Key: "order.#"},
			{Exchange: "shop", ToExchange: "announcements", Key: "promotion.#"},
			{Exchange: "announcements", Queue: "email"},
			{Exchange: "announcements", Queue: "sms"},
		},
	}
}

// Start sends and consumes until ctx ends or stop is called. Stop also waits for that.
func Start(ctx context.Context, deployment string, brokers []string, log *slog.Logger) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stop = func() {
		cancel()
		running.Wait()
	}
	log = log.With("part", "sample")
	kafka := kgo.SeedBrokers(brokers...)
	for _, q := range Topology().Queues {
		consumer, err := client.NewConsumer(client.Config{
			Deployment: deployment, Queue: q, Concurrency: 2, Prefetch: 2, StopTimeout: time.Second, Logger: log,
		}, kafka)
		if err != nil {
			stop()
			return nil, err
		}
		running.Go(func() {
			defer consumer.Close()
			if err := consumer.Run(ctx, handlers[q.Name]); err != nil && ctx.Err() == nil {
				log.Warn("a consumer has stopped", "queue", q.Name, "error", err)
			}
		})
	}
	producer, err := kgo.NewClient(kafka)
	if err != nil {
		stop()
		return nil, err
	}
	running.Go(func() {
		defer producer.Close()
		(&shop{producer: producer, inbox: client.Inbox(deployment), log: log}).trade(ctx)
	})
	return stop, nil
}
