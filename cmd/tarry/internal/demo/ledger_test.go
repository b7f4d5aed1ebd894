package demo

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestLedgerNoticesEveryBrokenPromise(t *testing.T) {
	sent := new(stage).order(1, byDefault()).Message
	sent.DueAt = time.UnixMilli(1_800_000_000_000)
	for name, c := range map[string]struct {
		copies int
		spoil  func(*kgo.Record)
		want   string
	}{
		"on time":        {1, func(*kgo.Record) {}, ""},
		"lost":           {0, nil, "never arrived"},
		"doubled":        {2, func(*kgo.Record) {}, "2 times"},
		"released early": {1, func(r *kgo.Record) { r.Timestamp = r.Timestamp.Add(-time.Millisecond) }, "1ms early"},
		"other value":    {1, func(r *kgo.Record) { r.Value = nil }, "another value"},
		"lost header":    {1, func(r *kgo.Record) { r.Headers = nil }, "other headers"},
		"stranger":       {1, func(r *kgo.Record) { r.Key = []byte("x") }, "never sent"},
		"dead letter":    {1, func(r *kgo.Record) { r.Topic = "tarry.dlq" }, "on tarry.dlq"},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			l.expect(sent)
			for range c.copies {
				record := &kgo.Record{
					Topic: sent.Target, Key: []byte(sent.Key), Value: sent.value, Timestamp: sent.DueAt,
					Headers: append([]kgo.RecordHeader{{Key: "tarry-due"}}, sent.headers...),
				}
				c.spoil(record)
				l.arrive(record, sent.DueAt.Add(time.Second))
			}
			err := l.verdict()
			if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestLedgerRefusesACancelledMessage(t *testing.T) {
	sent := new(stage).order(1, byDefault()).Message
	var l ledger
	l.expect(sent)
	l.cancel(sent.Key, time.Now())
	if err := l.verdict(); err != nil {
		t.Fatalf("before it arrived: %v", err)
	}
	l.arrive(&kgo.Record{Topic: sent.Target, Key: []byte(sent.Key), Value: sent.value, Headers: sent.headers}, time.Now())
	if err := l.verdict(); err == nil || !strings.Contains(err.Error(), "although it was cancelled") {
		t.Errorf("after it arrived: %v", err)
	}
}
