// Package await waits for conditions, so that tests need not guess how long things take.
package await

import (
	"testing"
	"time"
)

// Patience bounds every wait. It is long because a small, busy machine must not fail a test.
const Patience = 2 * time.Minute

const shortestRest, longestRest = 50 * time.Millisecond, 400 * time.Millisecond

// Poll calls check until it returns nil. Out of patience, it returns the last error.
func Poll(check func() error) error { return poll(check, shortestRest) }

func poll(check func() error, longest time.Duration) error {
	for began := time.Now(); ; time.Sleep(min(max(time.Since(began)/4, shortestRest), longest)) {
		if err := check(); err == nil || time.Since(began) > Patience {
			return err
		}
	}
}

// Until is Poll for tests: it fails the test with the last error. It looks less often the longer it waits, or the
// tests that wait would take the cores from those that they wait for.
func Until(t testing.TB, check func() error) {
	t.Helper()
	must(t, poll(check, longestRest))
}

// Promptly is Until for a test that must act as soon as the check passes.
func Promptly(t testing.TB, check func() error) {
	t.Helper()
	must(t, Poll(check))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("after %v: %v", Patience, err)
	}
}

// Time returns once the clock has reached at, for tests in which that is the event.
func Time(at time.Time) {
	time.Sleep(time.Until(at))
}
