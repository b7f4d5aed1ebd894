package header

import (
	"strings"
	"testing"
	"time"

	"github.com/tarry/tarry/internal/calendar"
)

func TestTimesAsLanguagesPrintThem(t *testing.T) {
	nine := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		text, tz string
		after    time.Duration
	}{
		// Go
		{text: "2027-03-01 09:00:00 +0000 UTC"},
		{text: "2027-03-01 17:00:00.25 +0800 CST m=+3600.000000001", after: 250 * ms},
		{text: "2027-03-01 06:00:00 -0300 -03"},
		{text: "2027-03-01 14:45:00 +0545 +0545 m=-0.5"},
		// Java
		{text: "Mon Mar 01 09:00:00 UTC 2027"},
		{text: "Mon Mar 01 18:00:00 JST 2027"},
		{text: "Mon Mar 01 10:00:00 CET 2027", tz: "Asia/Tokyo"},
		{text: "Mon Mar 01 17:00:00 GMT+08:00 2027"},
		{text: "Mon Mar 01 17:00:00 CST 2027", tz: "Asia/Shanghai"},
		{text: "Mon Mar 01 03:00:00 CST 2027", tz: "America/Chicago"},
		{text: "2027-03-01 18:00:00.0", tz: "Asia/Tokyo"},
		{text: "2027-03-01T09:00Z[UTC]"},
		// JavaScript
		{text: "Mon Mar 01 2027 09:00:00 GMT+0000 (Coordinated Universal Time)"},
		{text: "Mon Mar 01 2027 04:00:00 GMT-0500 (Eastern Standard Time)"},
		{text: "Mon, 01 Mar 2027 09:00:00 GMT"},
		{text: `"2027-03-01T09:00:00.000Z"`},
		{text: "3/25/2027, 9:00:00\u202fPM", tz: "UTC", after: 24*day + 12*time.Hour},
		// Python and Postgres
		{text: "2027-03-01 09:00:00.000001+00:00", after: ms},
		{text: "Mon Mar  1 14:30:00 2027", tz: "+05:30"},
		{text: "2027-03-01 09:00:00+00"},
		{text: "2027-03-01 10:00 Europe/Paris"},
		{text: "2027-03-01", tz: "UTC-09:00"},
		// .NET
		{text: "2027-03-01T09:00:00.0000000+00:00"},
		{text: "3/25/2027 9:00:00 AM +00:00", after: 24 * day},
		{text: "25/03/2027 10:00:00 +01:00", after: 24 * day},
		{text: "3/3/2027 12:00:00 AM -09:00", after: 2 * day},
		{text: "01.03.2027 10:00:00 +01:00"},
		{text: "2027/03/01 18:00:00 +09:00"},
		{text: "Monday, March 1, 2027 9:00:00 AM", tz: "Z"},
	} {
		req, err := Parse(headers(At, c.text, TZ, c.tz), base, now, rules)
		if want := nine.Add(c.after); err != nil || req.DueMs != want.UnixMilli() {
			t.Errorf("%q in %q = %s, %v; want %s", c.text, c.tz, time.UnixMilli(req.DueMs).UTC(), err, want)
		}
	}
}

