package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fate is what must become of a message.
type Fate int

const (
	Delivered       Fate = iota // once, on its target
	Dead                        // once, whole, as a dead letter
	DeliveredOrDead             // either of those, but not both
	Unseen                      // nowhere while the test lasts
)

// Message is a record to send, and what is expected of it.
type Message struct {
	Source    string // default: the inbox
	Partition int32
	Target    string // default: the ledger's
	// Untargeted leaves tarry-target off, for a source that has a target of its own.
	Untargeted bool
	Key, Value []byte
	Headers    []kgo.RecordHeader

	// At and Delay say when the message is due. They are sent as tarry-at and
	// tarry-delay unless Untimed says that Headers or the source give that time.
	At      time.Time
	Delay   time.Duration
	Untimed bool

	// StampedOff is how far its timestamp is from the time of sending.
	StampedOff time.Duration

	// BatchBytes, if set, replaces Value with noise so that the record's batch has that size.
	BatchBytes int

	Fate Fate
	// Reason and Cause are a dead letter's tarry-death-reason and a part of its tarry-error.
	Reason, Cause string
}

// Entry is a message that Kafka has acknowledged.
type Entry struct {
	Message
	// DueAt is exact for At. For Delay it may be a little early, never late.
	DueAt    time.Time
	record   *kgo.Record
	arrivals []Arrival // guarded by the ledger's lock
}

// Arrival is a record that a read_committed consumer received.
type Arrival struct {
	*kgo.Record
	At time.Time
}

