package header

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tarry/tarry/internal/suggest"
)

// maxQuotedBytes keeps an error within tarry-error's 1 KiB, even when it quotes
// two values and every byte needs an escape.
const maxQuotedBytes = 64

var (
	errBinary      = errors.New("is binary, not UTF-8 text; send a number as its digits (\"5000\"), not as an encoded integer")
	errNotPriority = errors.New("is not a priority; use a whole number from 0 to 255")
	errNotTTL      = errors.New("is not a time to live; use a duration from 0 to ten years")
)

// invalid makes the sentence for a header whose value is refused.
func invalid(f field, value []byte, cause error) error {
	if f != fID && f != fDedupeID && (!utf8.Valid(value) || bytes.ContainsFunc(value, isBinary)) {
		cause = errBinary
	}
	return fmt.Errorf("%s %s %w", fieldNames[f], quote(value), cause)
}

func isBinary(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }

func unknown(name string) error {
	// Without the prefix that they all share, short names are not all near each other.
	var choices []string
	for _, known := range slices.Concat(fieldNames[:], addedNames[:]) {
		if rest, ok := strings.CutPrefix(known, Prefix); ok {
			choices = append(choices, rest)
		}
	}
	word := strings.ToLower(name[len(Prefix):])
	match, ok := suggest.Closest(word, choices)
	if !ok {
		first, _, _ := strings.Cut(word, "-") // tarry-delay-ms, tarry-target-topic
		match, ok = suggest.Closest(first, choices)
	}
	if ok {
		return fmt.Errorf("unknown header %s (did you mean %q?)", quote(name), Prefix+match)
	}
	return fmt.Errorf("unknown header %s; names that start with %s are reserved, so rename or remove it", quote(name), Prefix)
}

func quote[T string | []byte](value T) string {
	if len(value) > maxQuotedBytes {
		return strconv.Quote(string(value[:maxQuotedBytes])) + "..."
	}
	return strconv.Quote(string(value))
}
