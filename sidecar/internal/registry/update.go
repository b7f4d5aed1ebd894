package registry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/sleep"
)

var errOvertaken = errors.New("another writer was first")

// Update writes the entries that decide returns, all or none; a nil value deletes. They are written only
// if nothing else was since before decide was called, and otherwise it is called again. Update returns
// once List shows them.
//
// The entries go in a transaction, which is committed only if it starts at the offset that had been read
// up to. A loser's records are aborted, so compaction cannot put them in the winner's place.
func (r *Registry) Update(ctx context.Context, transactionalID string, decide func() (map[string][]byte, error)) error {
	select {
	case r.updating <- struct{}{}:
		defer func() { <-r.updating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for attempt := 1; ; attempt++ {
		if err := r.syncTo(ctx, (*kadm.Client).ListEndOffsets); err != nil {
			return err
		}
		r.mu.Lock()
		at := r.next
		r.mu.Unlock()
		writes, err := decide()
		if err != nil || len(writes) == 0 {
			return err
		}
		switch err := r.commit(ctx, transactionalID, at, writes); {
		case err == nil:
			// The first wait ends only once the commit marker is in the log, so the second covers it.
			if err := r.await(ctx, at+1); err != nil {
				return err
			}
			return r.syncTo(ctx, (*kadm.Client).ListEndOffsets)
		case !errors.Is(err, errOvertaken):
			return fmt.Errorf("writing to topic %s: %w", r.topic, err)
		}
		// Losers spoil each other's next try unless they spread out.
		if !sleep.For(ctx, rand.N(time.Duration(min(attempt, 10))*30*time.Millisecond)) {
			return ctx.Err()
		}
	}
}

// commit has a producer of its own: changes are rare, and so none inherits a failed or expired one.
func (r *Registry) commit(ctx context.Context, transactionalID string, at int64, writes map[string][]byte) error {
	producer, err := kafka.NewTransactional(transactionalID, append(slices.Clip(r.opts),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.WithContext(ctx),
	)...)
	if err != nil {
		return err
	}
	defer producer.Close()
	// A record in flight outlives its context, but not its client.
	defer context.AfterFunc(ctx, producer.Close)()
	if err := producer.Fence(ctx); err != nil {
		return err
	}
	records := make([]*kgo.Record, 0, len(writes))
	for key, value := range writes {
		record := &kgo.Record{Topic: r.topic, Key: []byte(key), Value: value}
		if kafka.BatchSize(record) > kafka.DefaultBatchBytes { // however well it compresses, as in Put
			return kerr.MessageTooLarge
		}
		records = append(records, record)
	}
	return producer.TransactOrAbort(ctx, func() error {
		// The first record settles who won, so a loser sends no more.
		if err := producer.WriteAll(ctx, records[0]); err != nil {
			return err
		}
		if records[0].Offset != at {
			return errOvertaken
		}
		return producer.WriteAll(ctx, records[1:]...)
	})
}
