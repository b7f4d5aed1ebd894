// Package sharegroups asks Kafka about share groups, and gives them the settings that a queue's promises rest on.
package sharegroups

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/router"
)

// A Version is the level of a cluster's feature share.version.
type Version int16

const (
	// Off is also that of a Kafka that has no share groups.
	Off             Version = 0
	withDeadLetters Version = 2
)

// TurnOn is the remedy for a cluster whose Version is Off.
const TurnOn = "Use Kafka 4.2 or later, and run: kafka-features.sh --bootstrap-server BROKER upgrade --feature share.version=1. Or remove share_group from the queue."

// VersionOf makes a request that every Kafka answers.
func VersionOf(ctx context.Context, client *kgo.Client) (Version, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "tarry", "1"
	resp, err := req.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return Off, fmt.Errorf("asking whether Kafka has share groups: %w", err)
	}
	for _, feature := range resp.FinalizedFeatures {
		if feature.Name == "share.version" {
			return Version(feature.MaxVersionLevel), nil
		}
	}
	return Off, nil
}

// A Survey sorts the queues that say that they have a share group, and those that are found to have one.
type Survey struct {
	Version Version
	Queues  []router.Queue
	// Consumers has, by name, those of the Queues' groups that are still consumer groups.
	Consumers kadm.ListedGroups
	// namesakes state no share group, and have the name of one that reads none of their topics.
	namesakes []router.Queue
}

// Find takes queues with their defaults. With an error it still returns those that it knows of.
func Find(ctx context.Context, client *kgo.Client, queues []router.Queue) (s Survey, err error) {
	admin := kadm.NewClient(client)
	var shared kadm.ListedGroups
	if len(queues) > 0 {
		s.Version, err = VersionOf(ctx, client)
	}
	if s.Version != Off {
		shared, err = admin.ListGroupsByType(ctx, []string{"share"})
	}
	var unlisted, unstated []string
	for _, q := range queues {
		exists := kafka.IsShareGroup(shared[q.Group])
		if exists || q.ShareGroup {
			s.Queues = append(s.Queues, q)
		}
		if q.ShareGroup && !exists {
			unlisted = append(unlisted, q.Group)
		} else if exists && !q.ShareGroup {
			unstated = append(unstated, q.Group)
		}
	}
	if err == nil && len(unstated) > 0 {
		err = s.setAsideNamesakes(PositionsOf(ctx, client, unstated...))
	}
	if err != nil || s.Version == Off || len(unlisted) == 0 {
		return s, err
	}
	all, err := admin.ListGroups(ctx)
	s.Consumers = kadm.ListedGroups{}
	for _, name := range unlisted {
		if group, ok := all[name]; ok && !kafka.IsShareGroup(group) {
			s.Consumers[name] = group
		}
	}
	return s, err
}

func (s *Survey) setAsideNamesakes(positions map[string]Positions) (err error) {
	s.Queues = slices.DeleteFunc(s.Queues, func(q router.Queue) bool {
		at := positions[q.Group]
		if at.Err != nil {
			err = fmt.Errorf("describing share group %q: %w", q.Group, at.Err)
		}
		if len(at.ByTopic) == 0 || slices.ContainsFunc(q.Topics(), func(topic string) bool { return at.ByTopic[topic] != nil }) {
			return false
		}
		s.namesakes = append(s.namesakes, q)
		return true
	})
	return err
}

// A Problem is something that an operator must see to.
type Problem struct {
	Queue        string
	Text, Remedy string
	// Unread says that no share consumer can read the queue meanwhile.
	Unread bool
}

