package sidecar

import (
	"context"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
)

func (i inspected) Listing(ctx context.Context) (apitypes.Listing, error) {
	return i.engine.topology.List(ctx)
}

func (i inspected) Schedules() []config.Schedule { return *i.engine.schedules.Load() }
