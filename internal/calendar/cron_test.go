package calendar

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// newYear is a Friday.
var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// expectOccurrences takes the series from newYear. Each that is wanted is the start of a time in RFC 3339, or "end".
func expectOccurrences(t *testing.T, text string, c Cron, series string) {
	t.Helper()
	ms, ok := newYear, false
	for want := range strings.FieldsSeq(series) {
		got := "end"
		if ms, ok = c.Next(ms); ok {
			got = time.UnixMilli(ms).UTC().Format(time.RFC3339)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s, want %s", text, got, want)
			return
		}
	}
}

func TestCronAsPeopleWriteIt(t *testing.T) {
	for text, series := range map[string]string{
		// As crontab reads them.
		"*/60 * * * *":          "2027-01-01T01:00 2027-01-01T02:00",
		"0 */24 * * *":          "2027-01-02T00:00 2027-01-03T00:00",
		"5-5/10 0 * * *":        "2027-01-01T00:05 2027-01-02T00:05",
		"0 0 1 */12 *":          "2028-01-01 2029-01-01",
		"0 0 */2 * 1":           "2027-01-11 2027-01-25 2027-02-01",
		"0 0 1-31/2 * 1":        "2027-01-03 2027-01-04 2027-01-05",
		"0 0 1-7 * */7":         "2027-01-03 2027-02-07",
		"0 0 13 * fri":          "2027-01-08 2027-01-13 2027-01-15",
		"0 0 5,* * mon":         "2027-01-02 2027-01-03",
		"0 0 * * 6-7":           "2027-01-02 2027-01-03 2027-01-09",
		"0 0 * * sat-sun":       "2027-01-02 2027-01-03 2027-01-09",
		"0 0 * * */2":           "2027-01-02 2027-01-03 2027-01-05 2027-01-07 2027-01-09",
		"00 09 * March Tuesday": "2027-03-02T09:00",
		"@weekly":               "2027-01-03T00:00 2027-01-10T00:00",

		// What crontab lacks.
		"0 0 * * FRIL":           "2027-01-29 2027-02-26",
		"0 0 * * 5L":             "2027-01-29 2027-02-26",
		"0 0 * * fri#L":          "2027-01-29",
		"0 0 L-2,LW,2W * *":      "2027-01-29 2027-02-02 2027-02-26 2027-03-02 2027-03-29 2027-03-31",
		"0 0 13 * +fri":          "2027-08-13 2028-10-13",
		"0 0 * * fri-tue/2":      "2027-01-03 2027-01-05 2027-01-08",
		"0 23-1 * * *":           "2027-01-01T01 2027-01-01T23 2027-01-02T00",
		"0\u00a09\t* * mon–fri":  "2027-01-01T09 2027-01-04T09",
		"0 0 * feb mon#5":        "2044-02-29 2072-02-29 2112-02-29",
		"0 0 12 1/1 * ? *":       "2027-01-01T12:00:00 2027-01-02T12:00:00",
		"0 0/30 * * * ?":         "2027-01-01T00:30:00 2027-01-01T01:00:00",
		"*/60 * * * * *":         "2027-01-01T00:01:00",
		"0 0 9 ? * MON-FRI":      "2027-01-01T09 2027-01-04T09",
		"0 0 9 * * 1-5":          "2027-01-01T09 2027-01-04T09", // Quartz would need a ?
		"0 0 9 ? * 0":            "2027-01-03T09",               // and has no 0
		"0 0 9 ? * 1-7":          "2027-01-01T09 2027-01-02T09",
		"0 0 22 ? * SAT#1":       "2027-01-02T22 2027-02-06T22",
		"0 0 0 1 1 ? 2028,2090":  "2028-01-01 2090-01-01 end",
		"0 0 0 ? 1 FRIL 2027/10": "2027-01-29 2037-01-30",
	} {
		if c, err := ParseCron(text, nil, time.ParseDuration); err != nil {
			t.Errorf("%s %v", text, err)
		} else {
			expectOccurrences(t, text, c, series)
		}
	}
}

var quoted = regexp.MustCompile(`"([^"]*)"`)

func offers(err error) (spellings []string) {
	for _, match := range quoted.FindAllStringSubmatch(err.Error(), -1) {
		spellings = append(spellings, match[1])
	}
	return spellings
}

