package dlq

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestReplaysWithOverlappingFiltersSendEachOnce(t *testing.T) {
	r := newRig(t)
	r.bury(3000)
	r.replay(ReplayOptions{DryRun: true}, 3000)
	r.replay(ReplayOptions{Filter: Filter{Reasons: []Reason{Rejected}}}, 1000)
	r.replay(ReplayOptions{Limit: 7}, 7)
	r.replay(ReplayOptions{}, 1993)
	r.replay(ReplayOptions{}, 0)
	r.expectEachOnce(3000)
}

func TestInterruptedReplayGoesOn(t *testing.T) {
	r := newRig(t)
	r.bury(2500)
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	report, err := r.Replay(ctx, ReplayOptions{Progress: func(p Report) {
		if p.Done > 0 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || report.Done != maxBatchLetters {
		t.Fatalf("replayed %+v (%v)", report, err)
	}
	r.replay(ReplayOptions{}, 1500)
	r.expectEachOnce(2500)
}

func TestFailedCommitLeavesLettersDead(t *testing.T) {
	r := newRig(t)
	r.bury(10)
	r.broker.ControlKey(int16(kmsg.EndTxn), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.EndTxnResponse)
		resp.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
		return resp, nil, true
	})
	if report, err := r.Replay(r.ctx, ReplayOptions{}); err == nil || report.Done != 0 {
		t.Fatalf("replayed %+v (%v)", report, err)
	}
	r.replay(ReplayOptions{}, 10)
	r.expectEachOnce(10)
}

func TestLaterReplayTakesOver(t *testing.T) {
	r := newRig(t)
	r.bury(2500)
	_, err := r.Replay(r.ctx, ReplayOptions{Progress: func(p Report) {
		if p.Done == maxBatchLetters {
			r.replay(ReplayOptions{}, 1500)
		}
	}})
	if !errors.Is(err, ErrSuperseded) {
		t.Errorf("the first run ended with %v", err)
	}
	r.expectEachOnce(2500)
}

func TestRacingReplaysSendEachOnce(t *testing.T) {
	r := newRig(t)
	r.bury(4000)
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			_, err := r.Replay(r.ctx, ReplayOptions{})
			t.Log(err)
		})
	}
	runs.Wait()
	_, err := r.Replay(r.ctx, ReplayOptions{})
	must(t, err)
	r.expectEachOnce(4000)
}

func TestReplayLeavesLaterDeathsForTheNextRun(t *testing.T) {
	r := newRig(t)
	r.bury(4)
	r.replay(ReplayOptions{Progress: func(Report) { r.bury(2) }}, 4)
}

func TestRecreatedTopicHasNoMarks(t *testing.T) {
	r := newRig(t)
	r.bury(4)
	r.replay(ReplayOptions{}, 4)
	_, err := kadm.NewClient(r.client).DeleteTopic(r.ctx, "tarry.dlq")
	must(t, err)
	must(t, r.broker.CreateTopic("tarry.dlq", 2, nil))
	r.client, err = kgo.NewClient(r.Kafka[0], kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer r.client.Close()
	r.bury(4)
	r.replay(ReplayOptions{}, 4)
}

func TestReplayKeepsBytes(t *testing.T) {
	r := newRig(t)
	payloads := [][]byte{nil, {}, {0xff, 0, 0xfe}}
	own := []kgo.RecordHeader{{Key: "h"}, {Key: "h", Value: []byte{}}, {Key: "\xff", Value: []byte{0xff}}}
	for _, b := range payloads {
		r.produce(&kgo.Record{Topic: "tarry.dlq", Key: b, Value: b, Headers: Death{Reason: Expired, Target: "out"}.Mark(own)})
	}
	r.produce(&kgo.Record{Topic: "tarry.dlq", Headers: Death{Reason: Gap}.Mark(nil)})
	if report := r.replay(ReplayOptions{To: "other"}, 3); report.Skipped != 1 || report.Skips[0].At.Offset != 3 {
		t.Errorf("the gap was not reported: %+v", report)
	}
	for i, got := range r.inbox() {
		if !reflect.DeepEqual([]any{got.Key, got.Value, got.Headers[:3]}, []any{payloads[i], payloads[i], own}) {
			t.Errorf("record %d is %#v", i, got)
		}
	}
}

func TestPacerKeepsItsRateAndNeverBursts(t *testing.T) {
	p := newPacer(100)
	for _, step := range [][2]int64{{0, 0}, {30, 70}, {100, 100}, {5000, 0}, {5000, 100}} {
		now := time.UnixMilli(step[0])
		if got := p.ReserveN(now, p.Burst()).DelayFrom(now); got.Milliseconds() != step[1] {
			t.Errorf("at %d ms a batch waits %s, want %d ms", step[0], got, step[1])
		}
	}
}
