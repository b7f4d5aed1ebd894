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

// Doubling is the wait after so many failures in a row: first after one, and twice as long after each other, up to most.
func Doubling(failures int, first, most time.Duration) time.Duration {
	if failures < 1 {
		return 0
	}
	return min(first<<min(failures-1, 20), most)
}

// Backoff is the usual Doubling, in which the first failure is tried again at once.
func Backoff(failures int) time.Duration {
	return Doubling(failures-1, 100*time.Millisecond, 2*time.Second)
}
