package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tarry/tarry/internal/apitypes"
)

// statusRows keeps each list short enough to read, unless all is asked for.
const statusRows = 12

// describeStatus ends with the verdict, which is what stays on the screen.
func describeStatus(s apitypes.Status, all bool) string {
	parts := []string{statusSummary(s), instanceTable(s)}
	for _, rows := range [][][]string{heldRows(s), gateRows(s), sourceRows(s), shardRows(s, all), linkRows(s)} {
		if shown, rest := firstRows(rows[1:], all); len(shown) > 0 {
			parts = append(parts, columns(rows[:1+len(shown)])+rest)
		}
	}
	if s.Incomplete != "" {
		parts = slices.Insert(parts, 0, harmless(s.Incomplete)+", so these figures are incomplete.\n")
	}
	verdict := "All is well.\n"
	if problems, rest := firstRows(s.Problems, all); len(problems) > 0 {
		verdict = "Problems:\n"
		lastRemedy := ""
		for i, problem := range problems {
			verdict += "  - " + harmless(problem) + "\n"
			if i < len(s.ProblemDetails) && s.ProblemDetails[i].Remedy != lastRemedy {
				lastRemedy = s.ProblemDetails[i].Remedy
				verdict += "    " + harmless(lastRemedy) + "\n"
			}
		}
		verdict += rest
	}
	return strings.Join(append(parts, verdict), "\n")
}

func firstRows[T any](rows []T, all bool) (shown []T, rest string) {
	if all || len(rows) <= statusRows {
		return rows, ""
	}
	return rows[:statusRows], fmt.Sprintf("and %s more; --all lists them\n", commas(len(rows)-statusRows))
}

func statusSummary(s apitypes.Status) string {
	lateness := "nothing was released in the last minute"
	if s.InstancesIncomplete {
		lateness = unknown
	}
	if l := s.Lateness; l.Count > 0 {
		lateness = fmt.Sprintf("p50 %s, p99 %s, max %s, over %s in the last minute",
			briefMs(l.P50Ms), briefMs(l.P99Ms), briefMs(l.MaxMs), counted(l.Count, "release"))
	}
	var restoring, absent int
	var restored float64
	for _, shard := range s.Shards {
		if shard.State != apitypes.ShardActive {
			absent++
		}
		if shard.State == apitypes.ShardRestoring {
			restoring, restored = restoring+1, restored+shard.Restored
		}
	}
	partial, overdue := absent > 0 || s.Incomplete != "", "nothing"
	pending := lowerBound(partial, s.Pending, counted(s.Pending, "message"))
	if absent > 0 && s.Pending > 0 {
		pending += fmt.Sprintf(", and perhaps more on %s not active", counted(absent, "shard"))
	}
	if partial {
		overdue = lowerBound(partial, s.OverdueMs, briefMs(s.OverdueMs))
	} else if s.OverdueMs > 0 {
		overdue = "by up to " + briefMs(s.OverdueMs)
	}
	totals := fmt.Sprintf("%s read, %s released, %s, %s dropped",
		commas(s.Totals.Read), commas(s.Totals.Released), counted(s.Totals.DeadLetters, "dead letter"), commas(s.Totals.Dropped))
	if s.InstancesIncomplete {
		totals += ", by the instances that answered"
	}
	rows := [][]string{
		{"Deployment", fmt.Sprintf("%s: %s, %s", printable(s.Name), counted(len(s.Instances), "instance"), counted(len(s.Shards), "shard"))},
		{"Pending", pending},
		{"Overdue", overdue},
		{"Lateness", lateness},
	}
	rows = slices.Concat(rows, heldSummary(s), [][]string{
		{"Lag", lowerBound(s.LagIncomplete || absent > 0, s.Lag, counted(s.Lag, "offset")+" to read")},
		{"Since start", totals},
	})
	if s.ClockAheadMs > 0 {
		rows = append(rows, []string{"Test clock", describeAhead(s.ClockAheadMs)})
	}
	if restoring > 0 {
		rows = append(rows, []string{"Restoring", counted(restoring, "shard") + ", " + percent(restored/float64(restoring)) + " done"})
	}
	return columns(rows)
}

const unknown = "unknown"

// lowerBound qualifies the text of a figure that may leave something out.
func lowerBound(partial bool, n int64, text string) string {
	switch {
	case !partial:
		return text
	case n == 0:
		return unknown
	}
	return "at least " + text
}

// percent rounds down, so that 100% means done.
func percent(share float64) string { return fmt.Sprintf("%d%%", int(share*100)) }