func TestDurationsAsLanguagesPrintThem(t *testing.T) {
	const h = time.Hour
	for text, want := range map[string]time.Duration{
		"26h0m0s": 26 * h, "PT26H": 26 * h, // Go, Java
		"0:30:00": h / 2, "1 day, 2:00:00": 26 * h, "2 days, 0:00:00.000005": 48*h + ms, "-1 day, 23:59:59": -time.Second, // Python
		"00:30:00": h / 2, "26:00:00": 26 * h, "1 day 02:00:00": 26 * h, "1 day -02:00:00": 22 * h, // Postgres
		"-1 days +02:00:00": -22 * h, "-1 days -02:00:00": -26 * h, "-00:30:00": -h / 2,
		"1.02:00:00": 26 * h, "-1.02:00:00": -26 * h, "00:00:01.5000000": 1500 * ms, // .NET
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestWhatHasTwoMeaningsIsRefusedWithTheCause(t *testing.T) {
	for _, c := range [][3]string{
		{Delay, "1800.0", "may be seconds or milliseconds"},
		{Delay, "1.8E7", "may be seconds or milliseconds"},
		{TTL, "0.5", "may be seconds or milliseconds"},
		{Delay, "5e-06", "may be seconds or milliseconds"},
		{Cron, "@every 1800.0", "@every"},
		{Delay, "10:30", "hours and minutes or minutes and seconds"},
		{Delay, "1 day 10:30", "hours and minutes or minutes and seconds"},
		{Delay, "1 mon 2 days", "months and years vary"},
		{Delay, "1 year 2 mons 00:00:01", "months and years vary"},
		{At, "10:30", "has no date"},
		{At, "2027-03-01", "has no zone"},
		{At, "Mon Mar  1 09:00:00 2027", "has no zone"},
		{At, "3/1/2027 9:00:00 AM +00:00", "the day or the month may come first"},
		{At, "Mon Mar 01 17:00:00 CST 2027", "several zones share that abbreviation"},
		{At, "2027-03-01 09:00:00 IST", "several zones share that abbreviation"},
		{At, "2027-03-01 09:00:00 XYZ", "not a known zone"},
		{At, "2027-03-01 09:00:00 UTC +02:00", "is not a time"},
		{At, "2027-03-01 09:00:00 +0000 PM", "is not a time"},
		{TZ, "CST", "several zones share that abbreviation"},
		{Window, "07:00-21:00 CST", "several zones share that abbreviation"},
		{Window, "07:00-21:00 Asia/Tokio", "not a known zone"},
		{Window, "07:00-21:00 UTC Asia/Tokyo", "is not a window"},
	} {
		if _, err := Parse(headers(c[0], c[1], ID, "a"), base, now, rules); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s %q: %v; want: %s", c[0], c[1], err, c[2])
		}
	}
	if req, err := Parse(headers(XDelay, "1800.0"), base, now, rules); err != nil || req.DueMs != base+1800 {
		t.Errorf("x-delay is always milliseconds: %+v, %v", req, err)
	}
	if _, err := ParseCron("@every 1800.0", nil); err != nil {
		t.Errorf("a stored series would stop: %v", err)
	}
}

func TestTheZoneOfAWindow(t *testing.T) {
	const tokyo, paris = "2027-03-01T22:00:00Z", "2027-03-01T14:30:00Z"
	for _, c := range []struct{ at, window, tz, want string }{
		{"2027-03-01T23:30+09:00[Asia/Tokyo]", "07:00-21:00", "", tokyo},
		{"2027-03-01T23:30[Asia/Tokyo]", "07:00-21:00", "", tokyo},
		{"2027-03-01T23:30:00+09:00", "07:00-21:00", "", tokyo},
		{"Mon Mar 01 23:30:00 JST 2027", "07:00-21:00", "", tokyo},
		{"2027-03-01T14:30Z", "07:00-21:00 Asia/Tokyo", "", tokyo},
		{"2027-03-01T14:30Z", "Mon-Fri 07:00 - 21:00 +09:00", "Europe/Paris", tokyo},
		{"2027-03-01T23:30+09:00[Asia/Tokyo]", "07:00-21:00", "Europe/Paris", paris},
		{"2027-03-01T23:30+09:00[Asia/Tokyo]", "07:00-21:00 Europe/Paris", "", paris},
		{"2027-03-01T23:30Z", "07:00-21:00", "", "2027-03-02T07:00:00Z"},
		{"2027-03-27T23:30+01:00[Europe/Paris]", "07:00-21:00", "", "2027-03-28T05:00:00Z"}, // the clocks go forward
	} {
		req, err := Parse(headers(At, c.at, Window, c.window, TZ, c.tz), base, now, rules)
		if err != nil {
			t.Errorf("%+v: %v", c, err)
			continue
		}
		window, err := calendar.ParseWindow(string(req.Window), calendar.Zone(req.TZ))
		if got := time.UnixMilli(window.Open(req.DueMs)).UTC().Format(time.RFC3339); err != nil || got != c.want {
			t.Errorf("%+v: %s, %v", c, got, err)
		}
	}
}
