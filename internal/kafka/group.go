package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NewMember returns a client that only holds a place in a group: it fetches and commits nothing.
func NewMember(group string, topics []string, opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(slices.Clip(opts),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topics...),
		kgo.DisableAutoCommit(),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil // with no offsets it fetches nothing
		}),
	)...)
}

// AddOffset adds one partition to a commit. franz-go builds these only for partitions that it fetches.
func AddOffset(req *kmsg.OffsetCommitRequest, topic string, topicID [16]byte, partition int32, offset int64, metadata *string) {
	i := slices.IndexFunc(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.Topic == topic })
	if i < 0 {
		i, req.Topics = len(req.Topics), append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, TopicID: topicID})
	}
	p := kmsg.NewOffsetCommitRequestTopicPartition()
	p.Partition, p.Offset, p.Metadata = partition, offset, metadata
	req.Topics[i].Partitions = append(req.Topics[i].Partitions, p)
}

// CommitError returns the error of a commit's request, or else of the first partition that was refused.
func CommitError(resp *kmsg.OffsetCommitResponse, err error) error {
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				return kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return nil
}
