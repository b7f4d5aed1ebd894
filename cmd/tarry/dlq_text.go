package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
)

// Anyone who can produce can write a dead letter, so nothing of one reaches the terminal unescaped.
func escaped[T ~string](text T) string {
	if quoted := strconv.Quote(string(text)); strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) != string(text) {
		return quoted
	}
	return string(text)
}

func quotePayload(text *string, binary []byte) string {
	switch {
	case text != nil:
		return strconv.Quote(*text)
	case binary != nil:
		return strconv.Quote(string(binary))
	}
	return "null"
}

func shortened(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func letterPosition(l apitypes.DeadLetterSummary) string {
	return fmt.Sprintf("%d/%d", l.Partition, l.Offset)
}

// letterPart tells a key or value that is unknown from one that is null.
func letterPart(l apitypes.DeadLetterSummary, text *string, binary []byte) string {
	if l.Missing == dlq.RecordPart {
		return "(missing)"
	}
	return quotePayload(text, binary)
}

func letterDestination(l apitypes.DeadLetterSummary) string {
	switch {
	case l.Queue != "":
		return "queue " + escaped(l.Queue)
	case l.Exchange != "":
		return "exchange " + escaped(l.Exchange)
	}
	return cmp.Or(escaped(l.Target), "-")
}

// describeForwarding says where a queue's letters went, if they left it as messages.
func describeForwarding(f *apitypes.Forwarding) string {
	if f == nil {
		return ""
	}
	text := "The queue forwards its dead letters"
	if f.Exchange != "" {
		text += " through exchange " + escaped(f.Exchange)
	}
	text += ", so they were looked for in " + strings.Join(f.Topics, ", ") + ".\n"
	for _, queue := range f.Queues {
		text += fmt.Sprintf("Some may be waiting for queue %[1]s (tarry list --queue %[1]s), or have died there (tarry dlq list --queue %[1]s).\n", queue)
	}
	return text
}

// describeNoLetters says where none was found, which is seldom everywhere.
func describeNoLetters(f apitypes.DeadLetterFilter) string {
	switch {
	case f.Topic != "":
		return fmt.Sprintf("No dead letters were found in topic %s.\n", escaped(f.Topic))
	case f.Queue != "":
		return fmt.Sprintf("No dead letters of queue %s were found.\n", escaped(f.Queue))
	case f.ID != "":
		return "No dead letters with that id were found, of the deployment or of any queue.\n"
	}
	return "No dead letters were found in the deployment's own topic. For a queue's, add --queue.\n"
}

func describeLetters(f apitypes.DeadLetterFilter, page apitypes.DeadLetterPage) string {
	if len(page.Items) == 0 {
		return describeNoLetters(f)
	}
	rows := [][]string{{"TOPIC", "AT", "DIED", "STATE", "REASON", "GOING TO", "ID", "KEY", "ERROR"}}
	for _, l := range page.Items {
		rows = append(rows, []string{l.Topic, letterPosition(l), l.Time.Format(time.RFC3339), string(l.State), shortened(escaped(l.Reason), 20),
			shortened(letterDestination(l), 40), cmp.Or(shortened(escaped(l.ID), 40), "-"), shortened(letterPart(l, l.Key, l.KeyBase64), 30), shortened(escaped(l.Error), 100)})
	}
	fromBroker := slices.ContainsFunc(page.Items, func(l apitypes.DeadLetterSummary) bool { return l.Format == dlq.Share })
	if severalTopics := fromBroker && f.Topic == "" || page.Forwarding != nil || f.ID != "" && f.Queue+f.Topic == ""; !severalTopics {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	text := aligned(rows)
	if page.Next != "" {
		text += "There are more: add --after " + page.Next + "\n"
	}
	return text
}

func describeLetterCounts(counts apitypes.DeadLetterCounts) string {
	var rows [][]string
	for _, reason := range slices.Sorted(maps.Keys(counts.Reasons)) {
		rows = append(rows, []string{escaped(reason), strconv.Itoa(counts.Reasons[reason])})
	}
	rows = append(rows, []string{"total", strconv.Itoa(counts.Total)})
	return aligned(rows)
}

func describeLetterGroups(f apitypes.DeadLetterFilter, found apitypes.DeadLetterGroups) string {
	if found.Total == 0 {
		return describeNoLetters(f)
	}
	others := found.Total
	rows := [][]string{{"GROUP", "LETTERS", "REASON", "FIRST", "LAST", "ERROR"}}
	for _, g := range found.Groups {
		rows = append(rows, []string{g.ID, strconv.Itoa(g.Count), shortened(escaped(g.Reason), 20),
			g.First.Format(time.RFC3339), g.Last.Format(time.RFC3339), shortened(escaped(cmp.Or(g.Common, g.Error)), 100)})
		others -= g.Count
	}
	text := aligned(rows)
	if found.Truncated {
		text += fmt.Sprintf("%d more letters are in small groups; narrow the filter to see them.\n", others)
	}
	return text
}

func describeLetter(l apitypes.DeadLetterRecord) string {
	writer := string(l.Format)
	if l.Format == dlq.Share {
		writer = "the broker"
	}
	rows := [][]string{
		{"topic", l.Topic},
		{"at", fmt.Sprintf("%d/%d (%s)", l.Partition, l.Offset, l.State)},
		{"died", fmt.Sprintf("%s (death %d, written by %s)", l.Time.Format(time.RFC3339Nano), l.Deaths, writer)},
		{"reason", escaped(l.Reason)},
		{"error", escaped(l.Error)},
		{"going to", letterDestination(l.DeadLetterSummary)},
		{"id", cmp.Or(escaped(l.ID), "-")},
		{"origin", cmp.Or(escaped(l.Origin), "-")},
	}
	if l.Original != "" {
		rows = append(rows, []string{"original", l.Original})
	}
	if l.Missing != "" {
		rows = append(rows, []string{"missing", fmt.Sprintf("the %s: %s", l.Missing, escaped(l.WhyMissing))})
	}
	for _, h := range l.Headers {
		name := cmp.Or(h.Name, new(string(h.NameBase64)))
		rows = append(rows, []string{"header", escaped(*name) + ": " + quotePayload(h.Value, h.ValueBase64)})
	}
	rows = append(rows, []string{"key", letterPart(l.DeadLetterSummary, l.Key, l.KeyBase64)})
	rows = append(rows, []string{"value", letterPart(l.DeadLetterSummary, l.Value, l.ValueBase64)})
	return aligned(rows)
}

func describeLetterChange(verb string, p apitypes.DeadLetterProgress) string {
	var b strings.Builder
	deleted := "deleted"
	if p.DryRun {
		verb, deleted = "would be "+verb, "would be deleted"
	}
	fmt.Fprintf(&b, "%d %s\n", p.Done, verb)
	for _, reason := range slices.Sorted(maps.Keys(p.Reasons)) {
		fmt.Fprintf(&b, "  %s: %d\n", escaped(reason), p.Reasons[reason])
	}
	if p.Skipped > 0 {
		fmt.Fprintf(&b, "%d skipped\n", p.Skipped)
	}
	for _, skip := range p.Skips {
		fmt.Fprintf(&b, "  %s: %s\n", strings.TrimSpace(skip.Topic+" "+skip.At), escaped(skip.Why))
	}
	b.WriteString(describeWarnings(p.Warnings))
	if p.Deleted > 0 {
		fmt.Fprintf(&b, "%d offsets %s from Kafka\n", p.Deleted, deleted)
	}
	return b.String()
}
