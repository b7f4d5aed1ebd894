package push

import (
	"strings"
	"testing"
	"time"
)

// In a script, "a" refuses message a in doubt, "a!" refuses it and blames it, "+a" passes it, and "~a" passes a
// request that was sent before all the others.
func TestWhoIsToBlameForARefusal(t *testing.T) {
	for _, c := range []struct {
		name, script string
		paused       bool
	}{
		{"an outage", "+z a b c d e a b c d e a", true},
		{"its end", "a b c d +e +a +b", false},
		{"an outage with one message", "+z a a a a a a a", false},
		{"a shutdown that finishes its requests", "a ~x ~y ~z a a a", false},
		{"an application that is back for a moment", "a b c +d a b c a b c", false},
		{"a bad message", "a +b a! a! a!", false},
		{"several bad messages", "a b c d +w +x +y +z a! b! c! d! a! b! c! d!", false},
		{"a bad message in an outage", "a +z a! b c d e a a", true},
		{"a message that has passed since", "a +b a! +a a a", false},
	} {
		var a answers
		start := time.Unix(1e9, 0)
		for i, word := range strings.Fields(c.script) {
			at := start.Add(time.Duration(i+1) * time.Second)
			r := request{message: strings.Trim(word, "+~!"), sentAt: at, answeredAt: at.Add(time.Millisecond)}
			if word[0] == '~' {
				r.sentAt = start
			}
			if word[0] == '+' || word[0] == '~' {
				a.pass(r)
			} else if blamed := a.refuse(r); blamed != strings.HasSuffix(word, "!") {
				t.Errorf("%s: at word %d, blamed is %t", c.name, i+1, blamed)
			}
		}
		if a.paused() != c.paused {
			t.Errorf("%s: paused is %t", c.name, a.paused())
		}
	}
}

func TestAPausedURLIsProbedLessAndLessOften(t *testing.T) {
	var a answers
	now := time.Unix(1e9, 0)
	for i, wantMs := range []int64{100, 100, 200, 400, 800, 1600, 2000, 2000} {
		a.refuse(request{message: string(rune('a' + i)), sentAt: now, answeredAt: now})
		if got := a.probeAt.Sub(now); got.Milliseconds() != wantMs {
			t.Errorf("wait %d is %s", i+1, got)
		}
		now = a.probeAt
	}
	if a.refuse(request{message: "a", sentAt: now, answeredAt: now, wait: time.Minute}); a.probeAt.Sub(now) != time.Minute {
		t.Errorf("asked for a minute, it waits %s", a.probeAt.Sub(now))
	}
}
