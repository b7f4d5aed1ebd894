package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
)

// A listPrinter prints a list of any length as it arrives.
type listPrinter interface {
	add([]apitypes.PendingSummary) error
	end(next string, missing []string) error
}

// alignedRows is how many rows are held back, so that short pages line up.
const alignedRows = 1000

type listTable struct {
	out  *output
	zone *time.Location
	now  func() time.Time
	grid grid
	rows [][]string
	any  bool
}

func (t *listTable) add(items []apitypes.PendingSummary) error {
	for _, m := range items {
		if !t.any {
			t.any, t.rows = true, [][]string{{"DUE", "WHEN", "STATE", "TARGET", "ID", "SOURCE", "KEY", "BYTES", "REF"}}
		}
		key := string(m.KeyBase64)
		if m.Key != nil {
			key = *m.Key
		}
		t.rows = append(t.rows, []string{
			m.Due.In(t.zone).Format(time.RFC3339), fromNow(m.Due, t.now()), m.State, pendingTarget(m),
			shortened(printable(m.ID), 48), printable(cmp.Or(m.IDSource, m.SentTo, m.Source)), shortened(printable(key), 24), commas(m.ValueBytes), m.Ref,
		})
	}
	if len(t.rows) < alignedRows {
		return nil
	}
	return t.flush()
}

func (t *listTable) flush() error {
	_, err := io.WriteString(t.out.stdout, t.grid.format(t.rows))
	t.rows = t.rows[:0]
	return err
}

func (t *listTable) end(next string, missing []string) error {
	err := t.flush()
	if !t.any && len(missing) > 0 {
		t.out.say("Whether any such message is pending is unknown.")
	} else if !t.any {
		t.out.say("No pending messages were found.")
	}
	if next != "" {
		t.out.note("There may be more: add --all, or --after %s", next)
	}
	return err
}

func pendingTarget(m apitypes.PendingSummary) string {
	if m.Target == "" && m.Exchange != "" {
		return "exchange " + printable(m.Exchange)
	}
	return printable(m.Target)
}

// listJSON writes one apitypes.PendingPage. If the list fails midway, what it wrote does not parse.
type listJSON struct {
	w   io.Writer
	any bool
}

const listJSONStart = "{\n  \"items\": ["

func (j *listJSON) add(items []apitypes.PendingSummary) error {
	var b strings.Builder
	for _, m := range items {
		text, err := jsonText(m, "    ")
		if err != nil {
			return err
		}
		before := ","
		if !j.any {
			j.any, before = true, listJSONStart
		}
		fmt.Fprint(&b, before, "\n    ", text)
	}
	_, err := io.WriteString(j.w, b.String())
	return err
}

func (j *listJSON) end(next string, missing []string) error {
	page := apitypes.PendingPage{Missing: missing}
	page.Items, page.Next = []apitypes.PendingSummary{}, next
	text, err := jsonText(page, "")
	if err != nil {
		return err
	}
	if j.any {
		text = "\n  " + strings.TrimPrefix(text, listJSONStart)
	}
	_, err = fmt.Fprintln(j.w, text)
	return err
}
