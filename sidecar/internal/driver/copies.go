package driver

import (
	"context"
	"sync"
	"time"

	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// sweepInterval is the least time for which the copy of a shard that has moved away is kept, in case it
// comes back.
const (
	sweepInterval        = 30 * time.Minute
	lowDiskSweepInterval = 5 * time.Second
)

// copies looks after the local copies that no engine holds.
type copies struct {
	*Pool

	mu     sync.Mutex // held while a copy is cleared
	held   map[shard.ID]bool
	unused map[shard.ID]bool // since the last sweep
}

// hold returns once nothing else is using the shard's copy, and keeps it so until free.
func (c *copies) hold(id shard.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[id] = true
	delete(c.unused, id)
}

func (c *copies) free(id shard.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.held, id)
}

func (c *copies) run(ctx context.Context) {
	for sweptAt := time.Now(); sleep.For(ctx, lowDiskSweepInterval); {
		if time.Since(sweptAt) > sweepInterval || c.Disk.Low() {
			if err := c.sweep(); err != nil {
				c.Log.Failed("clearing the copies of shards that have moved away", err)
			}
			sweptAt = time.Now()
		}
	}
}

// sweep deletes the copies that nothing has held since the sweep before.
func (c *copies) sweep() error {
	names, err := c.DB.Spaces()
	for i := 0; i < len(names) && err == nil; i++ {
		if id, ok := shard.ParseID(names[i]); ok && !c.owns(id) {
			err = c.sweepOne(id)
		}
	}
	return err
}

func (c *copies) sweepOne(id shard.ID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.held[id]:
	case c.unused[id]:
		delete(c.unused, id)
		return c.DB.Space(id.String()).Clear()
	default:
		c.unused[id] = true
	}
	return nil
}
