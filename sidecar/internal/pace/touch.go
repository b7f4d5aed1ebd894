package pace

import "time"

const (
	// listenFor is how long it takes to hear every claim, since each is repeated.
	listenFor = repeatAfter + ReportEvery
	// trustFor is short of expireAfter, so that an instance that is cut off stops before the others take its share.
	trustFor = 2 * time.Second
)

// touch is whether an instance can know its share. Silence proves nothing, since the others may be idle or it may
// be cut off. But when its own report comes back, the others can hear it, and it has heard all that they said before.
type touch struct {
	alone       bool
	listeningAt time.Time
	echoedAt    time.Time // when the last report that came back was made
}

func (t touch) knowsShare(now time.Time) bool { return t.alone || t.inTouch(now) }

func (t touch) inTouch(now time.Time) bool {
	return !t.echoedAt.IsZero() && now.Sub(t.echoedAt) <= trustFor
}

// SetAlone says whether the instance has all of the deployment's shards, and so the whole of every rate.
func (p *Pacer) SetAlone(alone bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alone = alone
}

// Listen says that Hear is given every report from now on, though some before may have been missed.
func (p *Pacer) Listen(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeningAt = now
}

// Echo says that the report made at that time has come back, after all that were ahead of it.
func (p *Pacer) Echo(madeAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if madeAt.Sub(p.listeningAt) >= listenFor {
		p.echoedAt = madeAt
	}
}
