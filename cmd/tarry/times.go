package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/tarry/tarry/internal/header"
)

var errNotMoment = errors.New(`write a time such as 2027-03-01T09:00:00Z, "2027-03-01 09:00", 09:00 or tomorrow, or a duration such as 2h or "5m ago"`)

// parseMoment reads a time as people type it. One that has no zone is in now's.
func parseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	if ms, err := header.ParseInstant([]byte(text)); err == nil {
		return time.UnixMilli(ms), nil
	}
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	if at, ok := parseLocalTime(strings.ToUpper(text), now); ok {
		return at, nil
	}
	span, ago := strings.CutSuffix(strings.TrimPrefix(text, "in "), " ago")
	d, err := header.ParseDuration(span)
	// A bare number could as well be a year or an hour.
	if err != nil || !strings.ContainsFunc(span, unicode.IsLetter) {
		return time.Time{}, errNotMoment
	}
	if ago {
		d = -d
	}
	return now.Add(d), nil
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
