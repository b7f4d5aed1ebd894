package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// A step is halved after each failure, down to 64 KiB, so that a slow connection still gets one through.
	maxStepBytes = 16 << 20
)

// A plan is what one step commits.
type plan struct {
	output, dead []*kgo.Record
	reasons      []dlq.Reason
	bytes        int
	moved        bool // the position has
}

// read starts on partitions: from the position, or from where their group stands if that is further.
func (t *transfer) read(ctx context.Context, partitions map[string][]int32, committed kadm.OffsetResponses) error {
	admin := kadm.NewClient(t.from.admin)
	starts, startErr := admin.ListStartOffsets(ctx, t.names...)
	ends, endErr := admin.ListEndOffsets(ctx, t.names...)
	stable, stableErr := admin.ListCommittedOffsets(ctx, t.names...)
	if err := errors.Join(startErr, endErr, stableErr, starts.Error(), ends.Error(), stable.Error()); err != nil {
		return t.from.blame(fmt.Errorf("listing the source's offsets: %w", err))
	}
	for topic, numbers := range partitions {
		at, known := t.position.of(t.source[topic])
		for _, number := range numbers {
			if _, listed := ends.Lookup(topic, number); !listed || int(number) >= len(at.Offsets) {
				return errChanged
			}
			p := &partition{topic: topic, topicID: t.source[topic].ID, number: number, lane: slices.Index(t.names, topic), next: &at.Offsets[number]}
			start, end, before := starts[topic][number].Offset, ends[topic][number].Offset, *p.next
			if group, ok := committed.Lookup(topic, number); ok {
				*p.next = max(*p.next, group.At)
			}
			switch {
			case *p.next >= 0:
			case !known && t.link.Start == config.StartLatest:
				*p.next = stable[topic][number].Offset
			case !known || t.membership != nil:
				*p.next = start
			default: // it was added, or created again, since the link began
				*p.next = 0
			}
			if *p.next < start {
				t.reportGap(p, start, fmt.Sprintf("Kafka removed offsets %d to %d before the link had read them; give the topic a longer retention", *p.next, start-1))
			} else if *p.next > end {
				t.reportGap(p, end, fmt.Sprintf("it now ends at offset %d, though it had been read up to %d: Kafka has lost records", end, *p.next))
			}
			t.pending.moved = t.pending.moved || *p.next != before
			t.reader.add(p)
		}
	}
	return nil
}

func (t *transfer) reportGap(p *partition, resumeAt int64, why string) {
	gap := &kgo.Record{Topic: p.topic, Partition: p.number, Offset: *p.next, Key: fmt.Appendf(nil, "%s/%d", p.topic, p.number)}
	t.bury(gap, dlq.Gap, why)
	*p.next = resumeAt
}

func (t *transfer) bury(r *kgo.Record, reason dlq.Reason, why string) {
	letter := t.deadLetter(r, reason, why)
	letter.Topic = t.Config.DLQTopic()
	t.pending.dead, t.pending.reasons = append(t.pending.dead, letter), append(t.pending.reasons, reason)
}

// step commits what may go now, and returns how long it is until more may.
func (t *transfer) step(ctx context.Context) (wait time.Duration, err error) {
	now := time.Now()
	if t.home.catalog.beginStep(now) || t.to != t.home && t.to.catalog.beginStep(now) {
		return 0, errChanged
	}
	room, err := t.membership.room(ctx)
	if err != nil {
		return 0, err
	}
	// The order is random within a lane, so that no partition is always last.
	partitions := t.reader.partitions
	rand.Shuffle(len(partitions), func(i, j int) { partitions[i], partitions[j] = partitions[j], partitions[i] })
	slices.SortStableFunc(partitions, func(a, b *partition) int { return a.lane - b.lane })
	if wait = fetchWait; t.membership == nil || now.After(t.membership.awayUntil) {
		t.blocked = nil
	}
	for _, p := range partitions {
		next, err := t.take(p, now, room)
		if err != nil {
			return 0, err
		}
		wait = min(wait, next)
	}
	if !t.pending.moved && !t.ends.unsaved(now) {
		if m := t.membership; m != nil && m.behind {
			err = m.commit(ctx, false)
		}
		return wait, err
	}
	if err := t.commitPlan(ctx); err != nil {
		t.shrink = min(t.shrink+1, 8)
		return 0, err
	}
	if time.Since(now) < stepTimeout/4 {
		t.shrink = max(t.shrink-1, 0)
	}
	return wait - time.Since(now), nil
}

