// Package dlq describes dead letters: messages that could not go on. A dead letter is the whole
// message, followed by headers that say why it died.
package dlq

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

// A Reason is the value of tarry-death-reason.
type Reason string

// The reasons for which a message dies.
const (
	Invalid       Reason = "invalid"       // a header could not be understood
	Forbidden     Reason = "forbidden"     // its source may not send to its target
	Unroutable    Reason = "unroutable"    // it had nowhere to go
	Undeliverable Reason = "undeliverable" // its target is missing or would not take it
	Rejected      Reason = "rejected"      // a consumer gave up on it
	Attempts      Reason = "attempts"      // it failed on its last attempt
	Expired       Reason = "expired"       // its TTL ran out
	MaxLength     Reason = "max-length"    // its queue was full
	Gap           Reason = "gap"           // Kafka removed records before Tarry read them
	Loop          Reason = "loop"          // it kept being passed between sources or shovels
)

// Reasons lists every reason.
func Reasons() []Reason {
	return []Reason{Invalid, Forbidden, Unroutable, Undeliverable, Rejected, Attempts, Expired, MaxLength, Gap, Loop}
}

// MaxErrorBytes bounds tarry-error.
const MaxErrorBytes = 1024

// A Death is what a dead letter's headers say.
type Death struct {
	Reason Reason
	// Error is a sentence for a person.
	Error string
	// Count is how often the message has died, this time included.
	Count int
	Time  time.Time

	// Source is set if a source refused the record as it arrived. Its address has then passed no allow list.
	Source string
	// Where the message was going, as far as that is known: a topic, a queue or an exchange.
	Target, Queue, Exchange string
	// RoutingKey is nil if the message had none.
	RoutingKey []byte
	// Trail lists the queues in which it has died since a consumer last turned it down. To be sent into
	// one of them again would be a cycle.
	Trail []string
}

// Mark returns a copy of hs with this death's headers in place of any earlier one's.
func (d Death) Mark(hs []kgo.RecordHeader) []kgo.RecordHeader {
	hs = slices.DeleteFunc(slices.Clone(hs), func(h kgo.RecordHeader) bool { return header.OfDeath(h.Key) })
	add := func(name, value string) {
		if value != "" {
			hs = append(hs, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
	}
	add(header.DeathReason, string(d.Reason))
	add(header.Error, Clip(d.Error))
	add(header.DeathCount, strconv.Itoa(d.Count))
	add(header.DeathSource, d.Source)
	add(header.DeathTarget, d.Target)
	add(header.DeathQueue, d.Queue)
	add(header.DeathExchange, d.Exchange)
	if d.RoutingKey != nil {
		hs = append(hs, kgo.RecordHeader{Key: header.DeathRoutingKey, Value: d.RoutingKey})
	}
	add(header.DeathTrail, strings.Join(d.Trail, ","))
	add(header.DeathTime, strconv.FormatInt(d.Time.UnixMilli(), 10))
	return hs
}

// Clip shortens an error to MaxErrorBytes, cutting at a character.
func Clip(text string) string {
	const ellipsis = "…"
	if len(text) <= MaxErrorBytes {
		return text
	}
	return strings.ToValidUTF8(text[:MaxErrorBytes-len(ellipsis)], "") + ellipsis
}

// Read returns the death that a record's headers describe, and whether they describe one.
func Read(hs []kgo.RecordHeader) (d Death, ok bool) {
	for _, h := range hs {
		if !header.OfDeath(h.Key) {
			continue
		}
		switch value := string(h.Value); strings.ToLower(h.Key) {
		case header.DeathReason:
			d.Reason = Reason(value)
		case header.Error:
			d.Error = value
		case header.DeathCount:
			d.Count, _ = strconv.Atoi(value)
		case header.DeathSource:
			d.Source = value
		case header.DeathTarget:
			d.Target = value
		case header.DeathQueue:
			d.Queue = value
		case header.DeathExchange:
			d.Exchange = value
		case header.DeathRoutingKey:
			d.RoutingKey = []byte(value)
		case header.DeathTrail:
			d.Trail = strings.Split(value, ",")
		case header.DeathTime:
			if ms, err := strconv.ParseInt(value, 10, 64); err == nil {
				d.Time = time.UnixMilli(ms)
			}
		}
	}
	return d, d.Reason != ""
}
