package demo

import (
	"context"

	"github.com/tarry/tarry/cmd/tarry/internal/scratch"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/devbroker"
)

// joinCluster connects to the user's cluster or, if kafka is nil, to an embedded broker that it starts.
func (s *stage) joinCluster(ctx context.Context, kafka *config.Kafka) (err error) {
	if kafka != nil {
		s.config.Kafka = *kafka
	} else {
		if s.broker, err = devbroker.Start(devbroker.Options{}); err != nil {
			return err
		}
		s.broker.Configure(s.config)
	}
	if s.cluster, err = scratch.Open(ctx, s.config.Kafka, "demo"); err != nil {
		return err
	}
	if kafka != nil {
		s.prefix = s.cluster.Prefix
	}
	return nil
}

// name keeps the story's topics and groups apart from those of a real shop on the same cluster.
func (s *stage) name(plain string) string { return s.prefix + plain }

// leaveCluster undoes as much of joinCluster as was done, and removes what the story has left there.
func (s *stage) leaveCluster(ctx context.Context) error {
	if s.broker != nil {
		defer s.broker.Close()
	}
	if s.cluster == nil {
		return nil
	}
	defer s.cluster.Close()
	return s.cluster.Clean(ctx)
}
