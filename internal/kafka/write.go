package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Beyond maxUncompressedBytes Write starts with gzip. It is all that managed Kafka takes, and a broker answers a
// request that is too large not with a refusal but by hanging up, after which the client would send it again.
const maxUncompressedBytes = 8 << 20

// TooLarge reports whether Kafka, or the client, refused a batch for its size. None of it was written.
func TooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// Write produces records to topics whose limits are not known, and returns the errors of those that failed. A batch
// that is refused for its size is halved, and a single record is gzipped, so an error is TooLarge only for a record
// that can never fit.
func (c *Producer) Write(ctx context.Context, records ...*kgo.Record) map[*kgo.Record]error {
	failed := map[*kgo.Record]error{}
	for len(records) > 0 {
		n, size := 1, BatchSize(records[0])
		for ; n < len(records); n++ {
			if size += recordBytes(records[n]); size > DefaultBatchBytes {
				break
			}
		}
		c.writeTogether(ctx, records[:n], failed)
		records = records[n:]
	}
	return failed
}

// WriteAll is Write for records that are of no use apart. It returns one of their errors.
func (c *Producer) WriteAll(ctx context.Context, records ...*kgo.Record) error {
	for _, err := range c.Write(ctx, records...) {
		return err
	}
	return nil
}

func (c *Producer) writeTogether(ctx context.Context, records []*kgo.Record, failed map[*kgo.Record]error) {
	if len(records) == 1 {
		if err := c.writeAlone(ctx, records[0]); err != nil {
			failed[records[0]] = err
		}
		return
	}
	for _, result := range c.ProduceSync(ctx, records...) {
		if result.Err != nil {
			failed[result.Record] = result.Err
		}
	}
	refused := Refused(records, failed)
	if half := (len(refused) + 1) / 2; half > 0 {
		c.writeTogether(ctx, refused[:half], failed)
		c.writeTogether(ctx, refused[half:], failed)
	}
}

// Refused returns, in order, the records whose error is TooLarge, and takes them out of failed.
func Refused(records []*kgo.Record, failed map[*kgo.Record]error) (refused []*kgo.Record) {
	for _, r := range records {
		if TooLarge(failed[r]) {
			refused = append(refused, r)
			delete(failed, r)
		}
	}
	return refused
}

func (c *Producer) writeAlone(ctx context.Context, r *kgo.Record) (err error) {
	send := func() { err = c.ProduceSync(ctx, r).FirstErr() }
	if BatchSize(r) <= maxUncompressedBytes {
		if send(); !TooLarge(err) {
			return err
		}
	}
	if c.gzipping(MaxBatchBytes, send); TooLarge(err) {
		c.gzipping(0, send) // at its best
	}
	return err
}
