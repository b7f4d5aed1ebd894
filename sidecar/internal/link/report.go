package link

import (
	"bytes"
	"context"
	"time"

	"github.com/tarry/tarry/sidecar/internal/retention"
)

// maxReportInterval is short beside a source's trim_after, which another deployment may have set.
const maxReportInterval = 10 * time.Minute

// A report is what a link last told its source's deployment.
type report struct {
	entry []byte
	at    time.Time
}

// reportPosition lets the deployment that has the source trim it. A link that reads a queue commits to the queue's
// group instead, and one that shovels another cluster's topic may write nothing there.
func (t *transfer) reportPosition(ctx context.Context) error {
	if t.membership != nil || t.subscription == nil && t.from != t.home {
		return nil
	}
	// A position that has moved is not yet committed.
	if t.pending.moved || time.Since(t.reported.at) < min(t.Config.TrimAfter/8, maxReportInterval) {
		return nil
	}
	source := t.source[t.names[0]]
	at, _ := t.position.of(source)
	key, entry := retention.LinkPosition(t.link.Name, source.Name, source.ID, at.Offsets)
	if bytes.Equal(entry, t.reported.entry) {
		return nil
	}
	if err := t.from.putEntry(ctx, key, entry); err != nil {
		return err
	}
	t.reported = report{entry, time.Now()}
	return nil
}
