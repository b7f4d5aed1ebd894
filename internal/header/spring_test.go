package header

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	uuid      = "123e4567-e89b-12d3-a456-426614174000"
	untrusted = "org.springframework.kafka.support.DefaultKafkaHeaderMapper$NonTrustedHeaderType"
)

// Values are as spring-kafka writes them: 3.3.10's DefaultKafkaHeaderMapper with Jackson 2.19, then, where it
// differs, 4.0.0's JsonKafkaHeaderMapper with Jackson 3.0. Each must ask for the same as the plain text.
var fromSpring = []struct {
	name, class, plain string
	values             []string
}{
	{Delay, "java.time.Duration", "30m", []string{`1800.000000000`, `"PT30M"`}},
	{Delay, "java.time.Duration", "0", []string{`0.0`, `"PT0S"`}},
	{Delay, "java.time.Duration", "1500", []string{`1.500000000`, `"PT1.5S"`}},
	{Delay, "java.time.Duration", "1", []string{`1E-9`, `"PT0.000000001S"`}},
	{Delay, "java.time.Duration", "-1500", []string{`-1.500000000`, `"PT-1.5S"`}},
	{Delay, "java.time.Duration", "400d", []string{`34560000.000000000`, `"PT9600H"`}},
	{TTL, "java.time.Duration", "30m", []string{`1800.000000000`, `"PT30M"`}},
	{XDelay, "java.time.Duration", "1800000", []string{`1800.000000000`, `"PT30M"`}},
	{"Tarry-Delay", "java.time.Duration", "30m", []string{`1800.000000000`}},
	{Delay, "java.time.Period", "3d", []string{`"P3D"`}},
	{Delay, "java.util.Optional", "30m", []string{`1800.000000000`, `"PT30M"`}},
	{Delay, "java.lang.Long", "5s", []string{`5000`}},
	{Delay, "java.math.BigDecimal", "1800ms", []string{`1800`}},
	{XDelay, "java.lang.Double", "18000000", []string{`1.8E7`}},
	{Delay, "java.lang.String", "30m", []string{`30m`, `"30m"`}}, // the second with encodeStrings
	{DelayLevel, "java.lang.Integer", "5", []string{`5`}},
	{Priority, "java.lang.Byte", "5", []string{`5`}},

	{At, "java.time.Instant", "1803911400", []string{`1803911400.000000000`, `"2027-03-01T14:30:00Z"`}},
	{At, "java.time.Instant", "1803911400124", []string{`1803911400.123456789`, `"2027-03-01T14:30:00.123456789Z"`}},
	{At, "java.time.Instant", "1970-01-01T00:00Z", []string{`0.0`, `"1970-01-01T00:00:00Z"`}},
	{At, "java.time.Instant", "1999-01-01T00:00Z", []string{`915148800.000000000`, `"1999-01-01T00:00:00Z"`}},
	{At, "java.time.ZonedDateTime", "1803911400", []string{`1803911400.000000000`, `"2027-03-01T23:30:00+09:00"`}},
	{At, "java.time.OffsetDateTime", "1803911400", []string{`1803911400.000000000`, `"2027-03-01T23:30:00+09:00"`}},
	{At, "java.time.LocalDateTime", "2027-03-01 23:30", []string{`[2027,3,1,23,30]`, `"2027-03-01T23:30:00"`}},
	{At, "java.time.LocalDateTime", "2027-03-01 23:30:05", []string{`[2027,3,1,23,30,5]`, `"2027-03-01T23:30:05"`}},
	{At, "java.time.LocalDateTime", "2027-03-01 23:30:00.005", []string{`[2027,3,1,23,30,0,5000000]`, `"2027-03-01T23:30:00.005"`}},
	{At, "java.time.LocalDate", "2027-03-01 00:00", []string{`[2027,3,1]`, `"2027-03-01"`}},
	{At, "java.util.Date", "1803911400", []string{`1803911400000`, `"2027-03-01T14:30:00.000Z"`}},
	{At, "java.util.Date", "1970-01-01T00:00Z", []string{`0`, `"1970-01-01T00:00:00.000Z"`}},
	{At, "java.sql.Timestamp", "1803911400", []string{`1803911400000`, `"2027-03-01T14:30:00.000Z"`}},
	{At, "java.util.GregorianCalendar", "1803911400", []string{`1803911400000`, `"2027-03-01T14:30:00.000Z"`}},

	{TZ, "java.time.ZoneRegion", "Asia/Tokyo", []string{`"Asia/Tokyo"`}},
	{TZ, "java.time.ZoneRegion", "GMT+08:00", []string{`"GMT+08:00"`}},
	{TZ, "java.time.ZoneOffset", "+05:30", []string{`"+05:30"`}},
	{TZ, "java.time.ZoneOffset", "Z", []string{`"Z"`}},
	{TZ, "sun.util.calendar.ZoneInfo", "Asia/Tokyo", []string{`"Asia/Tokyo"`}},

	{ID, "java.util.UUID", uuid, []string{`"` + uuid + `"`}},
	{DedupeID, "java.util.UUID", uuid, []string{`"` + uuid + `"`}},
	{Key, "java.util.UUID", uuid, []string{`"` + uuid + `"`}},
	{ID, "java.lang.Long", "5000", []string{`5000`}},
	{ID, "java.lang.Boolean", "true", []string{`true`}},
	{ID, "java.lang.Character", "x", []string{`"x"`}},
	{ID, "java.net.URI", "urn:order:42", []string{`"urn:order:42"`}},
	{ID, "[C", "ab", []string{`"ab"`}},
	{ID, "java.lang.StringBuilder", "a\"b\\é\n😀", []string{`"a\"b\\é\n\uD83D\uDE00"`, `"a\"b\\é\n😀"`}},
	{ID, "java.lang.String", "null", []string{`null`}},
	{ID, "java.util.Optional", "", []string{`null`}},
	{DedupeID, "java.time.Instant", "1803911400.123456789", []string{`1803911400.123456789`}},
	{Key, "java.nio.HeapByteBuffer", "ab", []string{`"YWI="`}},
	{Op, "shop.Kind", "cancel", []string{`"CANCEL"`}},
	{Target, "shop.Kind$1", "orders", []string{`"orders"`}},
	{Exchange, "shop.Kind", "orders", []string{`"orders"`}},
	{ReplyTo, "shop.Kind", "orders", []string{`"orders"`}},
	{RoutingKey, "shop.Kind", "orders", []string{`"orders"`}},

	// Received by a Spring consumer and sent on.
	{Delay, untrusted, "30m", []string{
		`{"headerValue":"MTgwMC4wMDAwMDAwMDA=","untrustedType":"java.time.Duration"}`,
		`{"headerValue":"IlBUMzBNIg==","untrustedType":"java.time.Duration"}`,
	}},
	{RoutingKey, untrusted, "orders", []string{`{"headerValue":"Im9yZGVycyI=","untrustedType":"shop.Kind"}`}},

	// Written anew by someone else, on a record whose types are left from an earlier sender.
	{Delay, "java.time.Duration", "5s", []string{`5000`, `5s`}},
	{At, "java.time.Instant", "1803911400", []string{`1803911400000`, `2027-03-01T14:30:00Z`}},
	{At, "java.util.Date", "1803911400", []string{`1803911400`}},
	{At, "java.time.LocalDateTime", "1803911400", []string{`1803911400000`}},
	{ID, "java.util.UUID", "42", []string{`42`}},
	{ID, untrusted, "{42}", []string{`{42}`}},
}

