package header

import (
	"errors"
	"testing"
	"time"
)

const ms = time.Millisecond

var durations = map[string]time.Duration{
	"30m": 30 * time.Minute, "1h30m": 90 * time.Minute, "1.5s": 1500 * ms, "250ms": 250 * ms,
	"3d": 3 * day, "2w": 14 * day, "30 s": 30 * time.Second, "5 minutes": 5 * time.Minute,
	"1 Hour 30 MINS": 90 * time.Minute, " +.5h\n": 30 * time.Minute, "1.1s": 1100 * ms,

	"PT30M": 30 * time.Minute, "P3D": 3 * day, "pt0.25s": 250 * ms, "P1W": week,
	"P1DT2H3M4.5S": 26*time.Hour + 184500*ms, "P0Y0M3DT0H0M0S": 3 * day, "PT1H-30M": 30 * time.Minute,

	"5000": 5 * time.Second, "005000": 5 * time.Second, "5000.0": 5 * time.Second, "1.8E7": 5 * time.Hour,
	"0.0": 0, "1 day, 2:00:00": 26 * time.Hour,

	"1ns": ms, "1500us": 2 * ms, "1µs": ms, "0.1ms": ms, "5000.000000000000000000001ms": 5001 * ms,
	"500us500us": ms,

	"0": 0, "0s": 0, "PT0S": 0, "-0.5": 0, "-5000": -5 * time.Second, "-1h30m": -90 * time.Minute,
	"-PT5S": -5 * time.Second, "PT-1H-30M": -90 * time.Minute, "-PT-5S": 5 * time.Second,
	"-9223372036854775808": -longest, "9223372036854": longest,
}

var badDurations = map[error][]string{
	errNotDuration: {
		"", "abc", "-", "s", "5 5", "1h30", "1,5s", "5.", "1..5s", "--5", "5 parsecs", "0x10", "1_000", "NaN", "Inf",
		"1e", "1e3s", "P", "PT", "P1DT", "P1H", "PT1D", "PT1S1M", "PT1S1S", "PT5", "５s",
		":", "0:60:00", "0:00:60", "0:00:5", "1:2:00:00", "1 2:00:00", "0:00:00s",
	},
	errCalendar: {"P1M", "P1Y", "P0.5Y", "10 years", "1y", "3mo"},
	errNoUnit:   {"0.1", "1.5", "1e-9"},
	errCapitalM: {"1M", "1H30M"},
	errTooLong: {
		"9223372036854775807", "9223372036855", "18446744073709551616", "18446744073709551617ns", "1e999", "2562048:00:00", "106751 days, 23:59:59",
		"106752d", "100000d100000d", "P999999999999999999999D", "P999999999999DT-999999999999H",
	},
}

func TestParseDuration(t *testing.T) {
	for text, want := range durations {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q = %v, %v; want %v", text, got, err, want)
		}
	}
	for want, texts := range badDurations {
		for _, text := range texts {
			if got, err := ParseDuration(text); !errors.Is(err, want) {
				t.Errorf("%q = %v, %v; want: %v", text, got, err, want)
			}
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for text := range durations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseDuration(text)
		if err != nil {
			return
		}
		if got%ms != 0 {
			t.Fatalf("%q = %v, not whole milliseconds", text, got)
		}
		if again, err := ParseDuration(FormatDuration(got)); again != got || err != nil {
			t.Fatalf("%v prints as %q, which reads as %v, %v", got, FormatDuration(got), again, err)
		}
		if std, err := time.ParseDuration(text); err == nil && std > 0 && (got < std || got-std > ms) {
			t.Fatalf("%q = %v, but the standard library reads %v", text, got, std)
		}
	})
}
