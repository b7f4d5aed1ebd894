package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/calendar"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/testclock"
	"github.com/tarry/tarry/sidecar/internal/control"
)

// maxRounds bounds the waiting at one stop. No message is passed on that often without a delay, so only records that
// keep arriving can use it up.
const maxRounds = 4 * header.MaxHops

// An advancer implements api.Clock. An advance goes from one due time to the next, and lets the engine settle at each.
// So nothing is late or missed, and what follows from a release is timed from there.
type advancer struct {
	*testclock.Clock
	s    *Sidecar
	turn chan struct{} // held by the advance that is under way
	// findSources is nil until the group is being joined.
	findSources atomic.Pointer[func(context.Context) error]
}

// dueNow is the clock by which messages are due.
func (s *Sidecar) dueNow() time.Time { return s.now().Add(s.clock.Ahead()) }

func (c *advancer) Read() apitypes.Clock {
	ahead := c.Ahead()
	return apitypes.Clock{Now: c.s.now().Add(ahead).UTC().Truncate(time.Millisecond), AheadMs: ahead.Milliseconds()}
}

func (c *advancer) Advance(ctx context.Context, by time.Duration) (apitypes.Clock, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return apitypes.Clock{}, ctx.Err()
	}
	from := c.Ahead()
	switch {
	case by < 0:
		return apitypes.Clock{}, apitypes.Errorf(http.StatusUnprocessableEntity, "the clock only goes forward")
	case by > testclock.MaxAhead-from:
		return apitypes.Clock{}, apitypes.Errorf(http.StatusUnprocessableEntity, "the clock was not moved: it can be at most 100 years ahead")
	case !c.s.isReady() || c.findSources.Load() == nil:
		return apitypes.Clock{}, control.ErrNotJoined
	}
	moved := func() string {
		return fmt.Sprintf("the clock has moved %s of %s", header.FormatDuration(c.Ahead()-from), header.FormatDuration(by))
	}
	if tooMany, err := c.tooManyStops(ctx, by); err != nil {
		return apitypes.Clock{}, fmt.Errorf("%s: %w", moved(), err)
	} else if tooMany {
		return apitypes.Clock{}, c.refusal("the clock was not moved")
	}
	for stops := 0; ; stops++ {
		left := from + by - c.Ahead()
		if left > 0 && stops > c.MaxStops {
			return apitypes.Clock{}, c.refusal(moved())
		}
		if err := c.stop(ctx, stops == 0, left); err != nil {
			return apitypes.Clock{}, fmt.Errorf("%s: %w", moved(), err)
		} else if left == 0 {
			return c.Read(), nil
		}
	}
}

func (c *advancer) refusal(outcome string) error {
	return apitypes.Errorf(http.StatusUnprocessableEntity,
		"%s: one advance stops at most %d times for what falls due; advance by less, or cancel what recurs so often", outcome, c.MaxStops)
}

// tooManyStops tells that from the pending messages alone, without what will follow from them. It counts one stop for each
// second, since those that are closer may be made as one.
func (c *advancer) tooManyStops(ctx context.Context, by time.Duration) (bool, error) {
	if by <= time.Duration(c.MaxStops)*time.Second {
		return false, nil
	} else if err := c.stop(ctx, true, 0); err != nil {
		return false, err
	}
	inspector, err := c.s.joinedInspector()
	if err != nil {
		return false, err
	}
	now, seconds := c.s.dueNow(), map[int64]bool{}
	filter := apitypes.PendingFilter{Until: now.Add(by)}
	for after := ""; ; {
		page, err := inspector.Pending(ctx, filter, after, 1000)
		if err != nil {
			return false, err
		}
		for _, m := range page.Items {
			cron, notCron := header.ParseCron(m.Cron, calendar.Zone([]byte(m.TZ)))
			for ms, more := max(m.Due.UnixMilli(), now.UnixMilli()), true; more && ms < filter.Until.UnixMilli(); ms, more = cron.Next(ms) {
				if seconds[ms/1000] = true; m.Named { // its source is surveyed just before
					seconds[ms/1000-1] = true
				}
				if len(seconds) > c.MaxStops {
					return true, nil
				} else if notCron != nil {
					break
				}
			}
		}
		if after = page.Next; after == "" {
			return false, nil
		}
	}
}

// stop waits until nothing is left to do now, and then moves the clock to when there is, by at most left.
func (c *advancer) stop(ctx context.Context, first bool, left time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Patience, fmt.Errorf("it has waited %s", c.Patience))
	defer cancel()
	for round, done := 0, false; !done; round++ {
		if first || round > 0 { // a release may have created a topic that is a source
			if err := (*c.findSources.Load())(ctx); err != nil {
				return fmt.Errorf("looking for sources: %w", err)
			}
		}
		var moveErr error
		err := c.s.pool.Load().Settle(ctx, func(idle time.Duration, more bool) {
			if done = !more || round == maxRounds; done && left > 0 {
				moveErr = c.Move(min(idle, left))
			}
		})
		if err = errors.Join(err, moveErr); err != nil {
			return err
		}
	}
	return nil
}
