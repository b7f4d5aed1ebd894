package push

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/sleep"
)

const (
	// A message that was refused in doubt is set aside for at least setAsideFor, so that others can be tried.
	setAsideFor = 2 * sameTime
	// maxSetAside bounds their memory. When a pause makes an instance leave the group, they go to the end of the
	// queue, so that no number of them keeps the rest out.
	maxSetAside = 64
)

// identify names a message by what its retries keep.
func identify(m *client.Message) string {
	origin, _ := header.Last(m.Headers, header.Origin)
	occurrence, _ := header.Last(m.Headers, header.Occurrence)
	return cmp.Or(string(origin), m.Receipt()) + " " + string(occurrence)
}

func (p *pool) passed(e *endpoint, r request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.answers.paused() {
		p.log.Info("the application takes messages again", "host", e.url.Host)
	}
	e.answers.pass(r)
	p.count(e, e.down)
}

// refused releases the request's place at the endpoint, and reports whether the message is to spend an attempt.
// It may wait for other requests to show that.
func (p *pool) refused(ctx context.Context, e *endpoint, r request, cause error) (blamed bool) {
	blamed, lasting := p.noteRefusal(e, r, cause)
	if p.release(e); blamed || lasting {
		return blamed
	}
	decided := func() bool {
		if blamed = !e.answers.paused() && e.answers.passedSince(r.answeredAt) > 0; blamed {
			e.answers.blame(r)
		}
		return blamed || e.answers.paused()
	}
	brief, cancel := context.WithTimeout(ctx, sameTime)
	defer cancel()
	if !p.await(brief, decided) {
		// A slow application has yet to answer what it was sent meanwhile.
		slow, cancel := context.WithTimeout(ctx, e.timeout)
		defer cancel()
		p.await(slow, func() bool { return decided() || e.open == 0 })
	}
	return blamed
}

func (p *pool) noteRefusal(e *endpoint, r request, cause error) (blamed, lasting bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wasPaused := e.answers.paused()
	blamed, e.refusing = e.answers.refuse(r), true
	if !e.answers.paused() {
		return blamed, e.answers.lasting(r)
	}
	if p.count(e, true); !wasPaused {
		p.log.Warn("the application is unavailable; pushing to it pauses and spends no attempts", "host", e.url.Host, "error", cause)
	}
	if e.probe != nil {
		e.probe.Stop()
	}
	e.probe = time.AfterFunc(time.Until(e.answers.probeAt), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.announce()
	})
	return blamed, true
}

// setAside returns when a refused message may go back to the front of the queue. While every URL is paused, that
// is only when there is no other to try, or a few bad messages could keep a URL paused for ever.
func (p *pool) setAside(ctx context.Context, r request) {
	sleep.For(ctx, time.Until(r.answeredAt.Add(max(setAsideFor, r.wait))))
	p.await(ctx, func() bool {
		wanted := p.starved
		p.starved = false
		return wanted || p.anyUnpaused()
	})
}

func (p *pool) setStarved(starved bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starved = starved; starved {
		p.announce()
	}
}

// stayAway gives other instances time with the queue. Only a message can end a pause, so this one has to go back.
func (p *pool) stayAway(ctx context.Context, length time.Duration) {
	brief, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	p.await(brief, func() bool {
		return p.anyUnpaused() || !slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return e.answers.paused() })
	})
}

// rejoin keeps the time that it takes to join the group from counting as an outage.
func (p *pool) rejoin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.endpoints {
		e.refusing = false
	}
}
