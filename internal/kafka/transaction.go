package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// TransactionTimeout is short, since an open transaction hides later records from read_committed consumers.
	TransactionTimeout = 15 * time.Second
	abortTimeout       = 2 * time.Second
)

// A Fate is what has become of a transaction.
type Fate int

// The fates.
const (
	// Unknown is that of one whose commit was asked for and not confirmed. Only reading its topics can tell.
	Unknown Fate = iota
	Committed
	// Aborted is that of one whose commit was never asked for, and never will be.
	Aborted
)

// NewTransactional is NewMixedProducer for one that writes in transactions. After any failure it must be replaced:
// one that recovered would not know whether another producer had had its id meanwhile.
func NewTransactional(id string, opts ...kgo.Opt) (*Producer, error) {
	return NewMixedProducer(append(slices.Clip(opts),
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(TransactionTimeout),
		kgo.ConcurrentTransactionsBackoff(3*time.Millisecond),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.StopProducerOnDataLossDetected(),
	)...)
}

// Fence takes the transactional id from its earlier producer, and ends the transaction that it left. Without it
// Transact would wait for that without end.
func (c *Producer) Fence(ctx context.Context) error {
	if _, _, err := c.ProducerID(ctx); err != nil {
		return fmt.Errorf("transactional id %s: %w", c.OptValue(kgo.TransactionalID), err)
	}
	return nil
}

// Fenced reports whether an error says that a producer has lost its transactional id.
func Fenced(err error) bool {
	return errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch)
}

// Transact commits what write produces, and returns an error for any fate but Committed. write must fail unless
// Kafka has every record, since franz-go would commit the rest. It can also fail a transaction whose records did not
// get the offsets that it expected, which makes the commit a compare-and-swap.
//
// A transaction that is Aborted stays open until the next Fence. TransactOrAbort is for when none may come soon.
func (c *Producer) Transact(ctx context.Context, write func() error) (Fate, error) {
	if err := c.BeginTransaction(); err != nil {
		return Aborted, err
	}
	if err := write(); err != nil {
		return Aborted, err
	}
	if err := c.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return Unknown, err
	}
	return Committed, nil
}

// TransactOrAbort is Transact, and spares consumers the wait for a failed transaction to time out. An error does not
// mean that it did not commit.
func (c *Producer) TransactOrAbort(ctx context.Context, write func() error) error {
	fate, err := c.Transact(ctx, write)
	if fate == Aborted && !Fenced(err) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = c.EndTransaction(ctx, kgo.TryAbort) // failing that, it times out
	}
	return err
}
