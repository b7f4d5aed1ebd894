package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// receiptsBatchBytes is a batch that any inbox takes, whichever calls come to share it.
const receiptsBatchBytes = 16 << 10

// Receipts settles leased messages by queue and receipt alone, from any process. Each method returns once
// Kafka has the operation. One on a lease that Tarry does not know does nothing.
type Receipts struct {
	kafka *kgo.Client
	inbox string
}

// NewReceipts takes the deployment's name ("tarry" if empty) and the options that reach its cluster.
func NewReceipts(deployment string, opts ...kgo.Opt) (*Receipts, error) {
	inbox := Inbox(deployment)
	uncompressed := []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())}
	kafka, err := kgo.NewClient(slices.Concat(uncompressed, opts, producing(inbox), []kgo.Opt{kgo.ProducerBatchMaxBytes(receiptsBatchBytes)})...)
	if err == nil {
		err = checkOptions(kafka)
	}
	if err != nil {
		return nil, fmt.Errorf("client: %w", err)
	}
	return &Receipts{kafka: kafka, inbox: inbox}, nil
}

// Ack finishes the messages.
func (r *Receipts) Ack(ctx context.Context, queue string, receipts ...string) error {
	return r.send(ctx, ack, queue, receipts)
}

// Nack has the messages retried. The cause may be nil, or marked by RetryAfter or Reject.
func (r *Receipts) Nack(ctx context.Context, queue string, cause error, receipts ...string) error {
	return r.send(ctx, failure(cause), queue, receipts)
}

// Reject makes dead letters of the messages.
func (r *Receipts) Reject(ctx context.Context, queue string, cause error, receipts ...string) error {
	return r.send(ctx, failure(Reject(cause)), queue, receipts)
}

// Extend makes the leases last for length from now, or for the queue's ack timeout if that is 0.
func (r *Receipts) Extend(ctx context.Context, queue string, length time.Duration, receipts ...string) error {
	return r.send(ctx, lease(length), queue, receipts)
}

// Close ends the connections.
func (r *Receipts) Close() { r.kafka.Close() }

func (r *Receipts) send(ctx context.Context, o *op, queue string, receipts []string) error {
	if queue == "" || slices.Contains(receipts, "") {
		return errors.New("client: a lease is named by a queue and a receipt, and neither may be empty")
	}
	records := make([]*kgo.Record, len(receipts))
	for i, receipt := range receipts {
		records[i] = o.onto(omitted(r.inbox, nil), queue, receipt)
	}
	if err := r.kafka.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("client: writing %s to %s: %w", o.name, r.inbox, err)
	}
	return nil
}
