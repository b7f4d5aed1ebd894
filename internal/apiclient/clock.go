package apiclient

import (
	"context"
	"net/http"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
)

// Clock reads the test clock.
func (c *Client) Clock(ctx context.Context) (apitypes.Clock, error) {
	return call[apitypes.Clock](ctx, c, http.MethodGet, "/clock", nil)
}

// Advance moves the test clock, and returns once all that fell due is committed.
func (c *Client) Advance(ctx context.Context, by string) (apitypes.Clock, error) {
	return call[apitypes.Clock](ctx, c, http.MethodPost, "/clock/advance", apitypes.AdvanceRequest{By: by})
}

// Ahead is how far the instance's test clock was ahead at its last answer. It is 0 if it has none.
func (c *Client) Ahead() time.Duration { return time.Duration(c.aheadMs.Load()) * time.Millisecond }

// Now is the time by which the instance's messages are due, as far as its answers have shown.
func (c *Client) Now() time.Time { return time.Now().Add(c.Ahead()) }
