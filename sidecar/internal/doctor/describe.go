package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/sidecar/internal/topics"
)

// partitionsAtOnce keeps a trial of creating topics well below the most that Kafka takes in one request.
const partitionsAtOnce = 1000

// A topic is as it is, or if Tarry is yet to create it, as it would be.
type topic struct {
	name string
	*need

	err        error // of its metadata
	operations operations
	partitions []kmsg.MetadataResponseTopicPartition
	replicas   int // of the partition that has fewest; 0 if unknown
	settings   settings
	origins    map[string]topics.Setting // the same, with which are defaults; nil unless it exists
	refusal    error                     // why Kafka would not create it
	// allowed is what the cluster lets a topic have of spec.Settings; nil if it was not asked.
	allowed map[string]string
	mends   []topics.Mend // that an instance would make
}

func (t *topic) is(roles Role) bool { return t.roles&roles != 0 }
func (t *topic) exists() bool       { return t.err == nil }
func (t *topic) absent() bool       { return errors.Is(t.err, kerr.UnknownTopicOrPartition) }
func (t *topic) hidden() bool       { return errors.Is(t.err, kerr.TopicAuthorizationFailed) }

func (e *exam) describe(ctx context.Context, needs *Needs) error {
	names := slices.Sorted(maps.Keys(needs.topics))
	infos, err := topics.Describe(ctx, e.client, names...)
	if err != nil {
		return err
	}
	byName := map[string]*topic{}
	for _, name := range names {
		info := infos[name]
		t := &topic{name: name, need: needs.topics[name], err: info.Err, operations: operations(info.Operations), partitions: info.Partitions}
		byName[name], e.topics = t, append(e.topics, t)
		if t.hidden() {
			t.operations = 0
		}
		for i, p := range t.partitions {
			if i == 0 || len(p.Replicas) < t.replicas {
				t.replicas = len(p.Replicas)
			}
		}
	}
	if err := e.readSettings(ctx, byName); err != nil {
		return fmt.Errorf("reading the topics' settings: %w", err)
	}
	if !e.cfg.CreateTopics {
		return nil
	}
	mender := &topics.Mender{Client: e.client, Deployment: e.cfg.Name, Replicas: e.cfg.Kafka.ReplicationFactor, ValidateOnly: true}
	if err := e.tryCreating(ctx, byName, mender); err != nil {
		return fmt.Errorf("asking whether topics can be created: %w", err)
	}
	return e.tryMending(ctx, mender)
}

// readSettings uses a bare request, since kadm fails a whole answer for one topic that ACLs hide.
func (e *exam) readSettings(ctx context.Context, byName map[string]*topic) error {
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, t := range e.topics {
		if t.exists() && t.operations.allow(kadm.OpDescribeConfigs) {
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.name})
		}
	}
	if len(req.Resources) == 0 {
		return nil
	}
	resp, err := req.RequestWith(ctx, e.client)
	if err != nil {
		return err
	}
	for _, r := range resp.Resources {
		t := byName[r.ResourceName]
		if err := kerr.ErrorForCode(r.ErrorCode); err != nil || t == nil {
			e.find(Topics, Skipped, "Some topics' settings were not checked.", fmt.Sprintf("Kafka did not give them (%v).", err), r.ResourceName)
			continue
		}
		t.settings, t.origins = settings{}, map[string]topics.Setting{}
		for _, c := range r.Configs {
			if c.Value != nil {
				t.settings[c.Name] = *c.Value
				t.origins[c.Name] = topics.Setting{Value: *c.Value, Default: c.Source != kmsg.ConfigSourceDynamicTopicConfig}
			}
		}
	}
	return nil
}

// tryCreating only validates. Kafka applies its ACLs and policies, and answers with the settings that would result.
func (e *exam) tryCreating(ctx context.Context, byName map[string]*topic, mender *topics.Mender) (err error) {
	var missing, refused []*topic
	for _, t := range e.topics {
		if t.absent() && t.spec != nil {
			t.allowed, missing = t.spec.Settings, append(missing, t)
		}
	}
	if err := e.validate(ctx, byName, missing); err != nil {
		return err
	}
	for _, t := range missing {
		if !topics.Disallowed(t.refusal) {
			continue
		}
		// Many queues want the same, so the answer for any topic is tried before each is asked about.
		if t.allowed, err = mender.Allowed(ctx, t.spec.Settings); err != nil {
			return err
		}
		refused = append(refused, t)
	}
	if err := e.validate(ctx, byName, refused); err != nil {
		return err
	}
	refused = slices.DeleteFunc(refused, func(t *topic) bool { return !topics.Disallowed(t.refusal) })
	for _, t := range refused {
		request := topics.Request{Name: t.name, Partitions: t.spec.Partitions, Replicas: e.cfg.Kafka.ReplicationFactor, Settings: t.spec.Settings}
		if allowed, err := request.Allowed(ctx, e.client); err == nil {
			t.allowed = allowed
		}
	}
	return e.validate(ctx, byName, refused)
}

func (e *exam) validate(ctx context.Context, byName map[string]*topic, missing []*topic) error {
	var requests []*kmsg.CreateTopicsRequest
	room := 0
	for _, t := range missing {
		if room -= t.spec.Partitions; room < 0 {
			req := kmsg.NewPtrCreateTopicsRequest()
			req.ValidateOnly = true
			requests, room = append(requests, req), partitionsAtOnce-t.spec.Partitions
		}
		wanted := kmsg.CreateTopicsRequestTopic{Topic: t.name, NumPartitions: int32(t.spec.Partitions), ReplicationFactor: e.cfg.Kafka.ReplicationFactor}
		for key, value := range t.allowed {
			wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
		}
		req := requests[len(requests)-1]
		req.Topics = append(req.Topics, wanted)
	}
	for _, req := range requests {
		resp, err := req.RequestWith(ctx, e.client)
		if err != nil {
			return err
		}
		for _, answer := range resp.Topics {
			if t := byName[answer.Topic]; t != nil {
				t.foresee(&answer)
			}
		}
	}
	return nil
}

func (t *topic) foresee(answer *kmsg.CreateTopicsResponseTopic) {
	t.refusal = nil
	switch err := kerr.ErrorForCode(answer.ErrorCode); {
	case errors.Is(err, kerr.TopicAlreadyExists): // an instance has just made it
	case err != nil && answer.ErrorMessage != nil:
		t.refusal = fmt.Errorf("%s (%w)", *answer.ErrorMessage, err)
	case err != nil:
		t.refusal = err
	default:
		t.replicas, t.settings = max(int(answer.ReplicationFactor), 0), settings{}
		for _, c := range answer.Configs {
			if c.Value != nil {
				t.settings[c.Name] = *c.Value
			}
		}
	}
}
