package calendar

import (
	"bytes"
	"errors"
	"time"
)

// maxOffset is Java's limit, and well beyond any zone's.
const maxOffset = 18 * 3600

// The causes complete a sentence that starts with the text.
var (
	errNotZone   = errors.New("is not a known zone; use an IANA name such as Europe/Paris, or an offset such as +01:00")
	errAmbiguous = errors.New("is ambiguous, because several zones share that abbreviation; use an IANA name such as America/Chicago, or an offset such as -06:00")
)

// abbreviations has the offset of each abbreviation that only one offset has today, and none for the others.
var abbreviations = func() map[string][]byte {
	offsets := map[string][]byte{}
	for offset, names := range map[string][]string{
		"-10:00": {"HST"}, "-09:00": {"AKST"}, "-08:00": {"AKDT"}, "-07:00": {"PDT", "MST"}, "-06:00": {"MDT"},
		"-05:00": {"EST"}, "-04:00": {"EDT"}, "-03:00": {"BRT"}, "+00:00": {"WET"},
		"+01:00": {"CET", "WEST", "WAT"}, "+02:00": {"CEST", "EET", "SAST", "CAT"}, "+03:00": {"EEST", "MSK", "EAT"},
		"+05:00": {"PKT"}, "+07:00": {"WIB", "ICT"}, "+08:00": {"HKT", "SGT", "AWST"}, "+09:00": {"JST", "KST"},
		"+09:30": {"ACST"}, "+10:00": {"AEST"}, "+10:30": {"ACDT"}, "+11:00": {"AEDT"}, "+12:00": {"NZST"}, "+13:00": {"NZDT"},
		"": {"CST", "CDT", "PST", "IST", "BST", "AST", "ADT", "GST", "SST"},
	} {
		for _, name := range names {
			offsets[name] = []byte(offset)
		}
	}
	return offsets
}()

// Abbreviation returns the offset that a name such as JST stands for, or nothing if it has none or several.
func Abbreviation(name []byte) (offset []byte) { return abbreviations[string(name)] }

// WhyNoZone says why Zone returns nil for name. Its text completes a sentence that starts with the name.
func WhyNoZone(name []byte) error {
	if offset, known := abbreviations[string(name)]; known && len(offset) == 0 {
		return errAmbiguous
	}
	return errNotZone
}

// Offset reads "Z", "UTC", "GMT", "+02", "+0200", "+02:00", "GMT+0200" or "UTC+2" as seconds east of UTC.
func Offset(b []byte) (seconds int, ok bool) {
	if len(b) == 1 && (b[0] == 'Z' || b[0] == 'z') {
		return 0, true
	}
	if len(b) >= 3 && (bytes.EqualFold(b[:3], []byte("UTC")) || bytes.EqualFold(b[:3], []byte("GMT"))) {
		if b = b[3:]; len(b) == 0 {
			return 0, true
		}
	} else if len(b) < len("+02") {
		return 0, false
	}
	hours, minutes, colon := bytes.Cut(b[1:], []byte(":"))
	if !colon && len(hours) == 4 {
		hours, minutes = hours[:2], hours[2:]
	}
	if b[0] != '+' && b[0] != '-' || len(hours) == 0 || len(hours) > 2 || colon && len(minutes) != 2 {
		return 0, false
	}
	h, okHours := number(hours)
	m, okMinutes := number(minutes)
	if seconds = h*3600 + m*60; !okHours || !okMinutes || m > 59 || seconds > maxOffset {
		return 0, false
	}
	if b[0] == '-' {
		seconds = -seconds
	}
	return seconds, true
}

func number(digits []byte) (n int, ok bool) {
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int(c-'0')
	}
	return n, true
}

// fixedZone keeps one zone for each offset, of which there are few.
func fixedZone(seconds int) *time.Location {
	if seconds == 0 {
		return time.UTC
	}
	zones.RLock()
	zone := zones.byOffset[seconds]
	zones.RUnlock()
	if zone == nil {
		zone = time.FixedZone(time.Unix(0, 0).In(time.FixedZone("", seconds)).Format("-07:00"), seconds)
		zones.Lock()
		defer zones.Unlock()
		zones.byOffset[seconds] = zone
	}
	return zone
}
