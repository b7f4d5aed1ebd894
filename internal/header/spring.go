package header

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// SpringTypes is the header in which Spring's header mapper names the Java class of each value. It writes
// every value but a String or a byte[] as JSON.
const SpringTypes = "spring_json_header_types"

// Decode returns the value of h, one of hs, as its sender meant it: what Spring wrote as JSON comes back in
// the spelling that anyone else would have used.
func Decode(hs []kgo.RecordHeader, h kgo.RecordHeader) []byte {
	return decode(hs, h, classify(h.Key))
}

// decode reads h as the header f.
//
// SpringTypes stays on a released record, so it can name a header that someone has since written anew, as a
// consumer does with the tarry-delay of a nack. A class therefore counts only where the bytes are such as
// Spring writes for it: 5000 is milliseconds even if it is called a Duration.
func decode(hs []kgo.RecordHeader, h kgo.RecordHeader, f field) []byte {
	value := h.Value
	if len(value) == 0 || value[0] != '"' && value[0] != '{' && string(value) != "null" && !f.isDuration() && f != fAt {
		return value
	}
	class := classOf(hs, h.Key)
	if class == nil {
		return value
	}
	if bytes.HasSuffix(class, []byte("$NonTrustedHeaderType")) {
		value, class = unwrap(value, class)
	}
	if text, ok := unquote(value); ok {
		if bytes.HasPrefix(class, []byte("java.nio.")) && bytes.Contains(class, []byte("ByteBuffer")) {
			if raw, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
				return raw
			}
		}
		if f != fXDelay || string(class) == "java.lang.String" {
			return text
		}
		return wholeMillis(text)
	}
	switch {
	case string(value) == "null" && bytes.HasPrefix(class, []byte("java.util.Optional")):
		return nil
	case f.isDuration() && (string(class) == "java.time.Duration" || holdsSeconds(class, value)):
		return fromSeconds(value)
	case f == fAt:
		return fromTemporal(value, class)
	}
	return value
}

func (f field) isDuration() bool { return f == fDelay || f == fTTL || f == fXDelay }

// classOf returns nil if Spring named no class for the header. The names are a JSON object of strings.
func classOf(hs []kgo.RecordHeader, name string) []byte {
	for _, h := range slices.Backward(hs) {
		if h.Key != SpringTypes {
			continue
		}
		for rest := h.Value; rest != nil; {
			var key, class []byte
			key, rest = nextString(rest)
			class, rest = nextString(rest)
			if text, ok := unquote(key); ok && string(text) == name {
				class, _ = unquote(class)
				return class
			}
		}
		break
	}
	return nil
}

// nextString returns the first JSON string in b, with its quotes, or nil twice.
func nextString(b []byte) (quoted, rest []byte) {
	start := bytes.IndexByte(b, '"')
	for i := start + 1; start >= 0 && i < len(b); i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return b[start : i+1], b[i+1:]
		}
	}
	return nil, nil
}

// unquote reports whether b is one JSON string. It allocates only for escapes.
func unquote(b []byte) (text []byte, ok bool) {
	if len(b) < 2 || b[0] != '"' || b[len(b)-1] != '"' {
		return nil, false
	}
	if text = b[1 : len(b)-1]; bytes.IndexByte(text, '\\') < 0 && bytes.IndexByte(text, '"') < 0 {
		return text, true
	}
	var s string
	if json.Unmarshal(b, &s) != nil {
		return nil, false
	}
	return []byte(s), true
}

// unwrap opens what a Spring consumer sends on for a header whose class it does not trust, which by default
// includes java.time and the application's own enums.
func unwrap(value, class []byte) (inner, innerClass []byte) {
	var wrapper struct {
		Value []byte `json:"headerValue"`
		Class string `json:"untrustedType"`
	}
	if json.Unmarshal(value, &wrapper) != nil || wrapper.Class == "" {
		return value, class
	}
	return wrapper.Value, []byte(wrapper.Class)
}

// holdsSeconds knows a Duration inside an Optional by its nine decimals.
func holdsSeconds(class, value []byte) bool {
	d, rest, _ := cutDecimal(value)
	return string(class) == "java.util.Optional" && len(d.fraction) == 9 && len(rest) == 0
}

// wholeMillis respells a duration for x-delay, which takes no unit.
func wholeMillis(text []byte) []byte {
	if d, err := parseDuration(text); err == nil {
		return strconv.AppendInt(nil, d.Milliseconds(), 10)
	}
	return text
}

// fromSeconds respells Jackson 2's Duration in milliseconds. That is seconds with a fraction, 1800.000000000,
// or below a microsecond with an exponent, 1E-9.
func fromSeconds(value []byte) []byte {
	negative, unsigned := cutSign(value)
	d, rest, ok := cutDecimal(unsigned)
	var ms int64
	switch {
	case ok && len(rest) == 0 && len(d.fraction) > 0:
		ms = d.times(1000)
	case ok && bytes.HasPrefix(rest, []byte("E-")):
		ms = min(d.times(1), 1)
	default:
		return value
	}
	if negative {
		ms = -ms
	}
	return strconv.AppendInt(nil, ms, 10)
}

// fromTemporal respells Jackson 2's times, which are numbers or lists of numbers.
func fromTemporal(value, class []byte) []byte {
	negative, unsigned := cutSign(value)
	d, rest, ok := cutDecimal(unsigned)
	isNumber := ok && len(rest) == 0
	switch string(class) {
	case "java.time.LocalDateTime", "java.time.LocalDate":
		return fromParts(value)
	case "java.time.Instant", "java.time.OffsetDateTime", "java.time.ZonedDateTime":
		if isNumber && len(d.fraction) > 0 && (negative || len(d.whole) != 10) {
			return spellMillis(d.times(1000), negative)
		}
	case "java.util.Date", "java.util.GregorianCalendar", "java.sql.Timestamp", "java.sql.Date":
		// Ten digits stay seconds: as milliseconds they would be early in 1970, and fire at once.
		if isNumber && len(d.fraction) == 0 && (negative || len(d.whole) != 10 && len(d.whole) != 13) {
			return spellMillis(d.times(1), negative)
		}
	}
	return value
}

// fromParts respells [2027,3,1,9,0], in which the time of day, or its last parts, may be left out.
func fromParts(value []byte) []byte {
	var p []int
	if json.Unmarshal(value, &p) != nil || len(p) < 3 || len(p) > 7 {
		return value
	}
	p = append(p, 0, 0, 0, 0)
	return fmt.Appendf(nil, "%04d-%02d-%02dT%02d:%02d:%02d.%09d", p[0], p[1], p[2], p[3], p[4], p[5], p[6])
}

// lostZone reports whether tarry-at is a time that had a zone until Jackson 2 wrote it as a number.
func lostZone(hs []kgo.RecordHeader, at []byte) bool {
	if _, rest, _ := cutDecimal(at); len(at) == 0 || len(rest) > 0 {
		return false
	}
	h, _ := last(hs, At)
	class := classOf(hs, h.Key)
	return bytes.IndexByte(at, '.') >= 0 && (string(class) == "java.time.ZonedDateTime" || string(class) == "java.time.OffsetDateTime")
}

// spellMillis writes an epoch time whose width does not tell its unit. Beyond the year 9999 it stops there,
// which is past any max_delay.
func spellMillis(ms int64, negative bool) []byte {
	const lastMs = 253_402_300_799_999
	if negative {
		ms = 0 // any time in the past means now
	}
	return time.UnixMilli(min(ms, lastMs)).UTC().AppendFormat(nil, time.RFC3339Nano)
}
