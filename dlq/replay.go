package dlq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/sleep"
)

// ReplayOptions say which letters to replay, and how.
type ReplayOptions struct {
	Filter
	// To names a topic or queue to use instead of where each letter was going. ToQueue names a queue, and
	// reaches only that queue's group even if its topic has other readers.
	To, ToQueue string
	// IgnoreBadTime replays at once the letters whose requested time cannot be read, rather than skip them.
	// A time that can be read is always kept.
	IgnoreBadTime bool
	// Rate is the most letters a second; 0 is no limit.
	Rate float64
	// Limit is the most letters to replay; 0 is no limit.
	Limit int
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
	// Progress, if set, is called as the run advances. It must not keep the report's map or slice.
	Progress func(Report)
	// Observe, if set, is shown each record before it goes to the inbox, in a dry run too. It must not change it.
	Observe func(*kgo.Record)
}

func (o *ReplayOptions) check() error {
	if o.To != "" && o.ToQueue != "" {
		return errors.New("both To and ToQueue are set; keep one")
	}
	if to := o.To + o.ToQueue; to != "" {
		if err := header.CheckTopic(to); err != nil {
			return fmt.Errorf("%q %w", to, err)
		}
	}
	if !(o.Rate >= 0) || o.Limit < 0 {
		return errors.New("the rate and the limit must be 0 or more")
	}
	return nil
}

// Replay sends dead letters through the deployment's inbox again, with their attempts and expiry reset. Each
// is sent once, however often Replay is repeated, interrupted or run at the same time. Letters that die
// after it has begun are left for the next run. The report holds even if there is an error.
func (t Topic) Replay(ctx context.Context, o ReplayOptions) (Report, error) {
	if err := o.check(); err != nil {
		return Report{}, err
	}
	r, err := t.begin(ctx, o.DryRun, o.Progress)
	if err != nil {
		return Report{}, err
	}
	defer r.close()

	if o.DryRun {
		o.Rate = 0
	}
	pace := newPacer(o.Rate)
	flush := func() error {
		sleep.For(ctx, pace.ReserveN(time.Now(), len(r.staged)).Delay())
		return r.commit(ctx)
	}
	s := selection{view: r.view, query: Query{Filter: o.Filter}, whole: true}
	s.visit = func(l *Letter) error {
		r.stageReplay(l.detached(), &o)
		switch {
		case o.Limit > 0 && r.report.Done+len(r.staged) >= o.Limit:
			return errEnough
		case len(r.staged) >= pace.Burst() || r.bytes >= maxBatchBytes:
			return flush()
		}
		return nil
	}
	if err = s.of(ctx, r.walk); err == nil {
		err = flush()
	}
	if err == nil {
		r.report.Scanned = r.report.Total
	}
	return r.report, err
}

func (r *run) stageReplay(l Letter, o *ReplayOptions) {
	hs, err := r.revive(&l, o)
	record := &kgo.Record{Topic: r.inboxTopic(), Key: l.Key, Value: l.Value, Headers: hs}
	if err == nil && kafka.BatchSizeWithin(record, r.inboxBytes) > r.inboxBytes {
		err = r.tooLarge(record)
	}
	if err != nil {
		r.skip(l.Position, err)
		return
	}
	if o.Observe != nil {
		o.Observe(record)
	}
	r.stage(&l, record)
	r.bytes += kafka.BatchSize(record)
}

// newPacer spaces batches so that they keep to a rate. Its burst is one batch, a tenth of a second's worth, so time
// that was lost is not made up for.
func newPacer(perSecond float64) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, maxBatchLetters)
	}
	return rate.NewLimiter(rate.Limit(min(perSecond, float64(rate.Inf))), int(min(max(perSecond/10, 1), maxBatchLetters)))
}
