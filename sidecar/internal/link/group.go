package link

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

const leaveTimeout = 2 * time.Second

// A group is a membership that fetches nothing.
type group struct {
	client *kgo.Client
	hangUp context.CancelFunc
}

// joinGroup calls changed, from another goroutine, with the partitions that are gained or about to be lost.
func joinGroup(opts []kgo.Opt, name string, topics []string, session time.Duration, changed func(topics map[string][]int32, own bool)) (*group, error) {
	gone := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) { changed(topics, false) }
	ctx, hangUp := context.WithCancel(context.Background())
	client, err := kafka.NewMember(name, topics, append(opts,
		kgo.WithContext(ctx),
		// A queue's other consumers may be of any make.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer()),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(min(500*time.Millisecond, session/3)),
		kgo.RebalanceTimeout(session+3*stepTimeout),
		kgo.MetadataMaxAge(maxBackoff),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, topics map[string][]int32) { changed(topics, true) }),
		kgo.OnPartitionsRevoked(gone),
		kgo.OnPartitionsLost(gone),
	)...)
	return &group{client, hangUp}, err
}

// trouble returns what has gone wrong since it was last called. The client goes on trying.
func (g *group) trouble() error {
	err := g.client.PollFetches(nil).Err() //nolint:staticcheck // a nil context does not wait
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// leave does not wait long for a cluster that is down, where the session will time out.
func (g *group) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = g.client.LeaveGroupContext(ctx)
	g.hangUp() // or Close would wait for a join that is under way
	g.client.Close()
}
