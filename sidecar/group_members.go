package sidecar

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/sidecar/internal/driver"
)

type member struct{ id, host string }

// members returns the group's members by instance.
func (g *group) members(ctx context.Context) (map[string]member, error) {
	groups, err := kadm.NewClient(g.admin).DescribeGroups(ctx, g.cfg.Name)
	if err = errors.Join(err, groups.Error()); err != nil {
		return nil, fmt.Errorf("describing consumer group %s: %w", g.cfg.Name, err)
	}
	members := map[string]member{}
	for _, m := range groups[g.cfg.Name].Members {
		members[m.ClientID] = member{m.MemberID, strings.TrimPrefix(m.ClientHost, "/")}
	}
	return members, nil
}

// evict removes an instance that is known to be dead, so that a restart need not wait out its session.
func (g *group) evict(ctx context.Context, instance string) error {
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
	req.Group, req.Members = g.cfg.Name, []kmsg.LeaveGroupRequestMember{{MemberID: members[instance].id}}
	_, err = req.RequestWith(ctx, g.admin)
	return err
}

// Confirm checks that this instance is still a member, so that one that was paused does not take back
// what it has lost. It also aborts the transactions that departed instances left open, which would hide
// the journal's end, and later records on their targets, until they timed out.
func (g *group) Confirm(ctx context.Context) error {
	open, listErr := kadm.NewClient(g.admin).ListTransactions(ctx, nil, []string{"Ongoing"})
	members, err := g.members(ctx)
	if err != nil {
		return err
	}
	if members[g.instance].id == "" {
		return driver.ErrNotMember
	}
	for id := range open {
		instance := id[:max(strings.LastIndexByte(id, '.'), 0)]
		ours := len(instance) == len(g.instance) && strings.HasPrefix(instance, g.cfg.Name+".") &&
			!strings.Contains(instance[len(g.cfg.Name)+1:], ".")
		if ours && members[instance].id == "" {
			req := kmsg.NewPtrInitProducerIDRequest()
			req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(driver.TransactionTimeout.Milliseconds())
			_, err := req.RequestWith(ctx, g.admin) // the abort has begun, whatever the answer
			listErr = errors.Join(listErr, err)
		}
	}
	if listErr != nil {
		g.log.Debug("abandoned transactions are left to time out", "error", listErr)
	}
	return nil
}
