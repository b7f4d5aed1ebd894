package trouble

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/wheel"
)

// A Log is an instance's. It keeps an outage from filling the logger, and remembers it for the status.
type Log struct {
	*slog.Logger
	Kafka config.Kafka
	// Starting reports whether the instance has yet to be ready, and Fail ends it.
	Starting func() bool
	Fail     func(error)

	mu      sync.Mutex
	last    map[string]time.Time
	failing map[string]failing
}

// A failing is an outage, with its latest error.
type failing struct {
	Outage
	err error
}

// Failed reports a failure that will be tried again. One that needs an operator ends an instance that is
// still starting, where someone is watching; a running one goes on with whatever else it can do.
func (l *Log) Failed(what string, err error) {
	if errors.Is(err, wheel.ErrNewerFormat) || NeedsOperator(err) && l.Starting() {
		l.Fail(fmt.Errorf("%s: %w", what, err))
		return
	}
	log := l.Warn
	if NeedsOperator(err) {
		log = l.Error
	}
	if err = connect.Explain(l.Kafka, err); l.Note(what, err) {
		log(what+" failed; will try again", "error", err)
	}
}

// Note remembers a failure for the status, and is then Due.
func (l *Log) Note(what string, err error) bool {
	l.mu.Lock()
	if l.failing == nil {
		l.failing = map[string]failing{}
	}
	f := failing{l.failing[what].Outage, err}
	f.Fail(time.Now())
	l.failing[what] = f
	l.mu.Unlock()
	return l.Due(what)
}

// Due reports whether a subject may be logged again.
func (l *Log) Due(what string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last[what]) < 10*time.Second {
		return false
	}
	if l.last == nil {
		l.last = map[string]time.Time{}
	}
	l.last[what] = time.Now()
	return true
}

// Lasting has a sentence for each failure that has gone on for a while.
func (l *Log) Lasting() (sentences []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for what, f := range l.failing {
		if f.Lasting(now) {
			sentences = append(sentences, fmt.Sprintf("%s has been failing, last %s ago: %s", what, now.Sub(f.Last).Round(time.Second), f.err))
		}
	}
	slices.Sort(sentences)
	return sentences
}