func instanceTable(s apitypes.Status) string {
	rows := [][]string{{"INSTANCE", "HOST", "STATE", "VERSION", "UP", "SHARDS", "PENDING", "DISK FREE", "CLOCK"}}
	for _, in := range s.Instances {
		row := []string{in.ID, in.Host, in.State, "", "", "", "", "", ""}
		if in.State != apitypes.InstanceSilent {
			skew := "+" + briefMs(in.ClockSkewMs)
			if in.ClockSkewMs < 0 {
				skew = "-" + briefMs(-in.ClockSkewMs)
			}
			shards := commas(in.Shards)
			if in.Warming > 0 {
				shards += " +" + commas(in.Warming) + " warming"
			}
			if in.Standby > 0 {
				shards += " +" + commas(in.Standby) + " standby"
			}
			// An instance that Kafka does not answer gives its shards up, and then counts nothing.
			partial := s.Incomplete != "" && in.Pending == 0 || slices.ContainsFunc(s.Shards, func(shard apitypes.ShardStatus) bool {
				return shard.Instance == in.ID && shard.State != apitypes.ShardActive
			})
			// The start is by the machine's clock.
			up := s.Time.Sub(in.Started) - time.Duration(s.ClockAheadMs)*time.Millisecond
			row = append(row[:3], in.Version, brief(max(0, up).Round(time.Second)), shards,
				lowerBound(partial, in.Pending, commas(in.Pending)), humanize.IBytes(uint64(max(0, in.DiskFreeBytes))), skew)
		}
		rows = append(rows, row)
	}
	return columns(rows)
}

// linkRows gives a recovered link's last error; a failing one's is among the problems.
func linkRows(s apitypes.Status) [][]string {
	rows := [][]string{{"LINK", "FROM", "TO", "STATE", "LAG", "MOVED", "LAST ERROR"}}
	for _, l := range s.Links {
		failed, lag := "", lowerBound(l.State != apitypes.LinkRunning, l.Lag, commas(l.Lag))
		if l.State == apitypes.LinkFailing {
			failed = "see below"
		} else if l.LastError != "" {
			failed = brief(max(0, s.Time.Sub(l.LastErrorAt)).Round(time.Second)) + " ago: " + l.LastError
		}
		rows = append(rows, []string{l.Name, l.From, l.To, l.State, lag, lowerBound(l.State == apitypes.LinkUnknown, l.Moved, commas(l.Moved)), failed})
	}
	return rows
}

// sourceRows puts first the sources with shards that are not active, and then those with the most pending.
func sourceRows(s apitypes.Status) [][]string {
	type sum struct {
		name           string
		shards, active int
		pending, lag   int64
		lagUnknown     bool
		nextDue        time.Time
	}
	sums := map[string]sum{}
	for _, shard := range s.Shards {
		t := sums[shard.Source]
		t.name, t.shards, t.pending, t.lag = shard.Source, t.shards+1, t.pending+shard.Pending, t.lag+shard.Lag
		t.lagUnknown = t.lagUnknown || shard.LagUnknown
		if shard.State == apitypes.ShardActive {
			t.active++
		}
		if !shard.NextDue.IsZero() && (t.nextDue.IsZero() || shard.NextDue.Before(t.nextDue)) {
			t.nextDue = shard.NextDue
		}
		sums[shard.Source] = t
	}
	rows := [][]string{{"SOURCE", "ACTIVE SHARDS", "PENDING", "LAG", "NOTHING DUE FOR"}}
	for _, t := range slices.SortedFunc(maps.Values(sums), func(a, b sum) int {
		return cmp.Or(cmp.Compare(b.shards-b.active, a.shards-a.active), cmp.Compare(b.pending, a.pending), cmp.Compare(a.name, b.name))
	}) {
		partial, quiet := t.active < t.shards, quietFor(t.nextDue, s.Time)
		if partial {
			quiet = unknown
		}
		rows = append(rows, []string{t.name, fmt.Sprintf("%d of %d", t.active, t.shards),
			lowerBound(partial, t.pending, commas(t.pending)), lowerBound(partial || t.lagUnknown, t.lag, commas(t.lag)), quiet})
	}
	return rows
}

func shardRows(s apitypes.Status, all bool) [][]string {
	rows := [][]string{{"SHARD", "STATE", "INSTANCE", "PENDING", "LAG", "NOTHING DUE FOR"}}
	for _, shard := range s.Shards {
		name := fmt.Sprintf("%s/%d", shard.Source, shard.Partition)
		switch {
		case shard.State == apitypes.ShardRestoring:
			rows = append(rows, []string{name, shard.State + " " + percent(shard.Restored), shard.Instance, "", "", ""})
		case shard.State != apitypes.ShardActive:
			rows = append(rows, []string{name, shard.State, shard.Instance, "", "", ""})
		case all:
			rows = append(rows, []string{name, shard.State, shard.Instance, commas(shard.Pending),
				lowerBound(shard.LagUnknown, shard.Lag, commas(shard.Lag)), quietFor(shard.NextDue, s.Time)})
		}
	}
	return rows
}

func quietFor(nextDue, now time.Time) string {
	if nextDue.IsZero() {
		return ""
	}
	return brief(max(0, nextDue.Sub(now)))
}
