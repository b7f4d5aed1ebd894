package shard

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tarry/tarry/internal/header"
)

// errLookUp marks a failure of the store, which is no fault of the record that was being read.
var errLookUp = errors.New("looking up its id")

// keepQuotedIDs lets a record from Spring reach what the first release stored under an id's JSON, quotes and
// all. Otherwise a cancel would miss such a message, and a series that is sent again would run twice.
func (s *Shard) keepQuotedIDs(in *input) (err error) {
	if in.req.ID, err = s.storedID(in, header.ID, idPrefix, in.req.ID); err == nil {
		in.req.DedupeID, err = s.storedID(in, header.DedupeID, dedupePrefix, in.req.DedupeID)
	}
	return err
}

func (s *Shard) storedID(in *input, name, prefix string, id []byte) ([]byte, error) {
	if id == nil {
		return nil, nil
	}
	sent := bytes.TrimSpace(header.LastBytes(in.record.Headers, name))
	if bytes.Equal(sent, id) {
		return id, nil
	}
	switch _, found, err := s.wheel.Get(prefix + string(sent)); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errLookUp, err)
	case found:
		return sent, nil
	}
	return id, nil
}
