package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/internal/suggest"
	"github.com/tarry/tarry/sidecar/internal/engine"
)

const (
	defaultWait = "30s" // outlasts a failover at the default session timeout
	maxWait     = time.Minute
	// discoveryWait is how long a source that was just created has to get its shards.
	discoveryWait = 3 * time.Second
)

// Sources are the topics that have shards, whether or not they are still configured.
type Sources interface {
	Sources() map[string]engine.Source
	RefreshSoon()
}

// Control sends a cancel, reschedule or fire to the shards of a message's source, and waits for the answer.
func (p *Publisher) Control(ctx context.Context, sources Sources, op string, request apitypes.ControlRequest) (apitypes.Outcome, error) {
	var none apitypes.Outcome
	wait, err := header.ParseDuration(cmp.Or(request.Wait, defaultWait))
	if err != nil || wait <= 0 || wait > maxWait {
		return none, apitypes.Errorf(http.StatusUnprocessableEntity, "wait %.64q must be a duration above zero, and at most 1m", request.Wait)
	}
	source := cmp.Or(request.Source, p.cfg.InboxTopic())
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	topic, err := p.operationsTopic(ctx, sources, source)
	if err != nil {
		return none, err
	}
	r, err := p.question(topic, op, request)
	if err != nil {
		return none, apitypes.Errorf(http.StatusUnprocessableEntity, "%v", err)
	}
	id := string(r.Key)
	if err := p.replies.follow(ctx); err != nil {
		return none, fmt.Errorf("nothing was sent, since the answer could not be read from %s: %w", p.replies.topic, err)
	}
	w, err := p.replies.expect(id)
	if err != nil {
		return none, err
	}
	defer p.replies.forget(w)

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
	case header.ResultCancelled, header.ResultRemembered, header.ResultRescheduled, header.ResultFired:
		return apitypes.Outcome{ID: id, Source: source, Result: result}, nil
	case header.ResultNotFound:
		return none, apitypes.Errorf(http.StatusNotFound,
			"%s has no pending message with id %q: its history tells whether it was released, cancelled or never sent there (a schedule of the configuration file is changed in that file)%s",
			source, id, otherSources(sources, source))
	case "":
		return none, apitypes.Errorf(http.StatusGatewayTimeout, "the outcome is unknown (%s): the %s of %q may have taken effect, or may yet", why, op, id)
	}
	return none, apitypes.Errorf(http.StatusUnprocessableEntity, "the %s was refused as %s; its dead letter in %s says why", op, result, p.cfg.DLQTopic())
}

// operationsTopic is never a topic of the user's, where their own consumers would take an operation for a message.
func (p *Publisher) operationsTopic(ctx context.Context, sources Sources, source string) (string, error) {
	if source == p.cfg.InboxTopic() {
		return source, nil
	}
	_, configured := p.cfg.SourceFor(source)
	ctx, cancel := context.WithTimeout(ctx, discoveryWait)
	defer cancel()
	for asked := false; ; asked = true {
		if _, ok := sources.Sources()[source]; ok {
			return p.cfg.IDsTopic(source), nil
		}
		if !configured || header.CheckTopic(source) != nil {
			return "", apitypes.Errorf(http.StatusUnprocessableEntity, "%.80q is not a configured source; give the topic that the message was sent to%s",
				source, didYouMean(source, sources))
		}
		if !asked {
			sources.RefreshSoon()
		}
		if !sleep.For(ctx, 20*time.Millisecond) {
			return "", apitypes.Errorf(http.StatusServiceUnavailable,
				"nothing was sent, since Tarry has not begun to read %s: the topic does not exist, or tarry status says why", source)
		}
	}
}

func didYouMean(source string, sources Sources) string {
	if meant, ok := suggest.Closest(source, slices.Sorted(maps.Keys(sources.Sources()))); ok {
		return fmt.Sprintf(" (did you mean %q?)", meant)
	}
	return ""
}

// otherSources completes a not-found, whose commonest cause is that an id is known only in its own source.
func otherSources(sources Sources, source string) string {
	const most = 3
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(sources.Sources())), func(name string) bool { return name == source })
	if len(others) == 0 {
		return ""
	}
	if len(others) > most {
		others = append(others[:most], "another")
	}
	return fmt.Sprintf(`; if it was sent to %s, name that with --source, or "source" over HTTP`, strings.Join(others, " or "))
}

// question returns the operation's record. Its key is the id as Tarry will read it, which leads to the
// id's home.
func (p *Publisher) question(topic, op string, request apitypes.ControlRequest) (*kgo.Record, error) {
	m := apitypes.Outgoing{ID: request.ID, Delay: request.Delay, At: request.At, Cron: request.Cron, TZ: request.TZ, CatchUp: request.CatchUp}
	r, err := m.Record()
	if err != nil {
		return nil, err
	}
	if request.Remember != "" {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: header.Remember, Value: []byte(request.Remember)})
	}
	r.Headers = append(r.Headers,
		kgo.RecordHeader{Key: header.Op, Value: []byte(op)},
		kgo.RecordHeader{Key: header.ReplyTo, Value: []byte(p.replies.topic)})
	nowMs := p.now().UnixMilli()
	req, err := header.Parse(r.Headers, nowMs, nowMs, p.cfg.Rules())
	r.Topic, r.Key, r.Value = topic, req.ID, []byte{}
	return r, err
}
