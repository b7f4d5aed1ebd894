package targets

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// A queue is measured at measureEvery, or when a message waits at hurryEvery, until nothing has been offered
	// to it for idleAfter.
	measureEvery = 500 * time.Millisecond
	hurryEvery   = 10 * time.Millisecond
	idleAfter    = 2 * time.Second

	// How old a reading may be. A refusal cannot be undone, so it needs the newer.
	admitAge  = 2 * time.Second
	refuseAge = 100 * time.Millisecond

	// forgetWritesAfter keeps the offsets of a topic that was since recreated from counting for ever.
	forgetWritesAfter = time.Minute
)

// A Partition is one of a queue's.
type Partition struct {
	Topic  string
	Number int32
}

// A Reading bounds how many committed messages a group had left to read.
type Reading struct {
	AtLeast, AtMost int64
	Ends            map[Partition]int64 // it says nothing of offsets from these on
	Unfinished      bool                // there is more to count
}

// A Measurement asks for a Reading.
type Measurement struct {
	Queue *router.Queue
	// Extra is how many messages may come on top of what it finds.
	Extra int64
	// Meter is kept from one measurement of the queue to the next, for whoever makes them.
	Meter any

	of      *length
	askedAt time.Time
}

// Lengths enforces max_length for all of an instance's engines.
type Lengths struct {
	mu     sync.Mutex
	queues map[string]*length
}

// A length is what is known of one queue's.
type length struct {
	queue *router.Queue
	meter any

	reading          Reading
	askedAt, readAt  time.Time // of the reading
	answeredAt       time.Time // when the last measurement ended, well or not
	doubtedAt        time.Time // readings from before this may lack a step
	offeredAt        time.Time
	measuring, hurry bool
	failed           bool

	writes   []write // that the reading does not include
	written  int64   // their sum
	admitted int64   // by steps that have not ended
}

// A write is one committed step's records on one partition. A reading may not include them even if it is
// taken later: Kafka answers a commit before it shows the records.
type write struct {
	Partition
	end, count int64
	at         time.Time
}

// NewLengths wants no measurement until a message is offered.
func NewLengths() *Lengths { return &Lengths{queues: map[string]*length{}} }

func (ls *Lengths) of(q *router.Queue) *length {
	l := ls.queues[q.Name]
	if l == nil || l.queue != q && (*q.MaxLength != *l.queue.MaxLength || q.Group != l.queue.Group || !slices.Equal(q.Topics(), l.queue.Topics())) {
		l = new(length)
		ls.queues[q.Name] = l
	}
	l.queue = q
	return l
}

// Measurements returns those that are due, each of which Measured must be told of, and whether more soon may be.
func (ls *Lengths) Measurements(now time.Time) (due []*Measurement, active bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for name, l := range ls.queues {
		if idle := now.Sub(l.offeredAt); idle > idleAfter {
			if idle > forgetAfter && l.admitted == 0 {
				delete(ls.queues, name)
			}
			continue
		}
		since := now.Sub(l.answeredAt).Abs()
		if active = true; !l.measuring && (since >= measureEvery || !l.failed && (l.reading.Unfinished || l.hurry && since >= hurryEvery)) {
			l.measuring, l.hurry = true, false
			due = append(due, &Measurement{Queue: l.queue, Extra: l.written + l.admitted + 1, Meter: l.meter, of: l, askedAt: now})
		}
	}
	slices.SortFunc(due, func(a, b *Measurement) int { return strings.Compare(a.Queue.Name, b.Queue.Name) })
	return due, active
}

// Measuring reports whether a measurement is under way, or a message waits for one.
func (ls *Lengths) Measuring(now time.Time) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.queues {
		if l.measuring || l.hurry && now.Sub(l.offeredAt) <= idleAfter {
			return true
		}
	}
	return false
}

