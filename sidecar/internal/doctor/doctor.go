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
)

// Limits are the sidecar's own figures.
type Limits struct {
	// Patience is how long one check waits for Kafka.
	Patience           time.Duration
	TransactionTimeout time.Duration
	MaxSkew            time.Duration
	MinJournalBytes    int64
}

// An Exam gathers findings. It is for one goroutine.
type Exam struct {
	// Client and Options are set once Connect has succeeded.
	Client  *kgo.Client
	Options []kgo.Opt

	cfg    *config.Config
	limits Limits
	now    func() time.Time
	found  map[verdict][]string

	brokers int
	topics  []*topic
}

// New returns an exam that compares the cluster's clock with now.
func New(cfg *config.Config, limits Limits, now func() time.Time) *Exam {
	return &Exam{cfg: cfg, limits: limits, now: now, found: map[verdict][]string{}}
}

// Connect reports whether the cluster can be examined. If so, the caller must close Client.
func (e *Exam) Connect(ctx context.Context) bool {
	err := connect.Check(ctx, e.cfg.Kafka)
	if err == nil {
		e.Options, err = connect.Options(e.cfg.Kafka)
	}
	if err == nil {
		// From version 6 a group that does not exist yet is an error, and Kafka no longer says who may read it.
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(int16(kmsg.DescribeGroups), 5)
		e.Options = append(e.Options, kgo.ClientID(e.name()), kgo.DisableClientMetrics(), kgo.MetadataMinAge(100*time.Millisecond))
		e.Client, err = kgo.NewClient(append(e.Options, kgo.MaxVersions(versions))...)
	}
	if err != nil {
		e.Find(Cluster, Failure, "Tarry cannot connect to Kafka, so nothing else about it was checked.", err.Error())
	}
	return err == nil
}

// name is no instance's, and no instance's transactional id.
func (e *Exam) name() string { return e.cfg.Name + ".doctor" }

// Run makes the checks.
func (e *Exam) Run(ctx context.Context, needs *Needs) {
	e.Try(ctx, Cluster, e.checkBrokers)
	e.Try(ctx, Cluster, e.checkBrokerSettings)
	e.Try(ctx, Transactions, e.checkTransactions)
	e.Try(ctx, Group, func(ctx context.Context) error { return e.checkGroups(ctx, needs.groups) })
	if !e.Try(ctx, Topics, func(ctx context.Context) error { return e.describe(ctx, needs) }) {
		for _, check := range []Check{ACLs, Replication, Sources, Targets, Hanging, Clock} {
			e.Find(check, Skipped, "The topics could not be described.", "Mend that first.")
		}
		return
	}
	e.checkRights()
	e.checkPresence()
	e.checkSettings()
	e.checkAllowed()
	e.checkMends()
	e.checkReplication()
	e.Try(ctx, Hanging, e.checkHanging)
	e.Try(ctx, Clock, e.checkClock)
}

// Try runs a part of a check. A cluster that cannot answer it could not serve an instance, so an error is a failure.
func (e *Exam) Try(ctx context.Context, check Check, part func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, e.limits.Patience)
	defer cancel()
	err := part(ctx)
	if err != nil {
		e.Find(check, Failure, fmt.Sprintf("The check could not finish: %v", connect.Explain(e.cfg.Kafka, err)),
			"See that all brokers are up, and run this again.")
	}
	return err == nil
}

// grant is the fix for a missing ACL.
func (e *Exam) grant(what string) string {
	if user := e.cfg.Kafka.SASL.Username; user != "" {
		return fmt.Sprintf("Grant User:%s %s.", user, what)
	}
	return fmt.Sprintf("Grant Tarry's principal %s.", what)
}
