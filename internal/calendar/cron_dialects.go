package calendar

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	cron "github.com/netresearch/go-cron"
)

// Five fields are crontab's. More could be from any of these, and are taken only if all that could have
// written them mean the same:
//
//	         First field  Last field       Sunday  Both day fields set  ?
//	Spring   second       weekday          0 or 7  both must match      may stand for * in a day field
//	Quartz   second       weekday or year  1       not allowed          in just one day field
//	AWS      minute       year             1       not allowed          in just one day field
//
// The schedulers that put a second before crontab's fields count as a fourth.

var awsYear = regexp.MustCompile(`^\d{4}`)

func parseFields(text string) (*cron.SpecSchedule, error) {
	inner, wrapped := strings.CutPrefix(text, "CRON(")
	if wrapped {
		text = strings.TrimSuffix(inner, ")")
	}
	switch p := strings.Fields(text); {
	case len(p) == 5:
		f := fields{"0", p[0], p[1], p[2], p[3], p[4], "*"}
		if wrapped {
			return nil, refuseAWS(f)
		}
		spec, err := f.read(crontabWeekdays, f.either())
		return spec, notCron(err, "")
	case len(p) == 6 && (wrapped || p[2] == "?" || p[4] == "?" || awsYear.MatchString(p[5])):
		return nil, refuseAWS(fields{"0", p[0], p[1], p[2], p[3], p[4], p[5]})
	case len(p) == 6:
		return agreed(fields{p[0], p[1], p[2], p[3], p[4], p[5], "*"}, false)
	case len(p) == 7:
		return agreed(fields{p[0], p[1], p[2], p[3], p[4], p[5], p[6]}, true)
	default:
		return nil, notCron(fmt.Errorf(`it needs five fields, as in "30 7 * * mon-fri", or six with the second first, and has %d`, len(p)), "")
	}
}

func notCron(err error, order string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("is not a cron expression%s: %w", order, err)
}

// refuseAWS refuses even what only AWS could mean, since the same fields with * for ? are Spring's, one place along.
func refuseAWS(f fields) error {
	spec, err := f.read(quartzWeekdays, f.either())
	if err != nil {
		return notCron(err, " with the second first, nor in AWS's order")
	}
	f.day, f.weekday = orStar(f.day), nameWeekdays(spec)
	spelling := f.crontab()
	if f.year != "*" {
		spelling = f.spell(spec, true)
	}
	return fmt.Errorf("has AWS's order of fields, with no second and the year last; write %q", spelling)
}

// agreed reads fields that begin with the second.
func agreed(f fields, withYear bool) (*cron.SpecSchedule, error) {
	spec, err := f.read(crontabWeekdays, f.either())
	if err != nil {
		return nil, notCron(err, " with the second first")
	}
	var spellings, dialects []string
	add := func(dialect string, spec *cron.SpecSchedule) {
		if spelling := f.spell(spec, withYear); !slices.Contains(spellings, spelling) {
			spellings, dialects = append(spellings, spelling), append(dialects, dialect)
		}
	}
	if quartz, err := f.read(quartzWeekdays, false); err == nil && (withYear || (f.day == "?") != (f.weekday == "?")) {
		add("Quartz", quartz)
	}
	if spring, err := f.read(springWeekdays, false); err == nil && !withYear {
		add("Spring", spring)
	}
	if add("crontab", spec); len(spellings) == 1 {
		return spec, nil
	}
	offers := make([]string, len(spellings))
	for i, spelling := range spellings {
		offers[i] = fmt.Sprintf(`"%s" for what %s means`, spelling, dialects[i])
	}
	return nil, fmt.Errorf("means different days to different schedulers; write %s", strings.Join(offers, ", or "))
}

func (f fields) crontab() string {
	return strings.Join([]string{f.minute, f.hour, f.day, f.month, f.weekday}, " ")
}

// spell writes f so that it can only be read as spec. Readings with the same days get the same spelling.
func (f fields) spell(spec *cron.SpecSchedule, withYear bool) string {
	write := func(day, weekday string) string {
		parts := []string{f.second, f.minute, f.hour, day, f.month, weekday}
		if withYear {
			parts = append(parts, f.year)
		}
		return strings.Join(parts, " ")
	}
	everyDay, everyWeekday := spec.Dom == allDays, spec.Dow == allWeekdays
	f.weekday = nameWeekdays(spec)
	switch week := weekOf(spec); {
	case everyDay && everyWeekday, spec.DowOrDom && (everyDay || everyWeekday):
		return write("*", "?")
	case everyWeekday:
		return write(f.day, "?")
	case everyDay:
		return write("?", f.weekday)
	case spec.DowOrDom && f.second == "0" && f.year == "*":
		return f.crontab()
	case spec.DowOrDom: // which takes two series
		return write(f.day, "?") + `" and "` + write("?", f.weekday)
	case week > 0:
		var counted cron.SpecSchedule
		for day := range weekdayNames {
			if spec.Dow&(1<<day) != 0 {
				counted.DowConstraints = append(counted.DowConstraints, cron.DowConstraint{Weekday: day, N: week})
			}
		}
		return write("?", nameWeekdays(&counted))
	}
	return write(f.day, "+"+f.weekday)
}

// weekOf is n if the days of the month are just its nth seven, and otherwise 0.
func weekOf(spec *cron.SpecSchedule) int {
	for week := range 5 {
		if spec.Dom == allWeekdays<<(1+7*week)&allDays && spec.DomConstraints == nil && spec.DowConstraints == nil {
			return week + 1
		}
	}
	return 0
}

func nameWeekdays(spec *cron.SpecSchedule) string {
	if spec.Dow == allWeekdays {
		return "*"
	}
	var items []string
	for day := 0; day < len(weekdayNames); day++ {
		if run := bits.TrailingZeros64(^(spec.Dow >> day)); run > 2 {
			items = append(items, weekdayNames[day][:3]+"-"+weekdayNames[day+run-1][:3])
			day += run
		} else if run > 0 {
			items = append(items, weekdayNames[day][:3])
		}
	}
	for _, rule := range spec.DowConstraints {
		if name := weekdayNames[rule.Weekday][:3]; rule.N == lastOfMonth {
			items = append(items, name+"L")
		} else {
			items = append(items, fmt.Sprint(name, "#", rule.N))
		}
	}
	return strings.Join(items, ",")
}
