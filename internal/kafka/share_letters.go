package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const deadLetterTopicConfig = "errors.deadletterqueue.topic.name"

// DeadLetterTopics returns, for those of the groups that have one, the topic to which the broker writes a share group's
// dead letters. It needs no right on a group of another kind.
func DeadLetterTopics(ctx context.Context, client *kgo.Client, groups ...string) (map[string]string, error) {
	if len(groups) == 0 {
		return nil, nil
	}
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client)
	if err != nil || !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == kmsg.ShareFetch.Int16() }) {
		return nil, err
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, group := range groups {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, ConfigNames: []string{deadLetterTopicConfig},
		})
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("reading the groups' settings: %w", err)
	}
	topics, refused := map[string]string{}, map[string]error{}
	for _, group := range resp.Resources {
		if group.ErrorCode != 0 {
			refused[group.ResourceName] = kerr.ErrorForCode(group.ErrorCode)
		}
		for _, c := range group.Configs {
			if c.Name == deadLetterTopicConfig && c.Value != nil && *c.Value != "" {
				topics[group.ResourceName] = *c.Value
			}
		}
	}
	return topics, ofShareGroup(ctx, client, refused)
}

// ofShareGroup returns the first of the groups' errors that is a share group's.
func ofShareGroup(ctx context.Context, client *kgo.Client, refused map[string]error) error {
	if len(refused) == 0 {
		return nil
	}
	listed, _ := kadm.NewClient(client).ListGroups(ctx) // a broker that is down must not fail those who have no share group
	for _, group := range listed.Sorted() {
		switch err := refused[group.Group]; {
		case err == nil || group.ProtocolType != "share":
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			return fmt.Errorf("the dead-letter topic of share group %s is hidden; an ACL is missing: grant DescribeConfigs on the group", group.Group)
		default:
			return fmt.Errorf("reading the settings of share group %s: %w", group.Group, err)
		}
	}
	return nil
}
