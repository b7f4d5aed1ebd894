package inspect

import (
	"fmt"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/backlog"
)

// longestPoll is Kafka's default max.poll.interval.ms: the longest that a consumer may be busy with one batch.
const longestPoll = 5 * time.Minute

// patienceWithGroups implements backlog.Patience. Members that are at work have the time that their queue gives a message.
func (l *Local) patienceWithGroups(q *router.Queue, group backlog.Group) (whole, partial time.Duration) {
	if group.Members == 0 || group.Rebalancing {
		return l.StuckAfter, longestPoll
	}
	work := time.Duration(q.AckTimeout)
	if q.Push != nil {
		work = max(work, time.Duration(q.Push.Timeout))
	}
	return min(max(work, l.StuckAfter), longestPoll), longestPoll
}

func stopProblem(s backlog.Stop) apitypes.Problem {
	q := s.Queue
	p := apitypes.Problem{Queue: q.Name, Partitions: s.Partitions, Count: s.Messages, AgeMs: s.For.Milliseconds()}
	waiting := counted(s.Messages, "unread message")
	if s.Estimated {
		waiting = "about " + waiting
	}
	lead := fmt.Sprintf("Queue %q has %s, and its group %q has", q.Name, waiting, q.Group)
	tool, commit := "kafka-consumer-groups.sh", "committed"
	if s.Share {
		tool, commit = "kafka-share-groups.sh", "accepted"
	}
	members := tool + " --describe --members lists them."
	switch {
	case s.Err != nil:
		p.Kind, p.Text = apitypes.ProblemIncomplete, fmt.Sprintf("Whether queue %q is being read is not known: %v", q.Name, s.Err)
		p.Remedy = "Run tarry doctor, which checks the queue's topics and ACLs."
	case s.Partial:
		p.Kind, p.Text = apitypes.ProblemNoCommits, fmt.Sprintf("%s %s nothing on %s for %s, though it does elsewhere", lead, commit, some(s.Partitions, ", "), brief(s.For))
		p.Remedy = "Look at the member that has the partition, which may be stuck on one message. " + tool + " --describe names it."
	case s.Members == 0:
		p.Kind, p.Text = apitypes.ProblemNoConsumers, fmt.Sprintf("%s no members; nothing has been read for %s", lead, brief(s.For))
		p.Remedy = "Start a consumer in that group. If one is running, its log says why it cannot join. The messages are kept meanwhile."
	case s.Rebalancing:
		p.Kind, p.Text = apitypes.ProblemGroupRebalancing, fmt.Sprintf("%s not finished a rebalance; nothing has been read for %s", lead, brief(s.For))
		p.Remedy = "Look for a member that has hung or keeps restarting, and stop it. " + members
	default:
		p.Kind, p.Text = apitypes.ProblemNoCommits, fmt.Sprintf("%s %s but has %s nothing for %s", lead, counted(int64(s.Members), "member"), commit, brief(s.For))
		p.Remedy = "See whether they have hung, or cannot write their acks and nacks to the inbox. If the work takes that long, raise the queue's ack_timeout. " + members
	}
	return p
}
