package driver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/engine"
)

// settling is a driver's part in an advance of the test clock.
type settling struct {
	then  func(idle time.Duration, more bool) // nil unless Settle is waiting
	cause string                              // for what
	// fed says that a step has written to a source or an ids topic since their ends were asked for.
	fed bool
}

// Settle waits until all that the sources now hold has been read, and all that is due and can go has been committed. It then
// calls then, during which the engine does nothing, with how long that has no work; or with more, if work has followed
// from that. It is for a pool with a Clock, which has one engine, and for one caller at a time.
func (p *Pool) Settle(ctx context.Context, then func(idle time.Duration, more bool)) error {
	d, settled := p.drivers[0], make(chan struct{})
	var topics []string
	for name, source := range p.Control.Sources() {
		if topics = append(topics, source.IDs); source.Partitions > 0 && source.Removed == nil {
			topics = append(topics, name)
		}
	}
	// A step that is under way may have yet to write.
	if err := d.visit(ctx, func(done chan<- struct{}) { d.settling.fed = d.settling.fed && d.engine.InStep(); close(done) }); err != nil {
		return err
	}
	ends := d.endsOf(ctx, topics)
	if i := slices.IndexFunc(topics, func(topic string) bool { return ends[topic] == nil || slices.Contains(ends[topic], -1) }); i >= 0 {
		return fmt.Errorf("the broker does not tell where topic %s ends", topics[i])
	}
	d.post(func() {
		d.follow()
		d.engine.Settle(d.Now(), ends)
		d.settling.cause = "the engine"
		d.settling.then = func(idle time.Duration, more bool) { then(idle, more); close(settled) }
	})
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
	case <-d.stopped:
	}
	var cause string
	if err := d.visit(context.WithoutCancel(ctx), func(done chan<- struct{}) {
		cause, d.settling.then = d.settling.cause, nil
		d.engine.StopSettling()
		close(done)
	}); err != nil || cause == "" {
		return err
	}
	return fmt.Errorf("%w for %s", context.Cause(ctx), cause)
}

// settled reports whether it has answered a Settle, which may have moved the clock. Tick must come first.
func (d *driver) settled() bool {
	s := &d.settling
	if s.then == nil {
		return false
	}
	var idle time.Duration
	if idle, s.cause = d.engine.Unsettled(); s.cause != "" {
		return false
	}
	d.publish(true)
	d.engine.StopSettling()
	s.then(idle, s.fed || idle == 0)
	s.then = nil
	return true
}

func (d *driver) noteFeeding(c engine.Commit) {
	for _, plan := range c.Plans {
		d.settling.fed = d.settling.fed || slices.ContainsFunc(plan.Output, func(r *kgo.Record) bool {
			_, isIDs := d.Config.IDsSource(r.Topic)
			_, isSource := d.Config.SourceFor(r.Topic)
			return isIDs || isSource
		})
	}
}
