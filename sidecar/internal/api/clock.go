package api

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
)

// A Clock is the test clock. Its refusals are *apitypes.Error.
type Clock interface {
	Read() apitypes.Clock
	Advance(ctx context.Context, by time.Duration) (apitypes.Clock, error)
}

func addClock(api huma.API, c Clock) {
	huma.Register(api, operation(http.MethodGet, "/clock", "clock", "Read the test clock"),
		func(context.Context, *struct{}) (*response[apitypes.Clock], error) { return respond(c.Read(), nil) })
	advancing := operation(http.MethodPost, "/clock/advance", "advance-clock", "Move the test clock forward")
	advancing.Description = "It answers once all that the broker had acknowledged has been read, and all that fell due has been committed."
	huma.Register(api, advancing, func(ctx context.Context, in *struct{ Body apitypes.AdvanceRequest }) (*response[apitypes.Clock], error) {
		by, err := header.ParseDuration(in.Body.By)
		if err != nil {
			return nil, huma.Error422UnprocessableEntity("the clock was not moved: " + err.Error())
		}
		return respond(c.Advance(ctx, by))
	})
}

// tellClock lets the commands show times from the instance's now, at no request of their own.
func tellClock(c Clock) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		ctx.SetHeader(apitypes.ClockHeader, strconv.FormatInt(c.Read().AheadMs, 10))
		next(ctx)
	}
}
