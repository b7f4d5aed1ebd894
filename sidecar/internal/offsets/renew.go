package offsets

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
)

const (
	// retainFor is how long an extended offset outlasts Tarry's last renewal.
	retainFor = 30 * 24 * time.Hour
	// extendWithin is too short for a consumer to join, read, commit and leave.
	extendWithin = time.Second
)

// A sighting is an offset as the previous call of Keep found it.
type sighting struct {
	at        int64
	renewedAt time.Time
}

// renew commits again the offsets that have not moved since the previous call, in the groups that have no members.
// Kafka keeps the offsets of topics to which a member subscribes.
func (k *Keeper) renew(ctx context.Context, committed map[groupPartition]kadm.Offset) failures {
	due, seen := map[string][]change{}, map[groupPartition]sighting{}
	for at, offset := range committed {
		last, known := k.seen[at]
		if !known || last.at != offset.At {
			last = sighting{at: offset.At}
		} else if time.Since(last.renewedAt) >= k.renewEvery {
			due[at.group] = append(due[at.group], change{from: offset.At, to: offset})
		}
		seen[at] = last
	}
	k.seen = seen
	failed := failures{}
	if len(due) == 0 {
		return failed
	}
	// Where some brokers fail, this still has the others' groups.
	empty, listErr := k.admin.ListGroups(ctx, "Empty")
	neverJoined := map[string][]change{}
	for name, changes := range due {
		switch group, ok := empty[name]; {
		case !ok:
			if delete(due, name); listErr != nil {
				failed[name] = listErr
			}
		case group.ProtocolType == "":
			neverJoined[name] = slices.Clone(changes)
		default:
			if err := k.extend(ctx, name, changes); err != nil {
				failed[name] = err
			}
		}
	}
	maps.Copy(failed, k.swap(ctx, neverJoined))
	for name, changes := range due {
		for _, c := range changes {
			if failed[name] == nil {
				k.seen[groupPartition{name, c.to.Topic, c.to.Partition}] = sighting{c.from, time.Now()}
			}
		}
	}
	return failed
}

// extend is for a group whose members have all left. Kafka counts its offsets' age from then, whatever is committed
// later, unless the commit states a retention time, which one in a transaction cannot. A plain commit is safe here
// since Kafka refuses it while the group has a member.
func (k *Keeper) extend(ctx context.Context, group string, changes []change) error {
	ctx, cancel := context.WithTimeout(ctx, extendWithin)
	defer cancel()
	fetched := k.admin.FetchManyOffsets(kadm.RequireStable(ctx), group)
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.RetentionTimeMillis = group, retainFor.Milliseconds()
	for _, c := range changes {
		o := c.to
		if now, err := lookup(fetched, groupPartition{group, o.Topic, o.Partition}); err != nil || now.At != o.At {
			return err
		}
		kafka.AddOffset(req, o.Topic, [16]byte{}, o.Partition, o.At, &o.Metadata) // this version has no topic ids
	}
	err := kafka.CommitError(req.RequestWith(ctx, k.client))
	// These are how Kafka's two group protocols say that a member has joined.
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.UnsupportedVersion) {
		return nil
	}
	return err
}
