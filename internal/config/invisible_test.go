package config

import (
	"strings"
	"testing"
)

func TestInvisibleCharactersAreNamed(t *testing.T) {
	refused(t, [][2]string{
		{"kafka:\n\ttls: true\n", "line 2 has a tab"},
		{"kafka:\n  brokers: a:1\n\ttls: true\n", "line 3 has a tab"},
		{"queues:\n  - name: a\n  \tttl: 1s\n", "line 3 has a tab"},
		{"queues:\n  -\tname: a\n", "line 2 has a tab"},
		{"name: a\n\t# note\n\tlog: {level: info}\n", "has a tab"},
		{"# a\u00a0note\nname:\u00a0a\nlog:\n  level: info\n", "line 2 has a no-break space"},
		{"name:\u00a0a\n", ":1: this line has a no-break space (U+00A0)"},
		{"kafka:\n\u00a0\u00a0tls: true\n", ":2: this line has a no-break space"},
		{"queues:\n  -\u00a0name: a\n", ":2: this line has a no-break space"},
		{"http:\n  token: hunter2\u00a0\n", ":2: this line has a no-break space"},
		{"http:\n  token: hunter2\n    \u00a0\n", ":3: this line has a no-break space"},
		{"http:\n  token: hunter2\u00a0# note\n", ":2: this line has a no-break space"},
		{"bindings: [{key: order.\u200bpaid}]", "a zero-width space (U+200B); delete it"},
		{"name:\u3000a", "a full-width space"},
		{"data_dir: \u202aC:\\tarry", "an invisible character (U+202A)"},
		{"name: a\ndata_dir: \x1b[0m", "line 2 has an invisible character (U+001B)"},
	})
	if _, err := Parse("test.yaml", []byte("http: {token: hunter2\u00a0}")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestInvisibleCharactersThatAreTextStay(t *testing.T) {
	for written, want := range map[string]string{
		"'Bonjour\u00a0!'":         "Bonjour\u00a0!",
		"|\n      a\u00a0\tb":      "a\u00a0\tb",
		"👩\u200d💻 ready":           "👩\u200d💻 ready",
		"注文\u3000完了":               "注文\u3000完了",
		"\ta\t# a\u00a0note\u200b": "a",
	} {
		c := mustParse(t, "schedules:\n  - name: a\n    cron: '@daily'\n    target: b\n    value: "+written)
		equal(t, c.Schedules[0].Value, want)
	}
}
