package header

import (
	"errors"
	"testing"
	"time"

	"github.com/tarry/tarry/internal/calendar"
)

var instants = []struct{ text, zone, want string }{
	{"2027-03-01T09:00:00Z", "", "2027-03-01T09:00:00Z"},
	{"2027-03-01t09:00:00z", "", "2027-03-01T09:00:00Z"},
	{"2027-03-01 09:00:00+02:00", "", "2027-03-01T07:00:00Z"},
	{"2027-03-01T09:00:00+0200", "", "2027-03-01T07:00:00Z"},
	{"2027-03-01 09:00:00+02", "", "2027-03-01T07:00:00Z"},
	{"2027-03-01 09:00:00 -0330", "", "2027-03-01T12:30:00Z"},
	{"2027-03-01T09:00:00.5Z", "", "2027-03-01T09:00:00.5Z"},
	{"2027-03-01T09:00:00,25Z", "", "2027-03-01T09:00:00.25Z"},
	{"2027-03-01T09:00:00.000000000001Z", "", "2027-03-01T09:00:00.001Z"},
	{"2027-03-01T09:00:59.9999Z", "", "2027-03-01T09:01:00Z"},
	{"2016-12-31T23:59:60Z", "", "2017-01-01T00:00:00Z"},
	{"2028-02-29T00:00Z", "", "2028-02-29T00:00:00Z"},
	{"0001-01-01T00:00:00Z", "", "0001-01-01T00:00:00Z"},

	{"1800000000123", "", "2027-01-15T08:00:00.123Z"},
	{"1800000000123.0", "", "2027-01-15T08:00:00.123Z"},
	{"1800000000", "Asia/Tokyo", "2027-01-15T08:00:00Z"},
	{"1800000000.1234", "", "2027-01-15T08:00:00.124Z"},

	{"2027-03-01T09:00+01:00[Europe/Paris]", "", "2027-03-01T08:00:00Z"},
	{"2027-03-01T09:00+08:00[GMT+08:00]", "", "2027-03-01T01:00:00Z"},
	{"2027-03-01T09:00[Europe/Paris]", "Asia/Tokyo", "2027-03-01T08:00:00Z"},
	{"2027-03-01T09:00Z", "Asia/Tokyo", "2027-03-01T09:00:00Z"},
	{"2027-03-01 09:00", "Asia/Shanghai", "2027-03-01T01:00:00Z"},
	{"2027-03-01 09:00", "UTC", "2027-03-01T09:00:00Z"},

	// Around a skipped hour, then around a repeated one, east and west of UTC.
	{"2027-03-28 01:59", "Europe/Paris", "2027-03-28T00:59:00Z"},
	{"2027-03-28 02:30", "Europe/Paris", "2027-03-28T01:30:00Z"},
	{"2027-03-28 03:00", "Europe/Paris", "2027-03-28T01:00:00Z"},
	{"2027-03-14 02:30", "America/New_York", "2027-03-14T07:30:00Z"},
	{"2027-10-31 01:59", "Europe/Paris", "2027-10-30T23:59:00Z"},
	{"2027-10-31 02:30", "Europe/Paris", "2027-10-31T01:30:00Z"},
	{"2027-10-31 03:00", "Europe/Paris", "2027-10-31T02:00:00Z"},
	{"2027-11-07 01:30", "America/New_York", "2027-11-07T06:30:00Z"},
	{"2027-10-31T02:30+02:00[Europe/Paris]", "", "2027-10-31T00:30:00Z"},
}

func TestParseInstant(t *testing.T) {
	for _, c := range instants {
		got, _, err := parseInstant([]byte(c.text), calendar.Zone([]byte(c.zone)))
		if text := time.UnixMilli(got).UTC().Format(time.RFC3339Nano); text != c.want || err != nil {
			t.Errorf("%q in %q = %s, %v; want %s", c.text, c.zone, text, err, c.want)
		}
	}
	for want, texts := range map[error][]string{
		errNotTime: {
			"tomorrow", "-1800000000", "2027-03-01T09:00:0Z",
			"2027-03-01T09:00+24:00", "2027-03-01T09:00+2", "2027-03-01T09:00:00.Z", "20x7-03-01T09:00Z", "[]",
		},
		errEpochWidth: {"0", "5000", "180000000012", "1800000000123456", "9223372036854775807"},
		errNoSuchTime: {"2027-02-29T09:00Z", "2027-13-01T09:00Z", "2027-00-01T09:00Z", "2027-03-00T09:00Z", "2027-03-01T24:00Z"},
		errNoZone:     {"2027-03-01 09:00", "2027-03-01T09:00:00.123"},
		errSuffixZone: {"2027-03-01T09:00[Mars/Olympus]", "2027-03-01T09:00[]"},
	} {
		for _, text := range texts {
			if _, _, err := parseInstant([]byte(text), nil); !errors.Is(err, want) {
				t.Errorf("%q: %v; want: %v", text, err, want)
			}
		}
	}
}

func TestOnlyIANAZonesLoad(t *testing.T) {
	for _, name := range []string{"", "Local", "localtime", "Europe", "Europe//Paris", "Europe/../UTC", "/UTC"} {
		if calendar.Zone([]byte(name)) != nil {
			t.Errorf("%q loaded", name)
		}
	}
	for _, name := range []string{"Etc/GMT+8", "America/Argentina/Buenos_Aires", "America/Port-au-Prince"} {
		if calendar.Zone([]byte(name)) == nil {
			t.Errorf("%q did not load", name)
		}
	}
}

func FuzzParseInstant(f *testing.F) {
	for _, c := range instants {
		f.Add(c.text)
	}
	f.Add("Mon Mar 01 18:00:00 JST 2027")
	f.Add("3/25/2027 9:00:00 AM GMT+0900 (Japan)")
	f.Add("2027-03-01 17:00:00.25 +0800 CST m=+1.5")
	f.Fuzz(func(t *testing.T, text string) {
		got, _, err := parseInstant([]byte(text), time.UTC)
		std, stdErr := time.Parse(time.RFC3339Nano, text)
		if err != nil || stdErr != nil {
			return
		}
		if late := time.UnixMilli(got).Sub(std); late < 0 || late > ms {
			t.Fatalf("%q is %v off the standard library's reading", text, late)
		}
	})
}
