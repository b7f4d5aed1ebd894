package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/driver"
)

type member struct{ id, host string }

// members returns the group's members by instance.
func (g *Group) members(ctx context.Context) (map[string]member, error) {
	groups, err := kadm.NewClient(g.Admin).DescribeGroups(ctx, g.Config.Name)
	if err = errors.Join(err, groups.Error()); err != nil {
		return nil, fmt.Errorf("describing consumer group %s: %w", g.Config.Name, err)
	}
	members := map[string]member{}
	for _, m := range groups[g.Config.Name].Members {
		members[m.ClientID] = member{m.MemberID, strings.TrimPrefix(m.ClientHost, "/")}
	}
	return members, nil
}

// Hosts returns where each instance in the group connects from.
func (g *Group) Hosts(ctx context.Context) (map[string]string, error) {
	members, err := g.members(ctx)
	hosts := map[string]string{}
	for instance, m := range members {
		hosts[instance] = m.host
	}
	return hosts, err
}

// evict removes an instance that is known to be dead, so that a restart need not wait out its session.
func (g *Group) evict(ctx context.Context, instance string) error {
	if instance == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	members, err := g.members(ctx)
	if err != nil || members[instance].id == "" {
		return err
	}
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.Members = g.Config.Name, []kmsg.LeaveGroupRequestMember{{MemberID: members[instance].id}}
	_, err = req.RequestWith(ctx, g.Admin)
	return err
}

// Confirm checks that this instance is still a member, so that one that was paused does not take back
// what it has lost. It also aborts the transactions that departed instances left open, which would hide
// the journal's end, and later records on their targets, until they timed out.
func (g *Group) Confirm(ctx context.Context) error {
	open, listErr := kadm.NewClient(g.Admin).ListTransactions(ctx, nil, []string{"Ongoing"})
	members, err := g.members(ctx)
	if err != nil {
		return err
	}
	if members[g.Instance].id == "" {
		return driver.ErrNotMember
	}
	for id := range open {
		instance := id[:max(strings.LastIndexByte(id, '.'), 0)]
		ours := len(instance) == len(g.Instance) && strings.HasPrefix(instance, g.Config.Name+".") &&
			!strings.Contains(instance[len(g.Config.Name)+1:], ".")
		if ours && members[instance].id == "" {
			req := kmsg.NewPtrInitProducerIDRequest()
			req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(kafka.TransactionTimeout.Milliseconds())
			_, err := req.RequestWith(ctx, g.Admin) // the abort has begun, whatever the answer
			listErr = errors.Join(listErr, err)
		}
	}
	if listErr != nil {
		g.Log.Debug("abandoned transactions are left to time out", "error", listErr)
	}
	return nil
}