// typed makes headers from names, classes and values.
func typed(triples ...string) (hs []kgo.RecordHeader) {
	classes := map[string]string{`a "quoted" name`: "java.lang.Long", "zone": "java.time.Duration"}
	for h := range slices.Chunk(triples, 3) {
		hs, classes[h[0]] = append(hs, headers(h[0], h[2])...), h[1]
	}
	types, _ := json.Marshal(classes)
	return append(hs, kgo.RecordHeader{Key: SpringTypes, Value: types})
}

func TestSpringsValuesMeanWhatTheirSenderMeant(t *testing.T) {
	others := headers(ID, "other", TZ, "Europe/Paris", Window, "09:00-21:00")
	for _, c := range fromSpring {
		want, err := Parse(slices.Concat(others, headers(c.name, c.plain)), base, now, rules)
		if err != nil {
			t.Fatal(err)
		}
		for _, value := range c.values {
			hs := slices.Concat(others, typed(c.name, c.class, value))
			if got, err := Parse(hs, base, now, rules); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s %s %s: %+v, %v; want %+v", c.name, c.class, value, got, err, want)
			}
			// A replay takes a refused record's headers one at a time, without their types.
			alone, _ := Last(hs, c.name)
			if got, err := Parse(slices.Concat(others, headers(c.name, string(alone))), base, now, rules); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s %s %s: Last gives %q", c.name, c.class, value, alone)
			}
		}
	}
}

