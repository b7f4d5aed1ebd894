package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	// MaxCronBytes bounds an expression.
	MaxCronBytes = 256
	minEvery     = time.Second
)

var descriptors = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

var errNever = errors.New("would never fire")

// A Cron is a series of occurrences.
type Cron struct {
	everyMs int64
	// The library works out wall-clock times, as if in UTC; what the zone's changes do to them is decided here.
	spec *cron.SpecSchedule
	zone *time.Location
}

// ParseCron reads crontab's five fields; six with the second first, or seven with the year last too, if they have
// one meaning; or a descriptor such as @daily or "@every 10s", whose duration it gives to parseDuration. A nil zone
// is UTC. The error completes a sentence about the text.
func ParseCron(text string, zone *time.Location, parseDuration func(string) (time.Duration, error)) (c Cron, err error) {
	c.zone = cmp.Or(zone, time.UTC)
	if len(text) > MaxCronBytes {
		return c, fmt.Errorf("is longer than %d bytes", MaxCronBytes)
	}
	text = strings.ToLower(strings.Join(strings.Fields(text), " "))
	switch {
	case strings.HasPrefix(text, "@every "):
		d, err := parseDuration(strings.TrimPrefix(text, "@every "))
		if c.everyMs = d.Milliseconds(); err != nil || d < minEvery {
			return c, errors.New("needs a duration of at least 1s after @every")
		}
		return c, nil
	case strings.Contains(text, "tz="):
		return c, errors.New("has a zone in it; give that separately, as tarry-tz or tz")
	case strings.HasPrefix(text, "rate("):
		return c, fmt.Errorf("is AWS's spelling; write %q", "@every "+strings.TrimSuffix(strings.TrimPrefix(text, "rate("), ")"))
	case strings.HasPrefix(text, "@"):
		if text = descriptors[text]; text == "" {
			return c, errors.New(`is none of @hourly, @daily, @weekly, @monthly, @yearly and "@every" with a duration`)
		}
	}
	if c.spec, err = parseFields(strings.ToUpper(strings.ReplaceAll(text, "–", "-"))); err != nil {
		return c, err
	}
	if _, ok := c.Next(0); !ok {
		return c, errNever
	}
	return c, nil
}

// storedParser is what accepted the expressions in the first release's journals and exports.
var storedParser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.DowOrDom | cron.DomL | cron.DomW | cron.DowNth | cron.DowLast).WithMaxSearchYears(searchYears)

// ParseStoredCron is ParseCron for a series that is already running. If that would be refused today there is nobody
// to ask what it meant, so it goes on at the times that it has always had.
func ParseStoredCron(text string, zone *time.Location, parseDuration func(string) (time.Duration, error)) (Cron, error) {
	c, err := ParseCron(text, zone, parseDuration)
	if err == nil || len(text) > MaxCronBytes {
		return c, err
	}
	schedule, _ := storedParser.Parse("CRON_TZ=UTC " + strings.ToUpper(text))
	if c.spec, _ = schedule.(*cron.SpecSchedule); c.spec == nil {
		return c, err
	}
	// The library marks a * with the top bit. Without those, Equal can compare this with any other.
	const star = 1 << 63
	s := c.spec
	s.DowOrDom = (s.Dom|s.Dow)&star == 0
	for _, set := range []*uint64{&s.Second, &s.Minute, &s.Hour, &s.Dom, &s.Month, &s.Dow} {
		*set &^= star
	}
	if _, ok := c.Next(0); !ok {
		return c, errNever
	}
	return c, nil
}

// Equal reports whether two series follow one rule, however it was spelled.
func (c Cron) Equal(other Cron) bool {
	return c.everyMs == other.everyMs && reflect.DeepEqual(c.spec, other.spec) && (c.spec == nil || c.zone.String() == other.zone.String())
}

// Ends reports whether the series has a last occurrence, as one that names its years does.
func (c Cron) Ends() bool { return c.spec != nil && c.spec.Year != nil }

// Next returns the first occurrence after afterMs.
//
// When the clocks change, a job for every hour just goes on. A job for set hours fires once: at the change
// if its time is skipped, and the first time round if it is repeated.
func (c Cron) Next(afterMs int64) (ms int64, ok bool) {
	if c.spec == nil {
		return afterMs + c.everyMs, true
	}
	setHours := c.spec.Hour != allHours
	offsetAt := func(sec int64) int64 {
		_, offset := time.Unix(sec, 0).In(c.zone).Zone()
		return int64(offset)
	}
	// Each round looks within one stretch of time that has the same offset.
	for from := time.UnixMilli(afterMs).Unix() + 1; ; {
		start, end := time.Unix(from, 0).In(c.zone).ZoneBounds()
		offset := offsetAt(from)
		wall := from + offset
		if setHours && !start.IsZero() {
			// The clocks had got to here before they changed: go on from there, over a gap or past a repeat.
			if reached := start.Unix() + offsetAt(start.Unix()-1); from == start.Unix() || reached > wall {
				wall = reached
			}
		}
		next := c.spec.Next(time.Unix(wall-1, 0).UTC())
		if next.IsZero() {
			return 0, false
		}
		if sec := max(next.Unix()-offset, from); end.Unix() <= from || sec < end.Unix() {
			return sec * 1000, true
		}
		from = end.Unix()
	}
}

// Resume returns the first occurrence after nowMs, of a series that has one at missedMs.
func (c Cron) Resume(missedMs, nowMs int64) (ms int64, ok bool) {
	if c.spec == nil {
		nowMs -= (nowMs - missedMs) % c.everyMs
	}
	return c.Next(nowMs)
}
