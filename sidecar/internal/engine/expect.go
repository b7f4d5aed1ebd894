package engine

import "time"

// Expect says that a shard of this journal may soon be given, so that taking it need not wait for a lookup.
func (e *Engine) Expect(now time.Time, journal string) {
	e.setTime(now)
	e.catalog.Want(journal)
}
