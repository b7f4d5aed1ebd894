package trouble

import "time"

const (
	// A shorter outage, as for a leader's election, is not worth telling.
	lastingAfter = 3 * time.Second
	// gap is longer than anything that keeps failing is left untried.
	gap = 20 * time.Second
)

// An Outage is a run of failures. The zero value has had none.
type Outage struct{ First, Last time.Time }

// Fail extends the outage, or reports that it had ended and begins another.
func (s *Outage) Fail(now time.Time) (began bool) {
	if began = now.Sub(s.Last) > gap; began {
		s.First = now
	}
	s.Last = now
	return began
}

// Lasting reports whether the outage has gone on for a while, and has not ended.
func (s Outage) Lasting(now time.Time) bool {
	return s.Last.Sub(s.First) > lastingAfter && now.Sub(s.Last) < gap
}
