// Package testclock is how far the time of "tarry dev" is ahead of the machine's. It is internal, and reaches an instance
// only through With, so no program outside this module can move an instance's time.
package testclock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

const (
	// MaxAhead keeps every time within what a time.Duration and the wheel can hold.
	MaxAhead = 36500 * 24 * time.Hour

	// maxSkew is how far a producer's clock may be ahead of this machine's, as in a container.
	maxSkew = 5 * time.Second

	fileName = "clock.json"
	format   = 1
)

// A Clock only goes forward. A nil one is the machine's, and cannot be moved.
type Clock struct {
	// MaxStops is how often one advance may stop on its way, for something that is due.
	MaxStops int
	// Patience is how long an advance waits at one stop.
	Patience time.Duration

	aheadMs atomic.Int64
	file    string // empty if nothing is kept
}

type stored struct {
	Format  int   `json:"format"`
	AheadMs int64 `json:"ahead_ms"`
}

// New returns a clock that shows the machine's time, and is not stored.
func New() *Clock { return &Clock{MaxStops: 5000, Patience: 20 * time.Second} }

// Open returns the clock that is kept in a directory.
func Open(dir string) (*Clock, error) {
	c := New()
	c.file = filepath.Join(dir, fileName)
	data, err := os.ReadFile(c.file)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the test clock: %w", err)
	}
	var s stored
	switch err := json.Unmarshal(data, &s); {
	case s.Format > format:
		return nil, fmt.Errorf("%s has format %d, which only a newer release reads", c.file, s.Format)
	case err != nil || s.Format < 1 || s.AheadMs < 0 || s.AheadMs > MaxAhead.Milliseconds():
		return nil, fmt.Errorf("%s is damaged; delete %s to start afresh", c.file, dir)
	}
	c.aheadMs.Store(s.AheadMs)
	return c, nil
}

// Ahead is a whole number of milliseconds.
func (c *Clock) Ahead() time.Duration {
	if c == nil {
		return 0
	}
	return time.Duration(c.aheadMs.Load()) * time.Millisecond
}

// Now is the machine's time and Ahead.
func (c *Clock) Now() time.Time { return time.Now().Add(c.Ahead()) }

// Move is for one goroutine at a time. It stores the new time before anything can go by it.
func (c *Clock) Move(by time.Duration) error {
	aheadMs := c.aheadMs.Load() + max(by.Milliseconds(), 0)
	if c.file != "" {
		data, _ := json.Marshal(stored{format, aheadMs}) // plain data cannot fail
		err := os.WriteFile(c.file+".new", append(data, '\n'), 0o600)
		if err == nil {
			err = os.Rename(c.file+".new", c.file)
		}
		if err != nil {
			return fmt.Errorf("storing the test clock: %w", err)
		}
	}
	c.aheadMs.Store(aheadMs)
	return nil
}

// Restamp gives a record's timestamp by this clock. Producers and the broker go by the machine's, so one that is in the
// machine's future must be by this clock already, as those of Tarry's own releases are. A doubt makes a delay longer.
func (c *Clock) Restamp(stamp time.Time) time.Time {
	ahead := c.Ahead()
	if stamp.UnixMilli() <= 0 || time.Until(stamp) > min(ahead/2, maxSkew) {
		return stamp
	}
	return stamp.Add(ahead)
}

type key struct{}

// With returns a context in which an instance runs by c.
func With(ctx context.Context, c *Clock) context.Context { return context.WithValue(ctx, key{}, c) }

// From returns nil unless With has given the context a clock.
func From(ctx context.Context) *Clock {
	c, _ := ctx.Value(key{}).(*Clock)
	return c
}
