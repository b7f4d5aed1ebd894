package push

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarry/tarry/internal/sleep"
)

const (
	firstProbe = 100 * time.Millisecond
	lastProbe  = 2 * time.Second
)

// A pool shares a queue's requests among the endpoints that are up.
type pool struct {
	endpoints []*endpoint
	prefetch  int
	log       *slog.Logger
	downGauge prometheus.Gauge
	probes    sync.WaitGroup

	mu   sync.Mutex
	turn int
	// starved says that a request could start, and the queue has no message for it.
	starved bool
	changed chan struct{} // closed by announce
}

// await reports false if ctx ends before done, which it calls under the lock.
func (p *pool) await(ctx context.Context, done func() bool) bool {
	for ctx.Err() == nil {
		p.mu.Lock()
		if done() {
			p.mu.Unlock()
			return true
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

func (p *pool) announce() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// anyUp gives a paused endpoint the benefit of the doubt until it has refused a message again.
func (p *pool) anyUp() bool {
	return slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return !e.down && (!e.answers.paused() || !e.refusing) })
}

func (p *pool) anyUnpaused() bool {
	return slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return !e.down && !e.answers.paused() })
}

func (p *pool) hasRoom() bool { return p.roomLocked() > 0 }

// room is how many requests can start now.
func (p *pool) room() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roomLocked()
}

func (p *pool) roomLocked() (room int) {
	for _, e := range p.endpoints {
		room += p.roomAt(e)
	}
	return room
}

// roomAt allows a paused endpoint one request now and then, since only a message can show that it is back.
func (p *pool) roomAt(e *endpoint) int {
	switch {
	case e.down:
		return 0
	case !e.answers.paused():
		return p.prefetch - e.open
	case e.open == 0 && !time.Now().Before(e.answers.probeAt):
		return 1
	}
	return 0
}

// awaitOutage returns once every endpoint has been down for that long, or ctx ends.
func (p *pool) awaitOutage(ctx context.Context, length time.Duration) {
	for recovered := true; recovered && p.await(ctx, func() bool { return !p.anyUp() }); {
		brief, cancel := context.WithTimeout(ctx, length)
		recovered = p.await(brief, p.anyUp)
		cancel()
	}
}

// acquire takes a place at the endpoint with the most room; equals take turns. It is nil if none has any.
func (p *pool) acquire() (best *endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turn = (p.turn + 1) % len(p.endpoints)
	for i := range p.endpoints {
		e := p.endpoints[(p.turn+i)%len(p.endpoints)]
		if p.roomAt(e) > 0 && (best == nil || p.roomAt(e) > p.roomAt(best)) {
			best = e
		}
	}
	if best != nil {
		best.open++
	}
	return best
}

func (p *pool) release(e *endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.open--
	p.announce()
}

// suspend keeps requests from an endpoint until it accepts a connection.
func (p *pool) suspend(ctx context.Context, e *endpoint, cause error) {
	if !p.mark(e, true) {
		return
	}
	p.log.Warn("cannot connect to the application; pushing to it pauses and spends no attempts", "host", e.url.Host, "error", cause)
	e.pooled.CloseIdleConnections()
	p.probes.Go(func() {
		defer p.mark(e, false)
		for failures := 1; sleep.For(ctx, sleep.Doubling(failures, firstProbe, lastProbe)); failures++ {
			if e.reachable(ctx) {
				p.log.Info("the application accepts connections again", "host", e.url.Host)
				return
			}
		}
	})
}

// mark reports whether that is a change.
func (p *pool) mark(e *endpoint, down bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.down == down {
		return false
	}
	e.down = down
	p.count(e, down || e.answers.paused())
	p.announce()
	return true
}

func (p *pool) count(e *endpoint, paused bool) {
	if paused && !e.counted {
		p.downGauge.Inc()
	} else if !paused && e.counted {
		p.downGauge.Dec()
	}
	e.counted = paused
}

// close follows the end of the probes' context.
func (p *pool) close() {
	p.probes.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.endpoints {
		if p.count(e, false); e.probe != nil {
			e.probe.Stop()
		}
		e.pooled.CloseIdleConnections()
	}
}
