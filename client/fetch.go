package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

const (
	// pollBytes is how little may be left, over all partitions, before more is polled.
	pollBytes = 2 << 20
	// fetchLimitBytes bounds what a poll can bring once it is decompressed.
	fetchLimitBytes = 64 << 20
)

func (c *Consumer) fetch(ctx context.Context) {
	for c.awaitRoom(ctx) {
		fetches := c.fetchLimit.Polled(c.kafka.Client, c.kafka.PollFetches(ctx))
		fetches.EachError(func(topic string, partition int32, err error) {
			if !errors.Is(err, context.Canceled) {
				c.warn("cannot read the queue; still trying", "topic", topic, "partition", partition, "error", c.noteFault(err))
			}
		})
		fetches.EachPartition(func(f kgo.FetchTopicPartition) {
			if len(f.Records) > 0 {
				c.enqueue(partitionID{f.Topic, f.Partition}, f.Records)
			}
		})
		c.kafka.AllowRebalance()
	}
}

// awaitRoom holds back by not polling where it can, since pausing throws away a fetch. With lanes it cannot:
// franz-go has one fetch for each broker, and an urgent message would wait behind the one not polled.
func (c *Consumer) awaitRoom(ctx context.Context) bool {
	for ctx.Err() == nil {
		c.mu.Lock()
		room := len(c.lanes) > 1 || c.queuedBytes <= pollBytes || c.starved
		c.mu.Unlock()
		if room {
			return true
		}
		select {
		case <-c.room:
		case <-ctx.Done():
		}
	}
	return false
}

func (c *Consumer) enqueue(id partitionID, records []*kgo.Record) {
	messages := c.read(records)
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.partitions[id]
	if p == nil {
		p = c.adopt(id)
	}
	for i := range messages {
		m := &messages[i]
		m.from = p
		p.queue.push(m)
		p.queuedBytes += int(m.cost)
		c.queuedBytes += int(m.cost)
	}
	p.fetchedTo = records[len(records)-1].Offset + 1
	if p.queuedBytes > pauseBytes && !p.paused && (len(c.lanes) > 1 || !c.offers(p)) {
		p.paused = true
		c.kafka.PauseFetchPartitions(map[string][]int32{p.topic: {p.number}})
	}
	if !p.paused && p.queuedBytes > 0 && c.offers(p) {
		c.starved = false
	}
	c.wakeOne()
}

// offers reports whether a partition with messages is free to give the next.
func (c *Consumer) offers(p *partition) bool {
	return c.mayRun(p.queue.at(0)) && (p.window.len() == 0 || !p.outgrown(p.window.at(0), windowBytes))
}

func (c *Consumer) resume(p *partition) {
	p.paused = false
	c.kafka.ResumeFetchPartitions(map[string][]int32{p.topic: {p.number}})
}

// read makes messages, in a few allocations, of the records that are for this queue.
func (c *Consumer) read(records []*kgo.Record) []Message {
	q := &c.cfg.Queue
	shared := q.Shared() && records[0].Topic == q.Topic
	records = slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool {
		if !shared || r.Attrs.IsControl() {
			return r.Attrs.IsControl()
		}
		name := text(r, header.Queue)
		return len(name) > 0 && string(name) != q.Name
	})
	messages, copies := make([]Message, len(records)), copierFor(records...)
	ahead := max(time.Until(c.cfg.Now()).Round(time.Millisecond), 0) // a producer's timestamp is by the machine's clock
	for i, r := range records {
		m := &messages[i]
		m.Record, m.expiresMs = r, never
		copies.copy(&m.original, r)
		if q.TTL != nil && r.Timestamp.UnixMilli() > 0 {
			m.expiresMs = r.Timestamp.Add(ahead).Add(time.Duration(*q.TTL)).UnixMilli()
		}
		cost := recordOverhead + len(r.Key) + len(r.Value)
		if len(r.Headers) > 0 {
			for _, h := range r.Headers {
				cost += len(h.Key) + len(h.Value)
			}
			if ms, ok := whole(r, header.Expires); ok {
				m.expiresMs = ms
			}
			m.retry, m.gated = Attempt(r) > 1, isGated(r)
		}
		m.cost = int32(cost)
	}
	return messages
}

func (c *Consumer) adopt(id partitionID) *partition {
	l := c.lanes[0]
	if len(c.lanes) > 1 {
		l = c.lanes[slices.Index(c.cfg.Queue.Topics(), id.topic)]
	}
	p := &partition{partitionID: id, consumer: c, lane: l, keys: map[string][]*Message{}}
	p.claim = claim{committed: -1, suspectTo: c.inherited[id], allowance: minAllowance}
	c.partitions[id], l.partitions = p, append(l.partitions, p)
	return p
}
