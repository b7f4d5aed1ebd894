// Package sleep waits in a way that a context can cut short.
package sleep

import (
	"context"
	"time"
)

// For waits for d or until ctx ends, and reports whether ctx is still live.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Backoff is the wait after so many failures in a row. The first is tried again at once.
func Backoff(failures int) time.Duration {
	if failures <= 1 {
		return 0
	}
	return min(25*time.Millisecond<<min(failures, 10), 2*time.Second)
}