// take moves a partition's records to the plan, in order, up to the first that has to wait. It returns for how long.
func (t *transfer) take(p *partition, now time.Time, room int) (time.Duration, error) {
	b := &t.pending
	for ; len(p.waiting) > 0; b.bytes, b.moved = b.bytes+p.pop(), true {
		r := p.waiting[0]
		if r.Attrs.IsControl() {
			continue
		}
		if b.bytes >= maxStepBytes>>t.shrink {
			return 0, nil
		}
		if len(b.output) >= room {
			break
		}
		if wait := t.rateWait(now); wait > 0 {
			return wait, nil
		}
		if t.delayed {
			// The timestamp was rounded down.
			if wait := r.Timestamp.Add(t.link.Delay + time.Millisecond).Sub(now); wait > 0 {
				return wait, nil
			}
		}
		if t.countsHops && header.CountHops(r.Headers) >= header.MaxHops {
			t.bury(r, dlq.Loop, fmt.Sprintf("it has been passed on %d times, so shovels or sources must lead round in a loop", header.MaxHops))
			continue
		}
		out, why := t.convert(r, now)
		if out == nil {
			t.bury(r, dlq.Forbidden, why)
			continue
		}
		verdict, why, err := t.to.catalog.place(out, config.PartitionerSame)
		if err != nil {
			return 0, cmp.Or(t.unwell, t.to.blame(fmt.Errorf("no broker tells about topic %s: %w", out.Topic, err)))
		}
		switch verdict {
		case shard.Go:
			b.output = append(b.output, out)
			t.limiter.AllowN(now, 1)
		case shard.Never:
			t.bury(r, dlq.Undeliverable, why)
		default:
			if why == "" { // the step has as many as the topic is trusted with
				return 0, nil
			}
			t.blocked = t.to.blame(errors.New(why))
			return fetchWait, nil
		}
	}
	return fetchWait, nil
}

// commitPlan writes to another cluster before the transaction begins, so that nothing local waits for that cluster.
func (t *transfer) commitPlan(ctx context.Context) error {
	b := t.pending
	for _, letter := range b.dead {
		if verdict, why, _ := t.home.catalog.place(letter, config.PartitionerMurmur2); verdict != shard.Go {
			return fmt.Errorf("a dead letter cannot be written: %s", cmp.Or(why, "its topic does not answer"))
		}
	}
	local := b.output
	if t.to != t.home && len(b.output) > 0 {
		if err := t.farWriter.write(ctx, b.output); err != nil {
			return t.to.blame(err)
		}
		local = nil
	}
	topic, now := t.Config.LinkTopic(t.link.Name), time.Now()
	local = slices.Concat(local, b.dead, []*kgo.Record{t.position.record(topic)})
	if t.ends.unsaved(now) {
		local, t.ends.savedAt = append(local, t.ends.record(topic)), now
	}
	if err := t.writer.commit(ctx, local); err != nil {
		return err
	}
	if t.home.catalog.Committed(); t.to != t.home {
		t.to.catalog.Committed()
	}
	t.pending, t.committedAt, t.progressed = plan{}, time.Now(), t.progressed || len(b.output)+len(b.dead) > 0
	t.state.count(len(b.output))
	for _, reason := range b.reasons {
		t.DeadLetters.WithLabelValues(string(reason)).Inc()
	}
	if len(b.dead) > 0 {
		t.state.log.Warn("a link wrote dead letters; their tarry-error headers say why", "topic", t.Config.DLQTopic(), "count", len(b.dead))
	}
	if t.membership == nil {
		t.showLag()
		return nil
	}
	return t.membership.commit(ctx, len(b.output) > 0)
}
