package dlq

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

// The broker's letter for a share group names its original: the record that the group gave up on. If the group says so, it
// also has that record's key and value. Kafka 4.4 never copies the headers, so such a letter needs its original too.

var shareDialect = dialect{
	format: Share, prefix: "__dlq.errors.",
	topic: "topic", partition: "partition", offset: "offset", message: "message",
}

const (
	deliveryCountExceeded = "Offset delivery count exceeded"
	// clockSkew is how much later than its letter an original may be stamped. A letter does not have its topic's id, so
	// only the time tells of a topic that was deleted and created again.
	clockSkew = 250 * time.Millisecond
)

// A Part is what a letter can lack of its message.
type Part string

// The parts that can be missing.
const (
	HeadersPart Part = "headers" // the broker copied the key and the value
	RecordPart  Part = "record"  // there is no key, value or header
)

// An Original is the record that a share group gave up on.
type Original struct {
	Topic string
	Position
}

func (o Original) String() string { return o.Topic + "/" + o.Position.String() }

// A lostError says why an original is not to be had, now or later.
type lostError string

func (e lostError) Error() string { return string(e) }

func lost(format string, args ...any) error { return lostError(fmt.Sprintf(format, args...)) }

func isLost(err error) bool { return errors.As(err, new(lostError)) }

// errAborted is for a record that a group read uncommitted. It was never a message, whatever the broker copied of it.
var errAborted = lostError("its transaction was aborted")

// diedInShareGroup goes by the last headers that tell of a death: those before them came with the message.
func diedInShareGroup(hs []kgo.RecordHeader) bool {
	for _, h := range slices.Backward(hs) {
		if Share.describes(h.Key) {
			return true
		}
		if header.Is(h.Key, header.DeathReason) || Spring.describes(h.Key) || Connect.describes(h.Key) {
			break
		}
	}
	return false
}

// readShare fills in what the broker's letter says by itself.
func (t Topic) readShare(l *Letter) {
	d := &shareDialect
	message := d.text(l.Headers, d.message)
	l.Format, l.ShareGroup = Share, d.text(l.Headers, "group")
	l.Death = Death{Reason: Rejected, Error: Clip(strings.TrimSuffix("share group "+l.ShareGroup+": "+message, ": ")), Count: 1}
	if strings.HasPrefix(message, deliveryCountExceeded) {
		l.Reason = Attempts
	}

	topic := d.text(l.Headers, d.topic)
	partition, hasPartition := d.number(l.Headers, d.partition, 0)
	offset, hasOffset := d.number(l.Headers, d.offset, 0)
	if header.CheckTopic(topic) == nil {
		if l.queue = t.queueOf(l.ShareGroup, topic); l.queue != nil {
			l.Queue = l.queue.Name
		} else {
			l.Target = topic
		}
		if hasPartition && hasOffset && partition <= math.MaxInt32 {
			l.Original = Original{topic, Position{int32(partition), offset}}
			l.Origin = l.Original.String()
		}
	}
	// Brokers after 4.4 copy the headers as well.
	l.partial = !l.copied() || !slices.ContainsFunc(l.Headers, func(h kgo.RecordHeader) bool { return !Share.describes(h.Key) })
	l.readCarried()
}

func (t Topic) queueOf(group, topic string) *router.Queue {
	if t.QueueOf != nil {
		return t.QueueOf(group, topic)
	} else if group == t.Queue && topic == t.Queue {
		return &router.Queue{Name: t.Queue}
	}
	return nil
}

// copied is false too for a record with neither key nor value, which looks the same as one that was not copied.
func (l *Letter) copied() bool { return l.Key != nil || l.Value != nil }

// readCarried takes over what the message's own headers say of its past.
func (l *Letter) readCarried() {
	l.Origin = cmp.Or(l.text(header.Origin), l.Origin)
	if deaths, err := strconv.ParseUint(l.text(header.DeathCount), 10, 30); err == nil {
		l.Count = int(deaths) + 1
	}
}

// complete gives a partial letter its original, or else the cause for which it has none.
func (l *Letter) complete(original *kgo.Record, cause error) {
	switch {
	case cause != nil:
	case l.copied() && (!sameBytes(l.Key, original.Key) || !sameBytes(l.Value, original.Value)):
		cause = lost("another record is there, so the topic was created again")
	case !l.copied() && original.Timestamp.After(l.Time.Add(clockSkew)):
		cause = lost("the record there is newer than the letter, so the topic was created again, or its producer's clock was ahead")
	}
	if l.partial = false; cause == nil {
		brokers := slices.DeleteFunc(l.Headers, func(h kgo.RecordHeader) bool { return !Share.describes(h.Key) })
		l.Key, l.Value, l.Headers = original.Key, original.Value, slices.Concat(original.Headers, brokers)
		*l = l.detached()
		l.readCarried()
		return
	}
	if l.Missing, l.WhyMissing = RecordPart, cause; l.copied() {
		l.Missing = HeadersPart
	}
	if l.Original.Topic != "" {
		l.WhyMissing = fmt.Errorf("its original, %s, cannot be read: %w", l.Original, cause)
	}
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// checkShare says why replaying a broker's letter would send something other than its message, or that twice.
func (l *Letter) checkShare(o *ReplayOptions) error {
	if l.Missing == RecordPart || l.Missing == HeadersPart && (!isLost(l.WhyMissing) || errors.Is(l.WhyMissing, errAborted)) {
		return l.WhyMissing
	}
	// To a gate, a delivery that got no answer is one failed attempt.
	receipt, gated := header.ParseGateReceipt(l.text(header.Gate))
	gated = gated && receipt.OfTopic(cmp.Or(l.Original.Topic, l.Target))
	if l.queue == nil {
		if gated && o.To+o.ToQueue == "" {
			return errors.New("it came through a queue's gate, and that queue would get it twice; give it a target")
		}
		return nil
	}
	if gated || l.Missing != "" && l.queue.Gated() {
		return fmt.Errorf("the gate of queue %s kept the message, and itself retries it or makes a dead letter of it; purge this one", l.Queue)
	}
	if other := l.text(header.Queue); other != "" && !slices.Contains(l.queue.Names(), other) && o.To+o.ToQueue == "" {
		return fmt.Errorf("it was for queue %.64q, which shares the topic; purge it, or give it a target", other)
	}
	return nil
}

// Originals visits the records that are needed by the broker's letters which are neither replayed nor purged.
func (t Topic) Originals(ctx context.Context, visit func(Original)) error {
	v, err := t.look(ctx)
	if err != nil {
		return err
	}
	return v.records(ctx, Position{}, func(r *kgo.Record) error {
		if l, ok := v.letter(r); ok && l.partial && l.State == Dead && l.Original.Topic != "" {
			visit(l.Original)
		}
		return nil
	})
}
