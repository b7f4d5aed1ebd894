package backlog

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
)

// A share group has no committed offset. Kafka tells a start offset, which trails, and how many offsets after it are
// unfinished, but not which. So a census takes the unfinished ones to be the last. That is exact unless a consumer
// holds or has released a message, and then leaves out no more messages than those.

var errNotStarted = errors.New("the share group has none yet")

// addShareGroups looks at the groups that have no consumer offsets.
func (c *census) addShareGroups(ctx context.Context, client *kgo.Client, queues []router.Queue) {
	var groups, topics []string
	stated := map[string]bool{}
	for _, q := range queues {
		if committed := c.committed[q.Group]; !q.Hold && len(committed.Fetched) == 0 && answered(committed.Err) {
			groups, stated[q.Group] = append(groups, q.Group), q.ShareGroup
			topics = append(topics, slices.DeleteFunc(q.Topics(), func(name string) bool { return c.topics[name].ErrorCode != 0 })...)
		}
	}
	if len(topics) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	c.shared = map[string]sharegroups.Positions{}
	// A group that does not answer may be a share group, and must not be taken to have read nothing.
	if version, err := sharegroups.VersionOf(ctx, client); err != nil {
		for _, name := range groups {
			c.shared[name] = sharegroups.Positions{Err: err}
		}
		return
	} else if version == sharegroups.Off {
		return
	}
	// In this order, a record that is written between the two is not taken for a finished one.
	c.watermarks, _ = kadm.NewClient(client).ListEndOffsets(ctx, slices.Compact(slices.Sorted(slices.Values(topics)))...)
	describe := kmsg.NewPtrShareGroupDescribeRequest()
	for name, positions := range sharegroups.PositionsOf(ctx, client, slices.Compact(slices.Sorted(slices.Values(groups)))...) {
		// As it takes a consumer group's place, what that has read must not count against max_length.
		if c.scope == offsetsOnly && stated[name] && positions.Err == nil && !positions.Started() {
			positions.Err = errNotStarted
		}
		if len(positions.ByTopic) > 0 || stated[name] || !answered(positions.Err) {
			c.shared[name], describe.GroupIDs = positions, append(describe.GroupIDs, name)
		}
	}
	if c.scope != withMembers || len(describe.GroupIDs) == 0 {
		return
	}
	for _, shard := range client.RequestSharded(ctx, describe) {
		if resp, ok := shard.Resp.(*kmsg.ShareGroupDescribeResponse); ok && shard.Err == nil {
			for _, g := range resp.Groups {
				if g.ErrorCode == 0 {
					c.groups[g.GroupID] = Group{Members: len(g.Members), Share: true}
				}
			}
		}
	}
}

func answered(err error) bool { return err == nil || errors.Is(err, kerr.GroupIDNotFound) }

// shareOffset stands in for a committed offset, and is -1 if the group has none.
func (c *census) shareOffset(group string, at partition) int64 {
	position := c.shared[group].At(at.Topic, at.Number)
	watermark, ok := c.watermarks.Lookup(at.Topic, at.Number)
	// A gate must not take a message that is unfinished for one that the group is past.
	if !ok || watermark.Err != nil || position.Lag < 0 || position.Lag > 0 && c.scope == withOpenTransactions {
		return position.Start
	}
	return max(position.Start, watermark.Offset-position.Lag)
}

// followShareGroup returns the offset to count from. While a partition grows, shareOffset falls short by what was
// written between its two requests, which must not look like a group that moves.
func (l *partitionLog) followShareGroup(position sharegroups.Position, group Group, from, end int64) int64 {
	if position.Start == l.shareStart && position.Lag > 0 && end > l.end {
		from = max(from, l.from)
	}
	l.shareStart, l.unfinished = position.Start, position.Lag > 0 && group.Members > 0
	return from
}
