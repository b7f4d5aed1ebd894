package control

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/pace"
)

const (
	reportTimeout   = 5 * time.Second
	ratesRetryAfter = time.Second
)

// ShareRates exchanges the pacer's reports with the other instances until ctx ends. A deployment needs the
// topic only once a queue has a rate.
func (t *Topology) ShareRates(ctx context.Context, pacer *pace.Pacer) {
	for ; ctx.Err() == nil; sleep.For(ctx, pace.ReportEvery) {
		if !t.hasRates() {
			continue
		}
		if err := t.exchangeReports(ctx, pacer); err != nil {
			t.ratesTrouble(ctx, err)
			sleep.For(ctx, ratesRetryAfter)
		}
	}
}

func (t *Topology) hasRates() bool {
	return slices.ContainsFunc(t.Current().Topology.Definitions().Queues, func(q router.Queue) bool { return q.Rate > 0 })
}

func (t *Topology) ratesTrouble(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	topic := RatesSpec(t.Config).Name
	what, err := "sharing rates through topic "+topic, connect.Explain(t.Config.Kafka, err)
	if t.Log.Note(what, err) {
		t.Log.Warn("cannot share queues' rates; their messages wait, unless this instance has every shard", "topic", topic, "error", err)
	}
}

// exchangeReports returns when a report does not come back, or no queue has a rate any more.
func (t *Topology) exchangeReports(ctx context.Context, pacer *pace.Pacer) error {
	client, err := t.connectToRates(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	pacer.Listen(time.Now())

	var hearing sync.WaitGroup
	defer hearing.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	echoes := make(chan int64, 1)
	hearing.Go(func() { t.hearReports(ctx, client, pacer, echoes) })

	for ; ctx.Err() == nil && t.hasRates(); sleep.For(ctx, pace.ReportEvery) {
		now := time.Now()
		if report, send := pacer.Report(now); send {
			if err := t.sendReport(ctx, client, report, echoes); err != nil {
				return err
			}
			pacer.Echo(now)
		}
	}
	return nil
}

// connectToRates reads from the topic's end: whoever has a claim repeats it, so old reports are of no use.
func (t *Topology) connectToRates(ctx context.Context) (*kafka.Follower, error) {
	spec := RatesSpec(t.Config)
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if _, err := t.Provision(ctx, spec, false); err != nil {
		return nil, err
	}
	return kafka.FollowFromEnd(ctx, spec.Name, append(slices.Clip(t.Kafka),
		kafka.Compressed(),
		kgo.DisableIdempotentWrite(), // so that a report can be given up
	)...)
}

// sendReport returns once the report has been read back.
func (t *Topology) sendReport(ctx context.Context, client *kafka.Follower, report pace.Report, echoes <-chan int64) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	value, _ := json.Marshal(report) // plain data cannot fail
	record := &kgo.Record{Topic: RatesSpec(t.Config).Name, Key: []byte(t.ID), Value: value}
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return err
	}
	for {
		select {
		case offset := <-echoes:
			if offset >= record.Offset { // an earlier report may have been written twice
				return nil
			}
		case <-ctx.Done():
			return fmt.Errorf("a report was written and could not be read back within %s", reportTimeout)
		}
	}
}

// hearReports passes the offsets of this instance's own reports to echoes.
func (t *Topology) hearReports(ctx context.Context, client *kafka.Follower, pacer *pace.Pacer, echoes chan<- int64) {
	for ; ctx.Err() == nil; sleep.For(ctx, pace.ReportEvery) {
		err := client.Run(ctx, func(record *kgo.Record) {
			var report pace.Report
			if err := json.Unmarshal(record.Value, &report); err != nil || report.Format != pace.Format {
				t.ratesTrouble(ctx, fmt.Errorf("the record at offset %d is not a report of format %d", record.Offset, pace.Format))
			} else if instance := string(record.Key); instance != t.ID {
				pacer.Hear(time.Now(), instance, report)
			} else {
				select {
				case echoes <- record.Offset:
				case <-ctx.Done():
				}
			}
		})
		t.ratesTrouble(ctx, err)
	}
}
