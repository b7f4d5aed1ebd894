package bench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// pulseDelay is the delay of the messages that show when releases stop and resume.
	pulseDelay = 500 * time.Millisecond
	// pulseMargin is how long they flow before and after a takeover.
	pulseMargin = time.Second
)

// Takeover is what a consumer sees when an instance gets SIGTERM and another
// takes its shards.
type Takeover struct {
	// FirstReleaseMillis runs from the signal to reading the first message released
	// after the old instance had gone. In a handover some shards never stop.
	FirstReleaseMillis float64 `json:"first_release_ms"`
	// LongestGapMillis is the longest that any one partition went without a release.
	LongestGapMillis float64 `json:"longest_gap_ms"`
	// RestoredRecords is how much of the journal the successor read after the
	// signal. Restore.Records is the whole of it.
	RestoredRecords int `json:"restored_records"`
}

// takeovers moves the backlog from s through a restart, two handovers and a restore.
func (h *harness) takeovers(ctx context.Context, r *rig, s *subject, result *Scale) (err error) {
	h.Progress("scale: restart", 0, 0)
	var first *subject
	result.Restart, err = h.timeTakeover(ctx, r, s, func() (restored float64, err error) {
		if first, err = h.join(ctx, r, s.dir); err != nil {
			return 0, err
		}
		metrics, err := first.awaitShards(metricActiveShards, h.shards())
		return metrics[metricRestored], err
	})
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}

	h.Progress("scale: an empty instance joins", 0, 0)
	second, err := h.timeJoining(ctx, r, result)
	if err != nil {
		return fmt.Errorf("joining: %w", err)
	}
	h.Progress("scale: handover", 0, 0)
	if result.Handover, err = h.handOver(ctx, r, first, second); err != nil {
		return fmt.Errorf("handover: %w", err)
	}
	h.Progress("scale: handback", 0, 0)
	if first, err = h.join(ctx, r, first.dir); err == nil {
		result.Handback, err = h.handOver(ctx, r, second, first)
	}
	if err != nil {
		return fmt.Errorf("handback: %w", err)
	}
	if err := first.stop(); err != nil {
		return err
	}
	first.close()
	second.close()

	h.Progress("scale: restore", 0, 0)
	if result.Restore, err = h.restore(ctx, r); err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	return nil
}

// timeJoining starts an instance with an empty disk, and measures lateness until that has its share.
func (h *harness) timeJoining(ctx context.Context, r *rig, result *Scale) (next *subject, err error) {
	var (
		began time.Time
		waits []time.Duration
	)
	pulses, err := h.underPulse(ctx, r, h.Rate, func() (err error) {
		began = time.Now()
		if next, err = h.join(ctx, r, h.newDir()); err == nil {
			_, err = next.awaitShards(metricActiveShards, h.shards()/2)
		}
		result.JoiningSeconds = time.Since(began).Seconds()
		return err
	})
	for _, p := range pulses {
		if p.dueAt.After(began) {
			waits = append(waits, p.arrivedAt.Sub(p.dueAt))
		}
	}
	result.Joining = summarize(waits)
	return next, err
}

// handOver stops old once next has its share.
func (h *harness) handOver(ctx context.Context, r *rig, old, next *subject) (*Takeover, error) {
	before, err := next.awaitShards(metricActiveShards, h.shards()/2)
	if err != nil {
		return nil, err
	}
	return h.timeTakeover(ctx, r, old, func() (float64, error) {
		after, err := next.awaitShards(metricActiveShards, h.shards())
		return after[metricRestored] - before[metricRestored], err
	})
}

// timeTakeover stops old under a steady pulse of messages. It then calls
// succeed, which returns when every shard is active again.
func (h *harness) timeTakeover(ctx context.Context, r *rig, old *subject, succeed func() (restored float64, err error)) (*Takeover, error) {
	var (
		result              Takeover
		signalledAt, goneAt time.Time
	)
	pulses, err := h.underPulse(ctx, r, min(50*h.Partitions, 2000), func() error {
		signalledAt = time.Now()
		if err := old.stop(); err != nil {
			return err
		}
		goneAt = time.Now()
		restored, err := succeed()
		result.RestoredRecords = int(restored)
		return err
	})
	if err != nil {
		return nil, err
	}
	result.timePulses(pulses, signalledAt, goneAt)
	return &result, nil
}

// underPulse sends messages at a steady rate from before a change until after it. It checks them, and returns them in
// their order of arrival.
func (h *harness) underPulse(ctx context.Context, r *rig, rate int, change func() error) ([]pulse, error) {
	group, running := errgroup.WithContext(ctx)
	f, t := h.steady(running, r, rate*int(2*takeoverTimeout/time.Second), rate, pulseDelay)
	var (
		over atomic.Bool
		sent int
	)
	group.Go(func() error {
		defer over.Store(true)
		if err := sleep(running, pulseDelay+pulseMargin); err != nil {
			return err
		}
		if err := change(); err != nil {
			return err
		}
		return sleep(running, pulseMargin)
	})
	pace := f.before
	f.before = func(i int) error {
		if over.Load() {
			return errEnough
		}
		sent = i + 1
		return pace(i)
	}
	group.Go(func() error { return h.produce(running, f) })

	var pulses []pulse
	t.observe = func(i int, _ time.Time) { pulses[len(pulses)-1].dueAt = t.dueAt(i) }
	visit := func(record *kgo.Record, arrivedAt time.Time) {
		pulses = append(pulses, pulse{partition: record.Partition, releasedAt: record.Timestamp, arrivedAt: arrivedAt})
		t.visit(record, arrivedAt)
	}
	read := func(ctx context.Context) error {
		for {
			if err := r.reader.Poll(ctx, visit); err != nil {
				return err
			}
		}
	}
	if err := alongside(ctx, read, func(context.Context) error { return group.Wait() }); err != nil {
		return nil, err
	}
	t.Total = sent
	rest, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for t.Arrived < t.Total {
		if err := r.reader.Poll(rest, visit); err != nil {
			return nil, errors.Join(t.verdict(r.instances[0].name), err)
		}
	}
	return pulses, t.verdict(r.instances[0].name)
}

type pulse struct {
	partition             int32
	releasedAt, arrivedAt time.Time
	dueAt                 time.Time
}

// timePulses takes the pulses in their order of arrival.
func (t *Takeover) timePulses(pulses []pulse, signalledAt, goneAt time.Time) {
	lastAt := map[int32]time.Time{}
	for _, p := range pulses {
		if t.FirstReleaseMillis == 0 && p.releasedAt.After(goneAt) {
			t.FirstReleaseMillis = millis(p.arrivedAt.Sub(signalledAt))
		}
		if p.arrivedAt.After(signalledAt) {
			since, ok := lastAt[p.partition]
			if !ok {
				since = signalledAt
			}
			t.LongestGapMillis = max(t.LongestGapMillis, millis(p.arrivedAt.Sub(since)))
		}
		lastAt[p.partition] = p.arrivedAt
	}
}
