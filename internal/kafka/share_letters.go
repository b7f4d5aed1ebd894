package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// IsShareGroup reports whether a listed group is one.
func IsShareGroup(group kadm.ListedGroup) bool { return group.ProtocolType == "share" }

// DeadLetterTopicConfig is the setting of a share group that names the topic to which the broker writes its dead letters.
const DeadLetterTopicConfig = "errors.deadletterqueue.topic.name"

// DeadLetterTopics returns that topic for those of some share groups that have one.
func DeadLetterTopics(ctx context.Context, client *kgo.Client, shareGroups ...string) (map[string]string, error) {
	topics, refused, err := describeLetterTopics(ctx, client, shareGroups)
	return topics, cmp.Or(err, firstRefusal(refused))
}

// AnyDeadLetterTopics is DeadLetterTopics for groups of any kind. It needs no right on those that are no share groups.
func AnyDeadLetterTopics(ctx context.Context, client *kgo.Client, groups ...string) (map[string]string, error) {
	if len(groups) == 0 {
		return nil, nil
	}
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client)
	if err != nil || !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == kmsg.ShareFetch.Int16() }) {
		return nil, err
	}
	topics, refused, err := describeLetterTopics(ctx, client, groups)
	if len(refused) > 0 {
		listed, _ := kadm.NewClient(client).ListGroups(ctx) // a broker that is down must not fail those who have no share group
		maps.DeleteFunc(refused, func(group string, _ error) bool { return !IsShareGroup(listed[group]) })
	}
	return topics, cmp.Or(err, firstRefusal(refused))
}

func describeLetterTopics(ctx context.Context, client *kgo.Client, groups []string) (topics map[string]string, refused map[string]error, err error) {
	if len(groups) == 0 {
		return nil, nil, nil
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, group := range groups {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, ConfigNames: []string{DeadLetterTopicConfig},
		})
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the groups' settings: %w", err)
	}
	topics, refused = map[string]string{}, map[string]error{}
	for _, group := range resp.Resources {
		if group.ErrorCode != 0 {
			refused[group.ResourceName] = kerr.ErrorForCode(group.ErrorCode)
		}
		for _, c := range group.Configs {
			if c.Name == DeadLetterTopicConfig && c.Value != nil && *c.Value != "" {
				topics[group.ResourceName] = *c.Value
			}
		}
	}
	return topics, refused, nil
}

func firstRefusal(refused map[string]error) error {
	if len(refused) == 0 {
		return nil
	}
	group := slices.Min(slices.Collect(maps.Keys(refused)))
	if errors.Is(refused[group], kerr.GroupAuthorizationFailed) {
		return fmt.Errorf("the dead-letter topic of share group %s is hidden; an ACL is missing: grant DescribeConfigs on the group", group)
	}
	return fmt.Errorf("reading the settings of share group %s: %w", group, refused[group])
}
