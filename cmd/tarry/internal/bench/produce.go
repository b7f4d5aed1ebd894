package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// producerOptions are shared by the harness and the relay. Compression comes
// with the connection, and so is the same as Tarry's.
func producerOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.ProducerBatchMaxBytes(1_000_000),
		kgo.MaxBufferedRecords(100_000),
		kgo.MaxBufferedBytes(32 << 20),
	}
}

// feed is a run of messages to produce. Its functions count from zero.
type feed struct {
	topic string
	// first numbers the first message, so that feeds can share a topic.
	first, count int
	linger       time.Duration
	due          timing
	// extra, if set, returns one more header.
	extra func(i int) kgo.RecordHeader
	// before paces the messages or shows progress. It may return errEnough.
	before func(i int) error
}

// errEnough ends a feed early and in good order.
var errEnough = errors.New("enough messages were sent")

func (h *harness) produce(ctx context.Context, f feed) error {
	client, err := h.newClient(append(producerOptions(), kgo.DefaultProduceTopic(f.topic), kgo.ProducerLinger(f.linger), kgo.RecordDeliveryTimeout(stallTimeout))...)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("producing to %s: %w", f.topic, err))
		}
	}
	for i := 0; i < f.count && ctx.Err() == nil; i++ {
		if err := f.before(i); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
		record := newRecord(f.first+i, h.ValueBytes, f.due(i))
		if f.extra != nil {
			record.Headers = append(record.Headers, f.extra(i))
		}
		if h.withIDs {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "tarry-id", Value: record.Key})
		}
		if record.Headers[0].Key == "tarry-op" {
			record.Value = nil
		}
		client.Produce(ctx, record, promise)
	}
	_ = client.Flush(ctx) // fails only when ctx has ended
	return context.Cause(ctx)
}

// fill produces the whole workload before anything is measured, so that the
// producer does not compete for the processors.
func (h *harness) fill(ctx context.Context, part, topic string, due timing) error {
	return h.produce(ctx, h.backlog(part, topic, due))
}

func (h *harness) backlog(part, topic string, due timing) feed {
	step := part + ": filling the source"
	return feed{topic: topic, count: h.Messages, linger: 50 * time.Millisecond, due: due, before: func(i int) error {
		if i%4096 == 0 {
			h.Progress(step, i, h.Messages)
		}
		return nil
	}}
}
