package peers

import (
	"testing"
	"time"
)

func TestTallyCountsEveryBrokenPromise(t *testing.T) {
	due := time.UnixMilli(1_800_000_000_000)
	tally := newTally(4, func(int) time.Time { return due })
	changed := newMessage(2, due)
	changed.value[0]++

	tally.visit(decodeMember(encodeMember(newMessage(0, due))), due)
	tally.visit(newMessage(0, due), due)
	tally.visit(newMessage(1, due), due.Add(-time.Microsecond))
	tally.visit(changed, due)

	const want = "of 4 messages, 1 early, 1 lost, 1 doubled, 1 changed"
	if err := tally.verdict(); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestTallyExcusesOnlyWhatRoundingExplains(t *testing.T) {
	due := time.UnixMilli(1_800_000_000_000)
	tally := newTally(3, func(int) time.Time { return due })
	tally.rounding = time.Second

	tally.visit(newMessage(0, due), due)
	tally.visit(newMessage(1, due), due.Add(-time.Second))
	tally.visit(newMessage(2, due), due.Add(-time.Second-1))

	if tally.rounded != 1 || tally.Faults().Early != 1 {
		t.Errorf("%d rounded and %d early, want one of each", tally.rounded, tally.Faults().Early)
	}
}
