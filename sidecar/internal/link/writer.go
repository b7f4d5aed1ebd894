package link

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

// A writer is a producer on one cluster. After an error it must be closed.
type writer struct {
	*cluster
	client *kafka.Producer
	// learnt says that the catalog now knows how to go round the last error.
	learnt bool
}

// write returns nil only if Kafka has acknowledged every record. It leaves blame to the caller.
func (w *writer) write(ctx context.Context, records []*kgo.Record) error {
	sender := w.client.NewSender(ctx, w.catalog.Limit)
	sender.Send(records)
	failures, err := sender.Flush()
	if err != nil {
		return fmt.Errorf("writing to topic %s: %w", records[0].Topic, err)
	}
	w.learnt = w.catalog.Failed(failures)
	for _, f := range failures {
		err = fmt.Errorf("writing to topic %s: %w", f.Record.Topic, f.Err)
	}
	return err
}

// commit writes records in a transaction. An error does not mean that it did not commit.
func (w *writer) commit(ctx context.Context, records []*kgo.Record) error {
	if err := w.client.Fence(ctx); err != nil {
		return w.blame(err)
	}
	return w.blame(w.client.TransactOrAbort(ctx, func() error { return w.write(ctx, records) }))
}

// putEntry writes to the registry of the cluster's deployment.
func (c *cluster) putEntry(ctx context.Context, key string, entry []byte) (err error) {
	w := writer{cluster: c}
	if w.client, err = kafka.NewMixedProducer(kafka.ForSenders(c.opts)...); err != nil {
		return err
	}
	defer w.close()
	return c.blame(w.write(ctx, []*kgo.Record{{Topic: c.cfg.TopologyTopic(), Key: []byte(key), Value: entry}}))
}

func (w *writer) close() {
	if w.client != nil {
		w.client.Close()
	}
}
