package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/probe"
)

// Named is the CPU that each thing done to a message with a tarry-id costs, in µs.
type Named struct {
	Schedule float64 `json:"schedule_cpu_micros"`
	Cancel   float64 `json:"cancel_cpu_micros"`
	Release  float64 `json:"release_cpu_micros"`
	// Relay is what the relay takes to copy one of the records that scheduled them.
	Relay         Cost  `json:"relay"`
	PeakAnonBytes int64 `json:"peak_anon_bytes"`
}

// named parks messages that have ids and cancels them all. It then releases as
// many in a burst, and counts what that costs beyond parking them.
func (h *harness) named(ctx context.Context, report *Report) error {
	defer func() { h.withIDs = false }()
	h.withIDs = true
	result, err := h.scheduleAndCancel(ctx)
	if err == nil {
		err = h.cluster.Clean(ctx)
	}
	var burst Report
	if err == nil {
		err = h.burst(ctx, &burst)
	}
	if err != nil {
		return err
	}
	result.Release = burst.Burst.Tarry.CPUMicrosPerMessage - result.Schedule
	result.PeakAnonBytes = max(result.PeakAnonBytes, burst.Burst.Tarry.PeakAnonBytes)
	result.Relay, report.Named = burst.Burst.Relay.Cost, result
	return nil
}

func (h *harness) scheduleAndCancel(ctx context.Context) (*Named, error) {
	source, err := h.newTopic(ctx, "source")
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := h.fill(ctx, PartNamed, source, h.Spread.timing()); err != nil {
		return nil, err
	}
	s, alive, err := h.startTarry(ctx, source, "nowhere")
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := h.awaitCommitted(alive, "named: Tarry parks", s, time.Time{}); err != nil {
		return nil, err
	}
	h.parkTime = time.Since(began)
	parkedSeconds, err := probe.Metric(alive, s.url, "process_cpu_seconds_total")
	if err != nil {
		return nil, err
	}

	cancel := kgo.RecordHeader{Key: "tarry-op", Value: []byte("cancel")}
	if err := h.fill(alive, PartNamed, source, func(int) kgo.RecordHeader { return cancel }); err != nil {
		return nil, err
	}
	pending := s.committed
	s.committed = func(ctx context.Context) (int, error) {
		n, err := pending(ctx)
		return h.Messages - n, err
	}
	if err := errors.Join(h.awaitCommitted(alive, "named: Tarry cancels", s, time.Time{}), s.stop()); err != nil {
		return nil, fmt.Errorf("cancelling: %w", err)
	}
	whole, schedule := s.cost(h.Messages), parkedSeconds*1e6/float64(h.Messages)
	return &Named{Schedule: schedule, Cancel: whole.CPUMicrosPerMessage - schedule, PeakAnonBytes: whole.PeakAnonBytes}, nil
}
