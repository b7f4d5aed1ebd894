package shard

import (
	"encoding/binary"
	"fmt"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/wheel"
)

// Each kind of name in the wheel has its own first letter.
const (
	leasePrefix    = "L"
	idPrefix       = "I"
	schedulePrefix = "S"
	dedupePrefix   = "D"
	answerPrefix   = "A"
	batchPrefix    = "B"
	// An occurrence that has to wait is named by its time and its series' name.
	occurrencePrefix = "O"
)

// answerKeptMs is how long a partition remembers what it did for an operation that asked for a reply. The
// question follows within moments, unless a partition on its way is down.
const answerKeptMs = 24 * 3_600_000

// control acts on a cancel, reschedule or fire.
//
// One that finds nothing is sent to all the other partitions at once, so that it acts soon wherever the
// message is. Those copies do not reply, as there would be no telling when all had said no. Instead a
// question goes round after them, and brings back the one answer.
func (s *Shard) control(in *input) error {
	if replyTo := text(in.req.ReplyTo); replyTo != "" && in.passage == nil {
		if why := s.forbids(header.ReplyTo, replyTo); why != "" {
			s.refuse(in.record, dlq.Death{Reason: dlq.Forbidden, Error: why}, in.nowMs)
			return nil
		}
	}
	if in.passage != nil && !in.passage.toAll {
		return s.answer(in)
	}
	result, err := s.act(in)
	switch {
	case err != nil:
		return err
	case in.passage != nil:
		if result == header.ResultNotFound || in.req.ReplyTo == nil {
			return nil
		}
		return s.wheel.Put(wheel.Message{Name: in.passage.answerName(), Note: true, DueMs: in.nowMs + answerKeptMs, Payload: []byte(result)})
	case result == header.ResultNotFound && !in.local:
		if s.passToAll(in); in.req.ReplyTo == nil || s.passOn(in) {
			return nil
		}
	}
	s.reply(in, result, in.nowMs)
	return nil
}

func (p *passage) answerName() string { return fmt.Sprint(answerPrefix, p.partition, "/", p.offset) }

func (s *Shard) answer(in *input) error {
	note, found, err := s.wheel.Get(in.passage.answerName())
	switch {
	case found:
		s.reply(in, string(note.Payload), in.nowMs)
		return s.wheel.Remove(note.Name)
	case err == nil && !s.passOn(in):
		s.reply(in, header.ResultNotFound, in.nowMs)
	}
	return err
}

// named returns the pending message of that name, and the time for which it is parked.
func (s *Shard) named(name string) (m message, atMs int64, found bool, err error) {
	held, found, err := s.wheel.Get(name)
	if found {
		err = m.decode(held.Payload)
	}
	if !m.hasDueMs {
		m.dueMs = held.DueMs
	}
	return m, held.DueMs, found, err
}

func (s *Shard) act(in *input) (result string, err error) {
	name := idPrefix + string(in.req.ID)
	m, atMs, found, err := s.named(name)
	// From another partition it cannot be told by offset which came first, and in doubt the message stays.
	if err != nil || !found || in.passage != nil && m.stampMs >= in.passage.stampMs {
		return header.ResultNotFound, err
	}
	if in.req.Op == header.OpCancel {
		s.dropped[DroppedCancelled]++
		return header.ResultCancelled, s.wheel.Remove(name)
	}

	result, dueMs, stampMs := header.ResultRescheduled, in.req.DueMs, in.stampMs()
	if in.req.Op == header.OpFire {
		result, dueMs = header.ResultFired, min(in.sentMs, in.nowMs, atMs)
	}
	if in.passage != nil {
		stampMs = in.passage.stampMs
	}
	switch {
	case in.req.Op == header.OpFire && m.cron != "": // an extra one; the series stays as it is
		m.cron, m.window, m.sentMs, m.dueMs = "", "", 0, dueMs
		m.markOccurrence()
		s.stage(&m, dueMs)
		return result, nil
	case in.passage != nil && stampMs < m.movedMs: // a later one came by a shorter way
		return result, nil
	case in.req.Op == header.OpFire:
		m.window = ""
	case len(in.req.Cron) > 0 && m.stage <= inQueue:
		m.startSeries(&in.req)
	}
	inHold := m.stage == inQueue && m.expiresMs == atMs
	if m.retime(dueMs); inHold {
		m.expiresMs = dueMs
	}
	m.sentMs, m.movedMs, m.waitingSinceMs = in.sentMs, stampMs, 0
	return result, s.put(name, &m, dueMs)
}

// retime moves the due time, and with it a TTL that has already been counted from there.
func (m *message) retime(dueMs int64) {
	if m.expiresMs != 0 && m.attempt == 0 {
		m.expiresMs = max(m.expiresMs+dueMs-m.dueMs, 1)
	}
	m.dueMs = dueMs
}

// duplicate reports whether a record repeats one within its source's window, and remembers it if not.
func (s *Shard) duplicate(in *input) (bool, error) {
	name, windowMs := dedupePrefix+string(in.req.DedupeID), s.source.DedupeWindow.Milliseconds()
	note, found, err := s.wheel.Get(name)
	firstMs, _ := binary.Varint(note.Payload)
	sentMs := s.likelySentMs(in)
	// The first may have been noted by an event time, which a repeat then shares.
	if err != nil || found && (sentMs-firstMs < windowMs || in.stampMs() == firstMs) {
		return found, err
	}
	return false, s.wheel.Put(wheel.Message{
		Name: name, Note: true, Payload: binary.AppendVarint(nil, sentMs),
		DueMs: max(in.sentMs, in.nowMs) + windowMs + inTimeMs,
	})
}
