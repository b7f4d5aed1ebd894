package link

import (
	"bytes"
	"context"
	"time"

	"github.com/tarry/tarry/sidecar/internal/retention"
)

const (
	// maxReportInterval is short beside a source's trim_after, which another deployment may have set.
	maxReportInterval = 10 * time.Minute
	// reportRetryAfter keeps a report that fails slowly from holding up the link's messages at every look.
	reportRetryAfter = 30 * time.Second
)

// A report is what a link last told its source's deployment.
type report struct {
	entry []byte
	at    time.Time
	err   error // why it has no entry
}

// reportPosition lets the deployment that has the source trim it. A link that reads a queue commits to the queue's
// group instead, and one that shovels another cluster's topic may write nothing there.
func (t *transfer) reportPosition(ctx context.Context) error {
	if t.membership != nil || t.subscription == nil && t.from != t.home {
		return nil
	}
	interval := min(t.Config.TrimAfter/8, maxReportInterval)
	if t.reported.err != nil {
		interval = reportRetryAfter
	}
	// A position that has moved is not yet committed.
	if t.pending.moved || time.Since(t.reported.at) < interval {
		return t.reported.err
	}
	source := t.source[t.names[0]]
	at, _ := t.position.of(source)
	key, entry := retention.LinkPosition(t.link.Name, source.Name, source.ID, at.Offsets)
	if bytes.Equal(entry, t.reported.entry) {
		return nil
	}
	if err := t.from.putEntry(ctx, key, entry); err != nil {
		t.reported = report{at: time.Now(), err: err}
		return err
	}
	t.reported = report{entry: entry, at: time.Now()}
	return nil
}
