package inspect

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

const (
	// An instance reads about sampledChunks of each layer over all its shards, and at least minSampled in each.
	sampledChunks = 600
	minSampled    = 8
	// An estimate is kept for forecastRest times as long as it took, so that open consoles cost little.
	forecastRest = 20

	day = 24 * time.Hour
)

// spans end where they say; one more, with no end, follows them.
var spans = [...]struct {
	label string
	until time.Duration
}{
	{"now", 0}, {"1m", time.Minute}, {"10m", 10 * time.Minute}, {"1h", time.Hour}, {"6h", 6 * time.Hour},
	{"1d", day}, {"7d", 7 * day}, {"30d", 30 * day},
}

type estimate struct {
	Counts [len(spans) + 1]float64
	Shards []shard.ID
}

type forecastCache struct {
	mu      sync.Mutex
	last    estimate
	staleAt time.Time
}

// Forecast says when the pending messages fall due.
func (s *Service) Forecast(ctx context.Context) apitypes.Forecast {
	answers, _ := AskAll(ctx, ReadTimeout, s.forecast, s.Survey(ctx).Holders(""), struct{}{})
	var sum estimate
	for _, e := range answers {
		sum.Shards = append(sum.Shards, e.Shards...)
		for i, count := range e.Counts {
			sum.Counts[i] += count
		}
	}
	f := apitypes.Forecast{Time: s.local.Topology.Now().UTC(), Missing: s.Missing("", sum.Shards)}
	for i, count := range sum.Counts {
		span := apitypes.Span{Label: "later", Count: int64(math.Round(count))}
		if i < len(spans) {
			span.Label, span.Until = spans[i].label, f.Time.Add(spans[i].until)
		}
		f.Spans = append(f.Spans, span)
	}
	return f
}

func (s *Service) forecastHere(ctx context.Context, _ struct{}) (e estimate, err error) {
	cache := &s.forecasts
	cache.mu.Lock()
	defer cache.mu.Unlock()
	ahead := s.local.Clock.Ahead()
	if time.Now().Add(ahead).Before(cache.staleAt) {
		return cache.last, nil
	}
	err = s.withView(ctx, func(shards []ShardView) error {
		began := time.Now()
		var boundsMs []int64
		for _, span := range spans {
			boundsMs = append(boundsMs, began.Add(ahead+span.until).UnixMilli())
		}
		for _, v := range shards {
			counts, err := wheel.Estimate(v.Store, boundsMs, max(sampledChunks/len(shards), minSampled))
			if err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			e.add(v, counts)
		}
		cache.last, cache.staleAt = e, time.Now().Add(ahead+forecastRest*time.Since(began))
		return nil
	})
	return e, err
}

// add scales a shard's counts to what it is known to hold.
func (e *estimate) add(v ShardView, counts []float64) {
	var total float64
	for _, count := range counts {
		total += count
	}
	for i := 0; i < len(counts) && total > 0; i++ {
		e.Counts[i] += counts[i] * float64(v.Pending) / total
	}
	e.Shards = append(e.Shards, v.ID)
}
