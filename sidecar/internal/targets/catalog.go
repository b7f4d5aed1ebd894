// Package targets knows whether a record can go to a topic, from what it has been told of the topic and what failed
// transactions have taught. It does no I/O: it says what it wants to know, and is told the time.
package targets

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

const (
	// recheckAfter is how long it is believed that a topic or partition cannot be used.
	recheckAfter = 400 * time.Millisecond
	// wantedFor is longer than a waiting message's target goes without being asked about.
	wantedFor   = 2 * time.Second
	staleAfter  = 2 * time.Second
	forgetAfter = 10 * time.Minute
	maxTopics   = 50_000
)

// A Catalog remembers the topics that one engine writes to.
type Catalog struct {
	refreshEvery time.Duration
	targets      map[string]*target
	last         *target
	now          time.Time
	sweepAt      time.Time
	wanted       []string
	// changed says that a producer which has used some topic would miss a change to it.
	changed bool

	murmur2 kgo.TopicPartitioner // which is slow to make
	steps   int
	untried int // topics that the last step turned away only because another was on trial
}

type target struct {
	topics.Info
	known, asking             bool
	askedAt, learntAt, usedAt time.Time
	failed                    bool // a transaction has, there
	stale                     bool // no lookup has told of it since
	askedEarly                bool // the latest lookup is from before that, and tells nothing of why
	isHistory                 bool
	missingSince              time.Time

	blocked            trouble.Outage
	cause, causeFormat string
	partial            bool // its other partitions may be taking messages meanwhile
	lessons
}

// NewCatalog returns a catalog that wants the topics in use looked up again at an interval.
func NewCatalog(refreshEvery time.Duration) *Catalog {
	return &Catalog{refreshEvery: refreshEvery, targets: map[string]*target{}, murmur2: kgo.StickyKeyPartitioner(nil).ForTopic("")}
}

// SetTime must come before the other calls.
func (c *Catalog) SetTime(now time.Time) { c.now = now }

// Want says that a topic will be needed.
func (c *Catalog) Want(name string) { c.use(name) }

func (c *Catalog) use(name string) *target {
	t := c.last
	if t == nil || t.Name != name {
		if t = c.targets[name]; t == nil {
			t = &target{Info: topics.Info{Name: strings.Clone(name), MaxBytes: kafka.DefaultBatchBytes}} // it points into a record
			c.targets[t.Name] = t
			c.ask(t)
		}
		c.last = t
	}
	t.usedAt = c.now
	return t
}

func (c *Catalog) ask(t *target) {
	if !t.asking {
		t.asking, t.askedAt, t.askedEarly, c.wanted = true, c.now, false, append(c.wanted, t.Name)
	}
}

// recheck is for a topic that has just been in the way.
func (c *Catalog) recheck(t *target) {
	if c.now.Sub(t.askedAt).Abs() > recheckAfter || t.askedEarly {
		c.ask(t)
	}
}

// Lookups returns the topics to look up, each of which Learn must then be told of. Those that messages may be
// waiting for are apart from those that are only to be refreshed.
func (c *Catalog) Lookups() (needed, routine []string) {
	needed, c.wanted = c.wanted, nil
	if c.sweepAt.Sub(c.now) > 0 && c.sweepAt.Sub(c.now) <= c.refreshEvery {
		return needed, nil
	}
	c.sweepAt, c.last = c.now.Add(c.refreshEvery), nil
	for name, t := range c.targets {
		switch idle := c.now.Sub(t.usedAt); {
		case t.asking:
		case idle > forgetAfter || idle > wantedFor && !t.usable() && len(c.targets) > maxTopics:
			delete(c.targets, name)
			c.changed = c.changed || t.usable()
		case t.usable():
			c.ask(t)
		}
	}
	routine, c.wanted = c.wanted, nil
	slices.Sort(routine)
	return needed, routine
}

