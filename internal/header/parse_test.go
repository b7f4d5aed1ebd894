package header

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	now  = int64(1_800_000_000_000) // 2027-01-15T08:00:00Z
	base = now - 700
)

var rules = &Rules{MaxDelay: DefaultMaxDelay, Levels: DefaultLevels()}

func headers(pairs ...string) []kgo.RecordHeader {
	var hs []kgo.RecordHeader
	for i := 0; i < len(pairs); i += 2 {
		hs = append(hs, kgo.RecordHeader{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return hs
}

func dueAt(dueMs int64) Request { return Request{Timed: true, DueMs: dueMs} }

var valid = map[string]struct {
	hs   []kgo.RecordHeader
	want Request
}{
	"no headers":            {nil, Request{}},
	"only the user's":       {headers("trace", "\xff", "", "", "tarry", "x"), Request{}},
	"delay":                 {headers(Delay, "1h30m"), dueAt(base + 5_400_000)},
	"ISO delay":             {headers(Delay, "PT30M"), dueAt(base + 1_800_000)},
	"any case, trimmed":     {headers("Tarry-DELAY", " 5s\r\n"), dueAt(base + 5000)},
	"the last counts":       {headers(Delay, "abc", "TARRY-delay", "1s"), dueAt(base + 1000)},
	"an empty last":         {headers(Delay, "1s", Delay, " "), Request{}},
	"empty is absent":       {headers(Delay, "1s", At, "", Target, " ", ID, "", Op, ""), dueAt(base + 1000)},
	"zero":                  {headers(Delay, "0"), dueAt(base)},
	"negative":              {headers(Delay, "-5m"), dueAt(base)},
	"the smallest int64":    {headers(XDelay, "-9223372036854775808"), dueAt(base)},
	"x-delay":               {headers("X-Delay", "5000"), dueAt(base + 5000)},
	"2^31 ms":               {headers(Delay, "2147483648"), dueAt(base + 1<<31)},
	"2^32 ms":               {headers(XDelay, "4294967296"), dueAt(base + 1<<32)},
	"ten years":             {headers(Delay, "3653d"), dueAt(base + 3653*86_400_000)},
	"at, in ten years":      {headers(At, "2037-01-15T08:00:00Z"), dueAt(now + 3653*86_400_000)},
	"at, past":              {headers(At, "1700000000"), dueAt(1_700_000_000_000)},
	"at, with a zone":       {headers(At, "2027-01-15 10:00", TZ, "Europe/Paris"), dueAt(now + 3_600_000)},
	"a zone alone":          {headers(TZ, "Europe/Paris"), Request{}},
	"level 0":               {headers(DelayLevel, "0"), dueAt(base)},
	"level 0 gives way":     {headers(DelayLevel, "0", Delay, "1s"), dueAt(base + 1000)},
	"level 3":               {headers(DelayLevel, "3"), dueAt(base + 10_000)},
	"level 18":              {headers(DelayLevel, "18"), dueAt(base + 7_200_000)},
	"target":                {headers(Target, " Orders_2.x-y "), Request{Target: []byte("Orders_2.x-y")}},
	"a key is not trimmed":  {headers(Key, " \xff\n"), Request{HasKey: true, Key: []byte(" \xff\n")}},
	"an empty key":          {headers(Key, "k", Key, ""), Request{HasKey: true}},
	"priority":              {headers(Priority, "255"), Request{Priority: 255}},
	"priority as a float":   {headers(Priority, "5.0"), Request{Priority: 5}},
	"schedule":              {headers(Op, "Schedule", RoutingKey, "a.b"), Request{RoutingKey: []byte("a.b")}},
	"exchange":              {headers(Exchange, " amq.topic ", RoutingKey, " a "), Request{Exchange: []byte("amq.topic"), RoutingKey: []byte(" a ")}},
	"ttl and reply":         {headers(TTL, "0", ReplyTo, "replies"), Request{HasTTL: true, ReplyTo: []byte("replies")}},
	"headers that we added": {headers(Due, "1", Origin, "t/0/1", Error, "x", DeathCount, "1", Hops, "3", "Tarry-Death-Queue", "q"), Request{}},
}

func TestParse(t *testing.T) {
	for name, c := range valid {
		t.Run(name, func(t *testing.T) {
			got, err := Parse(c.hs, base, now, rules)
			if err != nil || !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, %v; want %+v", got, err, c.want)
			}
			if n := testing.AllocsPerRun(10, func() { _, _ = Parse(c.hs, base, now, rules) }); n > 0 {
				t.Errorf("%v allocations", n)
			}
		})
	}
}

func TestInvalid(t *testing.T) {
	for want, hs := range map[string][]kgo.RecordHeader{
		`tarry-delay "abc" is not a duration`:                                headers(Delay, "abc"),
		`tarry-delay "9223372036854775807" is longer than max_delay (3653d)`: headers(Delay, "9223372036854775807"),
		`x-delay "9223372036854775807" is longer than max_delay`:             headers(XDelay, "9223372036854775807"),
		`tarry-delay "3653d1ms" is longer than max_delay`:                    headers(Delay, "3653d1ms"),
		`tarry-delay "P1M" is ambiguous`:                                     headers(Delay, "P1M"),
		`x-delay "5s" is not a number of milliseconds`:                       headers(XDelay, "5s"),
		`x-delay "\x00\x00\x13\x88" is binary`:                               headers(XDelay, "\x00\x00\x13\x88"),
		`tarry-priority "\x05" is binary`:                                    headers(Priority, "\x05"),
		`tarry-at "2027-03-01 09:00" has no zone; add an offset or tarry-tz`: headers(At, "2027-03-01 09:00"),
		`is further ahead than max_delay`:                                    headers(At, "2037-01-15T08:00:00.001Z"),
		`tarry-tz "Paris" is not a known zone`:                               headers(TZ, "Paris"),
		`"19" is not a delay level; use 0 (none) to 18`:                      headers(DelayLevel, "19"),
		`"-1" is not a delay level`:                                          headers(DelayLevel, "-1"),
		`"256" is not a priority`:                                            headers(Priority, "256"),
		`"1.5" is not a priority`:                                            headers(Priority, "1.5"),
		`tarry-target "a b" is not a topic name`:                             headers(Target, "a b"),
		`aaa"... is not a topic name`:                                        headers(Target, strings.Repeat("a", 250)),
		`tarry-delay "1s" and x-delay "1000" both give the time`:             headers(XDelay, "1000", Delay, "1s"),
		`and tarry-delay-level "1" both give the time`:                       headers(At, "1800000000", DelayLevel, "1"),
		`unknown header "tarry-dealy" (did you mean "tarry-delay"?)`:         headers("tarry-dealy", "1s"),
		`unknown header "Tarry-Delay-Ms" (did you mean "tarry-delay"?)`:      headers("Tarry-Delay-Ms", "1"),
		`unknown header "tarry-colour"; names that start with tarry-`:        headers("tarry-colour", ""),
		`both say where it goes`:                                             headers(Target, "a", Exchange, "b"),
		`tarry-ttl "-1s" is not a time to live`:                              headers(TTL, "-1s"),
		`tarry-op nack needs a tarry-queue header`:                           headers(Op, "NACK"),
		`tarry-op lease needs a tarry-receipt header`:                        headers(Op, "lease", Queue, "q"),
		`tarry-attempt "two" is not as Tarry wrote it`:                       headers(Op, "nack", Queue, "q", Attempt, "two"),
		`tarry-record "omitted" must be omitted, and is only for`:            headers(Op, "nack", Queue, "q", Record, "omitted"),
		`tarry-op cancel needs a tarry-id header`:                            headers(Op, "cancel"),
		`tarry-op reschedule needs a new time`:                               headers(Op, "reschedule", ID, "a"),
		`tarry-cron needs a tarry-id`:                                        headers(Cron, "@daily"),
		`tarry-cron "0 0 30 2 *" would never fire`:                           headers(Cron, "0 0 30 2 *", ID, "a"),
		`and tarry-cron "@daily" both give the time`:                         headers(Cron, "@daily", Delay, "1s", ID, "a"),
		`tarry-window "9-5" is not a window`:                                 headers(Window, "9-5"),
		`is longer than 256 bytes`:                                           headers(ID, strings.Repeat("x", 257)),
		`unknown header "TARRY_DELAY" (did you mean "tarry-delay"?)`:         headers("TARRY_DELAY", "1h"),
		`tarry-op "cancle" is not an operation`:                              headers(Op, "cancle"),
	} {
		if _, err := Parse(hs, base, now, rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want: %s", err, want)
		}
	}
}

func TestAWildTimestampDoesNotWrapToThePast(t *testing.T) {
	if req, err := Parse(headers(Delay, "1s"), math.MaxInt64, now, rules); err == nil {
		t.Fatalf("got %+v", req)
	}
}

func TestCustomRules(t *testing.T) {
	custom := &Rules{MaxDelay: time.Minute, Levels: []time.Duration{1500 * time.Microsecond, time.Hour}}
	if req, err := Parse(headers(DelayLevel, "1"), base, now, custom); err != nil || req.DueMs != base+2 {
		t.Errorf("level 1: %+v, %v", req, err)
	}
	if _, err := Parse(headers(DelayLevel, "2"), base, now, custom); err == nil {
		t.Error("a level over the longest delay passed")
	}
}

func TestTravels(t *testing.T) {
	for _, name := range []string{"", "trace", "tarry", "x-delayed", Priority, "Tarry-Routing-Key"} {
		if !Travels(name) {
			t.Errorf("%q is dropped", name)
		}
	}
	for _, name := range []string{Delay, At, TZ, DelayLevel, "X-DELAY", Target, Key, Op, ID, Due, Origin, Error, DeathTime} {
		if Travels(name) {
			t.Errorf("%q travels", name)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range valid {
		if len(c.hs) > 0 {
			last := c.hs[len(c.hs)-1]
			f.Add(c.hs[0].Key, string(c.hs[0].Value), last.Key, string(last.Value))
		}
	}
	f.Add(Delay, strings.Repeat("\xff", 2000), At, strings.Repeat("\x00", 2000))
	f.Fuzz(func(t *testing.T, name1, value1, name2, value2 string) {
		req, err := Parse(headers(name1, value1, name2, value2), base, now, rules)
		switch {
		case err != nil:
			if text := err.Error(); len(text) > 1024 || !utf8.ValidString(text) || strings.Contains(text, "\n") {
				t.Fatalf("not fit for tarry-error: %q", text)
			}
		case req.DueMs > now+rules.MaxDelay.Milliseconds():
			t.Fatalf("due at %d, beyond the longest delay", req.DueMs)
		case req.Timed && req.DueMs < base && !Is(name1, At) && !Is(name2, At):
			t.Fatalf("a delay ends at %d, before it starts", req.DueMs)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, hs := range map[string][]kgo.RecordHeader{
		"delay": headers("traceparent", "00-0af7", Delay, "30m", Target, "orders.cancel"),
		"at":    headers("traceparent", "00-0af7", At, "2027-03-01T09:00:00.123Z", Target, "orders.cancel"),
		"zone":  headers(At, "2027-03-01 09:00", TZ, "Europe/Paris", Target, "orders.cancel"),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(hs, base, now, rules); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
