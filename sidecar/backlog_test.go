package sidecar

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/dlq"
)

const shortQueue = "inbox: {target: jobs, allow: [out]}\nqueues: [{name: jobs, max_length: 5}]\n"

func deployShortQueue(t *testing.T) *deployment {
	d := deploy(t, shortQueue)
	must(t, d.broker.EnsureTopics("tarry.inbox", "jobs", "jobs.dlq"))
	return d
}

func letters(text string) []string { return strings.Split(text, "") }

func (d *deployment) sendLetters(text string, headers ...string) {
	d.Helper()
	for _, value := range letters(text) {
		d.send("tarry.inbox", value, headers...)
	}
}

func (d *deployment) commitJobs(through *kgo.Record) {
	d.Helper()
	must(d, kadm.NewClient(d.client).CommitAllOffsets(d.ctx, "jobs", kadm.OffsetsFromRecords(*through)))
}

func TestMaxLengthRefusesTheNewestOfABurst(t *testing.T) {
	d := deployShortQueue(t)
	d.sendLetters("abcdefghij")
	d.start()
	for _, record := range d.expect("jobs.dlq", letters("fghij")...) {
		if death, _ := dlq.Read(record.Headers); death.Reason != dlq.MaxLength {
			t.Errorf("%s died of %q", record.Value, death.Reason)
		}
	}
	d.expect("jobs", letters("abcde")...)
}

func TestMaxLengthCountsMessagesNotOffsets(t *testing.T) {
	d := deployShortQueue(t)
	d.start()
	var queued []*kgo.Record
	for i, value := range letters("abcde") {
		d.send("tarry.inbox", value)
		queued = d.expect("jobs", letters("abcde")[:i+1]...)
	}
	d.sendLetters("fg")
	d.expect("jobs.dlq", "f", "g")

	d.commitJobs(queued[1])
	// A refusal may rest on a reading from just before its step.
	d.sendLetters("hij", "tarry-delay", "200ms")
	d.expect("jobs.dlq", "f", "g", "j")
	d.expect("jobs", letters("abcdehi")...)
}

func TestMaxLengthIgnoresAbortedSteps(t *testing.T) {
	d := deployShortQueue(t)
	in := d.start()
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.InvalidTxnState, Count: 1})
	d.sendLetters("abcdefg")
	d.expect("jobs.dlq", "f", "g")
	d.expect("jobs", letters("abcde")...)
	if testutil.ToFloat64(in.metrics.Failed) == 0 {
		t.Error("no transaction failed")
	}
}

func TestMaxLengthWaitsWhileTheLagIsUnknown(t *testing.T) {
	d := deployShortQueue(t)
	d.start()
	ofJobs := func(req kmsg.Request) bool {
		fetch := req.(*kmsg.OffsetFetchRequest)
		return fetch.Group == "jobs" || len(fetch.Groups) > 0 && fetch.Groups[0].Group == "jobs"
	}
	fault := d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.GroupAuthorizationFailed, Count: -1, When: ofJobs})
	d.send("tarry.inbox", "waits")
	d.send("tarry.inbox", "passes", "tarry-target", "out")
	d.expect("out", "passes")
	d.expect("jobs")

	fault.Remove()
	d.expect("jobs", "waits")
	d.expect("jobs.dlq")
}
