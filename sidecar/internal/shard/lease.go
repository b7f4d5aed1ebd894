package shard

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/wheel"
)

// A receipt names one delivery's fate, which only moves forward:
//
//	leased ──nack or timeout──► a retry that waits ──released──► settled
//	   └────────ack or reject────────┴──────────────────────────────┘
//
// Settled is a note that holds no message. It is there so that a late nack or extension is known to be
// late, and does not pass for the first.
const minSettledMs = 3_600_000

func leaseName(d *header.Delivery) string { return leasePrefix + d.Queue + " " + d.Receipt }

// settled is the note that takes a message's place under its receipt.
func settled(name string, m *message, q *router.Queue, nowMs int64) wheel.Message {
	keepMs := int64(minSettledMs)
	if q != nil {
		keepMs = max(keepMs, 2*q.AckTimeout.Milliseconds())
	}
	return wheel.Message{Name: name, Note: true, DueMs: nowMs + keepMs, Payload: m.fingerprint()}
}

// fingerprint tells a message from another with the same receipt, as when a topic is created again.
func (m *message) fingerprint() []byte {
	return binary.BigEndian.AppendUint64(nil, xxhash.Sum64String(m.origin)^xxhash.Sum64(m.value))
}

// acknowledge acts on a consumer's nack, reject, lease or ack.
func (s *Shard) acknowledge(in *input, topology *router.Topology) error {
	d := in.req.Delivery
	q := topology.Queue(d.Queue)
	if why := s.forbids(header.Queue, d.Queue); why != "" && d.Queue != s.source.Target {
		s.refuse(in.record, dlq.Death{Reason: dlq.Forbidden, Error: withLastError(why, consumersPart(d.Error)), Queue: d.Queue}, in.nowMs)
		return nil
	}
	if q == nil || q.Hold {
		why := fmt.Sprintf("there is no queue %q with consumers; declare it", d.Queue)
		s.refuse(in.record, dlq.Death{Reason: dlq.Unroutable, Error: withLastError(why, consumersPart(d.Error)), Queue: d.Queue}, in.nowMs)
		return nil
	}

	m := in.message(nil)
	m.target, m.attempt, m.expiresMs, m.origin = q.Name, d.Attempt, d.ExpiresMs, cmp.Or(d.Origin, d.Receipt)
	m.replyTo, m.hasTTL, m.cron, m.window = "", false, "", ""
	for _, h := range in.record.Headers {
		if header.OfDeath(h.Key) && !header.Is(h.Key, header.Error) {
			m.headers = append(m.headers, h) // for the count of its deaths, and to see a cycle of expiries
		}
	}
	if m.routingKey == nil {
		m.routingKey = m.key
	}
	if d.Receipt == "" {
		s.stage(&m, in.settle(&m, q))
		return nil
	}

	name := leaseName(d)
	held, found, err := s.wheel.Get(name)
	switch {
	case err != nil:
		return err
	case found && !held.Note:
		var kept message
		if err := kept.decode(held.Payload); err != nil {
			return err
		}
		if in.carriesOtherThan(&kept) {
			s.stage(&kept, held.DueMs) // it gives up the receipt, and is still retried
			break
		}
		m = kept
		if in.req.Op == header.OpAck {
			return s.wheel.Put(settled(name, &m, q, in.nowMs))
		}
		if m.stage != leased && (in.req.Op != header.OpReject || m.stage == rejected) {
			return nil
		}
	case found && (d.Omitted || in.req.Op == header.OpAck || slices.Equal(held.Payload, m.fingerprint())):
		return nil
	case !found && in.req.Op == header.OpAck:
		s.passToAll(in)
		return nil
	case !found && (in.req.Op != header.OpLease || d.Omitted) && s.passOn(in):
		return nil
	case d.Omitted:
		return nil
	}
	return s.put(name, &m, in.settle(&m, q))
}

// carriesOtherThan reports whether a receipt has come round again for another message, as after an import from
// another cluster. A consumer may change the value that it nacks, but not one that it leases.
func (in *input) carriesOtherThan(kept *message) bool {
	d, op := in.req.Delivery, in.req.Op
	if d.Omitted || op == header.OpAck {
		return false
	}
	return d.Origin != "" && d.Origin != kept.origin && kept.origin != d.Receipt ||
		op == header.OpLease && len(in.record.Value) > 0 && !slices.Equal(in.record.Value, kept.value)
}

// settle puts m in the state that the operation asks for, and returns when that is next to be looked at.
func (in *input) settle(m *message, q *router.Queue) int64 {
	m.dueMs, m.why = in.sentMs, cmp.Or(dlq.Clip(in.req.Delivery.Error), m.why)
	switch in.req.Op {
	case header.OpLease:
		m.stage, m.dueMs = leased, in.sentMs+q.AckTimeout.Milliseconds()
		if in.req.Timed {
			m.dueMs = in.req.DueMs
		}
		return m.dueMs
	case header.OpNack:
		if m.stage = nacked; in.req.Timed {
			m.retryMs = max(in.req.DueMs, m.dueMs)
		}
	default:
		m.stage = rejected
	}
	return min(m.dueMs, in.nowMs)
}

// fail deals with a message that was nacked, rejected, or leased and never heard of again.
func (r *releaser) fail(m *message, q *router.Queue) {
	stage, failedMs := m.stage, m.dueMs
	why := cmp.Or(m.lastError(), noReason)
	if stage == leased {
		why = dlq.Clip(withLastError(timedOut, m.lastError()))
	}
	// The jitter comes from the message, so that a step that is planned again comes out the same.
	random := float64(xxhash.Sum64String(fmt.Sprint(m.origin, m.offset, m.attempt))) / math.MaxUint64
	wait, again := q.Retry.After(m.attempt, random)

	m.stage, m.why, m.dueMs = inQueue, "", r.step.NowMs
	m.headers = append(without(m.headers, header.Error), kgo.RecordHeader{Key: header.Error, Value: []byte(why)})
	switch {
	case stage == rejected:
		r.die(*m, q, dlq.Rejected, why)
	case m.expiresMs != 0 && r.step.NowMs >= m.expiresMs:
		r.die(*m, q, dlq.Expired, fmt.Sprintf("its TTL ran out in queue %q", q.Name))
	case !again:
		r.die(*m, q, dlq.Attempts, why)
	default:
		m.dueMs = cmp.Or(m.retryMs, failedMs+wait.Milliseconds())
		m.attempt, m.again, m.retryMs = m.attempt+1, true, 0
		atMs := m.dueMs
		if m.expiresMs != 0 {
			atMs = min(atMs, m.expiresMs+1)
		}
		r.park(m, atMs, m.priority)
	}
}

// leaveNote follows the release of a named message, unless that was parked again under its name.
func (r *releaser) leaveNote(name string, m *message, queue string) {
	if strings.HasPrefix(name, leasePrefix) && !r.keptName {
		r.deferred = append(r.deferred, settled(name, m, r.step.Router.Queue(queue), r.step.NowMs))
	}
}
