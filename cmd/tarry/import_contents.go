package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tarry/tarry/internal/apitypes"
)

// contents is what has been read of an export, or of several that were joined, apart from the lines for shards.
type contents struct {
	topology apitypes.ExportedTopology
	lacks    []string

	begun bool
	// unended counts the lines since the last end, and owesEnd says that one of them is of a format that has an end.
	unended int64
	owesEnd bool
}

// read returns the line if it is for a shard. An error completes a sentence about the line.
func (c *contents) read(line []byte) ([]byte, error) {
	// Files that were joined bring their byte order marks along.
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
	var head struct {
		Format   int
		Kind     string
		Finished *bool
	}
	switch {
	case len(line) == 0:
		return nil, nil
	case bytes.HasPrefix(line, []byte("\x1f\x8b")):
		return nil, errors.New("is compressed; use gunzip -c FILE | tarry import -")
	case !utf8.Valid(line):
		return nil, errors.New("is not UTF-8, or is cut off")
	// A field of the wrong type is left to Tarry, which names it.
	case line[0] != '{' || errors.As(json.Unmarshal(line, &head), new(*json.SyntaxError)):
		return nil, errors.New("is not a whole JSON object; an export has one on each line, unless it was cut off")
	case head.Format > apitypes.ExportFormat:
		return nil, fmt.Errorf("has format %d, which needs a newer Tarry", head.Format)
	}
	if c.begun = true; head.Finished != nil {
		return nil, c.end(line)
	}
	c.unended, c.owesEnd = c.unended+1, c.owesEnd || head.Format > 1
	if head.Kind == apitypes.TopologyKind {
		return nil, c.addTopology(line)
	}
	return line, nil
}

func (c *contents) end(line []byte) error {
	var end apitypes.ExportEnd
	switch err := json.Unmarshal(line, &end); {
	case err != nil:
		return fmt.Errorf("is not the end of an export: %w", err)
	case !end.Finished || end.Error != "":
		return fmt.Errorf("says that the export failed (%s), so it lacks messages", end.Error)
	case (c.owesEnd || end.Format > 1) && end.Lines != c.unended:
		return fmt.Errorf(`ends an export of %d lines, but %d come before it; if you changed them on purpose, correct its "lines"`, end.Lines, c.unended)
	}
	c.unended, c.owesEnd, c.lacks = 0, false, append(c.lacks, end.Lacks...)
	return nil
}

func (c *contents) addTopology(line []byte) error {
	var t apitypes.ExportedTopology
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&t); err != nil {
		return fmt.Errorf("is not a topology: %w", err)
	}
	all := &c.topology
	all.Exchanges, all.Queues = append(all.Exchanges, t.Exchanges...), append(all.Queues, t.Queues...)
	all.Bindings, all.Paused = append(all.Bindings, t.Bindings...), append(all.Paused, t.Paused...)
	return nil
}

// whole is for when there is no more to read.
func (c *contents) whole() error {
	switch {
	case !c.begun:
		return errors.New("it is empty, as when the command that was to write it failed")
	case c.owesEnd:
		return errors.New(`it is cut off: an export ends with a line that says "finished"; copy it again, or make another`)
	}
	return nil
}
