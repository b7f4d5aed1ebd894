package rabbitmq

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// realExport was written by RabbitMQ 3.10.8. Its users, permissions and global parameters were taken out.
// The broker also had the internal headers exchange "audit", which it did not export.
const realExport = "testdata/rabbitmq-3.10.8.json"

var update = flag.Bool("update", false, "rewrite testdata/shop.yaml")

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestARealExport(t *testing.T) {
	export := read(t, realExport)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(export)
	for _, text := range []string{export, "\ufeff" + export, utf16} {
		result, err := Convert(strings.NewReader(text), Options{
			Vhost: "shop", Hold: []string{"wait.*"}, Exchanges: map[string]string{"audit": "headers"},
		})
		if err != nil {
			t.Fatal(err)
		}
		if *update {
			if err := os.WriteFile("testdata/shop.yaml", []byte(result.Config), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if result.Config != read(t, "testdata/shop.yaml") {
			t.Errorf("differs from testdata/shop.yaml:\n%s", result.Config)
		}
	}
}

// In these exports ' stands for ". What is wanted after ! must be absent.
var conversions = [][]string{
	{`'exchanges':[{'name':'d','type':'x-delayed-message','arguments':{'x-delayed-type':'topic'}}]`, "{name: d, type: topic}", "!skipped"},
	{`'exchanges':[{'name':'h','type':'x-consistent-hash'}],'queues':[{'name':'q','arguments':[]}],
	  'bindings':[{'source':'h','destination':'q','destination_type':'queue'}]`, `type "x-consistent-hash"`, `"h" was skipped`, "!bindings:"},
	{`'exchanges':[{'name':'e','type':'direct','arguments':{'alternate-exchange':'amq.fanout'}}]`, "alternate: amq.fanout", "{name: amq.fanout, type: fanout}"},
	{`'exchanges':[{'name':'e','type':'direct','arguments':{'x-alternate-exchange':'amq.fanout'}}]`, "x-alternate-exchange: Tarry has nothing", "!alternate: "},
	{`'queues':[{'name':'a b'},{'name':'a-b'},{'name':'tarry'},{'name':'__x'}]`, `"a b": is now "a-b-2"`, "{name: a-b}", "{name: q-tarry}", "{name: q-__x}"},
	{`'queues':[{'name':'q','arguments':{'x-max-priority':2}},{'name':'q_p1'}]`,
		"lanes: [{name: p2, min_priority: 2}, {name: p1-2, min_priority: 1}, {name: p0}]", "!share"},
	{`'queues':[{'name':'q','arguments':{'x-max-priority':255}}]`, "[{name: p240, min_priority: 240}", "min_priority: 16}, {name: p0}]", "share 16 lanes"},
	{`'queues':[{'name':'a','arguments':{'x-max-priority':0}},{'name':'b','arguments':{'x-max-priority':256}},
	  {'name':'c','arguments':{'x-max-priority':'high'}}]`, "is over 255", "x-max-priority: its value", "!lanes"},
	{`'queues':[{'name':'a'},{'name':'a.dlq'}]`, "{name: a, dead_letter: {topic: a.dlq-2}}"},
	{`'queues':[{'name':'q','arguments':{'x-message-ttl':0}}]`, "a TTL of 0", "{name: q}"},
	{`'queues':[{'name':'q','arguments':{'x-message-ttl':'soon','x-max-length':0}}]`, "x-message-ttl: its value", "max_length: 0"},
	{`'queues':[{'name':'q','arguments':{'x-dead-letter-exchange':''}}]`, "{name: q, hold: true, dead_letter: {exchange: amq.default}}", "taken for a wait queue"},
	{`'queues':[{'name':'q','arguments':{'x-dead-letter-exchange':'amq.topic','x-dead-letter-routing-key':''}}]`, `routing_key: ""`},
	{`'queues':[{'name':'q','arguments':{'x-message-ttl':9000,'x-max-length':1,'x-dead-letter-exchange':'amq.topic'}}],
	  'policies':[{'pattern':'^(?!amq\\.)','definition':{'message-ttl':2000,'max-length':5,'dead-letter-exchange':'amq.direct'}}]`,
		"{name: q, ttl: 2s, max_length: 1, dead_letter: {exchange: amq.topic}}", "--hold"},
	{`'queues':[{'name':'q'}],'policies':[{'pattern':'','priority':1,'definition':{'max-length':5}},
	  {'pattern':'q','priority':2,'definition':{'message-ttl':1000}},
	  {'pattern':'q','priority':3,'apply-to':'quorum_queues','definition':{'message-ttl':3000}}]`, "{name: q, ttl: 1s}"},
	{`'queues':[{'name':'q'}],'policies':[{'name':'a','pattern':'q'},{'name':'b','pattern':'q'},{'name':'c','pattern':'('}]`, "have one priority", "not understood"},
	{`'queues':[{'name':'q'}],'bindings':[{'source':'amq.match','destination':'q','destination_type':'queue','arguments':{'a':null}}]`, "be present", "!bindings:"},
	{`'queues':[{'name':'q'}],'bindings':[{'source':'amq.match','destination':'q','destination_type':'queue',
	  'arguments':{'x-match':'any-with-x','x-n':9007199254740993,'${A}':'${A}'}}]`, `match: any-with-x, headers: {"${A}": "$${A}", x-n: "9007199254740993"}`},
	{`'queues':[{'name':'q','arguments':{'x-token':'hunter2'}}],'users':[{'name':'u','password_hash':'hunter2'}],
	  'parameters':[{'component':'shovel','name':'s','value':{'src-uri':'amqp://u:hunter2@h'}}]`, `component "shovel"`, "x-token", "!hunter2"},
}

func exportOf(text string) string { return "{" + strings.ReplaceAll(text, "'", `"`) + "}" }

func TestConversions(t *testing.T) {
	for _, c := range conversions {
		result, err := Convert(strings.NewReader(exportOf(c[0])), Options{})
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
			continue
		}
		for _, want := range c[1:] {
			if text, absent := strings.CutPrefix(want, "!"); strings.Contains(result.Config, text) == absent {
				t.Errorf("want %s in:\n%s", want, result.Config)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		export  string
		options Options
		want    string
	}{
		{read(t, realExport), Options{}, `["/" "shop"]; convert one at a time with --vhost`},
		{read(t, realExport), Options{Vhost: "shp"}, `no vhost "shp"`},
		{read(t, realExport), Options{Vhost: "/", Hold: []string{"wait.*"}}, "matches no queue"},
		{read(t, realExport), Options{Vhost: "/", Exchanges: map[string]string{"a": "header"}}, "is none of"},
		{"", Options{}, "not JSON"},
		{"{\n\nqueues: []}", Options{}, "line 3: not JSON"},
		{"[]", Options{}, "it is a JSON array"},
		{"{}", Options{}, "lists no exchanges"},
		{"{\"queues\": [{\"name\": \"caf\xe9\"}]}", Options{}, "not UTF-8"},
	} {
		if _, err := Convert(strings.NewReader(c.export), c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %s", c.export, err, c.want)
		}
	}
}

// FuzzExport requires that whatever is read as an export gives a configuration that Tarry accepts.
func FuzzExport(f *testing.F) {
	for _, c := range conversions {
		f.Add(exportOf(c[0]))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Convert(strings.NewReader(text), Options{}); err != nil && strings.Contains(err.Error(), "cannot be used") {
			t.Fatal(err)
		}
	})
}

// FuzzNames puts any text in every place, which mutating JSON seldom manages.
func FuzzNames(f *testing.F) {
	f.Add("a.b", "a_b", "$${x}", false)
	f.Add("tarry.journal", "<<", "\u2028\n#\x7f\u0085", true)
	f.Add(strings.Repeat("x", 300), strings.Repeat("x", 255), "null", false)
	f.Add("", "..", strings.Repeat("\x01", 255), true)
	f.Fuzz(func(t *testing.T, a, b, text string, hold bool) {
		type object = map[string]any
		arguments := object{"x-message-ttl": len(a), "x-dead-letter-exchange": b, "x-dead-letter-routing-key": text, text: 1}
		export, _ := json.Marshal(object{
			"exchanges": []object{{"name": a, "type": "headers", "arguments": object{"alternate-exchange": b}}, {"name": b, "type": "topic"}},
			"queues":    []object{{"name": a, "vhost": text, "arguments": arguments}, {"name": b}},
			"bindings": []object{
				{"source": a, "destination": b, "destination_type": "exchange", "arguments": object{b: text, text: a}},
				{"source": b, "destination": a, "destination_type": "queue", "routing_key": text},
			},
		})
		var options Options
		if hold {
			options.Hold = []string{"*"}
		}
		if _, err := Convert(strings.NewReader(string(export)), options); err != nil {
			t.Fatal(err)
		}
	})
}
