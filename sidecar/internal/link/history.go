package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// historyAge tells a topic's history from what was sent while its shovel was being deployed.
const historyAge = 10 * time.Minute

// checkHistory keeps a new shovel that makes work or timers of a topic's records from doing so to those of the
// past, unless its start says that it should. One that only copies a topic to another needs no such choice.
func (t *transfer) checkHistory(ctx context.Context) error {
	l := t.link
	topic := l.From.Topic
	if l.Start != "" || topic == "" || t.membership != nil || l.To.Topic != "" && l.Delay == 0 || t.position.Topics[topic] != nil {
		return nil
	}
	admin := kadm.NewClient(t.from.admin)
	starts, startErr := admin.ListStartOffsets(ctx, topic)
	recent, recentErr := admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-historyAge).UnixMilli(), topic)
	if err := errors.Join(startErr, recentErr, starts.Error(), recent.Error()); err != nil {
		return t.from.blame(fmt.Errorf("listing the source's offsets: %w", err))
	}
	for number, start := range starts[topic] {
		if recent[topic][number].Offset > start.Offset {
			return t.from.blame(fmt.Errorf(`topic %s already holds records, so the link reads nothing until it has a start: `+
				`"start: earliest" moves them too, and "start: latest" only what comes later`, topic))
		}
	}
	return nil
}
