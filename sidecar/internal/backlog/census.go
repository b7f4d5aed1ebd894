package backlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
)

// askTimeout is how long a broker that does not answer can hold up each stage of a survey.
const askTimeout = 5 * time.Second

// A census is what Kafka says of many queues' topics and groups, from a few requests for them all.
type census struct {
	topics       map[string]kmsg.MetadataResponseTopic
	committed    kadm.FetchOffsetsResponses
	starts, ends kadm.ListedOffsets
	groups       map[string]Group
	scope        scope

	shared     map[string]sharegroups.Positions // of the groups that are share groups
	watermarks kadm.ListedOffsets               // from just before those
}

// A Group is a queue's, as its coordinator describes it.
type Group struct {
	Members     int
	Rebalancing bool
	Share       bool
}

// A scope says what a census finds beside the offsets that a read_committed consumer has.
type scope int

const (
	offsetsOnly scope = iota
	withMembers
	withOpenTransactions // the ends lie beyond those
)

// takeCensus fails only if no broker answers. Other trouble shows when a queue is located.
func takeCensus(ctx context.Context, client *kgo.Client, scope scope, queues ...router.Queue) (*census, error) {
	var topics, groups []string
	for _, q := range queues {
		if !q.Hold {
			topics, groups = append(topics, q.Topics()...), append(groups, q.Group)
		}
	}
	c := &census{topics: map[string]kmsg.MetadataResponseTopic{}, scope: scope}
	if len(topics) == 0 {
		return c, nil
	}
	slices.Sort(topics)
	slices.Sort(groups)
	topics, groups = slices.Compact(topics), slices.Compact(groups)
	whole := ctx
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()

	// kadm would fail them all for one topic that ACLs hide.
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("describing the queues' topics: %w", err)
	}
	for _, t := range resp.Topics {
		if t.Topic != nil {
			c.topics[*t.Topic] = t
		}
	}
	topics = slices.DeleteFunc(topics, func(name string) bool { return c.topics[name].ErrorCode != 0 })

	admin := kadm.NewClient(client)
	var asking sync.WaitGroup
	asking.Go(func() { c.committed = admin.FetchManyOffsets(ctx, groups...) })
	if scope == withMembers {
		asking.Go(func() { c.groups = describeGroups(ctx, client, groups) })
	}
	if len(topics) > 0 {
		// Where some brokers fail, these still have the others' answers.
		asking.Go(func() { c.starts, _ = admin.ListStartOffsets(ctx, topics...) })
		listEnds := admin.ListCommittedOffsets
		if scope == withOpenTransactions {
			listEnds = admin.ListEndOffsets
		}
		asking.Go(func() { c.ends, _ = listEnds(ctx, topics...) })
	}
	asking.Wait()
	c.addShareGroups(whole, client, queues)
	return c, nil
}

// describeGroups leaves out the groups that it cannot describe, whose offsets cannot be fetched either.
func describeGroups(ctx context.Context, client *kgo.Client, groups []string) map[string]Group {
	described := map[string]Group{}
	newer := kmsg.NewPtrConsumerGroupDescribeRequest() // for groups of Kafka 4's protocol
	for _, shard := range client.RequestSharded(ctx, &kmsg.DescribeGroupsRequest{Groups: groups}) {
		if resp, ok := shard.Resp.(*kmsg.DescribeGroupsResponse); ok && shard.Err == nil {
			for _, g := range resp.Groups {
				described[g.Group] = Group{Members: len(g.Members), Rebalancing: strings.HasSuffix(g.State, "Rebalance")}
				if g.State == "Dead" || g.ErrorCode == kerr.GroupIDNotFound.Code {
					newer.Groups = append(newer.Groups, g.Group)
				}
			}
		}
	}
	if len(newer.Groups) == 0 {
		return described
	}
	for _, shard := range client.RequestSharded(ctx, newer) {
		if resp, ok := shard.Resp.(*kmsg.ConsumerGroupDescribeResponse); ok && shard.Err == nil {
			for _, g := range resp.Groups {
				described[g.Group] = Group{Members: len(g.Members), Rebalancing: g.State == "Assigning" || g.State == "Reconciling"}
			}
		}
	}
	return described
}

func (c *census) hasOffset(group string, at partition) bool {
	offset, ok := c.committed[group].Fetched.Lookup(at.Topic, at.Number)
	return ok && offset.At >= 0 || c.shareOffset(group, at) >= 0
}

// unread gives the offsets that a group has left on a partition.
func (c *census) unread(group string, at partition) (from, end int64, err error) {
	fetched, ok := c.committed[group]
	offset, hasOffset := fetched.Fetched.Lookup(at.Topic, at.Number)
	if positions, shared := c.shared[group]; shared {
		fetched.Err, offset.At, hasOffset = positions.Err, c.shareOffset(group, at), true
	}
	switch err := cmp.Or(fetched.Err, offset.Err); {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return 0, 0, fmt.Errorf("an ACL is missing: Describe on group %q", group)
	case err != nil && !errors.Is(err, kerr.GroupIDNotFound):
		return 0, 0, fmt.Errorf("fetching the offsets of group %q: %w", group, err)
	case !ok:
		return 0, 0, fmt.Errorf("no broker gave the offsets of group %q", group)
	}
	first, hasFirst := c.starts.Lookup(at.Topic, at.Number)
	last, hasLast := c.ends.Lookup(at.Topic, at.Number)
	if !hasFirst || !hasLast || first.Err != nil || last.Err != nil {
		return 0, 0, fmt.Errorf("no broker gave the offsets of %s/%d; it may be offline", at.Topic, at.Number)
	}
	if from = first.Offset; hasOffset {
		from = max(from, offset.At)
	}
	return from, max(from, last.Offset), nil
}

func topicTrouble(topic string, err error) error {
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("topic %s does not exist", topic)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("an ACL is missing: Read on topic %s", topic)
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}
