package driver

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/sidecar/internal/backlog"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

const (
	lookupTimeout  = 4 * time.Second
	listTimeout    = 2 * time.Second
	measureTimeout = 10 * time.Second
)

// Each of these asks Kafka, and returns the event that answers the engine. It asks again what got no answer.

func (d *driver) lookUp(ctx context.Context, c engine.LookUp) func() {
	infos, err := topics.Inspect(ctx, d.lookups, c.Topics...)
	if err != nil && ctx.Err() != context.Canceled {
		d.Log.Failed("looking up topics", err)
	}
	return func() { d.engine.LookedUp(d.Now(), c, infos) }
}

func (d *driver) measure(ctx context.Context, c engine.Measure) func() {
	reading, err := backlog.Measure(ctx, d.Admin, c.Measurement)
	// It never ends a starting instance, as other trouble may: one queue's ACLs must not stop the others.
	if what := fmt.Sprintf("measuring queue %q for its max_length", c.Queue.Name); err != nil && ctx.Err() != context.Canceled && d.Log.Due(what) {
		d.Log.Warn(what+" failed; its messages wait", "error", err)
	}
	return func() { d.engine.Measured(d.Now(), c, reading) }
}

func (d *driver) listEnds(ctx context.Context, c engine.ListEnds) func() {
	listed, _ := kadm.NewClient(d.Admin).ListEndOffsets(ctx, c.Topics...)
	ends := map[shard.ID]int64{}
	listed.Each(func(end kadm.ListedOffset) {
		if end.Err == nil && end.Offset >= 0 {
			ends[shard.ID{Source: end.Topic, Partition: end.Partition}] = end.Offset
		}
	})
	return func() { d.engine.ListedEnds(d.Now(), c, ends) }
}

func (d *driver) askReaders(ctx context.Context, c engine.AskReaders) func() {
	var ends, read map[int32]int64
	if c.WithEnds {
		if listed, err := kadm.NewClient(d.Admin).ListCommittedOffsets(ctx, c.Topic); err == nil && listed.Error() == nil && len(listed[c.Topic]) > 0 {
			ends = map[int32]int64{}
			listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		}
	}
	if offsets, err := d.group.Offsets(ctx); err == nil {
		read = map[int32]int64{}
		for id, at := range offsets {
			if id.Source == c.Topic {
				read[id.Partition] = max(at.Offset, 0)
			}
		}
	}
	return func() { d.engine.Readers(d.Now(), c, ends, read) }
}