var ambiguous = map[string][]string{
	"0 0 9 ? * 2":        {"0 0 9 ? * MON", "0 0 9 ? * TUE"},
	"0 0 9 ? * 2-6":      {"0 0 9 ? * MON-FRI", "0 0 9 ? * TUE-SAT"},
	"0 0 9 ? * 7":        {"0 0 9 ? * SAT", "0 0 9 ? * SUN"},
	"0 0 9 ? * 6L":       {"0 0 9 ? * FRIL", "0 0 9 ? * SATL"},
	"0 0 9 ? * 6#3 *":    {"0 0 9 ? * FRI#3 *", "0 0 9 ? * SAT#3 *"},
	"0 0 9 ? * */2":      {"0 0 9 ? * SUN,TUE,THU,SAT", "0 0 9 ? * SUN,MON,WED,FRI"},
	"0 0 9 * * */2":      {"0 0 9 ? * SUN,MON,WED,FRI", "0 0 9 ? * SUN,TUE,THU,SAT"},
	"0 0 22 1-7 * SAT":   {"0 0 22 ? * SAT#1", "0 22 1-7 * SAT"},
	"0 0 22 15-21 * 1,2": {"0 0 22 ? * MON#3,TUE#3", "0 22 15-21 * MON,TUE"},
	"0 0 0 13 * FRI":     {"0 0 0 13 * +FRI", "0 0 13 * FRI"},
	"30 0 0 13 * FRI":    {"30 0 0 13 * +FRI", "30 0 0 13 * ?", "30 0 0 ? * FRI"},
	"0 0 9 1/1 * MON":    {"0 0 9 ? * MON", "0 0 9 * * ?"},

	"0 12 * * ? *":        {"0 12 * * *"},
	"0/15 * * * ? *":      {"0/15 * * * *"},
	"0 18 ? * MON-FRI *":  {"0 18 * * MON-FRI"},
	"15 10 ? * 6L *":      {"15 10 * * FRIL"},
	"0 8 1 * ? 2030":      {"0 0 8 1 * ? 2030"},
	"0 8 1 * * 2030":      {"0 0 8 1 * ? 2030"},
	"cron(0 9 ? * 2-6 *)": {"0 9 * * MON-FRI"},
	"rate(5 minutes)":     {"@every 5 minutes"},
}

func TestCronWithSeveralMeaningsOffersEach(t *testing.T) {
	for text, want := range ambiguous {
		if _, err := ParseCron(text, nil, time.ParseDuration); err == nil || !slices.Equal(offers(err), want) {
			t.Errorf("%s: %v; want it to offer %q", text, err, want)
		}
	}
}

func TestCronRefusalsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"0 9 1, 15 * *":         "with no spaces",
		"0 24 * * *":            `the hour is "24", not 0 to 23`,
		"0 18 * * MON-FRI *":    `with the second first: the month is "MON"`,
		"0 0 12 ? *":            "? can only be",
		"0 0 9 ? * L":           "write SAT",
		"*/0 * * * *":           "step",
		"0 9 * * mon\u200b":     `\u200b`,
		"0 9 * * mon#6":         "1 to 5",
		"0 0 30 2 */2":          "never",
		"0 0 0 1 1 ? 2030-2028": "backwards",
		"@reboot":               "none of @hourly",
		"9 * * *":               "has 4",
	} {
		if _, err := ParseCron(text, nil, time.ParseDuration); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %s", text, err, want)
		}
	}
}

func TestAStoredSeriesThatWouldBeRefusedKeepsItsTimes(t *testing.T) {
	for text, want := range map[string][2]string{
		"0 0 9 ? * 2":      {"0 9 * * tue", "2027-01-05T09 2027-01-12T09"},
		"0 12 * * ? *":     {"12 * * * *", "2027-01-01T00:12 2027-01-01T01:12"},
		"0 0 22 1-7 * sat": {"0 22 1-7 * sat", "2027-01-01T22 2027-01-02T22 2027-01-03T22"},
		"0 0 30 2 */2":     {"0 0 30 2 0-6/2", "2027-02-02 2027-02-04"},
		"0 9 1, 15 * *":    {"9 1 15 * *", "2027-01-15T01:09"},
	} {
		c, err := ParseStoredCron(text, nil, time.ParseDuration)
		if err != nil {
			t.Fatalf("%s %v", text, err)
		}
		expectOccurrences(t, text, c, want[1])
		if same, err := ParseCron(want[0], nil, time.ParseDuration); err != nil || !c.Equal(same) {
			t.Errorf("%s differs from %s: %v", text, want[0], err)
		}
	}
}

// FuzzCronSpellings requires that what a refusal offers is accepted, and that no series which is stored is lost.
func FuzzCronSpellings(f *testing.F) {
	for text := range ambiguous {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := ParseCron(text, nil, time.ParseDuration)
		if err != nil && (strings.HasPrefix(err.Error(), "means") || strings.HasPrefix(err.Error(), "has AWS")) && len(text) < MaxCronBytes/4 {
			for _, offer := range offers(err) {
				if _, err := ParseCron(offer, nil, time.ParseDuration); err != nil && !errors.Is(err, errNever) {
					t.Errorf("it offers %q, which %v", offer, err)
				}
			}
		}
		if stored, err := storedParser.Parse("CRON_TZ=UTC " + strings.ToUpper(text)); err == nil && len(text) <= MaxCronBytes && !stored.Next(time.Unix(0, 0)).IsZero() {
			if _, err := ParseStoredCron(text, nil, time.ParseDuration); err != nil {
				t.Errorf("once stored, it %v", err)
			}
		}
	})
}
