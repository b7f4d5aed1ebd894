// Package trouble tells faults that an operator has to mend from those that pass, and keeps either from filling the log.
package trouble

import (
	"errors"
	"fmt"

	"github.com/tarry/tarry/internal/kafka/connect"
)

// A refusal hides what it wraps, since that is not to be tried again as it otherwise would be.
type refusal struct{ error }

// Refuse returns a fault that an operator has to mend. Its text says how.
func Refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// NeedsOperator reports whether waiting will not mend a fault.
func NeedsOperator(err error) bool { return errors.As(err, new(refusal)) || connect.Refused(err) }
