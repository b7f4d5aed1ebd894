package link

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

var (
	source = map[string]topics.Info{"orders": orders}
	noon   = time.UnixMilli(1_800_014_400_000)
)

func (e *ends) see(end int64, after time.Duration) {
	e.add(kadm.ListedOffsets{"orders": {0: {Offset: end}, 1: {}}}, noon.Add(after), time.Hour)
}

func (e *ends) judge(offset int64, stamp, now time.Duration) time.Duration {
	return e.sentAt(&kgo.Record{Topic: "orders", Offset: offset, Timestamp: noon.Add(stamp)}, noon.Add(now)).Sub(noon)
}

// seenTwice saw partition 0 end at 10 at noon, and at 20 after a minute.
func seenTwice(t *testing.T) *ends {
	e, err := parseEnds(nil, source)
	must(t, err)
	e.see(10, 0)
	e.see(20, time.Minute)
	return e
}

func TestADelayCountsFromATimestampOnlyIfItCanBeTheTimeOfSending(t *testing.T) {
	const now = 5 * time.Minute
	for name, tc := range map[string]struct {
		offset      int64
		stamp, want time.Duration
		eventTime   bool
	}{
		"there before the link":   {5, -48 * time.Hour, 0, false},
		"honest":                  {15, 30 * time.Second, 30 * time.Second, false},
		"honest, in an outage":    {25, 2 * time.Minute, 2 * time.Minute, false},
		"lingered":                {15, -time.Second, time.Minute, false},
		"48 hours behind":         {25, -48 * time.Hour, now, true},
		"10 minutes behind":       {15, -10 * time.Minute, time.Minute, true},
		"20 minutes ahead":        {25, 25 * time.Minute, now, true},
		"after it was first seen": {15, 2 * time.Minute, time.Minute, true},
	} {
		e := seenTwice(t)
		if got := e.judge(tc.offset, tc.stamp, now); got != tc.want {
			t.Errorf("%s: counts from %s, want %s", name, got, tc.want)
		}
		next, err := parseEnds(e.record("").Value, source)
		must(t, err)
		if trusted := next.judge(26, 2*time.Minute, now) != now; trusted == tc.eventTime {
			t.Errorf("%s: that the next owner trusts a likely timestamp is %v", name, trusted)
		}
	}
}

func TestTheEndsStayFewAndMakeNoRecordEarlyOrMuchLate(t *testing.T) {
	e, err := parseEnds(nil, source)
	must(t, err)
	const seconds = 3 * 3600
	for s := range int64(seconds) {
		e.see(s+1, time.Duration(s)*time.Second)
	}
	if kept := len(e.Topics["orders"].Seen); kept > maxEnds+recentEnds+2 {
		t.Errorf("%d are kept", kept)
	}
	for s := int64(seconds - 3600); s < seconds; s++ {
		if late := e.judge(s, -48*time.Hour, seconds*time.Second) - time.Duration(s)*time.Second; late < 0 || late > time.Hour/200 {
			t.Fatalf("offset %d is %s late", s, late)
		}
	}
}

func TestTheEndsOfOtherRecordsAreForgotten(t *testing.T) {
	truncated := seenTwice(t)
	truncated.see(12, 2*time.Minute)
	again := orders
	again.ID[0]++
	recreated, err := parseEnds(seenTwice(t).record("").Value, map[string]topics.Info{"orders": again})
	must(t, err)
	for _, e := range []*ends{truncated, recreated} {
		if got := e.judge(15, 30*time.Second, 3*time.Minute); got != 3*time.Minute {
			t.Errorf("counts from %s", got)
		}
	}
}

func TestNewerEndsAreRefused(t *testing.T) {
	if _, err := parseEnds([]byte(`{"format": 2, "topics": []}`), source); !errors.Is(err, wheel.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}
