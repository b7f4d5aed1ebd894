// Package topics knows the cluster's topics: what they are like, and whether a record can go to one.
package topics

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// defaultMaxBytes is Kafka's own default, assumed of a topic whose settings Tarry may not read.
const defaultMaxBytes = 1<<20 + 12

// An Info is what Kafka said of a topic.
type Info struct {
	Name string
	ID   [16]byte
	// Err is why the topic cannot be used at all.
	Err error
	// InSync counts, for each partition, the replicas in sync; 0 if it has no leader.
	InSync []int
	// Partitions are as the broker gave them, for named topics only.
	Partitions []kmsg.MetadataResponseTopicPartition

	// The rest is filled in by Inspect only.
	MaxBytes      int
	MinInSync     int
	CleanupPolicy string // empty if the settings could not be read
	// Settings has those that Tarry gives its own topics.
	Settings map[string]Setting
	// Operations has a bit for each that ACLs permit, or is math.MinInt32 if the broker does not tell.
	Operations int32
}

// Absent reports whether Kafka said that there is no such topic.
func (t Info) Absent() bool {
	return errors.Is(t.Err, kerr.UnknownTopicOrPartition) || errors.Is(t.Err, kerr.InvalidTopicException)
}

// Allows reports whether Tarry's ACLs permit an operation, as far as the broker tells.
func (t Info) Allows(op kadm.ACLOperation) bool {
	if errors.Is(t.Err, kerr.TopicAuthorizationFailed) {
		return false
	}
	return t.Err != nil || t.Operations == math.MinInt32 || t.Operations&(1<<op) != 0
}

// Writable reports whether a partition has a leader and enough replicas in sync.
func (t Info) Writable(partition int32) bool {
	return int(partition) < len(t.InSync) && t.InSync[partition] >= max(t.MinInSync, 1)
}

// Describe asks a broker, never a cache, about the named topics, or with no names about all that Tarry
// may see. It creates none.
func Describe(ctx context.Context, cl *kgo.Client, names ...string) (map[string]Info, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations = len(names) > 0
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, fmt.Errorf("describing topics: %w", err)
	}
	infos := make(map[string]Info, len(resp.Topics))
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		info := Info{
			Name: *t.Topic, ID: t.TopicID, Err: kerr.ErrorForCode(t.ErrorCode),
			InSync: make([]int, len(t.Partitions)), MaxBytes: defaultMaxBytes, Operations: t.AuthorizedOperations,
		}
		if len(names) > 0 {
			info.Partitions = t.Partitions
		}
		for _, p := range t.Partitions {
			if p.Leader >= 0 && int(p.Partition) < len(info.InSync) {
				info.InSync[p.Partition] = len(p.ISR)
				if len(p.ISR) == len(p.Replicas) {
					info.InSync[p.Partition] = math.MaxInt // as many as there can be
				}
			}
		}
		infos[info.Name] = info
	}
	for _, name := range names {
		if _, ok := infos[name]; !ok {
			return nil, fmt.Errorf("describing topics: the broker left out %q", name)
		}
	}
	return infos, nil
}

// Inspect is Describe for named topics, with their settings.
func Inspect(ctx context.Context, cl *kgo.Client, names ...string) (map[string]Info, error) {
	infos, err := Describe(ctx, cl, names...)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return infos[name].Err != nil })
	if len(names) == 0 {
		return infos, nil
	}
	resources, err := kadm.NewClient(cl).DescribeTopicConfigs(ctx, names...)
	if denied := new(kadm.AuthError); errors.As(err, &denied) {
		// One refusal fails kadm's whole answer.
		names = slices.DeleteFunc(names, func(name string) bool { return !infos[name].Allows(kadm.OpDescribeConfigs) })
		if resources, err = kadm.NewClient(cl).DescribeTopicConfigs(ctx, names...); errors.As(err, &denied) {
			return infos, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the settings of %s: %w", strings.Join(names, ", "), err)
	}
	for _, resource := range resources {
		info := infos[resource.Name]
		if resource.Err != nil {
			info.Err = resource.Err
		}
		info.Settings = map[string]Setting{}
		for _, setting := range resource.Configs {
			if setting.Value != nil && slices.Contains(knownSettings, setting.Key) {
				info.Settings[setting.Key] = Setting{*setting.Value, setting.Source != kmsg.ConfigSourceDynamicTopicConfig}
			}
			switch value := setting.MaybeValue(); setting.Key {
			case "max.message.bytes":
				if n, err := strconv.Atoi(value); err == nil {
					info.MaxBytes = n
				}
			case "min.insync.replicas":
				info.MinInSync, _ = strconv.Atoi(value)
			case "cleanup.policy":
				info.CleanupPolicy = value
			}
		}
		infos[resource.Name] = info
	}
	return infos, nil
}
