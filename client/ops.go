package client

import (
	"errors"
	"hash/crc32"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

const (
	maxErrorBytes = 1 << 10
	// maxKeyBytes bounds the key of an operation that leaves its message out, so that any inbox takes it.
	maxKeyBytes = 1 << 10
)

// Reject marks an error as one that no retry will cure: the message becomes a dead letter.
func Reject(err error) error { return &verdict{cause: err, reject: true} }

// RetryAfter marks an error with the wait before the next attempt, in place of the queue's backoff.
func RetryAfter(err error, delay time.Duration) error { return &verdict{cause: err, delay: delay} }

type verdict struct {
	cause  error
	reject bool
	delay  time.Duration
}

func (v *verdict) Unwrap() error { return v.cause }

func (v *verdict) Error() string {
	if v.cause == nil {
		return "no reason given"
	}
	return v.cause.Error()
}

// An op is one thing to tell Tarry about a message.
type op struct {
	name     string
	reason   string
	delay    time.Duration
	hasDelay bool
}

var (
	ack     = &op{name: header.OpAck}
	expired = &op{name: header.OpNack} // with no reason, which would hide the last attempt's
	// cannotLease ends a message that may not be handled without a lease, and is too large for one.
	cannotLease = &op{name: header.OpNack, reason: "it could not be leased, and may or may not have been handled"}
	// giveBack is an operation only at a gate. Elsewhere the consumer itself writes the message to its queue again.
	giveBack = &op{name: header.OpRequeue}
)

func lease(length time.Duration) *op {
	return &op{name: header.OpLease, delay: length, hasDelay: length > 0}
}

func failure(err error) *op {
	o := &op{name: header.OpNack}
	if err != nil {
		reason := strings.ToValidUTF8(err.Error(), "?")
		o.reason = strings.ToValidUTF8(reason[:min(len(reason), maxErrorBytes)], "")
	}
	if v, ok := errors.AsType[*verdict](err); ok && v.reject {
		o.name = header.OpReject
	} else if ok {
		o.delay, o.hasDelay = v.delay, true
	}
	return o
}

// onto completes a record that has the message's own headers, or none.
func (o *op) onto(r *kgo.Record, queue, receipt string) *kgo.Record {
	add(r, header.Op, []byte(o.name))
	add(r, header.Queue, []byte(queue))
	if receipt != "" {
		add(r, header.Receipt, []byte(receipt))
	}
	if o.reason != "" {
		add(r, header.Error, []byte(o.reason))
	}
	if o.hasDelay {
		add(r, header.Delay, millis(o.delay))
	}
	return r
}

func add(r *kgo.Record, name string, value []byte) {
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: value})
}

// omitted stands for a message that Tarry already has.
func omitted(inbox string, key []byte) *kgo.Record {
	r := &kgo.Record{Topic: inbox, Key: key[:min(len(key), maxKeyBytes)], Headers: make([]kgo.RecordHeader, 0, 6)}
	add(r, header.Record, []byte(header.RecordOmitted))
	return r
}

// carry copies a message for Tarry. One that was produced straight to the queue's topic may have headers
// that would make the copy invalid, and lack those that a retry depends on.
func carry(m *Message, topic string, q *router.Queue) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: m.original.Key, Value: m.original.Value, Headers: make([]kgo.RecordHeader, 0, len(m.original.Headers)+8)}
	priority, keepPriority := priorityOf(m, q)
	_, hasExpiry := whole(&m.original, header.Expires)
	attempt, _ := whole(&m.original, header.Attempt)
	hasOrigin := len(text(&m.original, header.Origin)) > 0
	for _, h := range m.original.Headers {
		keep := header.Travels(h.Key) || header.Added(h.Key)
		switch {
		case header.Is(h.Key, header.Queue), header.Is(h.Key, header.Gate):
			keep = false
		case header.Is(h.Key, header.Priority):
			keep = keepPriority
		case header.Is(h.Key, header.Expires):
			keep = hasExpiry
		case header.Is(h.Key, header.Attempt):
			keep = attempt > 0
		case header.Is(h.Key, header.Origin):
			keep = hasOrigin
		}
		if keep {
			r.Headers = append(r.Headers, h)
		}
	}
	if !keepPriority && priority > 0 {
		add(r, header.Priority, number(int64(priority)))
	}
	if !hasExpiry && m.expiresMs != never {
		add(r, header.Expires, number(m.expiresMs))
	}
	if !hasOrigin {
		add(r, header.Origin, []byte(place(&m.original)))
	}
	return r
}

// priorityOf gives a priority that leads back to the message's lane, and whether it is the record's own.
func priorityOf(m *Message, q *router.Queue) (priority uint8, own bool) {
	n, ok := whole(&m.original, header.Priority)
	if ok && n <= 255 {
		priority, own = uint8(n), true
	}
	if lane := m.from.lane.index; len(q.Lanes) > 0 && q.LaneOf(priority) != lane {
		return uint8(q.Lanes[lane].MinPriority), false
	}
	return priority, own
}

// producing lists the options that operations rely on.
func producing(inbox string) []kgo.Opt {
	return []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(topic string) func(*kgo.Record, int) int {
			if topic == inbox {
				return partitionOf
			}
			return func(r *kgo.Record, partitions int) int { return int(r.Partition) % partitions }
		})),
	}
}

// partitionOf is the receipt's home for as long as the inbox has the partitions that it began with, which saves Tarry
// moving the record there. Any other partition would work too.
func partitionOf(r *kgo.Record, partitions int) int {
	name := text(r, header.Receipt)
	if receipt, ok := header.ParseGateReceipt(string(name)); ok {
		return int(receipt.Home) % partitions
	} else if len(name) == 0 {
		name = text(r, header.Origin)
	}
	return int(crc32.ChecksumIEEE(name) % uint32(partitions))
}

// checkOptions closes a client that has one of the options that no later option can undo.
func checkOptions(cl *kgo.Client) error {
	id, _ := cl.OptValue(kgo.TransactionalID).(string)
	if id != "" || cl.OptValue(kgo.ConsumeRegex) == true ||
		cl.OptValue(kgo.ManualFlushing) == true || cl.OptValue(kgo.DefaultProduceTopicAlways) == true {
		cl.CloseAllowingRebalance()
		return errors.New("leave out TransactionalID, ConsumeRegex, ManualFlushing and DefaultProduceTopicAlways")
	}
	return nil
}
