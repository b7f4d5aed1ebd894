package dlq

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

func TestRevive(t *testing.T) {
	const op = "tarry-death-count=2 tarry-op=replay "
	const types = `spring_json_header_types={"tarry-delay":"java.time.Duration","tarry-target":"shop.Topic"}`
	topic := Topic{Source: func(name string) Defaults {
		return map[string]Defaults{"unpaid": {Delay: time.Minute, Target: "cancel"}}[name]
	}}
	invalid, force := Death{Reason: Invalid}, ReplayOptions{IgnoreBadTime: true}
	for _, c := range []struct {
		death   Death
		headers string
		o       ReplayOptions
		want    string // the headers, or "skip: " and part of the reason
	}{
		{death: Death{Reason: Attempts, Queue: "q"}, headers: "a=1 tarry-priority=3 tarry-origin=s/0/1 tarry-attempt=5 tarry-queue=q tarry-due=1 tarry-origin-id=i",
			want: "a=1 tarry-priority=3 tarry-origin=s/0/1 tarry-origin-id=i " + op + "tarry-queue=q"},
		{death: Death{Reason: Unroutable, Exchange: "e", RoutingKey: []byte("k")}, want: op + "tarry-exchange=e tarry-routing-key=k"},
		{death: Death{Reason: Attempts, Queue: "q"}, o: ReplayOptions{To: "t"}, want: op + "tarry-target=t"},
		{death: Death{Reason: Forbidden, Target: "t"}, headers: "Tarry-Delay=1h tarry-key=k tarry-target=t", o: force,
			want: "tarry-key=k " + op + "tarry-at=1800003600000 tarry-target=t"},
		{death: invalid, headers: "tarry-priority=high tarry-at=1900000000 tarry-target=t", want: op + "tarry-at=1900000000000 tarry-target=t"},
		{death: invalid, headers: "tarry-origin=unpaid/0/1 tarry-ttl=x", want: "tarry-origin=unpaid/0/1 " + op + "tarry-at=1800000060000 tarry-target=cancel"},
		{death: invalid, headers: "tarry-delay=soon tarry-target=t", want: "skip: time cannot be read"},
		{death: invalid, headers: "tarry-delay=soon tarry-target=t", o: force, want: op + "tarry-target=t"},
		{death: invalid, headers: "tarry-dealy=1h tarry-target=t", want: "skip: tarry-dealy"},
		{death: invalid, headers: "tarry-delay=1s x-delay=5000 tarry-target=t", want: "skip: two headers"},
		{death: invalid, headers: "tarry-delay=1s x-delay=5000 tarry-target=t", o: force, want: op + "tarry-at=1800000005000 tarry-target=t"},
		{death: Death{Reason: Forbidden, Source: "unpaid", Target: "payments"}, headers: "tarry-target=payments", want: "skip: allow list"},
		{death: invalid, headers: `tarry-delay=1800.000000000 tarry-target="t" ` + types, want: types + " " + op + "tarry-at=1800001800000 tarry-target=t"},
		{death: invalid, headers: "tarry-delay=1800.0 tarry-target=t", want: "skip: time cannot be read"},
		{death: Death{Reason: Loop, Target: "t"}, headers: "tarry-hops=32", want: op + "tarry-target=t"},
		{death: Death{Reason: Unroutable}, want: "skip: nowhere"},
		{death: invalid, headers: "tarry-target=a/b", want: "skip: nowhere"},
		{death: invalid, headers: "tarry-op=cancel tarry-target=t", o: force, want: "skip: no message"},
		{death: Death{Reason: Gap}, o: ReplayOptions{To: "t", IgnoreBadTime: true}, want: "skip: gap"},
	} {
		c.death.Count, c.death.Time = 2, time.UnixMilli(1_800_000_000_000)
		l, _ := Topic{}.letterOf(&kgo.Record{Headers: c.death.Mark(headers(strings.Fields(strings.ReplaceAll(c.headers, "=", " "))...))})
		hs, err := topic.revive(&l, &c.o)
		if why, skip := strings.CutPrefix(c.want, "skip: "); skip != (err != nil) || skip && !strings.Contains(err.Error(), why) || !skip && spelled(hs) != c.want {
			t.Errorf("%s, %s:\n got %s (%v)\nwant %s", c.death.Reason, c.headers, spelled(hs), err, c.want)
		}
	}
}

