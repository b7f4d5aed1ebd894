package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/engine"
)

// effects are the kinds that most often follow from another, and so are listed last.
var effects = []string{apitypes.ProblemNamedWaiting, apitypes.ProblemSourceUnread, apitypes.ProblemSourceBehind, apitypes.ProblemOverdue}

func problem(kind, remedy, format string, args ...any) apitypes.Problem {
	return apitypes.Problem{Kind: kind, Text: fmt.Sprintf(format, args...), Remedy: remedy}
}

// problems has those of the instance itself. Their texts follow its name.
func (l *Local) problems() []apitypes.Problem {
	problems := append(l.Topology.Log.Lasting(), l.Delivery.Problems(l.StuckAfter)...)
	add := func(kind, remedy, format string, args ...any) {
		problems = append(problems, problem(kind, remedy, format, args...))
	}
	if lost, broker, lasting := l.Throttles.Lasting(time.Now()); lasting {
		add(apitypes.ProblemThrottled, fmt.Sprintf("Raise or remove the quota on Tarry's user, or on client id %s or the default one. "+
			"kafka-configs.sh --describe --entity-type users, or clients, lists them.", l.Topology.ID),
			"a Kafka quota throttles it: broker %d has lately held it back for %s, so messages are read and released late", broker, brief(lost))
	}
	for _, text := range l.Discovery.Problems() {
		add(apitypes.ProblemSourceNotStarted, "Give the source a start in the configuration, and restart.", "%s", text)
	}
	left, ungrown := l.Topology.QueueProblems()
	for _, text := range left {
		add(apitypes.ProblemTopicLeft, "Have the messages read, or delete the topic if they are not wanted.", "%s", text)
	}
	for _, text := range ungrown {
		add(apitypes.ProblemPartitionsMissing, "Add the partitions with kafka-topics.sh --alter, or let Tarry: it needs Alter on the topic.", "%s", text)
	}
	for _, p := range l.Topology.ShareProblems() {
		problems = append(problems, apitypes.Problem{Kind: apitypes.ProblemShareGroup, Queue: p.Queue, Text: fmt.Sprintf("queue %q: %s", p.Queue, p.Text), Remedy: p.Remedy})
	}
	if l.Group.Waiting() {
		add(apitypes.ProblemWaitingForUpgrade, "Finish the upgrade, or go back.", "it is waiting: %s", cluster.WaitingCause)
	}
	if l.Disk.Low() {
		add(apitypes.ProblemDiskLow, "Free some space or enlarge the disk, and it goes on by itself.", "its disk is nearly full, so it reads no sources")
	}
	if skew := time.Duration(l.Metrics.Peers.SkewMs.Load()) * time.Millisecond; skew.Abs() > cluster.MaxSkew {
		add(apitypes.ProblemClockSkew, "Check NTP there and on the brokers. SIGHUP measures again.", "its clock differs from the broker's by %s", skew)
	}
	if l.Metrics.Peers.Differing.Load() > 0 {
		add(apitypes.ProblemConfigDiffers, "Give all instances the same file.", "its configuration differs from another instance's; its log says where")
	}
	return problems
}

