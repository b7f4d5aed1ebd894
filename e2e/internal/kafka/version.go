package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ControllerTellsTime reports whether the cluster has version 1 of DescribeQuorum, the first with timestamps.
// Kafka 3.1 does not, nor does any cluster that runs on ZooKeeper.
func (c *Cluster) ControllerTellsTime(t testing.TB) bool {
	t.Helper()
	return c.newestVersion(t, kmsg.DescribeQuorum) >= 1
}

// HasConsumerProtocol reports whether consumers may set group.protocol=consumer, as they may from Kafka 4.
func (c *Cluster) HasConsumerProtocol(t testing.TB) bool {
	t.Helper()
	return c.newestVersion(t, kmsg.ConsumerGroupHeartbeat) >= 1
}

// WritesDeadLetters reports whether share groups may have a dead-letter topic, as they may from Kafka 4.4.
func (c *Cluster) WritesDeadLetters(t testing.TB) bool {
	t.Helper()
	brokers, err := c.Admin.ApiVersions(t.Context())
	must(t, err)
	broker := brokers.Sorted()[0]
	must(t, broker.Err)
	for _, feature := range broker.Raw().FinalizedFeatures {
		if feature.Name == "share.version" {
			return feature.MaxVersionLevel >= 2
		}
	}
	return false
}

// HasShareGroups reports whether the cluster is recent enough to have them by default, as it does from Kafka 4.2.
func (c *Cluster) HasShareGroups(t testing.TB) bool {
	t.Helper()
	return c.newestVersion(t, kmsg.DescribeShareGroupOffsets) >= 1
}

func (c *Cluster) newestVersion(t testing.TB, key kmsg.Key) int16 {
	t.Helper()
	brokers, err := c.Admin.ApiVersions(t.Context())
	must(t, err)
	broker := brokers.Sorted()[0]
	must(t, broker.Err)
	version, _ := broker.KeyMaxVersion(int16(key))
	return version
}
