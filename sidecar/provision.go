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
	"github.com/tarry/tarry/sidecar/internal/trouble"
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
	return fmt.Sprintf("%d partitions and %s", spec.partitions, listSettings(spec.settings))
}

func listSettings(settings map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		pairs = append(pairs, key+"="+settings[key])
	}
	return strings.Join(pairs, ", ")
}

// provision makes sure that a topic exists and can be used as intended. With grow, it also makes sure of
// the number of partitions. What is only tuning it leaves to keepSettings.
func (s *Sidecar) provision(ctx context.Context, spec topicSpec, grow bool) (topics.Info, error) {
	// A broker may create the topic first, so any of these can follow another.
	var created, grown bool
	mended := map[string]bool{}
	for {
		infos, err := topics.Inspect(ctx, s.admin, spec.name)
		if err != nil {
			return topics.Info{}, err
		}
		info := infos[spec.name]
		if err := permitted(info, spec.needs...); err != nil {
			return info, err
		}
		switch key, unfit := checkSettings(spec, info); {
		case info.Absent() && !created:
			created, err = true, s.createOrGrow(ctx, spec, true)
		case info.Err != nil || len(info.InSync) == 0:
		case unfit != nil:
			if !s.cfg.CreateTopics || !info.Settings[key].Default {
				err = unfit
			} else if !mended[key] {
				mended[key], err = true, s.makeFit(ctx, spec, info, key, unfit)
			}
		case !grow || len(info.InSync) >= spec.partitions:
			return info, nil
		case !grown:
			grown, err = true, s.createOrGrow(ctx, spec, false)
		}
		if err != nil {
			return info, err
		}
		sleep.For(ctx, 20*time.Millisecond) // until the brokers have heard
	}
}

func (s *Sidecar) createOrGrow(ctx context.Context, spec topicSpec, create bool) error {
	switch {
	case !s.cfg.CreateTopics:
		return trouble.Refuse("topic %s is missing or too small, and create_topics is off; give it %s", spec.name, spec)
	case create:
		return s.create(ctx, spec)
	}
	resp, err := kadm.NewClient(s.admin).UpdatePartitions(ctx, spec.partitions, spec.name)
	if err == nil {
		err = resp[spec.name].Err
	}
	switch detail := resp[spec.name].ErrMessage; {
	case err == nil:
		s.log.Info("prepared a topic", "topic", spec.name, "partitions", spec.partitions)
		return nil
	case errors.Is(err, kerr.InvalidPartitions):
		return nil // another instance was first
	case detail != "" && !kerr.IsRetriable(err):
		return trouble.Refuse("Kafka will not give topic %s %d partitions: %s (%w)", spec.name, spec.partitions, detail, err)
	}
	return fmt.Errorf("adding partitions to topic %s: %w", spec.name, err)
}

func (s *Sidecar) create(ctx context.Context, spec topicSpec) error {
	request := topics.Request{Name: spec.name, Partitions: spec.partitions, Replicas: s.cfg.Kafka.ReplicationFactor, Settings: spec.settings}
	got, err := request.Create(ctx, s.admin)
	switch answer, answered := errors.AsType[*kerr.Error](err); {
	case err == nil && maps.Equal(got, spec.settings):
		s.log.Info("prepared a topic", "topic", spec.name, "partitions", spec.partitions)
	case err == nil:
		s.log.Info("prepared a topic with what the cluster allows; tarry doctor says what that means", "topic", spec.name,
			"partitions", spec.partitions, "settings", listSettings(got), "wanted", listSettings(spec.settings))
	case errors.Is(err, kerr.TopicAlreadyExists): // another instance was first, or a broker
	case answered && !answer.Retriable && !errors.Is(err, kerr.UnknownServerError) && !errors.As(err, new(*kadm.AuthError)):
		return trouble.Refuse("Kafka will not give topic %s %s: %w", spec.name, spec, err)
	default:
		return fmt.Errorf("creating topic %s: %w", spec.name, err)
	}
	return nil
}

func permitted(info topics.Info, ops ...kadm.ACLOperation) error {
	for _, op := range ops {
		if !info.Allows(op) {
			return fmt.Errorf("%s on topic %s: %w", op, info.Name, kerr.TopicAuthorizationFailed)
		}
	}
	return nil
}

// checkSettings refuses a topic that would break a promise, and names the setting.
func checkSettings(spec topicSpec, info topics.Info) (key string, err error) {
	switch {
	case spec.settings["cleanup.policy"] != "compact" || info.CleanupPolicy == "":
	case info.CleanupPolicy != "compact":
		return "cleanup.policy", trouble.Refuse("topic %s has cleanup.policy=%s, so Kafka would delete what Tarry still needs; set it to compact",
			spec.name, info.CleanupPolicy)
	case spec.settings["max.message.bytes"] != "" && info.MaxBytes < minJournalBatchBytes:
		return "max.message.bytes", trouble.Refuse("topic %s has max.message.bytes=%d; set it to at least %d", spec.name, info.MaxBytes, minJournalBatchBytes)
	}
	return "", nil
}

// makeFit replaces the default that checkSettings refused, or adds to the refusal why it cannot.
func (s *Sidecar) makeFit(ctx context.Context, spec topicSpec, info topics.Info, key string, unfit error) error {
	mends, err := s.newMender().Mend(ctx, spec.name, info.Settings, spec.settings, []string{key})
	switch {
	case err != nil:
		return err
	case errors.Is(mends[0].Refusal, topics.ErrLostRecords):
		return trouble.Refuse("topic %s has cleanup.policy=%s, and Kafka has already deleted some of its records; "+
			"to go on with what is left, set it to compact", spec.name, info.CleanupPolicy)
	case errors.Is(mends[0].Refusal, kerr.TopicAuthorizationFailed):
		return trouble.Refuse("%w, or grant AlterConfigs on it so that Tarry can", unfit)
	case mends[0].Refusal != nil:
		return trouble.Refuse("%w; Kafka did not let Tarry do so: %w", unfit, mends[0].Refusal)
	}
	s.logMend(spec, mends[0])
	return nil
}
