package rabbitmq

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Kind says what a Note asks of its reader.
type Kind string

// The kinds of notes.
const (
	Skipped Kind = "skipped" // not carried over
	Changed Kind = "changed" // carried over, with a difference
	Check   Kind = "check"   // the export cannot tell what is right
)

// A Note is one difference between an export and its configuration. It always fits one line.
type Note struct {
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Subjects lists them all if there are several. Subject then has the first few, and their number.
	Subjects []string `json:"subjects,omitempty"`
}

const maxSubjectsShown = 5

// merge makes one note of those that say the same, in the place of the first.
func merge(notes []Note) []Note {
	merged, places := []Note{}, map[[2]string]int{}
	for _, n := range notes {
		key := [2]string{string(n.Kind), n.Text}
		if _, seen := places[key]; !seen {
			places[key], merged = len(merged), append(merged, n)
		}
		first := &merged[places[key]]
		first.Subjects = append(first.Subjects, n.Subject)
	}
	for i := range merged {
		n := &merged[i]
		switch count := len(n.Subjects); {
		case count == 1:
			n.Subjects = nil
		case count <= maxSubjectsShown:
			n.Subject = fmt.Sprintf("%s (%d in all)", strings.Join(n.Subjects, ", "), count)
		default:
			n.Subject = fmt.Sprintf("%s, ... (%d in all, which --json lists)", strings.Join(n.Subjects[:maxSubjectsShown], ", "), count)
		}
	}
	return merged
}

func (n Note) String() string { return fmt.Sprintf("%s: %s: %s", n.Kind, n.Subject, n.Text) }

func (c *converter) note(kind Kind, subject, format string, args ...any) {
	c.notes = append(c.notes, Note{Kind: kind, Subject: subject, Text: fmt.Sprintf(format, args...)})
}

func item(noun, name string) string { return fmt.Sprintf("%s %q", noun, name) }

// quoteOdd quotes only a name that could break a line or a comment.
func quoteOdd(name string) string {
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}

// leftovers notes the settings that nothing took. It gives no values: a plugin's may be secrets.
func (c *converter) leftovers(s settings, subject string) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		c.note(Skipped, subject, "%s: %s", s[key].label, whyNot(key))
	}
}

func whyNot(key string) string {
	switch key {
	case "message-ttl", "max-length", "max-priority":
		return "its value is not a whole number of 0 or more"
	case "alternate-exchange", "dead-letter-exchange", "dead-letter-routing-key":
		return "its value is not text"
	case "max-length-bytes", "max-age":
		return "set retention.bytes or retention.ms on the topic"
	case "expires":
		return "queues are never deleted for being unused"
	case "queue-mode", "queue-version":
		return "not needed, as Kafka keeps every topic on disk"
	case "single-active-consumer":
		return "set partitions: 1 on the queue, and one consumer at a time reads it"
	case "delivery-limit":
		return "set retry.attempts, which includes the first delivery and is 5 by default"
	}
	if strings.HasPrefix(key, "ha-") || strings.HasPrefix(key, "quorum-") {
		return "Kafka replicates topics; set kafka.replication_factor"
	}
	return "Tarry has nothing like it"
}
