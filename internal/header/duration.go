package header

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// longest is the most whole milliseconds that a time.Duration holds.
	longest = math.MaxInt64 - math.MaxInt64%time.Millisecond
)

// Each cause completes a sentence that starts with the value.
var (
	errNotDuration = errors.New("is not a duration; write it like 30m, 1h30m, 1.5s, PT30M or 5000 (milliseconds)")
	errNotMillis   = errors.New("is not a number of milliseconds; write it like 5000, or use " + Delay + " for a value with a unit")
	errCalendar    = errors.New("is ambiguous, because months and years vary in length; count days, as in 30d or P30D")
	errCapitalM    = errors.New("is ambiguous, because M may be minutes or months; write m for minutes, or count days, as in 30d")
	errNoUnit      = errors.New("is ambiguous, because a number with a fraction may be seconds or milliseconds; add the unit, as in 1800.0s, or send whole milliseconds")
	errTwoParts    = errors.New("is ambiguous, because it may be hours and minutes or minutes and seconds; write it like 10h30m, 10m30s or 10:30:00")
	errTooLong     = errors.New("is too long: a duration holds at most 292 years")
)

// ParseDuration reads every spelling of tarry-delay: "1h30m", "1.5s", "3d",
// "5 minutes", ISO 8601's "PT30M", "0:30:00", or a whole number of milliseconds.
// The result is rounded up to a millisecond, and may be negative.
//
// It is for settings, which people write and no total_seconds() does. So
// unlike a header it takes 5000.0 for the whole number that it is.
func ParseDuration(s string) (time.Duration, error) {
	b := bytes.TrimSpace([]byte(s))
	d, err := parseDuration(b)
	if errors.Is(err, errNoUnit) {
		if ms, _ := strconv.ParseFloat(string(b), 64); ms == math.Trunc(ms) {
			d, err = parseMillis(b)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("%s %w", quote(s), err)
	}
	return d, nil
}

// FormatDuration writes d briefly, in a form that ParseDuration reads.
func FormatDuration(d time.Duration) string {
	switch {
	case d == 0:
		return "0s"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}

func parseDuration(b []byte) (time.Duration, error) {
	negative, unsigned := cutSign(b)
	ns, bare := bareMillis(unsigned)
	var err error
	switch _, notDigits := cutDigits(unsigned); {
	case bare && len(notDigits) > 0 && ns > 0 && !negative:
		// Python's total_seconds() and its like give this. Zero and less are now in any unit.
		err = errNoUnit
	case bare:
	case len(unsigned) > 0 && lower(unsigned[0]) == 'p':
		ns, err = sumISO(unsigned[1:])
	case bytes.IndexByte(b, ':') >= 0:
		negative = false
		ns, err = sumClock(b)
	default:
		ns, err = sumUnits(unsigned)
	}
	if err != nil {
		return 0, err
	}
	if ns < 0 {
		ns, negative = -ns, !negative
	}
	return roundUp(ns, negative)
}

func parseMillis(b []byte) (time.Duration, error) {
	negative, b := cutSign(b)
	ns, ok := bareMillis(b)
	if !ok {
		return 0, errNotMillis
	}
	return roundUp(ns, negative)
}

// roundUp goes towards the future: we may be a tick late, never early. A
// negative delay of any size means now, so only a positive one is too long.
func roundUp(ns int64, negative bool) (time.Duration, error) {
	d := time.Duration(ns)
	if negative {
		return -d.Truncate(time.Millisecond), nil
	}
	if d > longest {
		return 0, errTooLong
	}
	if rest := d % time.Millisecond; rest > 0 {
		d += time.Millisecond - rest
	}
	return d, nil
}

// bareMillis reads a number with no unit, and returns nanoseconds.
func bareMillis(b []byte) (int64, bool) {
	d, rest, ok := cutDecimal(b)
	if !ok {
		return 0, false
	}
	if len(rest) == 0 {
		return d.times(int64(time.Millisecond)), true
	}
	if lower(rest[0]) != 'e' {
		return 0, false
	}
	// Java prints a double from ten million up, under three hours, as 1.0E7.
	ms, err := strconv.ParseFloat(string(b), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, false
	}
	if ms > float64(longest/time.Millisecond) {
		return math.MaxInt64, true
	}
	return int64(math.Ceil(ms)) * int64(time.Millisecond), true
}

// sumUnits reads "1h30m" or "1 hour 30 minutes", and returns nanoseconds.
func sumUnits(b []byte) (int64, error) {
	var ns int64
	for {
		d, rest, ok := cutDecimal(b)
		if !ok {
			return 0, errNotDuration
		}
		rest = skipSpaces(rest)
		n := 0
		for n < len(rest) && rest[n] >= 'A' {
			n++
		}
		unit, err := unitOf(rest[:n])
		if err != nil {
			return 0, err
		}
		ns = addCapped(ns, d.times(int64(unit)))
		if b = skipSpaces(rest[n:]); len(b) == 0 {
			return ns, nil
		}
	}
}

func unitOf(word []byte) (time.Duration, error) {
	var folded [len("milliseconds")]byte
	if len(word) > len(folded) {
		return 0, errNotDuration
	}
	if string(word) == "M" {
		return 0, errCapitalM
	}
	for i, c := range word {
		folded[i] = lower(c)
	}
	switch string(folded[:len(word)]) {
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond, nil
	case "us", "\u00b5s", "\u03bcs", "microsecond", "microseconds":
		return time.Microsecond, nil
	case "ms", "msec", "millis", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "week", "weeks":
		return week, nil
	case "mo", "mon", "mons", "month", "months", "y", "yr", "yrs", "year", "years":
		return 0, errCalendar
	}
	return 0, errNotDuration
}

// isoUnits is in the order that ISO 8601 requires. A length of 0 varies.
var isoUnits = [...]struct {
	letter byte
	afterT bool
	length time.Duration
}{
	{'y', false, 0}, {'m', false, 0}, {'w', false, week}, {'d', false, day},
	{'h', true, time.Hour}, {'m', true, time.Minute}, {'s', true, time.Second},
}

// sumISO reads what follows the P of an ISO 8601 duration, and returns
// nanoseconds. Each part may have a sign, as Java prints PT-1H-30M.
func sumISO(b []byte) (int64, error) {
	var plus, minus int64
	afterT, next := false, 0
	for {
		if len(b) > 0 && lower(b[0]) == 't' && !afterT {
			afterT, b = true, b[1:]
		}
		negative, unsigned := cutSign(b)
		d, rest, ok := cutDecimal(unsigned)
		if !ok || len(rest) == 0 {
			return 0, errNotDuration
		}
		for next < len(isoUnits) && (isoUnits[next].letter != lower(rest[0]) || isoUnits[next].afterT != afterT) {
			next++
		}
		if next == len(isoUnits) {
			return 0, errNotDuration
		}
		switch unit := int64(isoUnits[next].length); {
		case unit == 0:
			// Some libraries always print every part: P0Y0M3DT0H0M0S.
			if d.times(1) != 0 {
				return 0, errCalendar
			}
		case negative:
			minus = addCapped(minus, d.times(unit))
		default:
			plus = addCapped(plus, d.times(unit))
		}
		next++
		if b = rest[1:]; len(b) > 0 {
			continue
		}
		if plus == math.MaxInt64 {
			return plus, nil // the true sum is unknown, so nothing can be taken from it
		}
		return plus - minus, nil
	}
}
