package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// The fields are read here because the library's parser knows one numbering of weekdays, and differs from crontab
// in steps and in how the two day fields combine.

// fields are an expression's, in upper case, with those that it left out filled in.
type fields struct{ second, minute, hour, day, month, weekday, year string }

// A unit is what one field counts.
type unit struct {
	name      string
	low, high int
	star      int // where * begins
	count     int // of distinct values, which is one less than the numbers where 0 and 7 are both Sunday
	names     []string
}

var (
	monthNames   = strings.Fields("JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER")
	weekdayNames = strings.Fields("SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY")

	seconds = unit{"second", 0, 59, 0, 60, nil}
	minutes = unit{"minute", 0, 59, 0, 60, nil}
	hours   = unit{"hour", 0, 23, 0, 24, nil}
	days    = unit{"day of the month", 1, 31, 1, 31, nil}
	months  = unit{"month", 1, 12, 1, 12, monthNames}
	years   = unit{"year", 1970, 2199, 1970, 230, nil}

	crontabWeekdays = unit{"weekday", 0, 7, 0, 7, weekdayNames}
	springWeekdays  = unit{"weekday", 0, 7, 1, 7, weekdayNames}
	quartzWeekdays  = unit{"weekday", 1, 7, 1, 7, weekdayNames}
)

const (
	allHours    = 1<<24 - 1
	allDays     = 1<<32 - 2
	allWeekdays = 1<<7 - 1
	lastOfMonth = -1 // as a cron.DowConstraint's N
	// searchYears is enough for the 29th of February to fall on each weekday.
	searchYears = 41
)

func (u unit) number(text string) (int, error) {
	if i := slices.IndexFunc(u.names, func(name string) bool { return len(text) >= 3 && strings.HasPrefix(name, text) }); i >= 0 {
		if u.low+i < u.star {
			i += u.count
		}
		return u.low + i, nil
	}
	n, err := strconv.ParseUint(text, 10, 16)
	switch {
	case text == "":
		return 0, fmt.Errorf("the %s lacks a value; write lists and ranges with no spaces", u.name)
	case text == "?":
		return 0, errors.New("? can only be the whole day of the month, or the whole weekday")
	case err == nil && int(n) >= u.low && int(n) <= u.high:
		return int(n), nil
	case u.names != nil:
		return 0, fmt.Errorf("the %s is %+.20q, not %d to %d or a name such as %.3s", u.name, text, u.low, u.high, u.names[1])
	}
	return 0, fmt.Errorf("the %s is %+.20q, not %d to %d", u.name, text, u.low, u.high)
}

// span reads one item of a list, and gives add each of its values, counted from 0. A range may run past the end,
// as FRI-MON does. A step may be longer than its range, which leaves the first value.
func (u unit) span(text string, add func(index int)) (err error) {
	text, stepText, stepped := strings.Cut(text, "/")
	from, to, step := u.star, u.high, uint64(1)
	if stepped {
		if step, err = strconv.ParseUint(stepText, 10, 16); err != nil || step == 0 {
			return fmt.Errorf("the %s has the step %+.20q, not a number from 1", u.name, stepText)
		}
	}
	if first, last, isRange := strings.Cut(text, "-"); text != "*" {
		if from, err = u.number(first); err == nil && isRange {
			to, err = u.number(last)
		} else if !stepped {
			to = from
		}
	}
	if err != nil {
		return err
	}
	if to < from && u.name == years.name {
		return fmt.Errorf("the years %s run backwards", text)
	} else if to < from {
		to += u.count
	}
	for n := from; n <= to; n += int(step) {
		add((n - u.low) % u.count)
	}
	return nil
}

func (u unit) list(text string, set *uint64) error {
	for item := range strings.SplitSeq(text, ",") {
		if err := u.span(item, func(i int) { *set |= 1 << (u.low + i) }); err != nil {
			return err
		}
	}
	return nil
}

// read takes a day that matches either day field if either is set, and otherwise one that matches both.
func (f fields) read(weekdays unit, either bool) (*cron.SpecSchedule, error) {
	s := &cron.SpecSchedule{Location: time.UTC, MaxSearchYears: searchYears, DowOrDom: either}
	return s, cmp.Or(
		seconds.list(f.second, &s.Second), minutes.list(f.minute, &s.Minute), hours.list(f.hour, &s.Hour),
		readDays(f.day, s), months.list(f.month, &s.Month), readWeekdays(f.weekday, weekdays, s), readYears(f.year, s))
}

// either is crontab's rule, which goes by the first character alone: */2 and 1-31/2 differ.
func (f fields) either() bool {
	return strings.IndexAny(f.day, "*?") != 0 && strings.IndexAny(f.weekday, "*?+") != 0
}

func orStar(text string) string {
	if text == "?" {
		return "*"
	}
	return text
}

func readDays(text string, s *cron.SpecSchedule) (err error) {
	for item := range strings.SplitSeq(orStar(text), ",") {
		var rule cron.DomConstraint
		switch {
		case item == "L":
			rule.Type = cron.DomLast
		case item == "LW":
			rule.Type = cron.DomLastWeekday
		case strings.HasPrefix(item, "L-"):
			rule.Type = cron.DomLastOffset
			rule.N, err = unit{name: "number after L-", high: 30}.number(item[len("L-"):])
		case strings.HasSuffix(item, "W"):
			rule.Type = cron.DomNearestWeekday
			rule.N, err = days.number(strings.TrimSuffix(item, "W"))
		default:
			if err = days.list(item, &s.Dom); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		s.DomConstraints = append(s.DomConstraints, rule)
	}
	return nil
}

func readWeekdays(text string, weekdays unit, s *cron.SpecSchedule) error {
	for item := range strings.SplitSeq(orStar(strings.TrimPrefix(text, "+")), ",") {
		if item == "L" {
			return errors.New("the weekday is L alone; write SAT for the last day of the week, or FRIL for the last Friday of the month")
		}
		name, ordinal, counted := strings.Cut(item, "#")
		if !counted {
			name, counted = strings.CutSuffix(item, "L")
			ordinal = "L"
		}
		if !counted {
			if err := weekdays.span(item, func(i int) { s.Dow |= 1 << i }); err != nil {
				return err
			}
			continue
		}
		n, err := weekdays.number(name)
		rule := cron.DowConstraint{Weekday: (n - weekdays.low) % weekdays.count, N: lastOfMonth}
		if err == nil && ordinal != "L" {
			rule.N, err = unit{name: "number after #", low: 1, high: 5}.number(ordinal)
		}
		if err != nil {
			return err
		}
		s.DowConstraints = append(s.DowConstraints, rule)
	}
	return nil
}

func readYears(text string, s *cron.SpecSchedule) error {
	if text == "*" {
		return nil
	}
	s.Year, s.MaxSearchYears = map[int]struct{}{}, years.count
	for item := range strings.SplitSeq(text, ",") {
		if err := years.span(item, func(i int) { s.Year[years.low+i] = struct{}{} }); err != nil {
			return err
		}
	}
	return nil
}
