package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/probe"
)

// Faults counts broken promises. All must be zero.
type Faults struct {
	Early   int `json:"early"`
	Lost    int `json:"lost"`
	Doubled int `json:"doubled"`
	Changed int `json:"changed"`
}

func (f Faults) String() string {
	return fmt.Sprintf("%d early, %d lost, %d doubled, %d changed", f.Early, f.Lost, f.Doubled, f.Changed)
}

// tally checks the messages that arrive on a target, with one bit for each.
type tally struct {
	// first is the number in the key of message 0.
	first      int
	total      int
	valueBytes int
	// dueAt returns the time before which message i must not be released.
	dueAt func(i int) time.Time
	// observe, if set, is given each message's first arrival.
	observe func(i int, arrivedAt time.Time)
	// aside, if set, is offered each record, and keeps those that are not the tally's.
	aside func(r *kgo.Record, arrivedAt time.Time) bool
	// held, if set, picks the messages that must not arrive at all.
	held      func(i int) bool
	heldCount int

	seen    []uint64
	arrived int
	lastAt  time.Time // of the latest first arrival
	faults  Faults
	scratch []byte
}

func newTally(total, valueBytes int, dueAt func(i int) time.Time) *tally {
	return &tally{total: total, valueBytes: valueBytes, dueAt: dueAt, seen: make([]uint64, (total+63)/64)}
}

func (t *tally) visit(r *kgo.Record, arrivedAt time.Time) {
	if t.aside != nil && t.aside(r, arrivedAt) {
		return
	}
	index, ok := indexOf(r.Key)
	if !ok || index < uint64(t.first) || index >= uint64(t.first+t.total) {
		t.faults.Changed++
		return
	}
	i := int(index) - t.first
	if t.held != nil && t.held(i) {
		t.faults.Early++
		return
	}
	word, bit := &t.seen[i/64], uint64(1)<<(i%64)
	if *word&bit != 0 {
		t.faults.Doubled++
		return
	}
	*word |= bit
	t.arrived++
	t.lastAt = arrivedAt

	// The timestamp is the time of release, which a slow commit cannot hide.
	if due := t.dueAt(i); arrivedAt.Before(due) || r.Timestamp.Before(due) {
		t.faults.Early++
	}
	t.scratch = appendValue(t.scratch[:0], t.first+i, t.valueBytes)
	if !bytes.Equal(r.Value, t.scratch) || !hasUserHeaders(r) {
		t.faults.Changed++
	}
	if t.observe != nil {
		t.observe(i, arrivedAt)
	}
}

func (t *tally) expected() int { return t.total - t.heldCount }

// result counts whatever has not arrived as lost.
func (t *tally) result() Faults {
	faults := t.faults
	faults.Lost = t.expected() - t.arrived
	return faults
}

// collect reads until every message has arrived, or none has for stallTimeout
// although the next was due.
func (h *harness) collect(ctx context.Context, step string, reader *probe.Reader, t *tally) error {
	began := time.Now()
	for t.arrived < t.expected() {
		h.Progress(step, t.arrived, t.expected())
		quiet := min(time.Since(began), time.Since(t.lastAt), time.Since(t.dueAt(t.arrived)))
		poll, cancel := context.WithTimeout(ctx, stallTimeout-min(quiet, stallTimeout))
		err := reader.Poll(poll, t.visit)
		cancel()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, context.DeadlineExceeded):
			return nil
		case err != nil:
			return err
		}
	}
	return nil
}

// settle stops the subject and reads its target to the end, where any second
// copies would be. It fails if a promise was broken.
func settle(ctx context.Context, s *subject, reader *probe.Reader, t *tally) (Faults, error) {
	if err := s.stop(); err != nil {
		return t.result(), err
	}
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	err := reader.Drain(ctx, t.visit)
	return t.result(), errors.Join(t.verdict(s.name), err)
}

// verdict fails if a promise was broken.
func (t *tally) verdict(through string) error {
	if faults := t.result(); faults != (Faults{}) {
		return fmt.Errorf("of %d messages through %s, %s", t.total, through, faults)
	}
	return nil
}