func TestSpringsValuesThatHaveNoOneMeaning(t *testing.T) {
	for want, hs := range map[string][]kgo.RecordHeader{
		`tarry-delay "1800.0" is ambiguous`:         typed(Delay, "java.lang.Double", `1800.0`),
		`tarry-ttl "1800.00" is ambiguous`:          typed(TTL, "java.math.BigDecimal", `1800.00`),
		`tarry-delay "1800.000000000" is ambiguous`: append(typed(TTL, "java.time.Duration", `1.000000000`), headers(Delay, "1800.000000000")...),
		`"P1M" is ambiguous`:                        typed(Delay, "java.time.Period", `"P1M"`),
		`"true" is not a duration`:                  typed(Delay, "java.lang.Boolean", `true`),
		`is longer than max_delay`:                  typed(Delay, "java.util.Date", `1803911400000`),
		`has no zone; add an offset or tarry-tz`:    typed(At, "java.time.LocalDateTime", `[2027,3,1,23,30]`),
		`"[23,30]" is not a time`:                   typed(At, "java.time.LocalTime", `[23,30]`),
		`is further ahead than max_delay`:           typed(At, "java.time.Instant", `1803911400000.000000000`),
		`Spring leaves out that of tarry-at`:        typed(At, "java.time.ZonedDateTime", `1803911400.000000000`, Window, "java.lang.String", "07:00-21:00"),
	} {
		if _, err := Parse(hs, base, now, rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want: %s", err, want)
		}
	}
}

func TestANackFromSpring(t *testing.T) {
	req, err := Parse(typed(
		Op, "shop.Verdict", `"NACK"`, Delay, "java.time.Duration", `1800.000000000`, Attempt, "java.lang.Integer", `2`,
		Queue, untrusted, `{"headerValue":"am9icw==","untrustedType":"shop.Kind"}`, Receipt, "java.util.UUID", `"`+uuid+`"`,
		Error, "java.lang.String", `"a" is not "b"`, Origin, "java.lang.String", `"t/0/1"`, Expires, "java.lang.Long", `1803911400000`,
	), base, now, rules)
	want := Request{Op: OpNack, Timed: true, DueMs: base + 1_800_000, Delivery: &Delivery{
		Queue: "jobs", Receipt: uuid, Origin: "t/0/1", Attempt: 2, ExpiresMs: 1803911400000, Error: `"a" is not "b"`,
	}}
	if err != nil || !reflect.DeepEqual(req, want) {
		t.Errorf("got %+v with %+v, %v", req, req.Delivery, err)
	}
}

func TestQuotesWithNoTypeAreTheSendersOwn(t *testing.T) {
	for _, hs := range [][]kgo.RecordHeader{
		headers(ID, `"a"`),
		append(typed(Key, "java.util.UUID", `"b"`), headers(ID, `"a"`)...), // a byte[]
		headers(ID, `"a"`, SpringTypes, `{"tarry-id":`),
	} {
		if req, err := Parse(hs, base, now, rules); err != nil || string(req.ID) != `"a"` {
			t.Errorf("%q: %q, %v", hs, req.ID, err)
		}
	}
}

func TestSpringsUsualHeadersNeedNoAllocation(t *testing.T) {
	hs := headers(Delay, `"PT30M"`, ID, `"`+uuid+`"`, Target, "orders",
		SpringTypes, `{"tarry-delay":"java.time.Duration","tarry-id":"java.util.UUID","tarry-target":"java.lang.String"}`)
	if n := testing.AllocsPerRun(10, func() { _, _ = Parse(hs, base, now, rules) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzSpring(f *testing.F) {
	for _, c := range fromSpring {
		f.Add(c.name, c.values[0], string(typed(c.name, c.class, "")[1].Value))
	}
	f.Fuzz(func(t *testing.T, name, value, types string) {
		hs := headers(name, value, SpringTypes, types)
		req, err := Parse(hs, base, now, rules)
		switch {
		case string(hs[0].Value) != value:
			t.Fatalf("the header became %q", hs[0].Value)
		case err == nil && req.DueMs > now+rules.MaxDelay.Milliseconds():
			t.Fatalf("due at %d, beyond the longest delay", req.DueMs)
		}
	})
}
