package devbroker

import (
	"fmt"

	"github.com/tarry/tarry/internal/config"
)

// Configure points cfg at this broker, dropping the settings that only a real
// cluster can satisfy.
func (b *Broker) Configure(cfg *config.Config) {
	cfg.Kafka.Brokers = []string{b.addr}
	cfg.Kafka.TLS = config.TLS{}
	cfg.Kafka.SASL = config.SASL{}
	cfg.Kafka.ReplicationFactor = 1
	cfg.CreateTopics = true
}

// EnsureSources creates the sources that cfg names, so that each is read at once and from its first record, whatever its start.
func (b *Broker) EnsureSources(cfg *config.Config) error {
	var topics []string
	for _, source := range cfg.Sources {
		if source.Topic != "" {
			topics = append(topics, source.Topic)
		}
	}
	return b.EnsureTopics(topics...)
}

// EnsureTopics creates, with one partition each, the topics that do not exist.
func (b *Broker) EnsureTopics(topics ...string) error {
	for _, topic := range topics {
		if b.TopicInfo(topic) != nil {
			continue
		}
		if err := b.CreateTopic(topic, 1, nil); err != nil {
			return fmt.Errorf("creating topic %s on the development broker: %w", topic, err)
		}
	}
	return nil
}
