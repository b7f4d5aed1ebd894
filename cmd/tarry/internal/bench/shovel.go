package bench

import (
	"context"
	"time"

	"github.com/tarry/tarry/internal/probe"
)

const metricLinkUp = "tarry_link_up"

// shovel measures how fast a link takes a backlog from one topic to a consumer of another, on the same cluster.
// The relay copies the same backlog.
func (h *harness) shovel(ctx context.Context, report *Report) (err error) {
	report.Shovel, err = h.deliverBoth(ctx, PartShovel, h.startShovel, SpreadConstant.timing(), time.Time{}, report)
	return err
}

// startShovel counts Tarry as ready once it has been given the link, as the relay is once it has its partitions.
func (h *harness) startShovel(ctx context.Context, source, target string) (*subject, context.Context, error) {
	type place = map[string]string
	link := map[string]any{"name": "shovel", "from": place{"topic": source}, "to": place{"topic": target}}
	s, alive, err := h.startWith(ctx, h.newName("subject"), h.newDir(), map[string]any{"links": []any{link}})
	if err != nil {
		return nil, nil, err
	}
	return s, alive, s.awaitReady(alive, func(ctx context.Context) bool {
		metrics, _ := probe.Scrape(ctx, s.url) // an instance that has just started does not answer yet
		_, given := metrics[metricLinkUp]
		return given
	})
}
