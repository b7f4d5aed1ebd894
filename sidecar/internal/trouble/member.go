package trouble

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/router"
)

// Joined notes for the status how an attempt to join a queue's group ended, for push or pull.
func (l *Log) Joined(q *router.Queue, err error) {
	what := fmt.Sprintf("joining group %q of queue %q", q.Group, q.Name)
	remedy := "Tarry needs Read on the group and the queue's topics, which tarry doctor checks."
	switch {
	case err == nil:
		l.Mended(what)
		return
	case errors.Is(err, context.Canceled), errors.Is(err, kgo.ErrClientClosed):
		return
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		remedy = "The group's members share no assignor with Tarry, or it is a share group. Stop them, or give them a queue of their own."
	case !NeedsOperator(err):
		remedy = "Look at the group's coordinator and members: kafka-consumer-groups.sh --describe --state names the one, and --members the others."
	}
	l.NoteAs(apitypes.Problem{Kind: apitypes.ProblemCannotJoin, Queue: q.Name, Remedy: remedy}, what, connect.Explain(l.Kafka, err))
}

// Member has the options with which a queue's consumer calls Joined.
func (l *Log) Member(q *router.Queue) []kgo.Opt {
	return []kgo.Opt{kgo.WithHooks(member{l, q})}
}

type member struct {
	log   *Log
	queue *router.Queue
}

func (m member) OnGroupManageError(err error) { m.log.Joined(m.queue, err) }

// OnBrokerWrite knows a member that was admitted by its heartbeats, as the rebalance callbacks are the consumer's own.
func (m member) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Heartbeat.Int16() {
		m.log.Joined(m.queue, nil)
	}
}