func foreignLetters(topic, partition, offset, message string) map[Format][]kgo.RecordHeader {
	return map[Format][]kgo.RecordHeader{
		Spring: headers("own", "1", "kafka_dlt-original-topic", "earlier", "kafka_dlt-original-topic", topic, "kafka_dlt-original-partition", partition,
			"kafka_dlt-original-offset", offset, "kafka_dlt-exception-fqcn", "x.Boom", "kafka_dlt-exception-message", message),
		Connect: headers("own", "1", "__connect.errors.topic", topic, "__connect.errors.partition", partition,
			"__connect.errors.offset", offset, "__connect.errors.exception.class.name", "x.Boom", "__connect.errors.exception.message", message),
	}
}

func TestForeignLetters(t *testing.T) {
	for format, hs := range map[Format][]kgo.RecordHeader{
		Spring:  foreignLetters("orders", "\x00\x00\x00\x03", "\x00\x00\x00\x00\x00\x00\x01\x02", "bad")[Spring],
		Connect: foreignLetters("orders", "3", "258", "bad")[Connect],
	} {
		l, _ := Topic{}.letterOf(&kgo.Record{Headers: hs})
		revived, err := Topic{}.revive(&l, &ReplayOptions{})
		if want := "own=1 tarry-op=replay tarry-origin=orders/3/258 tarry-target=orders"; err != nil || spelled(revived) != want ||
			l.Format != format || l.Error != "x.Boom: bad" {
			t.Errorf("%s: %+v becomes %s (%v)", format, l, spelled(revived), err)
		}
	}
}

// The headers are in the order in which spring-kafka 4.2 writes them.
func TestALetterOfSpringsRetryTopics(t *testing.T) {
	l, _ := Topic{}.letterOf(&kgo.Record{Headers: headers(
		"kafka_exception-fqcn", "x.ListenerExecutionFailedException", "kafka_exception-cause-fqcn", "x.Boom", "kafka_exception-message", "bad",
		"kafka_exception-stacktrace", "at x", "kafka_original-topic", "orders", "kafka_original-partition", "\x00\x00\x00\x03",
		"kafka_original-offset", "\x00\x00\x00\x00\x00\x00\x01\x02", "kafka_original-timestamp-type", "CreateTime",
		"kafka_dlt-original-consumer-group", "billing", "retry_topic-attempts", "\x00\x00\x00\x02", "kafka_correlationId", "7")})
	revived, err := Topic{}.revive(&l, &ReplayOptions{})
	if want := "kafka_correlationId=7 tarry-op=replay tarry-origin=orders/3/258 tarry-target=orders"; err != nil || spelled(revived) != want || l.Error != "x.Boom: bad" {
		t.Errorf("%+v becomes %s (%v)", l, spelled(revived), err)
	}
}

func FuzzForeignLetters(f *testing.F) {
	f.Add("orders", "\x00\x00\x00\x03", "258", "bad")
	f.Add("a/b", "\xff\xff\xff\xff", "", "\xff")
	f.Fuzz(func(t *testing.T, topic, partition, offset, message string) {
		for _, hs := range foreignLetters(topic, partition, offset, message) {
			l, ok := Topic{}.letterOf(&kgo.Record{Headers: hs})
			if !ok || !utf8.ValidString(l.Error) || len(l.Error) > MaxErrorBytes || strings.Contains(l.Origin, "/-") {
				t.Fatalf("%+v", l)
			}
			if _, err := (Topic{}).revive(&l, &ReplayOptions{}); (err == nil) != (header.CheckTopic(topic) == nil) {
				t.Fatalf("topic %q: %v", topic, err)
			}
		}
	})
}
