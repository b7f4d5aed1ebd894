package doctor

import (
	"cmp"
	"fmt"
	"slices"
)

// A Level says how much a finding matters.
type Level string

// The levels, from least to most.
const (
	OK Level = "ok"
	// Note is for what is often meant, and worth knowing if it is not.
	Note Level = "note"
	// Skipped is for what could not be checked.
	Skipped Level = "skipped"
	// Warning means that Tarry would run, with a promise or a feature at risk.
	Warning Level = "warning"
	// Failure means that Tarry would not start, or that some messages could not go on.
	Failure Level = "failure"
)

var levels = []Level{OK, Note, Skipped, Warning, Failure}

// A Check is one of the things that are examined.
type Check string

// The checks.
const (
	Cluster      Check = "cluster"
	Transactions Check = "transactions"
	Group        Check = "group"
	ACLs         Check = "acls"
	Topics       Check = "topics"
	Replication  Check = "replication"
	Sources      Check = "sources"
	Targets      Check = "targets"
	Hanging      Check = "hanging"
	Links        Check = "links"
	Clock        Check = "clock"
	Disk         Check = "disk"
)

var checks = []Check{Cluster, Transactions, Group, ACLs, Topics, Replication, Sources, Targets, Hanging, Links, Clock, Disk}

// A Finding is one thing that is true of all its subjects.
type Finding struct {
	Check   Check  `json:"check"`
	Level   Level  `json:"level"`
	Summary string `json:"summary"`
	// Subjects are topics, partitions, groups or brokers.
	Subjects []string `json:"subjects,omitempty"`
	// Fix is empty only at the level OK.
	Fix string `json:"fix,omitempty"`
}

// A Report has its findings by check, and the worst of each first.
type Report struct {
	// Connected is false if Kafka could not be reached, or refused the login.
	Connected bool      `json:"connected"`
	Failures  int       `json:"failures"`
	Warnings  int       `json:"warnings"`
	Skipped   int       `json:"skipped"`
	Findings  []Finding `json:"findings"`
}

type verdict struct {
	check        Check
	level        Level
	summary, fix string
}

// find records a finding. Those that differ only in their subjects become one.
func (e *exam) find(check Check, level Level, summary, fix string, subjects ...string) {
	v := verdict{check, level, summary, fix}
	e.found[v] = append(e.found[v], subjects...)
}

// pass records what a check found to be right. The report leaves it out if the check has a complaint.
func (e *exam) pass(check Check, format string, args ...any) {
	e.find(check, OK, fmt.Sprintf(format, args...), "")
}

// report returns what has been found.
func (e *exam) report() (r Report) {
	r.Connected = e.client != nil
	troubled := map[Check]bool{}
	for v := range e.found {
		troubled[v.check] = troubled[v.check] || v.level == Warning || v.level == Failure
	}
	for v, subjects := range e.found {
		switch {
		case v.level == Failure:
			r.Failures++
		case v.level == Warning:
			r.Warnings++
		case v.level == Skipped:
			r.Skipped++
		case v.level == OK && troubled[v.check]:
			continue
		}
		slices.Sort(subjects)
		r.Findings = append(r.Findings, Finding{v.check, v.level, v.summary, slices.Compact(subjects), v.fix})
	}
	slices.SortFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(
			slices.Index(checks, a.Check)-slices.Index(checks, b.Check),
			slices.Index(levels, b.Level)-slices.Index(levels, a.Level),
			cmp.Compare(a.Summary, b.Summary), cmp.Compare(a.Fix, b.Fix))
	})
	return r
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
