package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
)

// inBulk acts on the ref or the filter. An id, which may be empty, narrows the filter.
func (a *action) inBulk(ctx context.Context, id string) error {
	if id != "" && a.filter.Source == "" {
		status, err := a.api.Status(ctx)
		if err != nil {
			return err
		}
		a.filter.Source = (&config.Config{Name: status.Name}).InboxTopic()
	}
	a.filter.ID = cmp.Or(id, a.filter.ID)
	req := apitypes.BulkRequest{
		PendingFilter: a.filter, Ref: a.ref, All: a.all, DryRun: a.dryRun, Yes: true,
		Delay: a.named.Delay, At: a.named.At, TZ: a.named.TZ, To: a.to,
	}
	one := id != "" || a.ref != ""
	if !one && !a.dryRun && !a.yes {
		trial := req
		trial.DryRun = true
		found, err := a.follow(ctx, trial)
		if err != nil || found.Done == 0 {
			return a.report(found, err)
		}
		_, _ = fmt.Fprint(a.out.stderr, describeLeftAlone(found), describeWarnings(found.Waits), describeDue(found.Due, a.api.Now()))
		if err := a.out.confirm(ctx, fmt.Sprintf("%s%s %s?", strings.ToUpper(a.op[:1]), a.op[1:], a.object(found))); err != nil {
			return err
		}
	}

	last, err := a.follow(ctx, req)
	if id != "" && err == nil && last.Done == 0 && last.LeftAlone == nil {
		return a.notFound(ctx, id, fmt.Errorf("%s has no such pending message with id %q", a.filter.Source, id))
	}
	if err = a.report(last, err); err == nil && one && last.Done == 0 && !last.AtLeast {
		return fmt.Errorf("the %s does not apply to it", a.op)
	}
	return err
}

func (a *action) follow(ctx context.Context, req apitypes.BulkRequest) (apitypes.BulkProgress, error) {
	step, bar, began := "Going through the pending messages", &progress{w: a.out.stderr}, time.Now()
	if req.DryRun {
		step = "Counting"
	}
	return a.api.Bulk(ctx, a.op, req, func(p apitypes.BulkProgress) {
		if time.Since(began) > time.Second { // a short run needs no commentary
			bar.show(step, int(p.Scanned), int(p.Total))
		}
	})
}

// report also says how far a run came that then failed.
func (a *action) report(p apitypes.BulkProgress, err error) error {
	if err != nil && p.Error == "" {
		return err
	}
	verb := a.did
	if p.DryRun {
		verb = "Would " + a.op
	}
	text := fmt.Sprintf("%s %s.\n%s", verb, a.object(p), describeLeftAlone(p)+describeWarnings(p.Waits))
	if p.Done > 0 {
		text += describeDue(p.Due, a.api.Now())
	}
	var shards []string
	for _, s := range p.Unfinished {
		shards = append(shards, printable(s.Shard))
	}
	if shards != nil {
		text += fmt.Sprintf("Not finished: %s.\n", someOf(shards))
	}
	return errors.Join(err, a.out.result(p, text))
}

func (a *action) object(p apitypes.BulkProgress) string {
	text := counted(p.Done, "message")
	if p.AtLeast {
		text = "at least " + text
	}
	if a.to != "" {
		text += " to " + printable(a.to)
	}
	return text
}

func describeLeftAlone(p apitypes.BulkProgress) string {
	var b strings.Builder
	for _, left := range p.LeftAlone {
		alone := "alone"
		if left.Count > 1 {
			alone = "alone, each"
		}
		fmt.Fprintf(&b, "Left %s %s because %s.\n", commas(left.Count), alone, harmless(left.Why))
	}
	return b.String()
}
