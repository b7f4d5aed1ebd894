package shard

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/wheel"
)

// NoteLine returns the line for a dedupe id or a settled receipt. Without those, a deployment that took over would
// release a repeat, or retry a message on a late nack. It reports false for anything else.
func NoteLine(cfg *config.Config, id ID, journal string, stored wheel.Stored) (Line, bool) {
	if !stored.Note {
		return Line{}, false
	}
	l := Line{
		Format: apitypes.ExportFormat, Journal: journal, Source: unless(id.Source, cfg.InboxTopic()), Partition: id.Partition,
		AtMs: new(stored.DueMs),
	}
	if dedupeID, ok := strings.CutPrefix(stored.Name, dedupePrefix); ok {
		l.Kind, l.ID = dedupeKind, blob(dedupeID)
		l.StampMs, _ = binary.Varint(stored.Payload)
	} else if lease, ok := strings.CutPrefix(stored.Name, leasePrefix); ok {
		queue, receipt, _ := strings.Cut(lease, " ")
		l.Kind, l.Target, l.Receipt, l.Fingerprint = settledKind, queue, blob(receipt), stored.Payload
	}
	return l, l.Kind != ""
}

// note is the inverse of NoteLine.
func (l *Line) note() (*wheel.Message, error) {
	note := &wheel.Message{Note: true, DueMs: *l.AtMs}
	switch {
	case l.Kind == dedupeKind && l.ID != "":
		note.Name, note.Payload = dedupePrefix+string(l.ID), binary.AppendVarint(nil, l.StampMs)
	case l.Kind == settledKind && l.Target != "" && l.Receipt != "":
		note.Name, note.Payload = leaseName(&header.Delivery{Queue: l.Target, Receipt: string(l.Receipt)}), l.Fingerprint
	default:
		return nil, errors.New("a dedupe line needs an id, and a settled line a target and a receipt")
	}
	return note, nil
}

// StuckOperation reports whether what Read turned down is a cancel, an ack or the like that has had to wait on its
// way to another partition. An export does not hold those.
func (h *Held) StuckOperation() bool { return h.m.stage == toPartition && h.m.waitingSinceMs != 0 }