// problems has those of the deployment, whose figures the status already has. Causes come before their effects.
func (s *Service) problems(v Survey, status *apitypes.Status, lagErr error) []apitypes.Problem {
	const askDoctor = "Run tarry doctor, which checks the brokers and ACLs."
	problems := []apitypes.Problem{}
	add := func(kind, remedy, format string, args ...any) *apitypes.Problem {
		problems = append(problems, problem(kind, remedy, format, args...))
		return &problems[len(problems)-1]
	}
	if v.err != nil {
		add(apitypes.ProblemIncomplete, askDoctor, "Only this instance is shown, as Kafka does not tell who else is in the group: %s", connect.Explain(s.cfg.Kafka, v.err))
	}
	var stalls []engine.Stall
	var blocked []string
	for _, instance := range slices.Sorted(maps.Keys(v.hosts)) {
		report, answered := v.reports[instance]
		if !answered {
			add(apitypes.ProblemIncomplete, "If it has died, its shards move after kafka.session_timeout. Otherwise read its log, and its own status.",
				"The figures leave out an instance: %s", v.silent[instance]).Instance = instance
		}
		for i, text := range report.Problems {
			p := apitypes.Problem{Kind: apitypes.ProblemFailing, Remedy: "Read the instance's log."} // one of the first release gives no more
			if i < len(report.ProblemDetails) {
				p = report.ProblemDetails[i]
			}
			p.Instance, p.Text = instance, fmt.Sprintf("Instance %s: %s", instance, text)
			problems = append(problems, p)
		}
		problems, stalls, blocked = append(problems, report.Watched...), append(stalls, report.Stalls...), append(blocked, report.Blocked...)
	}
	if lagErr != nil {
		add(apitypes.ProblemIncomplete, askDoctor, "The lag of some sources is not known: %s", connect.Explain(s.cfg.Kafka, lagErr))
	}
	states := map[string]int{}
	for _, held := range status.Shards {
		states[held.State]++
	}
	if n := states[apitypes.ShardUnknown]; n > 0 {
		add(apitypes.ProblemShardsUnowned, "A rebalance gives them out within seconds. If this lasts, the instances' logs say why they cannot join the group.",
			"No instance that answered has %d of the %d shards", n, len(status.Shards))
	}
	if n := states[apitypes.ShardRestoring]; n > 0 {
		add(apitypes.ProblemShardsRestoring, "Wait while the restore advances. If it does not, look for a full disk, or an open transaction on the journal.",
			"Releases wait for the restore of %d of the %d shards", n, len(status.Shards))
	}
	for _, l := range status.Links {
		switch l.State {
		case apitypes.LinkFailing:
			add(apitypes.ProblemLink, "Mend what the error names, and it goes on by itself. Its messages wait at their source.", "Link %s is failing: %s", l.Name, l.LastError)
		case apitypes.LinkUnknown:
			add(apitypes.ProblemLink, "If this lasts, the instances' logs say why the links are not shared out.", "No instance that answered is running link %s", l.Name)
		}
	}
	holds := holdJudge{s.local.Topology.Current().Topology, s.local.StuckAfter, blocked, growingBacklogs(v)}
	problems = slices.Concat(problems, holds.problems(status.Held), gateProblems(status.Gates), stallProblems(stalls))
	if overdue := time.Duration(status.OverdueMs) * time.Millisecond; overdue > s.local.StuckAfter {
		remedy := "If releases are running fast, a burst is draining: wait, or add instances. Otherwise look at the instances' CPU and the brokers' latency."
		if len(problems) > 0 {
			remedy = "Mend the other problems first. " + remedy
		}
		add(apitypes.ProblemOverdue, remedy, "A message is overdue by %s", overdue.Round(time.Second)).AgeMs = status.OverdueMs
	}
	slices.SortStableFunc(problems, func(a, b apitypes.Problem) int { return slices.Index(effects, a.Kind) - slices.Index(effects, b.Kind) })
	return problems
}

// stallProblems has one for each source, with its longest stall.
func stallProblems(stalls []engine.Stall) (problems []apitypes.Problem) {
	slices.SortFunc(stalls, func(a, b engine.Stall) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(b.ForMs, a.ForMs))
	})
	for _, s := range slices.CompactFunc(stalls, func(a, b engine.Stall) bool { return a.Source == b.Source }) {
		p := problem(apitypes.ProblemNamedWaiting, "Mend what keeps that partition from being read: an open transaction, a backlog, a restore or a full disk.",
			"Named messages and leases of %s wait until partition %d of %s has been read, where a cancel or an ack may lie", s.Source, s.Behind.Partition, s.Behind.Source)
		p.Partitions, p.AgeMs = []string{s.Behind.String()}, s.ForMs
		problems = append(problems, p)
	}
	return problems
}
