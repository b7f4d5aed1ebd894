package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/tarry/tarry/internal/calendar"
	"github.com/tarry/tarry/internal/header"
)

var errNotMoment = errors.New(`write a time such as 2027-03-01T09:00:00Z, "2027-03-01 09:00", 09:00 or yesterday, or a duration such as 2h or "5m ago"`)

// A direction is the way in which a duration counts if it has no sign, "in" or "ago".
type direction int

const (
	ahead direction = 1  // to when a message is due
	back  direction = -1 // to when one died
)

// nowIn is the present time in the zone of a --tz, by a clock that may be ahead of this machine's.
func nowIn(tz string, clockAhead time.Duration) (time.Time, error) {
	now := time.Now().Add(clockAhead)
	if tz == "" {
		return now, nil
	}
	zone := calendar.Zone([]byte(tz))
	if zone == nil {
		return time.Time{}, fmt.Errorf("--tz %q is not an IANA zone such as Europe/Paris", tz)
	}
	return now.In(zone), nil
}

// parsePeriod reads the flag that begins a period, and --until. One that is empty gives the zero time.
func parsePeriod(fromFlag, fromText, untilText string, now time.Time, way direction) (from, until time.Time, err error) {
	if fromText != "" {
		if from, err = parseMoment(fromText, now, way); err != nil {
			return from, until, fmt.Errorf("%s %q: %w", fromFlag, fromText, err)
		}
	}
	if untilText != "" {
		if until, err = parseMoment(untilText, now, way); err != nil {
			return from, until, fmt.Errorf("--until %q: %w", untilText, err)
		} else if !from.Before(until) {
			return from, until, fmt.Errorf("%s must be before --until", fromFlag)
		}
	}
	return from, until, nil
}

// parseMoment reads a time as people type it. One that has no zone is in now's. It never gives the zero time, which
// a filter takes for no condition.
func parseMoment(text string, now time.Time, way direction) (time.Time, error) {
	words := strings.Fields(text)
	text = strings.Join(words, " ")
	at, ok := parseLocalTime(strings.ToUpper(text), now)
	if ms, err := header.ParseInstant([]byte(text)); err == nil {
		at = time.UnixMilli(ms)
	} else if strings.EqualFold(text, "now") {
		at = now
	} else if !ok {
		at = parseRelative(words, now, way)
	}
	if at.IsZero() {
		return at, errNotMoment
	}
	return at, nil
}

// parseRelative gives the zero time for what is not a duration.
func parseRelative(words []string, now time.Time, way direction) time.Time {
	said := false
	if last := len(words) - 1; last > 0 && strings.EqualFold(words[0], "in") {
		words, way, said = words[1:], ahead, true
	} else if last > 0 && strings.EqualFold(words[last], "ago") {
		words, way, said = words[:last], back, true
	}
	span := strings.Join(words, " ")
	d, err := header.ParseDuration(span)
	// A bare number could as well be a year or an hour.
	if err != nil || !strings.ContainsFunc(span, unicode.IsLetter) || said && d < 0 {
		return time.Time{}
	}
	if d < 0 {
		return now.Add(d)
	}
	return now.Add(d * time.Duration(way))
}

// parseLocalTime reads a day, a time of day, or both, in capitals.
func parseLocalTime(text string, now time.Time) (time.Time, bool) {
	if text != "" && strings.Trim(text, "0123456789:") == "" {
		text = "TODAY " + text
	}
	for word, days := range map[string]int{"YESTERDAY": -1, "TODAY": 0, "TOMORROW": 1} {
		text = strings.Replace(text, word, now.AddDate(0, 0, days).Format(time.DateOnly), 1)
	}
	zone := now.Location()
	if rest, ok := strings.CutSuffix(text, " UTC"); ok {
		text, zone = rest, time.UTC
	}
	for _, layout := range []string{"2006-1-2", "2006-1-2 15:04", "2006-1-2 15:04:05"} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), zone); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// brief writes a duration in its two largest units.
func brief(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(large, small time.Duration, largeUnit, smallUnit string) string {
		d = d.Round(small)
		if d%large == 0 {
			return fmt.Sprint(int64(d/large), largeUnit)
		}
		return fmt.Sprint(int64(d/large), largeUnit, int64(d%large/small), smallUnit)
	}
	switch {
	case d >= day:
		return pair(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return pair(time.Minute, time.Second, "m", "s")
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return fmt.Sprint(d.Milliseconds(), "ms")
}

func briefMs(ms int64) string { return brief(time.Duration(ms) * time.Millisecond) }

// fromNow gives "in 5m" or "5m ago".
func fromNow(at, now time.Time) string {
	if at.Before(now) {
		return brief(now.Sub(at)) + " ago"
	}
	return "in " + brief(at.Sub(now))
}