// Measured takes a reading, or nil if there is none.
func (ls *Lengths) Measured(now time.Time, m *Measurement, r *Reading) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := m.of
	if l.meter, l.measuring, l.answeredAt, l.failed = m.Meter, false, now, r == nil; r != nil {
		l.reading, l.askedAt, l.readAt = *r, m.askedAt, now
		l.sumWrites()
	}
}

func (l *length) sumWrites() {
	l.written = 0
	kept := l.writes[:0]
	for _, w := range l.writes {
		w.count = min(w.count, w.end-l.reading.Ends[w.Partition])
		if w.count > 0 && l.askedAt.Sub(w.at) < forgetWritesAfter {
			kept, l.written = append(kept, w), l.written+w.count
		}
	}
	l.writes = kept
}

// Admissions are one step's. They implement shard.Backlogs.
type Admissions struct {
	lengths *Lengths
	now     time.Time
	counts  map[*length]int64
}

// Begin starts a step, or a look at what one would do.
func (ls *Lengths) Begin(now time.Time) *Admissions { return &Admissions{lengths: ls, now: now} }

// judge returns its verdict, and the latest due time for which that holds. It counts other steps' messages against
// admitting, as they may commit, but not towards refusing: they may abort, or be in the reading already.
func (a *Admissions) judge(l *length) (verdict shard.Verdict, untilMs int64) {
	if *l.queue.MaxLength == 0 {
		return shard.Never, math.MaxInt64
	}
	room, age := *l.queue.MaxLength-l.written, a.now.Sub(l.readAt).Abs()
	verdict, untilMs = shard.Later, math.MinInt64
	switch l.offeredAt = a.now; {
	case l.reading.Ends == nil || l.askedAt.Before(l.doubtedAt):
	case l.reading.AtMost+l.admitted < room && age <= admitAge:
		return shard.Go, math.MaxInt64
	case l.reading.AtLeast+a.counts[l] >= room && age <= refuseAge:
		// However slow the answer was, it is of when it was asked for.
		verdict, untilMs = shard.Never, l.askedAt.Add(refuseAge).UnixMilli()
	}
	l.hurry = l.hurry || untilMs < a.now.UnixMilli()
	return verdict, untilMs
}

// KnownUntilMs implements shard.Backlogs.
func (a *Admissions) KnownUntilMs(q *router.Queue) int64 {
	a.lengths.mu.Lock()
	defer a.lengths.mu.Unlock()
	_, untilMs := a.judge(a.lengths.of(q))
	return untilMs
}

// Admit implements shard.Backlogs.
func (a *Admissions) Admit(q *router.Queue, dueMs int64) shard.Verdict {
	a.lengths.mu.Lock()
	defer a.lengths.mu.Unlock()
	l := a.lengths.of(q)
	verdict, untilMs := a.judge(l)
	if dueMs > untilMs {
		return shard.Later
	}
	if verdict == shard.Go {
		if a.counts == nil {
			a.counts = map[*length]int64{}
		}
		a.counts[l]++
		l.admitted++
	}
	return verdict
}

// Committed takes the step's records, with the offsets that Kafka gave them.
func (a *Admissions) Committed(now time.Time, outputs [][]*kgo.Record) {
	if a.counts == nil {
		return
	}
	written := map[Partition]write{}
	for _, r := range slices.Concat(outputs...) {
		at := Partition{r.Topic, r.Partition}
		written[at] = write{Partition: at, end: max(written[at].end, r.Offset+1), count: written[at].count + 1, at: now}
	}
	a.end(func(l *length) {
		topics := l.queue.Topics()
		for at, w := range written {
			if slices.Contains(topics, at.Topic) {
				l.writes = append(l.writes, w)
			}
		}
		l.sumWrites()
	})
}

// Failed ends a step that did not commit, or may have.
func (a *Admissions) Failed(now time.Time) { a.end(func(l *length) { l.doubtedAt = now }) }

func (a *Admissions) end(note func(*length)) {
	a.lengths.mu.Lock()
	defer a.lengths.mu.Unlock()
	for l, count := range a.counts {
		l.admitted -= count
		note(l)
	}
}
