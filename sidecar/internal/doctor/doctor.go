// Package doctor compares a cluster with what a deployment needs of it, and says what to fix.
//
// It runs beside live instances, so it joins no group, starts no transaction and creates no topic.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// An exam gathers findings. It is for one goroutine.
type exam struct {
	// client and opts are set once connect has succeeded.
	client *kgo.Client
	opts   []kgo.Opt

	cfg      *config.Config
	patience time.Duration
	now      func() time.Time
	found    map[verdict][]string

	state   *declared.State
	visible map[string]topics.Info
	entries map[string][]byte // of the sources that have run

	brokers int
	topics  []*topic
}

// Diagnose compares the cluster's clock with now, and gives each check so much patience with Kafka.
func Diagnose(ctx context.Context, cfg *config.Config, now func() time.Time, patience time.Duration) (Report, error) {
	if err := cfg.Validate(); err != nil {
		return Report{}, err
	}
	state, err := declared.Build(cfg.Definitions(), nil, cfg.Reserved(), nil)
	if err != nil {
		return Report{}, err
	}
	e := &exam{cfg: cfg, now: now, patience: patience, state: state, found: map[verdict][]string{}}
	if e.connect(ctx) {
		defer e.client.Close()
		if e.try(ctx, Sources, e.listTopics) {
			e.try(ctx, Topics, e.readRegistry)
		}
		e.run(ctx, e.needs())
		e.try(ctx, ACLs, e.checkAllow)
		e.checkStarts(ctx)
		e.try(ctx, Topics, e.checkRetention)
		e.checkLinks(ctx)
	}
	e.checkDisk()
	return e.report(), ctx.Err()
}

// connect reports whether the cluster can be examined. If so, the caller must close client.
func (e *exam) connect(ctx context.Context) bool {
	err := connect.Check(ctx, e.cfg.Kafka)
	if err == nil {
		e.opts, err = connect.Options(e.cfg.Kafka)
	}
	if err == nil {
		// From version 6 a group that does not exist yet is an error, and Kafka no longer says who may read it.
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(int16(kmsg.DescribeGroups), 5)
		e.opts = append(e.opts, kgo.ClientID(e.name()), kgo.DisableClientMetrics(), kgo.MetadataMinAge(100*time.Millisecond))
		e.client, err = kgo.NewClient(append(e.opts, kgo.MaxVersions(versions))...)
	}
	if err != nil {
		e.find(Cluster, Failure, "Tarry cannot connect to Kafka, so nothing else about it was checked.", err.Error())
	}
	return err == nil
}

// name is no instance's, and no instance's transactional id.
func (e *exam) name() string { return e.cfg.Name + ".doctor" }

// run makes the checks.
func (e *exam) run(ctx context.Context, needs *Needs) {
	e.try(ctx, Cluster, e.checkBrokers)
	e.try(ctx, Cluster, e.checkBrokerSettings)
	e.try(ctx, Transactions, e.checkTransactions)
	e.try(ctx, Group, func(ctx context.Context) error { return e.checkShareGroups(ctx, needs) })
	e.try(ctx, Group, func(ctx context.Context) error { return e.checkGroups(ctx, needs.groups) })
	if !e.try(ctx, Topics, func(ctx context.Context) error { return e.describe(ctx, needs) }) {
		for _, check := range []Check{ACLs, Replication, Sources, Targets, Hanging, Clock} {
			e.find(check, Skipped, "The topics could not be described.", "Mend that first.")
		}
		return
	}
	e.checkRights()
	e.checkPresence()
	e.checkSettings()
	e.checkAllowed()
	e.checkMends()
	e.checkReplication()
	e.try(ctx, Hanging, e.checkHanging)
	e.try(ctx, Clock, e.checkClock)
}

// try runs a part of a check. A cluster that cannot answer it could not serve an instance, so an error is a failure.
func (e *exam) try(ctx context.Context, check Check, part func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, e.patience)
	defer cancel()
	err := part(ctx)
	if err != nil {
		e.find(check, Failure, fmt.Sprintf("The check could not finish: %v", connect.Explain(e.cfg.Kafka, err)),
			"See that all brokers are up, and run this again.")
	}
	return err == nil
}

// grant is the fix for a missing ACL.
func (e *exam) grant(what string) string {
	if user := e.cfg.Kafka.SASL.Username; user != "" {
		return fmt.Sprintf("Grant User:%s %s.", user, what)
	}
	return fmt.Sprintf("Grant Tarry's principal %s.", what)
}
