package doctor

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/kafka/connect"
)

// fetchByTopicID is the version of Fetch that came with Kafka 3.1.
const fetchByTopicID = 13

func (e *exam) checkBrokers(ctx context.Context) error {
	brokers, err := kadm.NewClient(e.client).ApiVersions(ctx)
	if err != nil {
		return err
	}
	e.brokers = len(brokers)
	for id, b := range brokers {
		name := fmt.Sprint("broker ", id)
		if b.Err != nil {
			e.find(Cluster, Failure, "A broker that the cluster advertises does not answer.", connect.Explain(e.cfg.Kafka, b.Err).Error(), name)
			continue
		}
		if version, _ := b.KeyMaxVersion(int16(kmsg.Fetch)); version < fetchByTopicID {
			e.find(Cluster, Failure, "The protocol is older than Kafka 3.1's, and lacks topic ids.", "Upgrade to Kafka 3.1 or later.", name)
		}
		for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.EndTxn} {
			if _, ok := b.KeyMaxVersion(int16(key)); !ok {
				e.find(Transactions, Failure, "The protocol has no transactions.", "Use a cluster, or a service tier, that has them.", name)
			}
		}
	}
	e.pass(Cluster, "Reached %s, with the protocol of Kafka 3.1 or later.", count(len(brokers), "broker"))
	return nil
}

// checkBrokerSettings asks one broker, since a cluster's brokers seldom differ in these.
func (e *exam) checkBrokerSettings(ctx context.Context) error {
	admin := kadm.NewClient(e.client)
	brokers, err := admin.ListBrokers(ctx)
	if err != nil || len(brokers) == 0 {
		return err
	}
	described, err := admin.DescribeBrokerConfigs(ctx, brokers[0].NodeID)
	if err == nil && len(described) == 1 {
		err = described[0].Err
	}
	if err != nil || len(described) != 1 {
		fix := fmt.Sprintf("Kafka did not give them (%v).", err)
		if errors.Is(err, kerr.ClusterAuthorizationFailed) {
			fix = e.grant("DescribeConfigs on the cluster, which only this check uses")
		}
		e.find(Cluster, Skipped, "The brokers' limits on timeouts were not checked.", fix)
		return nil
	}
	s := settings{}
	for _, c := range described[0].Configs {
		s[c.Key] = c.MaybeValue()
	}
	session, transaction := e.cfg.Kafka.SessionTimeout.Milliseconds(), kafka.TransactionTimeout.Milliseconds()
	if least, ok := s.number("group.min.session.timeout.ms"); ok && session < least {
		e.find(Group, Failure, "kafka.session_timeout is below the brokers' group.min.session.timeout.ms.", fmt.Sprintf("Set it to at least %dms.", least))
	}
	if most, ok := s.number("group.max.session.timeout.ms"); ok && session > most {
		e.find(Group, Failure, "kafka.session_timeout is above the brokers' group.max.session.timeout.ms.", fmt.Sprintf("Set it to at most %dms.", most))
	}
	if most, ok := s.number("transaction.max.timeout.ms"); ok && transaction > most {
		e.find(Transactions, Failure, "The brokers would refuse Tarry's transaction timeout.", fmt.Sprintf("Set their transaction.max.timeout.ms to at least %d.", transaction))
	}
	if s["log.cleaner.enable"] == "false" || s["log.cleaner.threads"] == "0" {
		e.find(Cluster, Warning, "Compaction is off, so journals grow for ever.", "Set the brokers' log.cleaner.enable=true and log.cleaner.threads to at least 1.")
	}
	return nil
}

// settings are a broker's or a topic's. Nil if they are not known.
type settings map[string]string

func (s settings) number(key string) (int64, bool) {
	n, err := strconv.ParseInt(s[key], 10, 64)
	return n, err == nil
}