// Problems has one for each queue that cannot have a share group yet.
func (s Survey) Problems() (problems []Problem) {
	for _, q := range s.Queues {
		switch group, consumer := s.Consumers[q.Group]; {
		case s.Version == Off:
			problems = append(problems, Problem{q.Name, "this Kafka has no share groups, or they are off", TurnOn, true})
		case consumer && group.State != "Empty":
			problems = append(problems, Problem{q.Name, fmt.Sprintf("group %q is a consumer group with members, so Kafka refuses share consumers", q.Group),
				"Stop those consumers. Tarry then makes it a share group that goes on from their offsets.", true})
		}
	}
	for _, q := range s.namesakes {
		problems = append(problems, Problem{q.Name, fmt.Sprintf("group %q is a share group that reads only other topics, so Tarry leaves it alone", q.Group),
			"Give the queue another group, or set share_group if that one is to read it.", false})
	}
	return problems
}

// ReadsOtherTopic is the problem of a queue whose consumer group is not only the queue's.
func ReadsOtherTopic(q *router.Queue, topic string) Problem {
	return Problem{q.Name, fmt.Sprintf("group %q stays a consumer group, since its offsets on topic %s would be lost", q.Group, topic),
		fmt.Sprintf("If it no longer reads that topic, run: kafka-consumer-groups.sh --bootstrap-server BROKER --delete-offsets --group %s --topic %s", quote(q.Group), topic), true}
}

// MayNotDelete is the problem of a queue whose consumer group ACLs keep Tarry from replacing.
func MayNotDelete(q *router.Queue) Problem {
	return Problem{q.Name, fmt.Sprintf("group %q is a consumer group that Tarry may not delete, so Kafka refuses share consumers", q.Group),
		"Grant Tarry Read and Delete on the group. It then makes it a share group that goes on from the same offsets.", true}
}

// A Position is how far a share group has come on a partition.
type Position struct {
	// Start is an offset before which it has finished with every record, or -1. Kafka stores it only with the next
	// acknowledgement, so it stays behind on a partition that has gone quiet.
	Start int64
	// Lag counts the offsets from there to the high watermark with which it has not finished. It is current, or -1.
	Lag int64
}

// Positions are one group's. A group that is no share group has none.
type Positions struct {
	ByTopic map[string]map[int32]Position
	Err     error
}

// At returns a Start of -1 where the group has none.
func (p Positions) At(topic string, partition int32) Position {
	if at, ok := p.ByTopic[topic][partition]; ok {
		return at
	}
	return Position{-1, -1}
}

// Started reports whether the group has a start offset anywhere.
func (p Positions) Started() bool {
	for _, partitions := range p.ByTopic {
		for _, at := range partitions {
			if at.Start >= 0 {
				return true
			}
		}
	}
	return false
}

// PositionsOf has an entry for each group. kadm would fail them all for one that ACLs hide.
func PositionsOf(ctx context.Context, client *kgo.Client, groups ...string) map[string]Positions {
	found, req := map[string]Positions{}, kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	for _, name := range groups {
		found[name] = Positions{Err: kerr.CoordinatorNotAvailable}
		req.Groups = append(req.Groups, kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: name})
	}
	for _, shard := range client.RequestSharded(ctx, req) {
		if shard.Err != nil {
			for _, g := range shard.Req.(*kmsg.DescribeShareGroupOffsetsRequest).Groups {
				found[g.GroupID] = Positions{Err: shard.Err}
			}
			continue
		}
		resp := shard.Resp.(*kmsg.DescribeShareGroupOffsetsResponse)
		for _, g := range resp.Groups {
			found[g.GroupID] = positionsIn(g, resp.Version > 0)
		}
	}
	return found
}

func positionsIn(g kmsg.DescribeShareGroupOffsetsResponseGroup, hasLag bool) Positions {
	all := Positions{ByTopic: map[string]map[int32]Position{}, Err: kerr.ErrorForCode(g.ErrorCode)}
	for _, t := range g.Topics {
		all.ByTopic[t.Topic] = map[int32]Position{}
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return Positions{Err: fmt.Errorf("%s/%d: %w", t.Topic, p.Partition, err)}
			}
			if !hasLag || p.StartOffset < 0 {
				p.Lag = -1
			}
			all.ByTopic[t.Topic][p.Partition] = Position{p.StartOffset, p.Lag}
		}
	}
	return all
}
