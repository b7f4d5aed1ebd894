package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
)

const (
	defaultWait = "30s" // outlasts a failover at the default session timeout
	maxWait     = time.Minute
)

// Control sends a cancel, reschedule or fire to a message's source, and waits for the answer.
func (p *Publisher) Control(ctx context.Context, op string, request apitypes.RescheduleRequest) (apitypes.Outcome, error) {
	var none apitypes.Outcome
	wait, err := header.ParseDuration(cmp.Or(request.Wait, defaultWait))
	if err != nil || wait <= 0 || wait > maxWait {
		return none, apitypes.Errorf(http.StatusUnprocessableEntity, "wait %.64q must be a duration above zero, and at most 1m", request.Wait)
	}
	r, err := p.question(op, request)
	if err != nil {
		return none, apitypes.Errorf(http.StatusUnprocessableEntity, "%v", err)
	}
	id := string(r.Key)
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := p.replies.follow(ctx); err != nil {
		return none, fmt.Errorf("nothing was sent, since the answer could not be read from %s: %w", p.replies.topic, err)
	}
	w, err := p.replies.expect(id)
	if err != nil {
		return none, err
	}
	defer p.replies.forget(w)

	// From another partition it touches only an earlier timestamp, and the caller may just have published.
	time.Sleep(time.Millisecond)
	// Not under ctx: the client fails a whole batch by its first record's, and others' records share the batch.
	producing, done := context.WithTimeout(context.WithoutCancel(ctx), produceTimeout)
	produced := make(chan error, 1)
	go func() { produced <- p.producer.write(producing, r)[r]; done() }()

	result, why := "", "no answer came in time"
	select {
	case <-ctx.Done():
	case err := <-produced:
		switch {
		case err == nil:
			result = p.replies.await(ctx, w, r)
		case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.TopicAuthorizationFailed):
			return none, fmt.Errorf("writing to %s: %w", r.Topic, err)
		default:
			why = fmt.Sprintf("writing to %s: %v", r.Topic, err)
		}
	}
	switch result {
	case header.ResultCancelled, header.ResultRescheduled, header.ResultFired:
		return apitypes.Outcome{ID: id, Source: r.Topic, Result: result}, nil
	case header.ResultNotFound:
		return none, apitypes.Errorf(http.StatusNotFound, "%s has no pending message with id %q: it was released or cancelled, or never sent there (a schedule of the configuration file is changed in that file)", r.Topic, id)
	case "":
		return none, apitypes.Errorf(http.StatusGatewayTimeout, "the outcome is unknown (%s): the %s of %q may have taken effect, or may yet", why, op, id)
	}
	return none, apitypes.Errorf(http.StatusUnprocessableEntity, "the %s was refused as %s; its dead letter in %s says why", op, result, p.cfg.DLQTopic())
}

// question returns the operation's record, whose key is the id as Tarry will read it.
func (p *Publisher) question(op string, request apitypes.RescheduleRequest) (*kgo.Record, error) {
	m := apitypes.Outgoing{ID: request.ID, Delay: request.Delay, At: request.At, Cron: request.Cron, TZ: request.TZ, CatchUp: request.CatchUp}
	r, err := m.Record()
	if err != nil {
		return nil, err
	}
	r.Topic = cmp.Or(request.Source, p.cfg.InboxTopic())
	if _, ok := p.cfg.SourceFor(r.Topic); !ok || header.CheckTopic(r.Topic) != nil {
		return nil, fmt.Errorf("%.80q is not a configured source; give the topic that the message was sent to", r.Topic)
	}
	r.Headers = append(r.Headers,
		kgo.RecordHeader{Key: header.Op, Value: []byte(op)},
		kgo.RecordHeader{Key: header.ReplyTo, Value: []byte(p.replies.topic)})
	nowMs := time.Now().UnixMilli()
	req, err := header.Parse(r.Headers, nowMs, nowMs, p.cfg.Rules())
	// A compacted source needs a key, and would take a null value for a deletion.
	r.Key, r.Value = req.ID, []byte{}
	return r, err
}
