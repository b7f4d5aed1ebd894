package sidecar

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/link"
)

// linkSpec keeps segments small, since a link reads all that has not been compacted whenever it starts.
func linkSpec(topic string) topicSpec {
	return topicSpec{topic, 1, map[string]string{"cleanup.policy": "compact", "segment.bytes": "1048576"}, readAndWrite}
}

// federationSpecs are the topics in which messages wait for other deployments, by name.
func federationSpecs(downstreams []apitypes.Downstream) map[string]topicSpec {
	specs := map[string]topicSpec{}
	for _, d := range downstreams {
		if d.Problem == "" {
			settings := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": inboxMaxBytes}
			specs[d.Topic] = topicSpec{d.Topic, router.DefaultPartitions, settings, []kadm.ACLOperation{kadm.OpWrite}}
		}
	}
	return specs
}

func (s *Sidecar) newLinks() (*link.Links, error) {
	return link.New(link.Options{
		Config: s.cfg, Instance: s.instance, Kafka: s.opts, Log: s.log.Logger, Metrics: s.metrics.registry, DeadLetters: s.metrics.deadLetters,
		Provision: func(ctx context.Context, topic string) error {
			_, err := s.provision(ctx, linkSpec(topic), false)
			return err
		},
		Topology: func() *declared.State {
			v, _ := s.topology.latest() // which has reported it
			return v.State
		},
	})
}

// Downstreams implements api.Topology.
func (t *topology) Downstreams(ctx context.Context) ([]apitypes.Downstream, error) {
	v, err := t.synced(ctx)
	if err != nil {
		return nil, err
	}
	return v.Downstreams, nil
}

// Unfederate implements api.Topology.
func (t *topology) Unfederate(ctx context.Context, id string) (result apitypes.Deletion, err error) {
	_, err = t.change(ctx, func(s *declared.State) (writes declared.Writes, err error) {
		writes, result, err = s.Unfederate(id)
		return writes, err
	})
	return result, err
}