// Asking reports whether a lookup is wanted or under way.
func (c *Catalog) Asking() bool {
	for _, t := range c.targets {
		if t.asking {
			return true
		}
	}
	return false
}

// Learn takes the answer to a lookup. A name that it lacks got none.
func (c *Catalog) Learn(names []string, infos map[string]topics.Info) {
	for _, name := range names {
		t := c.targets[name]
		info, ok := infos[name]
		if t.asking = false; !ok {
			continue
		}
		if t.usable() && (t.ID != info.ID || len(t.InSync) != len(info.InSync)) {
			c.changed, t.proven = true, t.proven && t.ID == info.ID
		}
		if c.now.Sub(t.rest.until) > forgetAfter {
			t.tooLarge, t.tooLargeGzipped = 0, 0 // the limit may have been raised
		}
		if !t.usable() && info.Err == nil && info.Allows(kadm.OpWrite) {
			t.missingSince = time.Time{}
		}
		info.Name = t.Name
		t.Info, t.known, t.learntAt, t.stale = info, true, c.now, t.askedEarly
	}
}

func (t *target) usable() bool {
	return t.known && t.Err == nil && len(t.InSync) > 0 && t.Allows(kadm.OpWrite)
}

// Writable says whether a journal's partition can take records: Go, Later if that is not yet known, or Missing.
func (c *Catalog) Writable(name string, partition int32) shard.Verdict {
	t := c.use(name)
	if t.stale || !t.open(partition, c.now) {
		c.recheck(t)
	}
	switch {
	case !t.known:
		return shard.Later
	case t.open(partition, c.now):
		return shard.Go
	}
	return shard.Missing
}

// judge leaves the reason for any other verdict than Go in t.cause.
func (c *Catalog) judge(t *target) shard.Verdict {
	verdict, format := shard.Missing, ""
	switch {
	case !t.known || t.stale:
		verdict, format = shard.Later, "no broker has told about topic %q"
	case t.Absent():
		format = "topic %q does not exist"
	case !t.Allows(kadm.OpWrite) || c.now.Before(t.deniedUntil):
		format = "Kafka's ACLs do not let Tarry write to topic %q"
	case !t.usable():
		verdict, format = shard.Later, "topic %q is not ready: "+strings.ReplaceAll(fmt.Sprint(t.Err), "%", "%%")
	case c.now.Before(t.rest.until):
		format = "topic %q keeps refusing messages"
	default:
		if !t.partial {
			t.blocked = trouble.Outage{}
		}
		// Refusals that stopped long ago are no part of a later wait, though nothing has been committed since.
		if !t.missingSince.IsZero() && c.now.Sub(t.rest.until) > maxStall && c.now.Sub(t.deniedUntil) > maxStall {
			t.missingSince = time.Time{}
		}
		return shard.Go
	}
	if c.turnAway(t, format, false); verdict == shard.Missing && t.missingSince.IsZero() {
		t.missingSince = c.now
	}
	// An old answer must make no dead letter: the topic may have been mended since.
	if verdict == shard.Missing && c.now.Sub(t.learntAt) > staleAfter {
		return shard.Later
	}
	return verdict
}

func (c *Catalog) judgePartition(t *target, partition int32) shard.Verdict {
	if t.open(partition, c.now) {
		return shard.Go
	}
	c.turnAway(t, "a partition of topic %q is not taking records", true)
	return shard.Later
}

func (c *Catalog) turnAway(t *target, format string, partial bool) {
	if t.blocked.Fail(c.now); format != t.causeFormat {
		t.causeFormat, t.cause = format, fmt.Sprintf(format, t.Name)
	}
	t.partial = partial
	c.recheck(t)
}

// Blocked says, for each topic that messages have been waiting for, why.
func (c *Catalog) Blocked() (causes []string) {
	for _, t := range c.targets {
		if t.blocked.Lasting(c.now) && c.now.Sub(t.blocked.Last) < wantedFor {
			causes = append(causes, t.cause)
		}
	}
	slices.Sort(causes)
	return causes
}
