package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/sidecar/internal/cluster"
)

// clockKey never has a value in the registry.
const clockKey = "doctor/clock"

func (e *exam) checkClock(ctx context.Context) error {
	whose, read := "the controller's", e.controllerTime
	i := slices.IndexFunc(e.topics, func(t *topic) bool {
		return t.is(Registry) && t.exists() && t.settings[timestampType] == "LogAppendTime" && t.operations.allow(kadm.OpWrite)
	})
	if i >= 0 {
		producer, err := kgo.NewClient(append(e.opts, kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
		if err != nil {
			return err
		}
		defer producer.Close()
		whose, read = "the broker's", func(ctx context.Context) (time.Time, error) { return appendTime(ctx, producer, e.topics[i].name) }
	}
	before := e.now()
	theirs, err := read(ctx)
	after := e.now()
	if err != nil && i >= 0 {
		return err
	}
	if theirs.IsZero() {
		e.find(Clock, Skipped, "The cluster did not tell its time.", fmt.Sprintf("Run this again once topic %s exists, with LogAppendTime, "+
			"or as a user with Describe on a KRaft cluster.", e.cfg.TopologyTopic()))
		return nil
	}
	// Kafka read its clock at some moment between our two readings, so a slow answer is never mistaken for skew.
	least, most := before.Sub(theirs).Round(time.Millisecond), after.Sub(theirs).Round(time.Millisecond)
	const fix = "Set the clocks of both by NTP."
	switch {
	case least > cluster.MaxSkew:
		e.find(Clock, Warning, fmt.Sprintf("This machine's clock is %s ahead of %s, so an instance here would release messages early.", least, whose), fix)
	case -most > cluster.MaxSkew:
		e.find(Clock, Warning, fmt.Sprintf("This machine's clock is %s behind %s, so an instance here would release messages late.", -most, whose), fix)
	default:
		e.pass(Clock, "This machine's clock is within %s of %s.", max(least.Abs(), most.Abs(), time.Millisecond), whose)
	}
	return nil
}

// appendTime is the only write of an exam, since a broker tells its time only by stamping a record. It deletes
// a key that does not exist, which changes nothing for instances, and compaction removes it.
func appendTime(ctx context.Context, producer *kgo.Client, topic string) (time.Time, error) {
	record, err := producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte(clockKey)}).First()
	if err != nil {
		return time.Time{}, fmt.Errorf("writing to topic %s: %w", topic, err)
	}
	producer.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(record.Offset)}})
	fetches := producer.PollRecords(ctx, 1)
	for stored := range fetches.RecordsAll() {
		if stored.Attrs.TimestampType() == 1 {
			return stored.Timestamp, nil
		}
	}
	return time.Time{}, fetches.Err()
}

// controllerTime uses the fact that a KRaft leader reports itself as caught up at the present moment.
func (e *exam) controllerTime(ctx context.Context) (time.Time, error) {
	// A controller logs a stack trace for each request that it refuses.
	cluster := kmsg.NewPtrDescribeClusterRequest()
	cluster.IncludeClusterAuthorizedOperations = true
	if resp, err := cluster.RequestWith(ctx, e.client); err != nil || !operations(resp.ClusterAuthorizedOperations).allow(kadm.OpDescribe) {
		return time.Time{}, err
	}
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}
	resp, err := req.RequestWith(ctx, e.client)
	if err != nil {
		return time.Time{}, err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			for _, voter := range p.CurrentVoters {
				if voter.ReplicaID == p.LeaderID && voter.LastCaughtUpTimestamp > 0 {
					return time.UnixMilli(voter.LastCaughtUpTimestamp), nil
				}
			}
		}
	}
	return time.Time{}, nil
}
