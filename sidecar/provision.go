package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// A topicSpec is one of Tarry's own topics.
type topicSpec struct {
	name       string
	partitions int
	settings   map[string]string
	needs      []kadm.ACLOperation
}

const inboxMaxBytes = "16777216"

var readAndWrite = []kadm.ACLOperation{kadm.OpRead, kadm.OpWrite}

func (s *Sidecar) registrySpec() topicSpec {
	// Instances compare their clocks with the time that the broker gives their entries.
	settings := map[string]string{"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
	return topicSpec{s.cfg.TopologyTopic(), 1, settings, readAndWrite}
}

func (s *Sidecar) inboxSpec() topicSpec {
	// With the broker's clock on each record, a producer's wrong clock cannot make a delay short.
	// It must also take back, as a nack, whatever a queue delivered, and keep a record until it has been read.
	settings := map[string]string{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1",
		"message.timestamp.type": "LogAppendTime", "max.message.bytes": inboxMaxBytes,
	}
	return topicSpec{s.cfg.InboxTopic(), int(s.cfg.Inbox.Partitions), settings, []kadm.ACLOperation{kadm.OpRead}}
}

func (s *Sidecar) dlqSpec() topicSpec {
	// It must take whole what other topics found too large, and keep it until someone has looked.
	settings := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "67108864"}
	return topicSpec{s.cfg.DLQTopic(), 1, settings, []kadm.ACLOperation{kadm.OpWrite}}
}

func (s *Sidecar) repliesSpec() topicSpec {
	// No request waits more than a minute, and Kafka deletes only segments that it has closed.
	settings := map[string]string{"cleanup.policy": "delete", "retention.ms": "600000", "segment.ms": "600000"}
	return topicSpec{s.cfg.RepliesTopic(), 1, settings, readAndWrite}
}

func (s *Sidecar) provisionReplies(ctx context.Context) error {
	_, err := s.provision(ctx, s.repliesSpec(), false)
	return err
}

func (s *Sidecar) journalSpec(source string, partitions int) topicSpec {
	// Kafka never compacts the segment that it is writing, so segments are kept small and young. Deletions
	// are kept for a day: a replica that is away for longer can miss them, and bring back what was released.
	return topicSpec{s.cfg.JournalTopic(source), partitions, map[string]string{
		"cleanup.policy":      "compact",
		"segment.bytes":       "67108864",
		"segment.ms":          "3600000",
		"delete.retention.ms": "86400000",
		"max.message.bytes":   "1048588",
	}, readAndWrite}
}

func (spec topicSpec) String() string {
	var settings []string
	for _, key := range slices.Sorted(maps.Keys(spec.settings)) {
		settings = append(settings, key+"="+spec.settings[key])
	}
	return fmt.Sprintf("%d partitions and %s", spec.partitions, strings.Join(settings, ", "))
}

// provision makes sure that a topic exists and can be used as intended. With grow, it also makes sure of
// the number of partitions.
func (s *Sidecar) provision(ctx context.Context, spec topicSpec, grow bool) (topics.Info, error) {
	for asked := false; ; asked = true {
		infos, err := topics.Inspect(ctx, s.admin, spec.name)
		if err != nil {
			return topics.Info{}, err
		}
		info := infos[spec.name]
		if err := permitted(info, spec.needs...); err != nil {
			return info, err
		}
		if info.Err == nil && len(info.InSync) > 0 && (!grow || len(info.InSync) >= spec.partitions) {
			return info, checkSettings(spec, info)
		}
		if !asked && (info.Absent() || info.Err == nil) {
			if err := s.createOrGrow(ctx, spec, info.Absent()); err != nil {
				return info, err
			}
		}
		sleep.For(ctx, 20*time.Millisecond) // until the brokers have heard
	}
}

func (s *Sidecar) createOrGrow(ctx context.Context, spec topicSpec, create bool) (err error) {
	if !s.cfg.CreateTopics {
		return refuse("topic %s is missing or too small, and create_topics is off; give it %s", spec.name, spec)
	}
	admin := kadm.NewClient(s.admin)
	var detail string
	if create {
		settings := map[string]*string{}
		for key, value := range spec.settings {
			settings[key] = &value
		}
		var resp kadm.CreateTopicResponse
		resp, err = admin.CreateTopic(ctx, int32(spec.partitions), s.cfg.Kafka.ReplicationFactor, settings, spec.name)
		detail = resp.ErrMessage
	} else {
		var resp kadm.CreatePartitionsResponses
		if resp, err = admin.UpdatePartitions(ctx, spec.partitions, spec.name); err == nil {
			err, detail = resp[spec.name].Err, resp[spec.name].ErrMessage
		}
	}
	switch {
	case err == nil:
		s.log.Info("prepared a topic", "topic", spec.name, "partitions", spec.partitions)
		return nil
	case errors.Is(err, kerr.TopicAlreadyExists), !create && errors.Is(err, kerr.InvalidPartitions):
		return nil // another instance was first
	case detail != "" && !kerr.IsRetriable(err):
		return refuse("Kafka will not give topic %s %s: %s (%w)", spec.name, spec, detail, err)
	}
	return fmt.Errorf("creating topic %s: %w", spec.name, err)
}

func permitted(info topics.Info, ops ...kadm.ACLOperation) error {
	for _, op := range ops {
		if !info.Allows(op) {
			return fmt.Errorf("%s on topic %s: %w", op, info.Name, kerr.TopicAuthorizationFailed)
		}
	}
	return nil
}

func checkSettings(spec topicSpec, info topics.Info) error {
	if spec.settings["cleanup.policy"] != "compact" || info.CleanupPolicy == "" {
		return nil
	}
	if info.CleanupPolicy != "compact" {
		return refuse("topic %s has cleanup.policy=%s, so Kafka would delete what Tarry still needs; set it to compact",
			spec.name, info.CleanupPolicy)
	}
	if spec.settings["max.message.bytes"] != "" && info.MaxBytes < minJournalBatchBytes {
		return refuse("topic %s has max.message.bytes=%d; set it to at least %d", spec.name, info.MaxBytes, minJournalBatchBytes)
	}
	return nil
}
