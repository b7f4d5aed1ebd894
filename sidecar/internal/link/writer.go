package link

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

// transactionTimeout bounds how long a link that has died can hide later records from read_committed consumers.
const transactionTimeout = 15 * time.Second

// A writer is a producer on one cluster. After an error it must be closed.
type writer struct {
	*cluster
	client *kafka.Producer
	// id is the transactional id, if there is one.
	id string
	// learnt says that the catalog now knows how to go round the last error.
	learnt bool
}

func newWriter(c *cluster, transactionalID string) (*writer, error) {
	opts := append(c.opts,
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(time.Second), // until a batch is full or the step is
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.UnknownTopicRetries(2),
		kgo.StopProducerOnDataLossDetected(),
	)
	if transactionalID != "" {
		opts = append(opts, kgo.TransactionalID(transactionalID), kgo.TransactionTimeout(transactionTimeout), kgo.ConcurrentTransactionsBackoff(3*time.Millisecond))
	}
	client, err := kafka.NewMixedProducer(opts...)
	if err != nil {
		return nil, err
	}
	return &writer{cluster: c, client: client, id: transactionalID}, nil
}

// write returns nil only if Kafka has acknowledged every record.
func (w *writer) write(ctx context.Context, records []*kgo.Record) error {
	sender := w.client.NewSender(ctx, w.catalog.Limit)
	sender.Send(records)
	failures, err := sender.Flush()
	if err != nil {
		return w.blame(fmt.Errorf("writing to topic %s: %w", records[0].Topic, err))
	}
	w.learnt = w.catalog.Failed(failures)
	for _, f := range failures {
		err = fmt.Errorf("writing to topic %s: %w", f.Record.Topic, f.Err)
	}
	return w.blame(err)
}

// commit writes records in a transaction. An error does not mean that it did not commit.
func (w *writer) commit(ctx context.Context, records []*kgo.Record) error {
	_, _, err := w.client.ProducerID(ctx) // which BeginTransaction would wait for without end
	if err == nil {
		err = w.client.BeginTransaction()
	}
	if err != nil {
		return w.blame(fmt.Errorf("transactional id %s: %w", w.id, err))
	}
	if err := w.write(ctx, records); err != nil {
		w.abort()
		return err
	}
	return w.blame(w.client.EndTransaction(ctx, kgo.TryCommit))
}

// abort spares the target's consumers the wait for the next transfer, or the timeout, to do it.
func (w *writer) abort() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = w.client.EndTransaction(ctx, kgo.TryAbort)
}

func (w *writer) close() {
	if w != nil {
		w.client.Close()
	}
}
