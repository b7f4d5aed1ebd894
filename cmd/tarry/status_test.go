package main

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
)

func TestStatusOfHundredsOfShards(t *testing.T) {
	now := time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC)
	status := apitypes.Status{
		Name: "shop", Time: now, Pending: 6000, OverdueMs: 90_000, Lag: 1200,
		Lateness: apitypes.Lateness{Count: 5, P50Ms: 4, P99Ms: 15, MaxMs: 1500},
		Instances: []apitypes.InstanceStatus{
			{ID: "a", Host: unruly, State: apitypes.InstanceReady, Started: now.Add(-26 * time.Hour), DiskFreeBytes: 3 << 30, ClockSkewMs: -20},
		},
		Links: []apitypes.LinkStatus{{
			Name: "pull", From: "topic orders on beijing", State: apitypes.LinkRunning, Lag: 4321, LastError: "refused" + unruly, LastErrorAt: now.Add(-5 * time.Minute),
		}},
	}
	for i := range 600 {
		status.Shards = append(status.Shards, apitypes.ShardStatus{
			Source: "s" + strconv.Itoa(i/20), Partition: int32(i % 20), State: apitypes.ShardActive, Instance: "a",
			Pending: 10, Lag: 2, NextDue: now.Add(time.Duration(20-i%20) * time.Minute),
		})
	}
	url := fakeTarry(t, func(w http.ResponseWriter, _ *http.Request) { answer(w, status) })
	well := tarry(t, "status", "--url", url)
	well.requireOutput(t, "600 shards", "6,000 messages", "by up to 1m30s", "p50 4ms, p99 15ms, max 1.5s", "1d2h", "3.0 GiB", "-20ms",
		"20 of 20       200      40   1m\n", "and 18 more", "topic orders on beijing", "4,321", "5m ago: refused", "All is well.")
	well.requireHarmless(t)
	tarry(t, "status", "--all", "--url", url).requireOutput(t, "s29/19")
	status.ClockAheadMs = (7 * time.Hour).Milliseconds()
	tarry(t, "status", "--url", url).requireOutput(t, "7h ahead", " 19h ")

	status.Instances = append(status.Instances, apitypes.InstanceStatus{ID: "b", State: apitypes.InstanceSilent})
	status.Shards[300].State, status.Shards[300].Restored = apitypes.ShardRestoring, 0.999
	for i := 301; i < 600; i++ {
		status.Shards[i].State = apitypes.ShardUnknown
	}
	status.Problems = []string{"instance b did not answer", unruly}
	status.ProblemDetails = []apitypes.Problem{{Remedy: "Read its log."}, {Remedy: unruly}}
	ill := tarry(t, "status", "--url", url)
	ill.requireError(t, exitDegraded, "2 problems")
	ill.requireHarmless(t)
	for _, want := range []string{"silent", "restoring 99%", "more on 300 shards", "0 of 20", "- instance b did not answer\n    Read its log.\n"} {
		if !strings.Contains(ill.stdout, want) {
			t.Errorf("%q is missing from:\n%s", want, ill.stdout)
		}
	}
	if lines := strings.Count(ill.stdout, "\n"); lines > 57 {
		t.Errorf("%d lines do not fit on a screen:\n%s", lines, ill.stdout)
	}

	asJSON := tarry(t, "status", "--json", "--url", url)
	asJSON.requireError(t, exitDegraded)
	asJSON.requireHarmless(t)
	var got apitypes.Status
	if err := json.Unmarshal([]byte(asJSON.stdout), &got); err != nil || !reflect.DeepEqual(got, status) {
		t.Errorf("--json changed the status (%v)", err)
	}
}

func TestStatusDoesNotShowUnknownAsZero(t *testing.T) {
	status := apitypes.Status{
		Incomplete: "Kafka is not answering", LagIncomplete: true, InstancesIncomplete: true, Problems: []string{"no broker"},
		Instances: []apitypes.InstanceStatus{{ID: "a", State: apitypes.InstanceReady}},
		Shards:    []apitypes.ShardStatus{{Source: "orders", State: apitypes.ShardUnknown, LagUnknown: true}},
		Links:     []apitypes.LinkStatus{{Name: "pull", From: "x", To: "y", State: apitypes.LinkUnknown}},
	}
	shows := func(wants ...string) {
		t.Helper()
		got := strings.Join(strings.Fields(describeStatus(status, true)), " ")
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%q is missing from: %s", want, got)
			}
		}
	}
	shows("Kafka is not answering, so", "Pending unknown Overdue unknown Lateness unknown Lag unknown", "orders 0 of 1 unknown unknown", "pull x y unknown unknown unknown")
	status.Pending, status.OverdueMs, status.Lag = 7, 2000, 3
	shows("Pending at least 7 messages", "Overdue at least 2s", "Lag at least 3 offsets")
}

func TestStatusGivesUpOnAFrozenInstance(t *testing.T) {
	url := fakeTarry(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	tarry(t, "status", "--timeout", "50ms", "--url", url).requireError(t, exitNoAnswer, "no answer")
}
