package calendar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const daySeconds = 24 * 60 * 60

// A Window is the part of each day, or of some days, in which messages may go.
type Window struct {
	from, length int64 // seconds; it may run past midnight, and belongs to the day on which it opens
	days         [7]bool
	zone         *time.Location
	ownZone      bool
}

var (
	errWindow = errors.New("is not a window; write it like 09:00-21:00, 22:00-06:00 or mon-fri 09:00-17:00 Europe/Paris")
	errEmpty  = errors.New("opens and closes at the same time; for whole days write 00:00-24:00")
	errDay    = errors.New("names an unknown day; write days like mon-fri or sat,sun")

	tidyWindow = strings.NewReplacer("–", "-", "—", "-", " - ", "-", ", ", ",")
)

// ParseWindow reads hours, with days before or after them or with none, and perhaps a zone. That beats the
// zone given here, which if nil is UTC.
func ParseWindow(text string, zone *time.Location) (Window, error) {
	w := Window{zone: zone, days: [7]bool{true, true, true, true, true, true, true}}
	if zone == nil {
		w.zone = time.UTC
	}
	var fields []string
	for field := range strings.FieldsSeq(tidyWindow.Replace(tidyWindow.Replace(text))) {
		name := []byte(strings.Trim(field, "[]()"))
		if !mayBeZone(string(name)) {
			fields = append(fields, strings.ToLower(field))
			continue
		}
		if w.ownZone {
			return w, errWindow
		}
		if w.zone, w.ownZone = Zone(name), true; w.zone == nil {
			return w, fmt.Errorf("names %.40q, which %w", name, WhyNoZone(name))
		}
	}
	if len(fields) == 2 {
		if strings.Contains(fields[1], ":") {
			slices.Reverse(fields)
		}
		if !w.parseDays(fields[1]) {
			return w, errDay
		}
	} else if len(fields) != 1 {
		return w, errWindow
	}
	first, last, _ := strings.Cut(fields[0], "-")
	from, to := secondOfDay(first), secondOfDay(last)
	switch {
	case from < 0 || to < 0 || from == daySeconds:
		return w, errWindow
	case from == to:
		return w, errEmpty
	case to < from:
		to += daySeconds
	}
	w.from, w.length = from, to-from
	return w, nil
}

// HasZone reports whether the window's text named its zone.
func (w Window) HasZone() bool { return w.ownZone }

// mayBeZone tells a zone, known or not, from hours and days.
func mayBeZone(word string) bool {
	if word == "" || word[0] >= '0' && word[0] <= '9' || new(Window).parseDays(strings.ToLower(word)) {
		return false
	}
	_, isAbbreviation := abbreviations[word]
	return isAbbreviation || strings.Contains(word, "/") || Zone([]byte(word)) != nil
}

func secondOfDay(text string) int64 {
	if text == "24:00" {
		return daySeconds
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return int64(t.Hour()*3600 + t.Minute()*60 + t.Second())
		}
	}
	return -1
}

func (w *Window) parseDays(text string) bool {
	day := func(name string) int {
		for d := range time.Weekday(7) {
			if len(name) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), name) {
				return int(d)
			}
		}
		return -1
	}
	w.days = [7]bool{}
	for span := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(span, "-")
		d, end := day(first), day(first)
		if isRange {
			end = day(last)
		}
		if d < 0 || end < 0 {
			return false
		}
		for w.days[d] = true; d != end; w.days[d] = true {
			d = (d + 1) % 7
		}
	}
	return true
}

// Open returns ms itself if the window is open then, and otherwise when it next opens. It goes by what the
// clocks show, so it is shut during any time that they skip.
func (w Window) Open(ms int64) int64 {
	for t := time.UnixMilli(ms).In(w.zone); ; {
		_, offset := t.Zone()
		wall := t.Unix() + int64(offset)
		wait := w.wallOpen(wall) - wall
		if wait == 0 {
			return t.UnixMilli()
		}
		opens := time.Unix(t.Unix()+wait, 0)
		if _, change := t.ZoneBounds(); change.After(t) && change.Before(opens) {
			opens = change
		}
		t = opens.In(w.zone)
	}
}

func (w Window) wallOpen(wall int64) int64 {
	for day := time.Unix(wall-daySeconds, 0).UTC().Truncate(24 * time.Hour); ; day = day.AddDate(0, 0, 1) {
		if opens := day.Unix() + w.from; w.days[day.Weekday()] && wall < opens+w.length {
			return max(opens, wall)
		}
	}
}
