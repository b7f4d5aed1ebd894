package dlq

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

// PurgeOptions say which letters to purge.
type PurgeOptions struct {
	Filter
	// DryRun and Progress are as in ReplayOptions.
	DryRun   bool
	Progress func(Report)
}

// Purge marks dead letters so that they are neither listed nor replayed. Kafka can delete only from the
// start of a partition, so it then deletes up to the first record that is neither purged nor replayed; and
// that only in <Deployment>.dlq and <Queue>.dlq, since other topics are not Tarry's.
func (t Topic) Purge(ctx context.Context, o PurgeOptions) (Report, error) {
	r, err := t.begin(ctx, o.DryRun, o.Progress)
	if err != nil {
		return Report{}, err
	}
	defer r.close()

	firstKept := map[int32]int64{}
	s := selection{view: r.view, query: Query{Filter: o.Filter}}
	s.visit = func(l *Letter) error {
		if r.stage(l, nil); len(r.staged) >= 10*maxBatchLetters {
			return r.commit(ctx)
		}
		return nil
	}
	s.pass = func(at Position) {
		if first, found := firstKept[at.Partition]; !found || at.Offset < first {
			firstKept[at.Partition] = at.Offset
		}
	}
	if err = s.of(ctx, r.walk); err == nil {
		err = r.commit(ctx)
	}
	if err != nil {
		return r.report, err
	}
	r.report.Scanned = r.report.Total
	if t.own() {
		err = r.trim(ctx, firstKept)
	}
	return r.report, err
}

func (r *run) trim(ctx context.Context, firstKept map[int32]int64) error {
	var (
		before  kadm.Offsets
		offsets int64
	)
	for _, s := range r.spans {
		if kept, found := firstKept[s.Partition]; found {
			s.End = kept
		}
		if s.Start < s.End {
			before.AddOffset(r.name(), s.Partition, s.End, -1)
			offsets += s.End - s.Start
		}
	}
	if offsets > 0 && !r.dry {
		deleted, err := kadm.NewClient(r.client.Client).DeleteRecords(ctx, before)
		if err == nil {
			err = deleted.Error()
		}
		if err != nil {
			return fmt.Errorf("the letters are marked as purged, but Kafka did not delete them from topic %s: %w", r.name(), err)
		}
	}
	r.report.Deleted = offsets
	return nil
}
