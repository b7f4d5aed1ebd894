package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrRefused is in the errors of [Consumer.Joined] that waiting will not mend.
var ErrRefused = errors.New("cannot join the group")

// assignors has the default of every common client, since Kafka admits a member only if the whole group has one in
// common with it. Only the first is cooperative; revoked makes it safe for the group to change to another.
func assignors() kgo.Opt {
	return kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer(),
		kafkaJSAssignor{kgo.RoundRobinBalancer()})
}

// kafkaJSAssignor is round robin as KafkaJS speaks it.
type kafkaJSAssignor struct{ kgo.GroupBalancer }

func (kafkaJSAssignor) ProtocolName() string { return "RoundRobinAssigner" }

func (a kafkaJSAssignor) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	if len(assignment) == 0 { // which is what it sends to a member that gets no partition
		return map[string][]int32{}, nil
	}
	return a.GroupBalancer.ParseSyncAssignment(assignment)
}

// A membership is a consumer's standing in its group. The consumer's lock guards it.
type membership struct {
	joined bool // false during a rebalance, when nothing is handed out
	owned  map[partitionID]bool
	fault  error // why it last failed to join or to read, since it last joined
}

// Joined waits until the consumer is in its group and no rebalance is under way, and returns how many partitions it has.
// It returns at once with ErrRefused, and the cause, if Kafka or the other members do not let it take part. The consumer
// goes on trying until it is closed.
func (c *Consumer) Joined(ctx context.Context) (partitions int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := &c.group
	err = c.await(ctx, func() bool { return g.joined || c.closed || errors.Is(g.fault, ErrRefused) })
	switch {
	case c.closed:
		return 0, ErrClosed
	case errors.Is(g.fault, ErrRefused):
		return 0, g.fault
	case err != nil && g.fault != nil:
		return 0, fmt.Errorf("not yet in the group %q: %w (%w)", c.cfg.Queue.Group, g.fault, err)
	case err != nil:
		return 0, fmt.Errorf("not yet in the group %q, as Kafka is slow or waits for a member that is busy or has died (%w)", c.cfg.Queue.Group, err)
	}
	return len(g.owned), nil
}

// assigned ends a rebalance.
func (c *Consumer) assigned(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := &c.group
	g.joined, g.fault = true, nil
	for topic, numbers := range topics {
		if !slices.Contains(c.cfg.Queue.Topics(), topic) {
			// KafkaJS shares out its own topics, whatever the others subscribe to.
			g.fault = c.refusal(fmt.Errorf("its leader gives out partitions of %q, which is not a topic of the queue; have that consumer read it in another group", topic))
			c.cfg.Logger.Error("some partitions are read by nobody", "error", g.fault)
			continue
		}
		for _, number := range numbers {
			g.owned[partitionID{topic, number}] = true
		}
	}
	signal(c.commitNow)
	c.announce()
}

// noteFault keeps an error of polling for Joined, and returns it with its remedy if it has one.
func (c *Consumer) noteFault(err error) error {
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = c.refusal(fmt.Errorf("its members have no assignor in common with this one; let them all offer range, or give the queue another group. "+
			"If it is a share group, only share consumers can join (%w)", err))
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		err = c.refusal(fmt.Errorf("this user needs Read on it (%w)", err))
	case errors.Is(err, kerr.GroupMaxSizeReached):
		err = c.refusal(fmt.Errorf("it is full; stop a member, or raise the brokers' group.max.size (%w)", err))
	case errors.Is(err, kerr.InvalidSessionTimeout), errors.Is(err, kerr.InvalidGroupID), errors.Is(err, kerr.GroupIDNotFound):
		err = c.refusal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.group.joined {
		c.group.fault = err
		c.announce()
	}
	return err
}

func (c *Consumer) refusal(cause error) error {
	return fmt.Errorf("%w %q: %w", ErrRefused, c.cfg.Queue.Group, cause)
}
