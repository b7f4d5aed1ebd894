package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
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

// ratesSpec is apart from the registry, where frequent writes would keep overtaking declarations.
func (s *Sidecar) ratesSpec() topicSpec {
	settings := map[string]string{"cleanup.policy": "delete", "retention.ms": "3600000", "segment.ms": "3600000"}
	return topicSpec{s.cfg.Name + ".rates", 1, settings, readAndWrite}
}

// shareRates exchanges the pacer's reports with the other instances until ctx ends. A deployment needs the
// topic only once a queue has a rate.
func (s *Sidecar) shareRates(ctx context.Context, pacer *pace.Pacer) {
	for ; ctx.Err() == nil; sleep.For(ctx, pace.ReportEvery) {
		if !s.hasRates() {
			continue
		}
		if err := s.exchangeReports(ctx, pacer); err != nil {
			s.ratesTrouble(ctx, err)
			sleep.For(ctx, ratesRetryAfter)
		}
	}
}

func (s *Sidecar) hasRates() bool {
	v, _ := s.topology.latest() // which has reported it
	return slices.ContainsFunc(v.Topology.Definitions().Queues, func(q router.Queue) bool { return q.Rate > 0 })
}

func (s *Sidecar) ratesTrouble(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	topic := s.ratesSpec().name
	what, err := "sharing rates through topic "+topic, connect.Explain(s.cfg.Kafka, err)
	if s.log.Note(what, err) {
		s.log.Warn("cannot share queues' rates; their messages wait, unless this instance has every shard", "topic", topic, "error", err)
	}
}

// exchangeReports returns when a report does not come back, or no queue has a rate any more.
func (s *Sidecar) exchangeReports(ctx context.Context, pacer *pace.Pacer) error {
	client, err := s.connectToRates(ctx)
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
	hearing.Go(func() { s.hearReports(ctx, client, pacer, echoes) })

	for ; ctx.Err() == nil && s.hasRates(); sleep.For(ctx, pace.ReportEvery) {
		now := time.Now()
		if report, send := pacer.Report(now); send {
			if err := s.sendReport(ctx, client, report, echoes); err != nil {
				return err
			}
			pacer.Echo(now)
		}
	}
	return nil
}

// connectToRates reads from the topic's end: whoever has a claim repeats it, so old reports are of no use.
func (s *Sidecar) connectToRates(ctx context.Context) (*kgo.Client, error) {
	spec := s.ratesSpec()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := s.provision(ctx, spec, false); err != nil {
		return nil, err
	}
	ends, err := kadm.NewClient(s.admin).ListEndOffsets(ctx, spec.name)
	if err = errors.Join(err, ends.Error()); err != nil {
		return nil, err
	}
	return kgo.NewClient(append(slices.Clip(s.opts),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{spec.name: {0: kgo.NewOffset().At(ends[spec.name][0].Offset)}}),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kafka.Compressed(),
		kgo.DisableIdempotentWrite(), // so that a report can be given up
	)...)
}

// sendReport returns once the report has been read back.
func (s *Sidecar) sendReport(ctx context.Context, client *kgo.Client, report pace.Report, echoes <-chan int64) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	value, _ := json.Marshal(report) // plain data cannot fail
	record := &kgo.Record{Topic: s.ratesSpec().name, Key: []byte(s.instance), Value: value}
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
func (s *Sidecar) hearReports(ctx context.Context, client *kgo.Client, pacer *pace.Pacer, echoes chan<- int64) {
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		for record := range fetches.RecordsAll() {
			var report pace.Report
			if err := json.Unmarshal(record.Value, &report); err != nil || report.Format != pace.Format {
				s.ratesTrouble(ctx, fmt.Errorf("the record at offset %d is not a report of format %d", record.Offset, pace.Format))
			} else if instance := string(record.Key); instance != s.instance {
				pacer.Hear(time.Now(), instance, report)
			} else {
				select {
				case echoes <- record.Offset:
				case <-ctx.Done():
				}
			}
		}
		if err := fetches.Err(); err != nil {
			s.ratesTrouble(ctx, err)
			sleep.For(ctx, pace.ReportEvery)
		}
	}
}
