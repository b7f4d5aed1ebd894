package retention

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/kafka"
)

// firstOriginals returns, by partition, the first record that a share group's dead letter still needs: the broker leaves
// a message's headers, or all of it, in the topic. It writes the letter before the group moves on, so this must follow
// the reading of the groups' offsets.
func (r *round) firstOriginals(ctx context.Context, s *state, groups map[string]progress, starts []int64) (progress, error) {
	sharers := slices.DeleteFunc(slices.Clone(r.sharers), func(group string) bool { return groups[group] == nil })
	topics, err := kafka.DeadLetterTopics(ctx, r.Client, sharers...)
	if err != nil {
		return nil, err
	}
	first := progress{}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(topics))) {
		err := dlq.Topic{Kafka: r.Kafka, Deployment: r.Group, Name: name}.Originals(ctx, func(o dlq.Original) {
			if o.Topic != s.Name || int(o.Partition) >= len(starts) || o.Offset < starts[o.Partition] {
				return
			}
			if least, ok := first[o.Partition]; !ok || o.Offset < least {
				first[o.Partition] = o.Offset
			}
		})
		if err != nil && !errors.Is(err, dlq.ErrNotFound) {
			return nil, explain(err, "its share groups' dead letters in "+name+" cannot be read", "Read")
		}
	}
	return first, nil
}
