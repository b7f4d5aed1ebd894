package inspect

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// Act carries out a user's cancel, fire, reschedule or retarget. With an error, nothing has been changed; one that
// comes later is in the result.
func (s *Service) Act(ctx context.Context, action string, req apitypes.BulkRequest, progress func(apitypes.BulkProgress)) (last apitypes.BulkProgress, err error) {
	b := shard.Bulk{Action: shard.Action(action), DryRun: req.DryRun, Filter: req.PendingFilter}
	if err := checkRequest(b.Action, req); err != nil {
		return last, err
	}
	if err := s.checkQueue(ctx, req.Queue); err != nil {
		return last, err
	}
	var ids []shard.ID
	if req.Ref != "" {
		ids, b.At, err = s.place(req.Ref)
	} else {
		ids, err = s.shardsFor(ctx, b.Filter)
	}
	switch {
	case err != nil:
	case b.Action == shard.Reschedule:
		b.DueMs, err = s.newTime(req)
	case b.Action == shard.Retarget:
		if b.Target, err = s.newTarget(ctx, req.To); err == nil {
			ids, err = s.reaching(ctx, ids, b)
		}
	}
	if err != nil {
		return last, err
	}

	result, err := s.bulkOn(ctx, ids, b, func(r BulkResult) {
		if b.At == nil { // so that a ref that leads nowhere can still be refused
			progress(progressOf(b, r))
		}
	})
	switch last = progressOf(b, result); {
	case err != nil:
		last.Error = "it was stopped; repeat it to do what is left"
	case len(last.Unfinished) > 0:
		first := last.Unfinished[0]
		last.Error = fmt.Sprintf("%d of %d shards did not finish (%s: %s); repeat it to do what is left", len(last.Unfinished), len(ids), first.Shard, first.Why)
	case b.At != nil && last.Done == 0 && last.LeftAlone == nil && !last.AtLeast:
		return last, errNotThere
	default:
		last.Finished = true
	}
	if b.Action == shard.Fire {
		var queues []string
		for g := range result.Groups {
			queues = append(queues, g.Target)
		}
		last.Waits = s.waitsIn(queues)
	}
	if !b.DryRun {
		// The filter is left out, as a key or an id may be personal.
		s.local.Topology.Log.Info("acted on pending messages", "action", action, "messages", last.Done, "finished", last.Finished)
	}
	return last, nil
}

func invalid(format string, args ...any) error {
	return apitypes.Errorf(http.StatusUnprocessableEntity, format, args...)
}

func checkRequest(action shard.Action, req apitypes.BulkRequest) error {
	switch {
	case req.Ref != "" && (req.Narrows() || req.Source != "" || req.All):
		return invalid("give a ref or a filter, not both")
	case req.Ref == "" && !req.Narrows() && !req.All:
		return invalid("give a ref, or a filter other than source; to %s every pending message, set all", action)
	case req.Ref == "" && !req.DryRun && !req.Yes:
		return invalid("this would %s every message that the filter selects; set dry_run to see how many, or yes to go ahead", action)
	case !req.Until.IsZero() && !req.From.Before(req.Until):
		return invalid("from must be before until")
	case action == shard.Reschedule && (req.Delay == "") == (req.At == ""):
		return invalid("give the new time as one of delay and at")
	case action != shard.Reschedule && req.Delay+req.At+req.TZ != "":
		return invalid("delay, at and tz are only for reschedule")
	case action == shard.Retarget && req.To == "":
		return invalid("give the new queue or topic as to")
	case action != shard.Retarget && req.To != "":
		return invalid("to is only for retarget")
	}
	return nil
}

// checkQueue refuses a name that was never a queue's, since "0 messages" would read as though that queue had none.
func (s *Service) checkQueue(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	s.local.Topology.AwaitFresh(ctx)
	if t := s.local.Topology.Current().Topology; t.Resolve(name) == nil && !t.Gone(name) {
		return apitypes.Errorf(http.StatusNotFound, "there is no queue %.80q; for a topic or an exchange, select by target", name)
	}
	return nil
}

func (s *Service) place(text string) ([]shard.ID, *shard.Place, error) {
	at, err := parseRef("ref", text)
	if err == nil && !slices.Contains(s.Shards(at.Shard.Source), at.Shard) {
		err = errNotThere
	}
	return []shard.ID{at.Shard}, &shard.Place{DueMs: at.DueMs, Seq: at.Seq}, err
}

// newTime reads a time by the rules of a message's own headers, max_delay among them.
func (s *Service) newTime(req apitypes.BulkRequest) (dueMs int64, err error) {
	m := apitypes.Outgoing{Delay: req.Delay, At: req.At, TZ: req.TZ}
	record, err := m.Record()
	if err != nil {
		return 0, invalid("%v", err)
	}
	nowMs := s.local.Topology.Now().UnixMilli()
	asked, err := header.Parse(record.Headers, nowMs, nowMs, s.cfg.Rules())
	if err != nil {
		return 0, invalid("%v", err)
	} else if !asked.Timed {
		return 0, invalid("the new time is blank")
	}
	return max(asked.DueMs, nowMs), nil
}

func progressOf(b shard.Bulk, r BulkResult) apitypes.BulkProgress {
	p := apitypes.BulkProgress{DryRun: b.DryRun, Done: r.Done, AtLeast: r.AtLeast, Scanned: r.Seen, Total: r.Total, Unfinished: r.Unfinished}
	for _, why := range slices.Sorted(maps.Keys(r.Skipped)) {
		p.LeftAlone = append(p.LeftAlone, apitypes.LeftAlone{Why: why, Count: r.Skipped[why]})
	}
	if b.Action == shard.Reschedule {
		p.Due = apitypes.TimeOf(b.DueMs)
	}
	return p
}
