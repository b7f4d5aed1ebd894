package offsets

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/sleep"
)

const (
	// Consumers that join wait for an open transaction, so it is kept small, and one that is abandoned ends soon.
	groupsAtOnce       = 25
	transactionTimeout = 10 * time.Second
	endTimeout         = 2 * time.Second

	retryFor   = 5 * time.Second
	retryEvery = 20 * time.Millisecond
)

// A change holds only if the group's offset is still at from, which is -1 for none.
type change struct {
	from int64
	to   kadm.Offset
}

// swap makes each group's changes, but never over an offset that a consumer commits meanwhile.
//
// Kafka has no conditional commit, so this uses a transaction, which unlike a plain commit is also accepted while
// the group has members. Once the offsets are pending, the group's are fetched again. A consumer's commit that came
// earlier shows there, and the transaction is aborted. One that comes later wins, since the coordinator keeps
// whichever was written last, not whichever took effect last.
func (k *Keeper) swap(ctx context.Context, changes map[string][]change) failures {
	failed := failures{}
	for groups := range slices.Chunk(slices.Sorted(maps.Keys(changes)), groupsAtOnce) {
		// Each abort leaves fewer changes.
		for done := false; !done; {
			var err error
			if done, err = k.transact(ctx, groups, changes, failed); err != nil {
				for _, group := range groups {
					failed[group] = cmp.Or(failed[group], err)
				}
				break
			}
		}
	}
	return failed
}

// transact removes the changes that a consumer has overtaken, and is done if there were none.
func (k *Keeper) transact(ctx context.Context, groups []string, changes map[string][]change, failed failures) (done bool, err error) {
	t := transaction{Keeper: k}
	if err := t.begin(ctx); err != nil {
		return false, err
	}
	var added []string
	for _, group := range groups {
		if len(changes[group]) == 0 || failed[group] != nil {
			continue
		}
		if err := t.addGroup(ctx, group); err != nil {
			failed[group] = err
			continue
		}
		// Even after a failure some offsets may be pending.
		added = append(added, group)
		if err := t.addOffsets(ctx, group, changes[group]); err != nil {
			failed[group] = err
		}
	}
	if len(added) == 0 {
		return true, nil
	}
	done = true
	fetched := k.admin.FetchManyOffsets(ctx, added...)
	for _, group := range added {
		changes[group] = slices.DeleteFunc(changes[group], func(c change) bool {
			now, fetchErr := lookup(fetched, groupPartition{group, c.to.Topic, c.to.Partition})
			err, done = cmp.Or(err, fetchErr), done && now.At == c.from
			return now.At != c.from
		})
	}
	if err = cmp.Or(err, t.end(ctx, done && err == nil)); err != nil || !done {
		return false, err
	}
	// The offsets take effect a moment after the commit.
	return true, retry(ctx, func() error {
		for _, group := range k.admin.FetchManyOffsets(kadm.RequireStable(ctx), added...) {
			if err := cmp.Or(group.Err, group.Fetched.Error()); errors.Is(err, kerr.UnstableOffsetCommit) {
				return err
			}
		}
		return nil
	})
}

// A transaction uses bare requests, since franz-go commits offsets only for a group of which it is a member.
type transaction struct {
	*Keeper
	producerID int64
	epoch      int16
}

func (t *transaction) begin(ctx context.Context) error {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &t.transactionalID, int32(transactionTimeout.Milliseconds())
	return retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		t.producerID, t.epoch = resp.ProducerID, resp.ProducerEpoch
		return kerr.ErrorForCode(resp.ErrorCode)
	})
}

func (t *transaction) addGroup(ctx context.Context, group string) error {
	req := kmsg.NewPtrAddOffsetsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = t.transactionalID, t.producerID, t.epoch, group
	return retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
}

func (t *transaction) addOffsets(ctx context.Context, group string, changes []change) error {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = t.transactionalID, t.producerID, t.epoch, group
	for topic, offsets := range byTopic(changes) {
		wanted := kmsg.TxnOffsetCommitRequestTopic{Topic: topic}
		for _, o := range offsets {
			p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
			p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = o.Partition, o.At, o.LeaderEpoch, &o.Metadata
			wanted.Partitions = append(wanted.Partitions, p)
		}
		req.Topics = append(req.Topics, wanted)
	}
	return retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
}

// end outlasts ctx, so that an instance that stops leaves no transaction open.
func (t *transaction) end(ctx context.Context, commit bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = t.transactionalID, t.producerID, t.epoch, commit
	return retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
}

func byTopic(changes []change) map[string][]kadm.Offset {
	offsets := map[string][]kadm.Offset{}
	for _, c := range changes {
		offsets[c.to.Topic] = append(offsets[c.to.Topic], c.to)
	}
	return offsets
}

// retry waits out the previous transaction's markers, and a coordinator that has yet to hear of a new topic.
func retry(ctx context.Context, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		passing := kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
		if !passing || time.Since(began) > retryFor || !sleep.For(ctx, retryEvery) {
			return err
		}
	}
}
