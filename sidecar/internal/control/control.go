// Package control keeps a deployment's topics and what is stored in them for all instances: it creates and mends
// the topics, finds the sources, holds the topology, shares the queues' rates and trims what has been read.
package control

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

// RequestTimeout bounds one round of administration.
const RequestTimeout = 15 * time.Second

// An Instance is the process on whose behalf the topics are kept. It does not change.
type Instance struct {
	Config *config.Config
	// ID is the Kafka client id, and starts the transactional ids.
	ID    string
	Kafka []kgo.Opt
	Admin *kgo.Client
	Log   *trouble.Log
	// Now is the clock by which messages are due. It differs from MachineNow only by a test clock.
	Now, MachineNow func() time.Time
}

// Repeat runs a chore at each interval, and whenever now says so, until ctx ends.
func (in Instance) Repeat(ctx context.Context, interval time.Duration, now <-chan struct{}, what string, chore func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-now:
		}
		round, cancel := context.WithTimeout(ctx, RequestTimeout)
		if err := chore(round); err != nil && ctx.Err() == nil {
			in.Log.Failed(what, err)
		} else {
			in.Log.Mended(what)
		}
		cancel()
	}
}
