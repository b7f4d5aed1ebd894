package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/metrics"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

// Shards that are changing hands have this long to arrive before the status says so, and are looked for this often.
const handOverWait, handOverLook = 1500 * time.Millisecond, 400 * time.Millisecond

// A Report is what an instance says of itself.
type Report struct {
	apitypes.InstanceStatus
	Shards    []ShardReport `json:"held"`
	OverdueMs int64
	Lateness  metrics.Histogram
	HeldTimes metrics.HeldTimes
	Links     []apitypes.LinkStatus
	Problems  []string
	// ProblemDetails go with Problems. Watched, Blocked, Stalls and RateLows are of the deployment.
	ProblemDetails, Watched []apitypes.Problem
	Blocked                 []string
	Stalls                  []engine.Stall
	RateLows                map[string]Lows
}

// A ShardReport describes a shard that an instance owns.
type ShardReport struct {
	ID         shard.ID
	Active     bool
	Pending    int64
	FirstDueMs int64
	// Read is the source's next offset, or negative if the source is not being read.
	Read     int64
	Restored float64
	Holds    []apitypes.Hold `json:",omitempty"`
	Gates    []apitypes.Gate `json:",omitempty"`
	// NoticesWait says that it has some for the inbox's shards, which it cannot send yet.
	NoticesWait bool `json:",omitempty"`
}

// Status describes the deployment as far as that can be learnt.
func (s *Service) Status(ctx context.Context) apitypes.Status {
	v := s.settledSurvey(ctx)
	status := apitypes.Status{Name: s.cfg.Name, Time: s.local.Topology.Now().UTC(), Shards: []apitypes.ShardStatus{}, Problems: []string{}}
	status.ClockAheadMs = s.local.Clock.Ahead().Milliseconds()
	var lateness metrics.Histogram
	for _, instance := range slices.Sorted(maps.Keys(v.hosts)) {
		report, answered := v.reports[instance]
		if !answered {
			report.InstanceStatus = apitypes.InstanceStatus{ID: instance, Host: v.hosts[instance], State: apitypes.InstanceSilent}
		}
		status.Instances = append(status.Instances, report.InstanceStatus)
		status.Totals.Add(report.Totals)
		status.OverdueMs = max(status.OverdueMs, report.OverdueMs)
		lateness.Merge(report.Lateness)
	}
	status.Lateness = lateness.Summary()
	status.Held, status.HeldTimes, status.Gates = v.Holds(), v.heldTimes(), v.Gates()

	var ends kadm.ListedOffsets
	var lagErr error
	if v.err == nil {
		ends, lagErr = s.sourceEnds(ctx, v)
	}
	for _, held := range s.shardStatuses(v, ends) {
		status.Shards = append(status.Shards, held)
		status.Pending, status.Lag = status.Pending+held.Pending, status.Lag+held.Lag
		status.LagIncomplete = status.LagIncomplete || held.LagUnknown
	}
	status.Incomplete, status.InstancesIncomplete = v.incomplete(status.Shards), v.err != nil || len(v.silent) > 0
	status.Links = linkStatuses(v)
	status.ProblemDetails = s.problems(v, &status, lagErr)
	for _, p := range status.ProblemDetails {
		status.Problems = append(status.Problems, p.Text)
	}
	return status
}

// incomplete gives the first cause of the figures' leaving something out, as a headline, or nothing if they are whole.
func (v Survey) incomplete(shards []apitypes.ShardStatus) string {
	absent := 0
	for _, s := range shards {
		if s.State != apitypes.ShardActive {
			absent++
		}
	}
	var refusal *kerr.Error
	switch {
	case errors.As(v.err, &refusal):
		return "Kafka does not say which instances there are"
	case v.err != nil:
		return "Kafka is not answering"
	case len(v.silent) > 0:
		return english.Plural(len(v.silent), "instance", "") + " did not answer"
	case absent > 0:
		return fmt.Sprintf("%d of %s %s not active", absent, english.Plural(len(shards), "shard", ""), english.PluralWord(absent, "is", "are"))
	}
	return ""
}

// settledSurvey outlasts a hand-over, which is no problem.
func (s *Service) settledSurvey(ctx context.Context) Survey {
	for began := time.Now(); ; {
		v := s.Survey(ctx)
		moving := slices.ContainsFunc(s.Shards(""), func(id shard.ID) bool { return v.Owners[id] == "" })
		if !moving || v.err != nil || len(v.silent) > 0 || time.Since(began)+handOverLook > handOverWait || !sleep.For(ctx, handOverLook) {
			return v
		}
	}
}

// linkStatuses has the links of every instance's file, by name.
func linkStatuses(v Survey) []apitypes.LinkStatus {
	all := map[string]apitypes.LinkStatus{}
	for _, report := range v.reports {
		for _, l := range report.Links {
			if all[l.Name].Instance == "" {
				all[l.Name] = l
			}
		}
	}
	sorted := []apitypes.LinkStatus{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		sorted = append(sorted, all[name])
	}
	return sorted
}

func (s *Service) sourceEnds(ctx context.Context, v Survey) (kadm.ListedOffsets, error) {
	read := kadm.TopicsSet{}
	for _, report := range v.reports {
		for _, held := range report.Shards {
			if held.Read >= 0 {
				read.Add(held.ID.Source)
			}
		}
	}
	if len(read) == 0 {
		return nil, nil // which kadm would take for all topics
	}
	ctx, cancel := context.WithTimeout(ctx, SurveyTimeout)
	defer cancel()
	ends, err := kadm.NewClient(s.admin).ListEndOffsets(ctx, read.Topics()...)
	return ends, errors.Join(err, ends.Error())
}

func (s *Service) shardStatuses(v Survey, ends kadm.ListedOffsets) []apitypes.ShardStatus {
	all, sources := map[shard.ID]apitypes.ShardStatus{}, s.local.Discovery.Sources()
	for _, id := range s.Shards("") {
		all[id] = apitypes.ShardStatus{Source: id.Source, Partition: id.Partition, State: apitypes.ShardUnknown, LagUnknown: true}
	}
	for instance, report := range v.reports {
		for _, held := range report.Shards {
			if owner, active := v.Owners[held.ID]; active && owner != instance {
				continue // it is changing hands
			}
			status := apitypes.ShardStatus{
				Source: held.ID.Source, Partition: held.ID.Partition, State: apitypes.ShardRestoring,
				Instance: instance, Pending: held.Pending, Restored: held.Restored, LagUnknown: true,
			}
			if held.Active {
				// A removed source's messages are not to be read, so it has no lag.
				status.State, status.LagUnknown = apitypes.ShardActive, sources[held.ID.Source].Removed == nil
			}
			if held.Pending > 0 && held.FirstDueMs != wheel.Never { // what is blocked or paused has no time
				status.NextDue = apitypes.TimeOf(held.FirstDueMs)
			}
			if end, ok := ends.Lookup(held.ID.Source, held.ID.Partition); ok && end.Err == nil && held.Read >= 0 {
				status.Lag, status.LagUnknown = max(end.Offset-held.Read, 0), !held.Active
			}
			all[held.ID] = status
		}
	}
	var sorted []apitypes.ShardStatus
	for _, id := range slices.SortedFunc(maps.Keys(all), shard.ID.Compare) {
		sorted = append(sorted, all[id])
	}
	return sorted
}
