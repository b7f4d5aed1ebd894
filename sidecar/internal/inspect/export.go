package inspect

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// Export writes the declared topology, and then what each shard holds as of one moment. Before the first line it calls
// begin with about how many messages there are. It refuses unless every shard can be read.
func (s *Service) Export(ctx context.Context, begin func(total int64), w io.Writer) (end apitypes.ExportEnd, err error) {
	end.Format = apitypes.ExportFormat
	v, unread, err := s.awaitSources(ctx)
	if err != nil {
		return end, err
	}
	unstarted, err := s.unstarted(ctx)
	if err != nil {
		return end, fmt.Errorf("cannot tell whether every source is being read: %w", err)
	}
	listing, err := s.local.Listing(ctx)
	if err != nil {
		return end, err
	}
	topology, faulty := declaredPart(listing)
	end.Lacks = slices.Concat(unread, unstarted, faulty)

	opened, failures := askAll(ctx, readTimeout, s.openExport, v.holders(""), struct{}{})
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), surveyTimeout)
		defer cancel()
		for instance, o := range opened {
			_, _ = s.closeExport(ctx, instance, o.Export) // or else it times out
		}
	}()
	for _, err := range failures {
		return end, err
	}
	var covered []shard.ID
	var total int64
	for instance, o := range opened {
		covered, total = append(covered, o.Shards...), total+o.Pending
		if o.Format < apitypes.ExportFormat {
			end.Lacks = append(end.Lacks, fmt.Sprintf("the schedules, dedupe ids and settled receipts of instance %s; upgrade it", instance))
		}
	}
	if missing := s.missing("", covered); len(missing) > 0 {
		return end, errUnavailable(missing[0])
	}
	if len(covered) != len(s.shards("")) {
		return end, apitypes.Errorf(http.StatusServiceUnavailable, "shards are moving between instances; try again")
	}

	begin(total)
	if topology != nil {
		if err := json.NewEncoder(w).Encode(topology); err != nil {
			return end, err
		}
		end.Lines++
	}
	var stuck int64
	// The instances take turns, so that none finds its export idle.
	for number := 0; len(opened) > 0; number++ {
		for _, instance := range slices.Sorted(maps.Keys(opened)) {
			page, err := within(ctx, readTimeout, s.readExport, instance, exportRead{opened[instance].Export, number})
			if err == nil {
				_, err = w.Write(page.Lines)
			}
			if err != nil {
				return end, err
			}
			end.Count, end.Lines = end.Count+page.Count, end.Lines+int64(bytes.Count(page.Lines, []byte("\n")))
			if stuck += page.Stuck; page.Last {
				_, _ = within(ctx, surveyTimeout, s.closeExport, instance, opened[instance].Export)
				delete(opened, instance)
			}
		}
	}
	if stuck > 0 {
		end.Lacks = append(end.Lacks, fmt.Sprintf("%d cancels, acks or the like that wait for a source to take them; see tarry status", stuck))
	}
	return end, nil
}

// declaredPart returns nil if nothing is declared or paused. It leaves out, and names, what could not be declared again.
func declaredPart(l apitypes.Listing) (_ *apitypes.ExportedTopology, lacks []string) {
	t := apitypes.ExportedTopology{Format: apitypes.ExportFormat, Kind: apitypes.TopologyKind}
	wanted := func(kind apitypes.Kind, name string, s apitypes.Standing) bool {
		if s.Origin == apitypes.Declared && s.Problem != "" {
			lacks = append(lacks, fmt.Sprintf("the declared %s %q, which is not in force (%s); mend or delete it", kind, name, s.Problem))
		}
		return s.Origin == apitypes.Declared && s.Problem == ""
	}
	for _, e := range l.Exchanges {
		if wanted(apitypes.Exchange, e.Name, e.Standing) {
			t.Exchanges = append(t.Exchanges, e.Exchange)
		}
	}
	for _, q := range l.Queues {
		if wanted(apitypes.Queue, q.Name, q.Standing) {
			t.Queues = append(t.Queues, q.Queue)
		}
		if q.Paused {
			t.Paused = append(t.Paused, q.Name)
		}
	}
	for _, b := range l.Bindings {
		if wanted(apitypes.Binding, b.ID, b.Standing) {
			t.Bindings = append(t.Bindings, b.Binding)
		}
	}
	if len(t.Exchanges)+len(t.Queues)+len(t.Bindings)+len(t.Paused) == 0 {
		return nil, lacks
	}
	return &t, lacks
}

func within[Q, A any](ctx context.Context, timeout time.Duration, ask func(context.Context, string, Q) (A, error), instance string, question Q) (A, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return ask(ctx, instance, question)
}
