package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/tarry/tarry/internal/workload"
)

// Throughput is how fast a process moved the workload, and at what cost.
type Throughput struct {
	PerSecond float64 `json:"messages_per_second"`
	Cost
	Faults workload.Faults `json:"faults"`
}

// Park is the outcome of the park part.
type Park struct {
	Pair[Throughput]
	// FillPerSecond is how fast Kafka accepted the messages from one producer.
	FillPerSecond float64 `json:"fill_per_second"`
}

// park measures how fast Tarry takes in a backlog, and its memory with all of
// it pending. The relay copies the same backlog, with nobody reading the copy.
func (h *harness) park(ctx context.Context, report *Report) error {
	source, err := h.newTopic(ctx, "source")
	if err != nil {
		return err
	}
	began := time.Now()
	if err := h.fill(ctx, PartPark, source, h.Spread.timing()); err != nil {
		return err
	}
	fillRate := float64(h.Messages) / time.Since(began).Seconds()
	tarry, err := h.absorb(ctx, h.startTarry, source)
	if err != nil {
		return err
	}
	h.parkTime = time.Since(began)
	report.Park = &Park{Pair: Pair[Throughput]{Tarry: tarry}, FillPerSecond: fillRate}
	report.Park.Relay, err = h.absorb(ctx, h.startRelay, source)
	return err
}

func (h *harness) absorb(ctx context.Context, start starter, source string) (*Throughput, error) {
	target, err := h.newTopic(ctx, "target")
	if err != nil {
		return nil, err
	}
	s, alive, err := start(ctx, source, target)
	if err != nil {
		return nil, err
	}
	defer s.close()
	rate, err := h.timeIntake(alive, PartPark+": "+s.name, s)
	if err != nil {
		return nil, err
	}
	if err := s.stop(); err != nil {
		return nil, err
	}
	return &Throughput{PerSecond: rate, Cost: s.cost(h.Messages)}, nil
}

// timeIntake returns how many messages a second a subject that has just become
// ready takes from a full source.
func (h *harness) timeIntake(ctx context.Context, step string, s *subject) (float64, error) {
	// The clock starts once the group has formed, so whatever was done by then
	// does not count.
	head, err := s.committed(ctx)
	if err != nil {
		return 0, err
	}
	if err := h.awaitCommitted(ctx, step, s, time.Time{}); err != nil {
		return 0, err
	}
	if head >= h.Messages {
		return float64(h.Messages) / time.Since(s.startedAt).Seconds(), nil
	}
	return float64(h.Messages-head) / time.Since(s.readyAt).Seconds(), nil
}

// awaitCommitted waits until the subject has committed the whole workload. If
// a deadline is given and comes first, it returns errDueTooSoon.
func (h *harness) awaitCommitted(ctx context.Context, step string, s *subject, deadline time.Time) error {
	last, advancedAt := 0, time.Now()
	for {
		done, err := s.committed(ctx)
		switch {
		case err != nil:
			return err
		case !deadline.IsZero() && time.Now().After(deadline):
			return errDueTooSoon
		case done > h.Messages:
			return fmt.Errorf("%s committed %d messages of the %d sent", s.name, done, h.Messages)
		case done == h.Messages:
			return nil
		case done > last:
			last, advancedAt = done, time.Now()
		case time.Since(advancedAt) > stallTimeout:
			return fmt.Errorf("%s has been stuck at %d of %d messages for %s; its last log line: %s", s.name, done, h.Messages, stallTimeout, s.stderr.String())
		}
		h.Progress(step, done, h.Messages)

		// Answering costs Tarry CPU, so ask often only when the end is near.
		left := time.Since(s.readyAt).Seconds() * float64(h.Messages-done) / float64(max(done, h.Messages/2, 1))
		if err := sleep(ctx, min(max(time.Duration(left/4*float64(time.Second)), 20*time.Millisecond), time.Second)); err != nil {
			return err
		}
	}
}
