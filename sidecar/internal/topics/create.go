package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Request is a topic as Tarry would have it.
type Request struct {
	Name       string
	Partitions int
	Replicas   int16
	Settings   map[string]string
}

// Disallowed reports whether Kafka refused for the sake of a policy or a setting, as managed clusters do.
func Disallowed(err error) bool {
	return errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.InvalidRequest)
}

// Create makes the topic with as much of its settings as the cluster allows, and returns those. It never does
// without cleanup.policy.
func (r Request) Create(ctx context.Context, cl *kgo.Client) (map[string]string, error) {
	err := r.send(ctx, cl, r.Settings, false)
	if !Disallowed(err) {
		return r.Settings, err
	}
	allowed, err := r.Allowed(ctx, cl)
	if err == nil {
		err = r.send(ctx, cl, allowed, false)
	}
	if Disallowed(err) && len(allowed) > len(r.essential()) {
		allowed = r.essential() // this cluster applies its policy only when it is asked in earnest
		err = r.send(ctx, cl, allowed, false)
	}
	return allowed, err
}

// Allowed returns the nearest settings with which the cluster would create the topic, and creates nothing. It
// finds them by trial, since each provider words its refusals in its own way.
func (r Request) Allowed(ctx context.Context, cl *kgo.Client) (map[string]string, error) {
	return nearest(r.Settings, r.essential(), func(settings map[string]string) error { return r.send(ctx, cl, settings, true) })
}

func (r Request) essential() map[string]string {
	settings := map[string]string{}
	if policy, ok := r.Settings[cleanupPolicy]; ok {
		settings[cleanupPolicy] = policy
	}
	return settings
}

// nearest adds to the essential settings the best value of each other that try accepts, if there is one.
func nearest(wanted, essential map[string]string, try func(map[string]string) error) (map[string]string, error) {
	if err := try(wanted); !Disallowed(err) {
		return wanted, err
	}
	if err := try(essential); err != nil {
		return nil, err
	}
	allowed := essential
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if _, ok := essential[key]; ok {
			continue
		}
		for _, value := range choices(key, wanted[key]) {
			more := maps.Clone(allowed)
			more[key] = value
			if err := try(more); err == nil {
				allowed = more
				break
			} else if !Disallowed(err) {
				return nil, err
			}
		}
	}
	return allowed, nil
}

func (r Request) send(ctx context.Context, cl *kgo.Client, settings map[string]string, validateOnly bool) error {
	configs := map[string]*string{}
	for key, value := range settings {
		configs[key] = &value
	}
	create := kadm.NewClient(cl).CreateTopics
	if validateOnly {
		create = kadm.NewClient(cl).ValidateCreateTopics
	}
	answers, err := create(ctx, int32(r.Partitions), r.Replicas, configs, r.Name)
	if err != nil {
		return err
	}
	return detailed(answers[r.Name].Err, answers[r.Name].ErrMessage)
}

func detailed(err error, detail string) error {
	if err == nil || detail == "" {
		return err
	}
	return fmt.Errorf("%s (%w)", strings.TrimSuffix(detail, "."), err)
}
