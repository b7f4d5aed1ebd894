package control

import (
	"context"
	"slices"
	"strings"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/backlog"
)

// Backlogs implements api.Backlogs.
type Backlogs struct {
	Topology *Topology
	surveyor backlog.Surveyor
}

// Queues lists them by name.
func (b *Backlogs) Queues(ctx context.Context) ([]router.Queue, error) {
	v, err := b.Topology.synced(ctx)
	if err != nil {
		return nil, err
	}
	byName := func(a, b router.Queue) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(slices.Values(v.Topology.Definitions().Queues), byName), nil
}

// Measure asks Kafka how far the queues' groups are behind.
func (b *Backlogs) Measure(ctx context.Context, queues []router.Queue) ([]apitypes.Backlog, error) {
	return b.surveyor.Survey(ctx, b.Topology.Admin, queues)
}
