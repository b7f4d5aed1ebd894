package dlq

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

// A Position is a record's place in a dead-letter topic. It is written partition/offset.
type Position struct {
	Partition int32
	Offset    int64
}

func (p Position) String() string { return fmt.Sprintf("%d/%d", p.Partition, p.Offset) }

// ParsePosition is the inverse of Position.String.
func ParsePosition(text string) (Position, error) {
	before, after, _ := strings.Cut(text, "/")
	partition, badPartition := strconv.ParseUint(before, 10, 31)
	offset, badOffset := strconv.ParseUint(after, 10, 62)
	if badPartition != nil || badOffset != nil {
		return Position{}, fmt.Errorf("%q is not a position; write partition/offset, such as 0/42", text)
	}
	return Position{int32(partition), int64(offset)}, nil
}

// A State says what has been done about a dead letter.
type State string

// The states of a dead letter. It leaves Dead once, and for good.
const (
	Dead     State = "dead"
	Replayed State = "replayed"
	Purged   State = "purged"
)

// A Format names the software that wrote a dead letter.
type Format string

// The formats that this package reads.
const (
	Tarry   Format = "tarry"
	Spring  Format = "spring"
	Connect Format = "connect"
	Share   Format = "share" // the broker, for a share group
)

// A Letter is one dead letter. Those of Spring Kafka and Kafka Connect have the reason Rejected, and as
// their target the topic from which they were being consumed. So has a share group's, unless it is a queue's,
// or was delivered too often, which is the reason Attempts.
type Letter struct {
	Position
	Death
	State  State
	Format Format
	// Origin is the topic/partition/offset of the record that first brought the message, if that is known.
	Origin string

	// Key, Value and Headers are the record's. Nil is null, which differs from empty. A share group's letter has those
	// of its original, and then the broker's headers.
	Key, Value []byte
	Headers    []kgo.RecordHeader

	// ShareGroup and Original are set in the format Share, as far as the letter names them.
	ShareGroup string
	Original   Original
	// Missing is what the broker did not copy, if the original cannot be read, and WhyMissing the cause.
	Missing    Part
	WhyMissing error

	queue *router.Queue // whose share group it is
	// partial says that its original has yet to be fetched.
	partial bool
}

// letterOf reports whether a record is a dead letter. The letter points into the record.
func (t Topic) letterOf(r *kgo.Record) (Letter, bool) {
	l := Letter{Position: Position{r.Partition, r.Offset}, Format: Tarry, Key: r.Key, Value: r.Value, Headers: r.Headers}
	var ok bool
	if diedInShareGroup(r.Headers) {
		t.readShare(&l)
	} else if l.Death, ok = Read(r.Headers); ok {
		origin, _ := header.Last(r.Headers, header.Origin)
		l.Origin = string(origin)
	} else if !l.readForeign() {
		return Letter{}, false
	}
	if l.Time.IsZero() {
		l.Time = r.Timestamp
	}
	return l, true
}

// detached returns a copy that does not keep a whole fetch in memory.
func (l Letter) detached() Letter {
	l.Key, l.Value, l.Headers = bytes.Clone(l.Key), bytes.Clone(l.Value), slices.Clone(l.Headers)
	for i, h := range l.Headers {
		l.Headers[i] = kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return l
}

// size is at least what a record takes in a batch.
func size(key, value []byte, hs []kgo.RecordHeader) int {
	const perRecord, perHeader = 32, 10
	n := perRecord + len(key) + len(value)
	for _, h := range hs {
		n += perHeader + len(h.Key) + len(h.Value)
	}
	return n
}

// A Filter selects the letters that meet all of its conditions. The zero Filter selects every one.
type Filter struct {
	// Reasons selects letters with any one of these.
	Reasons []Reason
	// Since and Until bound the time of death: Since is included, and Until is not.
	Since, Until time.Time
	// Key, unless nil, is the whole key.
	Key []byte
	// ID is the tarry-id that the message had, or its tarry-origin.
	ID string
	// Error is text that the error contains, in any letter case.
	Error string
	// Group is the ID of a Group.
	Group string
	// At selects just the letters at these positions.
	At []Position
}

func (f *Filter) matchesKey(l *Letter) bool { return f.Key == nil || sameBytes(f.Key, l.Key) }

func (f *Filter) matchesID(l *Letter) bool { return f.ID == "" || l.hadID(f.ID) }

// matchesDeath has the conditions that do not depend on the message.
func (f *Filter) matchesDeath(l *Letter) bool {
	return (len(f.Reasons) == 0 || slices.Contains(f.Reasons, l.Reason)) &&
		(f.Since.IsZero() || !l.Time.Before(f.Since)) &&
		(f.Until.IsZero() || l.Time.Before(f.Until)) &&
		(f.Error == "" || strings.Contains(strings.ToLower(l.Error), strings.ToLower(f.Error))) &&
		(len(f.At) == 0 || slices.Contains(f.At, l.Position)) &&
		(f.Group == "" || f.Group == l.group())
}

// hadID looks at tarry-id too, which a record keeps if it was refused as it arrived.
func (l *Letter) hadID(id string) bool {
	released, _ := header.Last(l.Headers, header.OriginID)
	refused, _ := header.Last(l.Headers, header.ID)
	return string(released) == id || string(refused) == id || l.Origin == id
}

// ID is the tarry-id that the message had, if any.
func (l *Letter) ID() string {
	released, _ := header.Last(l.Headers, header.OriginID)
	refused, _ := header.Last(l.Headers, header.ID)
	return cmp.Or(string(released), string(refused))
}

// retried reports whether the record is a later delivery of a message that its topic has already.
func (l *Letter) retried() bool {
	attempt, _ := strconv.Atoi(l.text(header.Attempt))
	return attempt > 1 && l.Format != Share
}
