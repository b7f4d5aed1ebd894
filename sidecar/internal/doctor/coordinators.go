package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/sleep"
)

// awaitCoordinator asks until there is one. The first client to want one makes a new cluster create its log,
// which takes a moment.
func awaitCoordinator(ctx context.Context, ask func(context.Context) error) error {
	for {
		err := ask(ctx)
		if err != nil && ctx.Err() != nil {
			return errNoCoordinator
		}
		if !kerr.IsRetriable(err) {
			return err
		}
		sleep.For(ctx, 200*time.Millisecond)
	}
}

var errNoCoordinator = errors.New("no coordinator answers")

func (e *exam) lacksCoordinator(check Check, kind, topic, setting string) {
	e.find(check, Failure, fmt.Sprintf("No %s coordinator answers.", kind), fmt.Sprintf(
		"See that topic %s is online. Kafka cannot create it if %s, by default 3, is more than the cluster's %s.", topic, setting, count(e.brokers, "broker")))
}

func (e *exam) checkTransactions(ctx context.Context) error {
	err := awaitCoordinator(ctx, e.knock)
	switch {
	case err == nil:
		e.pass(Transactions, "A transaction coordinator answers, and Tarry may use it.")
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		e.find(ACLs, Failure, "Tarry may not use transactions.", e.grant(fmt.Sprintf("Write on the transactional ids that start with %q", e.cfg.Name+".")))
	case errors.Is(err, errNoCoordinator):
		e.lacksCoordinator(Transactions, "transaction", "__transaction_state", "transaction.state.log.replication.factor")
	default:
		return err
	}
	return nil
}

// knock reaches a coordinator without registering a transactional id, which Kafka would keep for a week.
// Kafka checks the ACL first, and refuses a timeout of zero before it stores anything.
func (e *exam) knock(ctx context.Context) error {
	begin := kmsg.NewPtrInitProducerIDRequest()
	begin.TransactionalID, begin.TransactionTimeoutMillis = new(e.name()), 0
	begun, err := begin.RequestWith(ctx, e.client)
	if err != nil {
		return err
	}
	if begun.ErrorCode != kerr.InvalidTransactionTimeout.Code {
		return kerr.ErrorForCode(begun.ErrorCode)
	}
	// Only a coordinator that has loaded its log can say that it does not know an id.
	described, err := kadm.NewClient(e.client).DescribeTransactions(ctx, e.name())
	if err == nil && !errors.Is(described[e.name()].Err, kerr.TransactionalIDNotFound) {
		err = described[e.name()].Err
	}
	return err
}

func (e *exam) checkGroups(ctx context.Context, groups map[string]rights) error {
	err := awaitCoordinator(ctx, func(ctx context.Context) error { return e.describeGroups(ctx, groups) })
	if errors.Is(err, errNoCoordinator) {
		e.lacksCoordinator(Group, "group", "__consumer_offsets", "offsets.topic.replication.factor")
		return nil
	}
	return err
}

func (e *exam) describeGroups(ctx context.Context, groups map[string]rights) error {
	req := &kmsg.DescribeGroupsRequest{Groups: slices.Sorted(maps.Keys(groups)), IncludeAuthorizedOperations: true}
	for _, shard := range e.client.RequestSharded(ctx, req) {
		if errors.Is(shard.Err, kerr.GroupAuthorizationFailed) {
			for _, name := range shard.Req.(*kmsg.DescribeGroupsRequest).Groups {
				e.require("group", name, groups[name], 0)
			}
			continue
		}
		if shard.Err != nil {
			return fmt.Errorf("describing consumer groups: %w", shard.Err)
		}
		for _, g := range shard.Resp.(*kmsg.DescribeGroupsResponse).Groups {
			switch err := kerr.ErrorForCode(g.ErrorCode); {
			case errors.Is(err, kerr.GroupAuthorizationFailed):
				e.require("group", g.Group, groups[g.Group], 0)
			case err != nil:
				return fmt.Errorf("describing consumer group %s: %w", g.Group, err)
			default:
				if e.require("group", g.Group, groups[g.Group], operations(g.AuthorizedOperations)); g.Group == e.cfg.Name {
					e.checkMembers(g.Members)
				}
			}
		}
	}
	return nil
}

func (e *exam) checkMembers(members []kmsg.DescribeGroupsResponseGroupMember) {
	for _, m := range members {
		if !strings.HasPrefix(m.ClientID, e.cfg.Name+".") {
			e.find(Group, Failure, fmt.Sprintf("Group %s has members that are not Tarry.", e.cfg.Name),
				"Give those applications another group, or Tarry another name.", m.ClientID+" at "+strings.TrimPrefix(m.ClientHost, "/"))
		}
	}
	e.pass(Group, "Group %s has %s.", e.cfg.Name, count(len(members), "running instance"))
}