// Headers makes record headers of names and values.
func Headers(pairs ...string) (headers []kgo.RecordHeader) {
	for pair := range slices.Chunk(pairs, 2) {
		headers = append(headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

// Header returns the last value of a header, or "".
func (a Arrival) Header(name string) string {
	value, _ := lastHeader(a.Headers, name)
	return string(value)
}

func lastHeader(headers []kgo.RecordHeader, name string) (value []byte, found bool) {
	for _, h := range slices.Backward(headers) {
		if strings.EqualFold(h.Key, name) {
			return h.Value, true
		}
	}
	return nil, false
}

// numberHeader tells which entry an arrival belongs to, whatever its key and value.
const numberHeader = "ledger-number"

func newEntry(m Message, number int, now time.Time) *Entry {
	e := &Entry{Message: m, DueAt: now.Add(m.Delay)}
	timing := Headers("tarry-delay", strconv.FormatInt(m.Delay.Milliseconds(), 10))
	if !m.At.IsZero() {
		e.DueAt, timing = m.At, Headers("tarry-at", strconv.FormatInt(m.At.UnixMilli(), 10))
	}
	e.DueAt = e.DueAt.Truncate(time.Millisecond)

	headers := Headers(numberHeader, strconv.Itoa(number))
	if !m.Untimed {
		headers = append(headers, timing...)
	}
	if !m.Untargeted {
		headers = append(headers, Headers("tarry-target", m.Target)...)
	}
	e.record = &kgo.Record{
		Topic: m.Source, Partition: m.Partition,
		Key: m.Key, Value: m.Value, Headers: append(headers, m.Headers...),
	}
	if m.StampedOff != 0 {
		e.record.Timestamp = now.Add(m.StampedOff)
	}
	if m.BatchBytes > 0 {
		e.record.Value = Noise(m.BatchBytes)
		e.record.Value = e.record.Value[batchBytes(e.record)-m.BatchBytes:]
	}
	return e
}

// batchBytes is the size of an uncompressed batch of r alone, as the broker counts it.
func batchBytes(r *kgo.Record) int {
	wire := kmsg.Record{Length: int32(len(r.Value)), Key: r.Key, Value: r.Value}
	for _, h := range r.Headers {
		wire.Headers = append(wire.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
	}
	batch := kmsg.RecordBatch{Records: wire.AppendTo(nil)}
	return len(batch.AppendTo(nil))
}

func (e *Entry) origin() string {
	return fmt.Sprintf("%s/%d/%d", e.record.Topic, e.record.Partition, e.record.Offset)
}

// audit says how what arrived differs from the entry's fate.
func (e *Entry) audit(dlq string) error {
	want := 1
	if e.Fate == Unseen {
		want = 0
	}
	if len(e.arrivals) != want {
		return fmt.Errorf("arrived %d times, want %d: %v", len(e.arrivals), want, e.arrivals)
	}
	if want == 0 {
		return nil
	}
	got := e.arrivals[0]
	switch {
	case got.Topic == dlq && e.Fate != Delivered:
		return errors.Join(e.auditContent(got), e.auditDeath(got))
	case got.Topic == e.Target && e.Fate != Dead:
		return errors.Join(e.auditContent(got), e.auditRelease(got))
	}
	return fmt.Errorf("went to the wrong topic: %v", got)
}

func (e *Entry) auditContent(got Arrival) error {
	key := e.record.Key
	if override, found := lastHeader(e.Headers, "tarry-key"); found && got.Topic == e.Target {
		key = append([]byte(nil), override...) // empty means no key
	}
	sameHeader := func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }
	gotHeaders, wantHeaders := userHeaders(got.Headers), userHeaders(e.record.Headers)
	switch {
	case !sameBytes(got.Key, key):
		return fmt.Errorf("key is %s, want %s", describe(got.Key), describe(key))
	case !sameBytes(got.Value, e.record.Value):
		return fmt.Errorf("value is %s, want %s", describe(got.Value), describe(e.record.Value))
	case !slices.EqualFunc(gotHeaders, wantHeaders, sameHeader):
		return fmt.Errorf("the user's headers are %q, want %q (null and empty differ)", gotHeaders, wantHeaders)
	}
	return nil
}

func (e *Entry) auditRelease(got Arrival) error {
	dueMillis, err := strconv.ParseInt(got.Header("tarry-due"), 10, 64)
	dueAt := time.UnixMilli(dueMillis)
	switch {
	case err != nil:
		return fmt.Errorf("tarry-due: %w", err)
	case dueAt.Before(e.DueAt), !e.At.IsZero() && !dueAt.Equal(e.DueAt):
		return fmt.Errorf("tarry-due is %v, want %v", dueAt, e.DueAt)
	case got.Timestamp.Before(dueAt), got.At.Before(dueAt):
		return fmt.Errorf("early: due at %v, stamped %v, received at %v", dueAt, got.Timestamp, got.At)
	case got.Header("tarry-origin") != e.origin():
		return fmt.Errorf("tarry-origin is %q", got.Header("tarry-origin"))
	}
	// Any of these would send the message round again if its target were a source.
	for _, name := range []string{"tarry-at", "tarry-delay", "tarry-delay-level", "x-delay", "tarry-tz", "tarry-target", "tarry-key"} {
		if _, found := lastHeader(got.Headers, name); found {
			return fmt.Errorf("%s was not removed", name)
		}
	}
	return nil
}

func (e *Entry) auditDeath(got Arrival) error {
	why := got.Header("tarry-error")
	if got.Header("tarry-death-reason") != e.Reason || why == "" || !strings.Contains(why, e.Cause) {
		return fmt.Errorf("%v; want reason %q and an error that mentions %q", got, e.Reason, e.Cause)
	}
	return nil
}

func userHeaders(headers []kgo.RecordHeader) []kgo.RecordHeader {
	return slices.DeleteFunc(slices.Clone(headers), func(h kgo.RecordHeader) bool {
		name := strings.ToLower(h.Key)
		return strings.HasPrefix(name, "tarry-") || name == "x-delay"
	})
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func describe(b []byte) string {
	if b == nil {
		return "null"
	}
	return fmt.Sprintf("%.32q (%d bytes)", b, len(b))
}

func (a Arrival) String() string {
	place := fmt.Sprintf("%s/%d@%d", a.Topic, a.Partition, a.Offset)
	if reason := a.Header("tarry-death-reason"); reason != "" {
		return fmt.Sprintf("%s (%s: %s)", place, reason, a.Header("tarry-error"))
	}
	return place
}
