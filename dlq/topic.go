package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/router"
)

// ErrNotFound means that a topic does not exist, or has no dead letter at a position.
var ErrNotFound = errors.New("not found")

// A Topic is a dead-letter topic. Each call connects to Kafka for as long as it lasts, so there is nothing
// to close, and calls may run at once. The deployment must have started once, to create its topics.
type Topic struct {
	// Kafka says how to connect: brokers, TLS and SASL. Of consuming and producing it may give only a
	// kgo.ProducerBatchCompression, without which replayed letters are not compressed.
	Kafka []kgo.Opt
	// Deployment is the deployment's name; "tarry" if empty.
	Deployment string
	// Queue, if set, leaves out the letters that did not die in that queue.
	Queue string
	// Name is the topic's. If empty it is <Queue>.dlq, or with no queue <Deployment>.dlq.
	Name string
	// Forwarded says that the topic is a queue's, which gets the letters as messages. Its own retries of them are left out.
	Forwarded bool

	// DelayLevels and Source tell Replay what a record that was refused on arrival had asked for.
	// DelayLevels is RocketMQ's table if nil. Source, which may be nil, gives a source topic's settings.
	DelayLevels []time.Duration
	Source      func(topic string) Defaults

	// QueueOf returns the queue, if any, for which a share group reads a topic. If it is nil, that is Queue where both have its name.
	QueueOf func(group, topic string) *router.Queue
	// MayRead says from which topics the originals of other share groups' letters may be fetched. If it is nil, that is
	// those that do not start with "<Deployment>.". Kafka's own are never read.
	MayRead func(topic string) bool

	pinned []kafka.Span
}

// Defaults are what a source gives the records that say nothing themselves.
type Defaults struct {
	Delay            time.Duration
	Target, Exchange string
	// Allow lists where else its records may go. Nil allows everything, but only if it has no Target or Exchange.
	Allow []string
}

func (t Topic) deployment() string { return cmp.Or(t.Deployment, "tarry") }

func (t Topic) name() string { return cmp.Or(t.Name, cmp.Or(t.Queue, t.deployment())+".dlq") }

// own reports whether the topic is one that Tarry made, and so one from which it may delete.
func (t Topic) own() bool {
	return t.name() == t.deployment()+".dlq" || t.Queue != "" && !t.Forwarded && t.name() == t.Queue+".dlq"
}

func (t Topic) holds(l *Letter) bool {
	return (t.Queue == "" || l.Queue == t.Queue) && (!t.Forwarded || !l.retried())
}

// A Query asks for one page of letters, which come by partition and then by offset.
type Query struct {
	Filter
	// All includes the letters that were replayed or purged, as far as Kafka still has them.
	All bool
	// From is where to start: the previous page's Next.
	From Position
	// Limit is 100 if 0. A page of large letters ends sooner.
	Limit int
}

// A Page is the answer to a Query.
type Page struct {
	Letters []Letter
	// Next is nil on the last page.
	Next *Position
}

const maxPageBytes = 4 << 20

// List returns a page of letters.
func (t Topic) List(ctx context.Context, q Query) (page Page, err error) {
	v, err := t.look(ctx)
	if err != nil {
		return Page{}, err
	}
	bytes := 0
	err = v.letters(ctx, q, true, func(l *Letter) error {
		if len(page.Letters) >= cmp.Or(max(q.Limit, 0), 100) || bytes >= maxPageBytes {
			page.Next = &Position{l.Partition, l.Offset}
			return errEnough
		}
		page.Letters, bytes = append(page.Letters, l.detached()), bytes+size(l.Key, l.Value, l.Headers)
		return nil
	})
	return page, err
}

// Count returns how many letters a query selects on all of its pages, by reason. Reasons that Tarry never
// gives are counted together as "other".
func (t Topic) Count(ctx context.Context, q Query) (map[Reason]int, error) {
	v, err := t.look(ctx)
	if err != nil {
		return nil, err
	}
	counts := map[Reason]int{}
	return counts, v.letters(ctx, q, false, func(l *Letter) error {
		countReason(counts, l.Reason)
		return nil
	})
}

// countReason stays small whatever a producer puts in tarry-death-reason.
func countReason(counts map[Reason]int, reason Reason) {
	if counts[reason] == 0 && !slices.Contains(Reasons(), reason) {
		reason = "other"
	}
	counts[reason]++
}

// Get returns the letter at a position, in whatever state.
func (t Topic) Get(ctx context.Context, at Position) (Letter, error) {
	v, err := t.look(ctx)
	if err != nil {
		return Letter{}, err
	}
	v.spans = slices.DeleteFunc(v.spans, func(s kafka.Span) bool { return s.Partition != at.Partition })
	for i := range v.spans {
		v.spans[i].End = min(v.spans[i].End, at.Offset+1)
	}
	var found *Letter
	err = v.letters(ctx, Query{From: at, All: true}, true, func(l *Letter) error {
		found = new(l.detached())
		return nil
	})
	switch {
	case err != nil:
		return Letter{}, err
	case found == nil:
		return Letter{}, fmt.Errorf("dead letter %s of topic %s: %w", at, t.name(), ErrNotFound)
	}
	return *found, nil
}
