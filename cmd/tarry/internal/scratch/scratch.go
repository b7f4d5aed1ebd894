// Package scratch gives a command topics and groups of its own on a user's
// cluster, and removes those and no others afterwards.
package scratch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/internal/sleep"
)

const adminTimeout = 30 * time.Second

// Run is one run of a command.
type Run struct {
	// Prefix starts the name of every topic and group of this run, and no other.
	Prefix string
	// Connection is what a client needs to reach the cluster.
	Connection []kgo.Opt
	Admin      *kadm.Client

	kafka  config.Kafka
	client *kgo.Client
}

// Open connects to the cluster. The run's prefix is tarry-COMMAND-, a random word and a hyphen.
func Open(ctx context.Context, kafka config.Kafka, command string) (*Run, error) {
	if err := connect.Check(ctx, kafka); err != nil {
		return nil, err
	}
	connection, err := connect.Options(kafka)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(connection...)
	if err != nil {
		return nil, err
	}
	return &Run{
		Prefix:     fmt.Sprintf("tarry-%s-%s-", command, strings.ToLower(rand.Text()[:10])),
		Connection: connection,
		Admin:      kadm.NewClient(client),
		kafka:      kafka,
		client:     client,
	}, nil
}

// Close disconnects. It does not Clean.
func (r *Run) Close() { r.client.Close() }

// CreateTopic returns once the topic's partitions answer, so that electing their leaders delays no message.
func (r *Run) CreateTopic(ctx context.Context, topic string, partitions int) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	configs := map[string]*string{
		// A released record's timestamp is the evidence that it was not early.
		"message.timestamp.type": new("CreateTime"),
		// Topics that a killed run leaves behind empty themselves.
		"retention.ms": new("21600000"),
	}
	if _, err := r.Admin.CreateTopic(ctx, int32(partitions), r.kafka.ReplicationFactor, configs, topic); err != nil {
		return fmt.Errorf("creating %s: %w", topic, connect.Explain(r.kafka, err))
	}
	for {
		ends, err := r.Admin.ListEndOffsets(ctx, topic)
		if err == nil && ends.Error() == nil && len(ends[topic]) == partitions {
			return nil
		}
		if !sleep.For(ctx, 100*time.Millisecond) {
			return fmt.Errorf("waiting for the partitions of %s: %w", topic, context.Cause(ctx))
		}
	}
}

// Clean deletes the run's topics and groups, Tarry's own among them. It goes
// on after ctx ends, because an interrupted run must not leave gigabytes behind.
func (r *Run) Clean(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), adminTimeout)
	defer cancel()
	if err := r.deleteTopics(ctx); err != nil {
		return fmt.Errorf("could not delete the topics named %s*: %w", r.Prefix, err)
	}
	// An empty group is tiny and expires by itself, so a refusal is no failure.
	if groups, err := r.Admin.ListGroups(ctx); err == nil {
		_, _ = r.Admin.DeleteGroups(ctx, r.own(groups.Groups())...)
	}
	return nil
}

func (r *Run) deleteTopics(ctx context.Context) error {
	// kadm's listing may come from a cache, and miss the newest topics.
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, r.client)
	if err != nil {
		return err
	}
	var topics []string
	for _, t := range metadata.Topics {
		if t.Topic != nil {
			topics = append(topics, *t.Topic)
		}
	}
	deleted, err := r.Admin.DeleteTopics(ctx, r.own(topics)...)
	if err != nil {
		return err
	}
	for _, d := range deleted {
		if d.Err != nil && !errors.Is(d.Err, kerr.UnknownTopicOrPartition) {
			return d.Err
		}
	}
	return nil
}

func (r *Run) own(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, r.Prefix) })
}
