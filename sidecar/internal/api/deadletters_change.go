package api

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
)

func addReplayAndPurge(api huma.API, d DeadLetters) {
	streaming := func(verb, summary string) huma.Operation {
		op := operation(http.MethodPost, "/dead-letters/"+verb, verb+"-dead-letters", summary)
		line := api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[apitypes.DeadLetterProgress](), true, "")
		op.Responses = map[string]*huma.Response{"200": {
			Description: "A line of JSON for each step; the last has finished or error. Closing the connection stops the run.",
			Content:     map[string]*huma.MediaType{jsonLines: {Schema: line}},
		}}
		return op
	}
	huma.Register(api, streaming("replay", "Replay dead letters, each once"),
		func(ctx context.Context, in *struct{ Body apitypes.ReplayRequest }) (*huma.StreamResponse, error) {
			req := in.Body
			o := dlq.ReplayOptions{IgnoreBadTime: req.IgnoreBadTime, Rate: req.Rate, DryRun: req.DryRun}
			if err := header.CheckTopic(req.To); req.To != "" && err != nil {
				return nil, huma.Error422UnprocessableEntity("to " + err.Error())
			}
			if o.To = req.To; d.IsQueue(req.To) {
				o.To, o.ToQueue = "", req.To
			}
			observe, warnings := d.ForeseeReplay()
			return changeLetters(ctx, d, req.PurgeRequest, warnings, func(t dlq.Topic, f dlq.Filter, done int, progress func(dlq.Report)) (dlq.Report, error) {
				if o.Limit = max(req.Limit-done, 0); req.Limit > 0 && o.Limit == 0 {
					return dlq.Report{}, nil
				}
				o.Filter, o.Progress, o.Observe = f, progress, observe
				return t.Replay(ctx, o)
			})
		})
	huma.Register(api, streaming("purge", "Purge dead letters"),
		func(ctx context.Context, in *struct{ Body apitypes.PurgeRequest }) (*huma.StreamResponse, error) {
			return changeLetters(ctx, d, in.Body, nil, func(t dlq.Topic, f dlq.Filter, _ int, progress func(dlq.Report)) (dlq.Report, error) {
				return t.Purge(ctx, dlq.PurgeOptions{Filter: f, DryRun: in.Body.DryRun, Progress: progress})
			})
		})
}

// A letterChange is told how many letters were done in the topics before this one.
type letterChange func(t dlq.Topic, f dlq.Filter, done int, progress func(dlq.Report)) (dlq.Report, error)

func changeLetters(ctx context.Context, d DeadLetters, req apitypes.PurgeRequest, warnings func(context.Context) []string, change letterChange) (*huma.StreamResponse, error) {
	topics, filter, err := selectTopics(ctx, d, req.DeadLetterFilter)
	if err == nil && !req.Yes && !req.DryRun {
		err = badLetterRequest("this changes every letter that the filter selects; set dry_run to see how many, or yes to go ahead")
	}
	for i := 1; i < len(topics) && err == nil; i++ {
		topics[i], err = topics[i].Pinned(ctx)
	}
	if err != nil {
		_, err = respond(struct{}{}, err)
		return nil, err
	}
	return &huma.StreamResponse{Body: func(c huma.Context) {
		stream := progressStream{http: c, dryRun: req.DryRun}
		var err error
		for i := 0; i < len(topics) && err == nil; i++ {
			var report dlq.Report
			report, err = change(topics[i], filter, stream.before.Done, func(r dlq.Report) { stream.send(stream.line(r)) })
			stream.add(report, topics[i].Name, len(topics) > 1)
		}
		var warned []string
		if warnings != nil && err == nil {
			warned = warnings(ctx)
		}
		stream.end(warned, err)
	}}, nil
}

// A progressStream holds back its status until its first line, so that a run that cannot begin is an
// ordinary HTTP error.
type progressStream struct {
	http    huma.Context
	dryRun  bool
	started bool

	// Of the topics that it has been through.
	before         apitypes.DeadLetterProgress
	skips          []apitypes.DeadLetterSkip
	withoutHeaders int
}

func (s *progressStream) line(r dlq.Report) apitypes.DeadLetterProgress {
	b, reasons := s.before, map[dlq.Reason]int{}
	maps.Copy(reasons, b.Reasons)
	for reason, n := range r.Reasons {
		reasons[reason] += n
	}
	return apitypes.DeadLetterProgress{
		DryRun: s.dryRun, Done: b.Done + r.Done, Reasons: reasons, Skipped: b.Skipped + r.Skipped,
		Deleted: b.Deleted + r.Deleted, Scanned: b.Scanned + r.Scanned, Total: b.Total + r.Total,
	}
}

func (s *progressStream) add(r dlq.Report, topic string, several bool) {
	const maxSkips = 20
	if s.before, s.withoutHeaders = s.line(r), s.withoutHeaders+r.WithoutHeaders; !several {
		topic = ""
	}
	for _, skip := range r.Skips[:min(len(r.Skips), maxSkips-len(s.skips))] {
		s.skips = append(s.skips, apitypes.DeadLetterSkip{Topic: topic, At: skip.At.String(), Why: skip.Why})
	}
}

func (s *progressStream) send(line apitypes.DeadLetterProgress) {
	if !s.started {
		s.http.SetHeader("Content-Type", jsonLines)
		s.started = true
	}
	writeLine(s.http.BodyWriter(), line)
}

func (s *progressStream) end(warnings []string, err error) {
	if err != nil && !s.started {
		refuseStream(s.http, letterError(err))
		return
	}
	if s.withoutHeaders > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of them cannot have their headers: the broker copied only key and value, and the originals are not to be had", s.withoutHeaders))
	}
	last := s.before
	last.Warnings, last.Skips = warnings, s.skips
	if last.Finished = err == nil; err != nil {
		last.Error = err.Error()
	}
	s.send(last)
}
