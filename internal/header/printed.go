package header

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"
)

var (
	errNoDate   = errors.New("has no date; write it like 2027-03-01T10:30:00Z, or use " + Delay + " for a delay or " + Cron + " for every day")
	errDayMonth = errors.New("is ambiguous, because the day or the month may come first; write it like 2027-03-01T09:00:00Z")
)

var (
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2.1.2006", "1/2/2006", "2/1/2006",
		"Jan 2 2006", "2 Jan 2006", "January 2 2006", "2 January 2006",
	}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"}
)

// cutPrinted is cutWallClock for what languages print when they are not asked for ISO 8601:
//
//	Mon Mar 01 09:00:00 UTC 2027                                     Java
//	Mon Mar 01 2027 09:00:00 GMT+0000 (Coordinated Universal Time)   JavaScript
//	3/25/2027 9:00:00 AM +00:00                                      .NET
//
// A date alone is the start of that day.
func cutPrinted(text string) (wall, ms int64, zone []byte, err error) {
	text, _, _ = strings.Cut(text, " (")
	words := strings.Fields(strings.ReplaceAll(text, ", ", " "))
	if len(words) > 0 && isWeekday(words[0]) {
		words = words[1:]
	}
	date, clock, after := words, "0:00", []string(nil)
	if i := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, ":") }); i >= 0 {
		date, clock, after = words[:i:i], words[i], words[i+1:]
	}
	if len(after) > 0 && IsAny(after[0], "am", "pm") {
		clock, after = clock+" "+strings.ToUpper(after[0]), after[1:]
	}
	if n := len(after) - 1; n >= 0 && len(date) == 2 {
		date, after = append(date, after[n]), after[:n] // the year comes last
	}

	clocks, days := readings(clockLayouts, clock), readings(dateLayouts, strings.Join(date, " "))
	switch {
	case len(clocks) > 0 && len(date) == 0 && len(words) > 0:
		return 0, 0, nil, errNoDate
	case len(clocks) == 0 || len(days) == 0:
		return 0, 0, nil, errNotTime
	case len(days) > 1:
		return 0, 0, nil, errDayMonth
	}
	t := clocks[0]
	wall = days[0].Unix() + int64(t.Hour()*3600+t.Minute()*60+t.Second())
	ms = (time.Duration(t.Nanosecond()) + time.Millisecond - 1).Milliseconds()
	return wall, ms, []byte(strings.Join(after, " ")), nil
}

// readings returns the different times that text can mean.
func readings(layouts []string, text string) (times []time.Time) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil && !slices.ContainsFunc(times, t.Equal) {
			times = append(times, t)
		}
	}
	return times
}

func isWeekday(word string) bool {
	for d := range time.Weekday(7) {
		if IsAny(word, d.String(), d.String()[:3]) {
			return true
		}
	}
	return false
}

// isRemark reports whether b is what may follow an offset and add nothing to it: the zone's abbreviation,
// and the monotonic clock that Go prints after that.
func isRemark(b []byte) bool {
	b, _, _ = bytes.Cut(b, []byte(" m="))
	if bytes.HasPrefix(b, []byte("(")) {
		return bytes.HasSuffix(b, []byte(")"))
	}
	return bytes.IndexByte(b, ' ') < 0 && !IsAny(string(b), "am", "pm")
}

// sumClock reads a duration that ends like a clock, and returns nanoseconds.
//
//	1 day, 2:00:00    -1 day, 23:59:59     Python
//	1 day 02:00:00    -1 days +02:00:00    Postgres
//	1.02:00:00        -1.02:00:00          .NET
//
// The days of the first two have a sign of their own.
func sumClock(b []byte) (ns int64, err error) {
	if i := bytes.LastIndexByte(b, ' '); i >= 0 {
		negative, days := cutSign(bytes.TrimRight(b[:i], ", "))
		if ns, err = sumUnits(days); err != nil {
			return 0, err
		}
		if b = b[i+1:]; negative {
			ns = -ns
		}
	}
	negative, b := cutSign(b)
	var days, hours decimal
	if hours.whole, b = cutDigits(b); len(b) > 0 && b[0] == '.' && len(hours.whole) > 0 {
		days = hours
		hours.whole, b = cutDigits(b[1:])
	}
	if len(hours.whole) == 0 || len(b) < len(":00") || b[0] != ':' {
		return 0, errNotDuration
	}
	minutes := digits(b[1:3])
	if minutes < 0 || minutes > 59 {
		return 0, errNotDuration
	}
	if b = b[3:]; len(b) == 0 || b[0] == '.' {
		return 0, errTwoParts
	}
	seconds, rest, _ := cutDecimal(b[1:])
	if b[0] != ':' || len(rest) > 0 || len(seconds.whole) != 2 || digits(seconds.whole) > 59 {
		return 0, errNotDuration
	}
	clock := addCapped(days.times(int64(day)), hours.times(int64(time.Hour)))
	clock = addCapped(clock, int64(minutes)*int64(time.Minute)+seconds.times(int64(time.Second)))
	switch {
	case max(ns, -ns, clock) > int64(longest):
		return 0, errTooLong
	case negative && ns < 0:
		return -addCapped(-ns, clock), nil
	case negative:
		return ns - clock, nil
	case ns < 0:
		return ns + clock, nil
	}
	return addCapped(ns, clock), nil
}
