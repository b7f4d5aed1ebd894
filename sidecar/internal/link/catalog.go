package link

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/targets"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

const lookupTimeout = 4 * time.Second

// A catalog is what a link knows of one cluster's topics. A link holds up no one else, so it waits for its lookups.
type catalog struct {
	*targets.Step
	admin *kgo.Client
}

func newCatalog(admin *kgo.Client, refreshEvery time.Duration) *catalog {
	return &catalog{Step: targets.NewCatalog(refreshEvery).Look(), admin: admin}
}

// beginStep reports whether a topic has changed in a way that a producer which has used it would miss.
func (c *catalog) beginStep(now time.Time) (changed bool) {
	c.SetTime(now)
	c.Step = c.Begin()
	c.NoTrials = true
	return c.TakeChanged()
}

// lookUp answers all that the catalog wants to know, and reports whether there was anything.
func (c *catalog) lookUp(ctx context.Context) (asked bool, err error) {
	names := slices.Concat(c.Lookups())
	if len(names) == 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	infos, err := topics.Inspect(ctx, c.admin, names...)
	c.Learn(names, infos)
	return true, err
}

// place is Place with the lookups that it needs.
func (c *catalog) place(record *kgo.Record, partitioner string) (shard.Verdict, string, error) {
	from := record.Partition
	verdict, why := c.Place(record, partitioner)
	if verdict == shard.Go || verdict == shard.Never {
		return verdict, why, nil
	}
	asked, err := c.lookUp(context.Background())
	if asked && err == nil {
		record.Partition = from
		verdict, why = c.Place(record, partitioner)
	}
	return verdict, why, err
}
