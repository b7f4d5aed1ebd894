package bench

import (
	"testing"
	"time"
)

func TestAPartitionThatKeepsFlowingHidesNoGap(t *testing.T) {
	at := time.UnixMilli
	var got Takeover
	got.timePulses([]pulse{
		{0, at(890), at(900), at(0)},
		{1, at(940), at(950), at(0)},
		{0, at(1090), at(1110), at(0)}, // the old instance's last
		{0, at(1290), at(1300), at(0)},
		{0, at(2290), at(2300), at(0)},
		{1, at(2940), at(2950), at(0)},
	}, at(1000), at(1100))
	if want := (Takeover{FirstReleaseMillis: 300, LongestGapMillis: 2000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
