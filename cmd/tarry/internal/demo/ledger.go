package demo

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ledger compares what arrives with what was sent. Keys are unique.
type ledger struct {
	messages []Message
	faults   []error
}

func (l *ledger) expect(m Message) { l.messages = append(l.messages, m) }

// cancel enters that an expected message must not arrive after all, and returns it.
func (l *ledger) cancel(key string, at time.Time) Message {
	m := &l.messages[l.index(key)]
	m.CancelledAt = at
	return *m
}

func (l *ledger) index(key string) int {
	return slices.IndexFunc(l.messages, func(m Message) bool { return m.Key == key })
}

// arrive enters a record, and returns its message if the story sent one.
func (l *ledger) arrive(record *kgo.Record, at time.Time) (Message, bool) {
	i := l.index(string(record.Key))
	if i < 0 {
		l.fault("%q arrived on %s but was never sent", record.Key, record.Topic)
		return Message{}, false
	}
	m := &l.messages[i]
	if record.Topic != m.Target {
		l.fault("%s arrived on %s instead of %s%s", m.Key, record.Topic, m.Target, causeOfDeath(record))
		return Message{}, false
	}
	m.Arrivals++
	m.ArrivedAt = at
	if m.cancelled() {
		l.fault("%s arrived although it was cancelled", m.Key)
	}
	if m.Arrivals > 1 {
		l.fault("%s arrived %d times", m.Key, m.Arrivals)
	}
	// The timestamp is the time of release, which a slow consumer cannot hide.
	if early := max(m.DueAt.Sub(at), m.DueAt.Sub(record.Timestamp)); early > 0 {
		l.fault("%s was released %s early", m.Key, early)
	}
	if !bytes.Equal(record.Value, m.value) || !slices.EqualFunc(userHeaders(record), m.headers, sameHeader) {
		l.fault("%s arrived with another value or other headers than it was sent with", m.Key)
	}
	return *m, true
}

// awaited returns the messages that are still to arrive.
func (l *ledger) awaited() []Message {
	return slices.DeleteFunc(slices.Clone(l.messages), func(m Message) bool { return m.Arrivals > 0 || m.cancelled() })
}

// verdict is nil if every message arrived once, intact and not early, except that no cancelled one did.
func (l *ledger) verdict() error {
	faults := slices.Clone(l.faults)
	for _, m := range l.awaited() {
		faults = append(faults, fmt.Errorf("%s never arrived", m.Key))
	}
	return errors.Join(faults...)
}

func (l *ledger) fault(format string, args ...any) {
	l.faults = append(l.faults, fmt.Errorf(format, args...))
}

func userHeaders(record *kgo.Record) []kgo.RecordHeader {
	return slices.DeleteFunc(slices.Clone(record.Headers), func(h kgo.RecordHeader) bool {
		return strings.HasPrefix(h.Key, "tarry-")
	})
}

func sameHeader(a, b kgo.RecordHeader) bool { return a.Key == b.Key && bytes.Equal(a.Value, b.Value) }

func causeOfDeath(record *kgo.Record) string {
	for _, h := range record.Headers {
		if h.Key == "tarry-error" {
			return ": " + string(h.Value)
		}
	}
	return ""
}
