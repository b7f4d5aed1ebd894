package header

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/tarry/tarry/internal/calendar"
)

var (
	errNotTime    = errors.New("is not a time; write it like 2027-03-01T09:00:00Z, or as epoch milliseconds (13 digits) or seconds (10 digits)")
	errEpochWidth = errors.New("is neither epoch milliseconds (13 digits) nor epoch seconds (10 digits); convert it, or use " + Delay + " for a delay")
	errNoSuchTime = errors.New("is not on the calendar or the clock; check the order year-month-day and each part's range")
	errNoZone     = errors.New("has no zone; add an offset or " + TZ)
	errSuffixZone = errors.New("ends in an unknown zone; use an IANA name such as [Europe/Paris], or add an offset")
)

// parseInstant reads a tarry-at value as epoch milliseconds, rounded up. zone,
// which may be nil, is for a time that brings none. If it does bring one,
// calendar.Zone knows that by the name returned.
func parseInstant(b []byte, zone *time.Location) (epochMs int64, zoneName []byte, err error) {
	if text, ok := unquote(b); ok { // JSON.stringify(new Date())
		b = text
	}
	if d, rest, ok := cutDecimal(b); ok && len(rest) == 0 {
		// Only the width tells the unit, and a wrong guess would fire at once.
		switch len(d.whole) {
		case 13:
			return d.times(1), nil, nil
		case 10:
			return d.times(1000), nil, nil
		}
		return 0, nil, errEpochWidth
	}

	b, suffix := cutZoneSuffix(b)
	wall, ms, rest, err := cutWallClock(b)
	if errors.Is(err, errNotTime) {
		wall, ms, rest, err = cutPrinted(string(b))
	}
	if err != nil {
		return 0, nil, err
	}
	if rest = skipSpaces(rest); len(rest) > 0 {
		// The offset beats a named zone: it is the instant that the sender meant,
		// even if its zone rules are older or newer than ours.
		seconds, name, err := placeByWords(wall, rest, zone)
		if suffix != nil && calendar.Zone(suffix) != nil {
			name = suffix
		}
		return seconds*1000 + ms, name, err
	}
	if suffix != nil {
		if zone = calendar.Zone(suffix); zone == nil {
			return 0, nil, errSuffixZone
		}
	}
	if zone == nil {
		return 0, nil, errNoZone
	}
	return calendar.InZone(wall, zone)*1000 + ms, suffix, nil
}

// placeByWords returns the epoch second of a wall clock that is followed by an
// offset, a zone's name or its abbreviation. zone may settle which CST is meant.
func placeByWords(wall int64, words []byte, zone *time.Location) (seconds int64, zoneName []byte, err error) {
	word, remark, _ := bytes.Cut(words, []byte(" "))
	if offset, ok := calendar.Offset(word); ok {
		// In "UTC +02:00" the second word is no remark; in Go's "-0300 -03" it is.
		if second, isOffset := calendar.Offset(remark); isOffset && second != offset && (remark[0] == '+' || remark[0] == '-') || !isRemark(remark) {
			return 0, nil, errNotTime
		}
		return wall - int64(offset), word, nil
	}
	if len(remark) > 0 {
		return 0, nil, errNotTime
	}
	if zone != nil {
		// Both sides of a change of the clocks, since the abbreviation tells which is meant.
		for _, near := range [...]int64{wall - 86_400, wall + 86_400} {
			if name, offset := time.Unix(near, 0).In(zone).Zone(); name == string(word) {
				return wall - int64(offset), nil, nil
			}
		}
	}
	if offset := calendar.Abbreviation(word); len(offset) > 0 {
		word = offset
	}
	if zone = calendar.Zone(word); zone != nil {
		return calendar.InZone(wall, zone), word, nil
	}
	if c := lower(word[0]); c < 'a' || c > 'z' {
		return 0, nil, errNotTime
	}
	return 0, nil, fmt.Errorf("ends in %s, which %w", quote(word), calendar.WhyNoZone(word))
}

// cutZoneSuffix splits off the "[Europe/Paris]" of Java and RFC 9557.
func cutZoneSuffix(b []byte) (rest, zone []byte) {
	i := bytes.IndexByte(b, '[')
	if i < 0 || b[len(b)-1] != ']' {
		return b, nil
	}
	return b[:i], b[i+1 : len(b)-1]
}

// cutWallClock reads "2027-03-01T09:00[:00[.000]]". wall is in epoch seconds, as
// if the clock were in UTC; ms is the fraction, rounded up.
func cutWallClock(b []byte) (wall, ms int64, rest []byte, err error) {
	const shortest = len("2027-03-01T09:00") // Java leaves out seconds that are zero
	if len(b) < shortest || b[4] != '-' || b[7] != '-' || (lower(b[10]) != 't' && b[10] != ' ') || b[13] != ':' {
		return 0, 0, nil, errNotTime
	}
	year, month, date := digits(b[:4]), digits(b[5:7]), digits(b[8:10])
	hour, minute, second := digits(b[11:13]), digits(b[14:16]), 0
	rest = b[shortest:]
	if len(rest) >= 3 && rest[0] == ':' {
		second, rest = digits(rest[1:3]), rest[3:]
		if len(rest) > 1 && (rest[0] == '.' || rest[0] == ',') && isDigit(rest[1]) {
			var d decimal
			d.fraction, rest = cutDigits(rest[1:])
			ms = d.times(1000)
		}
	}
	if min(year, month, date, hour, minute, second) < 0 {
		return 0, 0, nil, errNotTime
	}
	midnight := time.Date(year, time.Month(month), date, 0, 0, 0, 0, time.UTC)
	// Second 60 is a leap second, and becomes the start of the next minute.
	if int(midnight.Month()) != month || hour > 23 || minute > 59 || second > 60 {
		return 0, 0, nil, errNoSuchTime
	}
	return midnight.Unix() + int64(hour*3600+minute*60+second), ms, rest, nil
}

// digits returns the value of a few digits, or -1 if b holds anything else.
func digits(b []byte) int {
	n := 0
	for _, c := range b {
		if !isDigit(c) {
			return -1
		}
		n = n*10 + int(c-'0')
	}
	return n
}
