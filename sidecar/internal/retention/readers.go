package retention

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/internal/kafka"
)

const groupsAtOnce = 200

var errGroupsHidden = errors.New("Tarry cannot tell who has yet to read them; an ACL is missing: grant Describe on all groups (*)") //nolint:staticcheck // a name

// progress is the next offset that a reader needs, by partition. Where it has none, it needs them all.
type progress map[int32]int64

// seeAllGroups fails if ACLs may hide a group, which Kafka would leave out of a list without a word. Only a right
// on all groups covers a name that nobody has.
func seeAllGroups(ctx context.Context, admin *kadm.Client) error {
	name := rand.Text()
	return groupError(admin.FetchManyOffsets(ctx, name)[name].Err)
}

func groupError(err error) error {
	switch {
	case err == nil, errors.Is(err, kerr.GroupIDNotFound):
		return nil
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return errGroupsHidden
	}
	return fmt.Errorf("fetching the groups' offsets: %w", err)
}

// readGroups returns, by topic and group, the progress of every group of the cluster on these topics.
func (r *round) readGroups(ctx context.Context, states []*state) (map[string]map[string]progress, error) {
	admin := kadm.NewClient(r.Client)
	if err := seeAllGroups(ctx, admin); err != nil {
		return nil, err
	}
	listed, err := admin.ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the groups: %w", err)
	}
	found, checkpoints := map[string]map[string]progress{}, map[string]string{}
	for _, s := range states {
		found[s.Name], checkpoints[s.Name] = map[string]progress{}, CheckpointMetadata(s.info.ID)
	}
	note := func(group, topic string, partition int32, offset int64) {
		if groups := found[topic]; groups != nil && offset >= 0 {
			if groups[group] == nil {
				groups[group] = progress{}
			}
			groups[group][partition] = offset
		}
	}
	var consumers, sharers []string
	for name, group := range listed {
		if kafka.IsShareGroup(group) {
			sharers = append(sharers, name)
		} else {
			consumers = append(consumers, name)
		}
	}
	for names := range slices.Chunk(consumers, groupsAtOnce) {
		fetched := admin.FetchManyOffsets(ctx, names...)
		for _, name := range names {
			group, ok := fetched[name]
			if !ok {
				group.Err = kerr.CoordinatorNotAvailable
			}
			if err := groupError(cmp.Or(group.Err, group.Fetched.Error())); err != nil {
				return nil, err
			}
			group.Fetched.Each(func(o kadm.OffsetResponse) {
				if name != r.Group || strings.HasPrefix(o.Metadata, checkpoints[o.Topic]) {
					note(name, o.Topic, o.Partition, o.At)
				}
			})
		}
	}
	r.sharers = sharers
	for names := range slices.Chunk(sharers, groupsAtOnce) {
		described, err := admin.DescribeShareGroupOffsets(ctx, names...)
		for name, group := range described {
			err = cmp.Or(err, group.Err)
			for topic, partitions := range group.Offsets {
				for partition, o := range partitions {
					note(name, topic, partition, max(o.StartOffset, 0))
				}
			}
		}
		if err := groupError(err); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// readers adds to the groups that have offsets on a topic all else that needs its records.
func (r *round) readers(ctx context.Context, s *state, groups map[string]progress) (readers []progress, err error) {
	for _, group := range s.Groups {
		readers = append(readers, groups[group])
	}
	for _, p := range groups {
		readers = append(readers, p)
	}
	positions := r.Registry.List(positionPrefix + s.Name + "/")
	for _, link := range s.Links {
		var at position
		if err := decode(positions[link], &at); err != nil {
			return nil, err
		}
		p := progress{}
		for partition, offset := range at.Offsets {
			if at.TopicID == idOf(s.info.ID) {
				p[int32(partition)] = offset
			}
		}
		readers = append(readers, p)
	}
	if s.FirstLetter != nil {
		first, err := s.FirstLetter(ctx)
		if err != nil {
			return nil, explain(err, "its dead letters cannot be read", "Read")
		}
		readers = append(readers, first)
	}
	return readers, nil
}

// slowest is the offset before which no reader needs a partition's records.
func slowest(readers []progress, partition int32, end int64) int64 {
	least := int64(math.MaxInt64)
	for _, p := range readers {
		if p[partition] > end {
			return 0 // that offset is of other records than these
		}
		least = min(least, max(p[partition], 0))
	}
	if len(readers) == 0 {
		return 0
	}
	return least
}
