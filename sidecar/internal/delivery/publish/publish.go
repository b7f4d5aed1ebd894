// Package publish writes the messages that applications send over HTTP to a source, and their
// operations on named messages.
package publish

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const produceTimeout = 15 * time.Second

// A Publisher is safe for concurrent use.
type Publisher struct {
	cfg       *config.Config
	now       func() time.Time
	producer  *producer
	published prometheus.Counter
	replies   *replies
}

// New returns a Publisher, which must be closed. It calls provisionReplies before it first reads that topic.
func New(cfg *config.Config, now func() time.Time, opts []kgo.Opt, published prometheus.Counter, provisionReplies func(context.Context) error) (*Publisher, error) {
	producer, err := newProducer(cfg, opts)
	if err != nil {
		return nil, err
	}
	return &Publisher{cfg: cfg, now: now, producer: producer, published: published, replies: &replies{
		topic: cfg.RepliesTopic(), opts: opts, provision: provisionReplies,
		starting: make(chan struct{}, 1), waiters: map[string][]*waiter{},
	}}, nil
}

// Close fails the requests that are still waiting.
func (p *Publisher) Close() {
	p.producer.close()
	p.replies.close()
}

// Publish checks every message before it sends any. It returns the records that it wrote.
func (p *Publisher) Publish(ctx context.Context, request apitypes.PublishRequest) (result apitypes.Published, records []*kgo.Record, err error) {
	messages, name := request.Messages, func(i int) string { return fmt.Sprintf("messages[%d]", i) }
	if messages == nil {
		messages, name = []apitypes.Outgoing{request.Outgoing}, func(int) string { return "the message" }
	} else if !reflect.ValueOf(request.Outgoing).IsZero() {
		return result, nil, apitypes.Errorf(http.StatusUnprocessableEntity, "give either messages or the fields of one message")
	}
	records = make([]*kgo.Record, len(messages))
	for i := range messages {
		if records[i], err = p.check(&messages[i]); err != nil {
			return result, nil, apitypes.Errorf(http.StatusUnprocessableEntity, "%s: %v", name(i), err)
		}
	}

	// The client fails a whole batch by its first record's context, and others' records share the batch.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), produceTimeout)
	defer cancel()
	failures := p.producer.write(ctx, records...)
	var failed []int
	for i, r := range records {
		if failures[r] != nil {
			failed = append(failed, i)
			continue
		}
		result.Messages = append(result.Messages, apitypes.Position{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset})
	}
	p.published.Add(float64(len(result.Messages)))
	if len(failed) == 0 {
		return result, records, nil
	}

	first, status := records[failed[0]], http.StatusServiceUnavailable
	if kafka.TooLarge(failures[first]) {
		status = http.StatusRequestEntityTooLarge
	}
	detail := fmt.Sprintf("writing %s to %s: %v", name(failed[0]), first.Topic, failures[first])
	if len(result.Messages) > 0 {
		detail += fmt.Sprintf("; Kafka has all but messages %v", failed)
	}
	return result, nil, &apitypes.Error{Status: status, Detail: detail}
}

// check refuses what is sure to become a dead letter for its headers alone.
func (p *Publisher) check(m *apitypes.Outgoing) (*kgo.Record, error) {
	r, err := m.Record()
	if err != nil {
		return nil, err
	}
	r.Topic = cmp.Or(m.Source, p.cfg.InboxTopic())
	source, ok := p.cfg.SourceFor(r.Topic)
	if !ok || header.CheckTopic(r.Topic) != nil {
		return nil, fmt.Errorf("%.80q is not a configured source; to have a message released there, give it as the target", r.Topic)
	}
	nowMs := p.now().UnixMilli()
	req, err := header.ParseWithID(r.Headers, source.IDFrom.Of(r), nowMs, nowMs, p.cfg.Rules())
	switch {
	case err != nil:
		return nil, err
	case req.Op != "":
		return nil, fmt.Errorf("%s %s cannot be published; only %s can", header.Op, req.Op, header.OpSchedule)
	case req.Target == nil && req.Exchange == nil && source.Target == "" && source.Exchange == "":
		return nil, fmt.Errorf("give a target or an exchange, since %s has no default", r.Topic)
	}
	return r, shard.Refusal(p.cfg, r, nowMs)
}
