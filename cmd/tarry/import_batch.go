package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tarry/tarry/internal/apitypes"
)

const (
	// Tarry knows a repeated batch by its lines, so changing where batches end would make
	// an import that was begun with an older version add messages twice.
	maxBatchLines = apitypes.MaxImportLines
	maxBatchBytes = 4 << 20

	// maxImportLineBytes leaves room for the rest of the request.
	maxImportLineBytes = apitypes.MaxImportBytes - 1<<10
)

// A batch is the lines of one request, and their numbers in the file.
type batch struct {
	// first counts messages, not lines: Tarry knows a repeat by its numbers too, which a blank line must not change.
	first   int
	lines   []json.RawMessage
	numbers []int
	bytes   int
}

// batches cuts an export by its messages alone, whatever its encoding, line ends and blank lines.
// An error takes the place of the batch that it falls in, since a part of one would not be known again.
// The lines that are not for a shard go to found.
func batches(in io.Reader, found *contents) iter.Seq2[batch, error] {
	return func(yield func(batch, error) bool) {
		lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, maxImportLineBytes)
		b := batch{first: 1}
		number := 1
		for ; lines.Scan(); number++ {
			line, err := found.read(lines.Bytes())
			if err != nil {
				yield(batch{}, fmt.Errorf("line %d %w", number, err))
				return
			}
			if line == nil {
				continue
			}
			if len(b.lines) == maxBatchLines || len(b.lines) > 0 && b.bytes+len(line) > maxBatchBytes {
				if !yield(b, nil) {
					return
				}
				b = batch{first: b.first + len(b.lines)}
			}
			b.lines, b.numbers, b.bytes = append(b.lines, bytes.Clone(line)), append(b.numbers, number), b.bytes+len(line)
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(batch{}, fmt.Errorf("line %d is longer than the %d MiB that an import takes", number, apitypes.MaxImportBytes>>20))
		case err != nil:
			yield(batch{}, err)
		case found.whole() != nil:
			yield(batch{}, found.whole())
		case len(b.lines) > 0:
			yield(b, nil)
		}
	}
}

var lineNumber = regexp.MustCompile(`^line (\d+)`)

// locate makes a refusal name the file's line.
func (b batch) locate(err error) error {
	refusal, ok := errors.AsType[*apitypes.Error](err)
	if !ok {
		return err
	}
	if match := lineNumber.FindStringSubmatch(refusal.Detail); match != nil {
		n, _ := strconv.Atoi(match[1])
		if i := n - b.first; i >= 0 && i < len(b.numbers) {
			return apitypes.Errorf(refusal.Status, "line %d%s", b.numbers[i], refusal.Detail[len(match[0]):])
		}
	}
	return fmt.Errorf("lines %d to %d: %w", b.numbers[0], b.numbers[len(b.numbers)-1], err)
}
