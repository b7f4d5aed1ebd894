// Package calls lets the instances of a deployment ask each other questions through a Kafka topic, so that they
// need no addresses, ports or credentials for each other.
//
// A question can arrive twice, or after its caller has given up.
package calls

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
)

const (
	maxHandlers    = 64
	handlerTimeout = time.Minute
)

// ErrSilent means that no answer came in time.
var ErrSilent = errors.New("did not answer")

// An Endpoint is one instance's end of the topic.
type Endpoint struct {
	self, topic string
	handlers    map[string]func(context.Context, []byte) (any, error)
	conn        atomic.Pointer[connection] // nil unless Run is listening
	lastID      atomic.Uint64
	waiting     sync.Map // of chan message, by id
}

// NewEndpoint returns an endpoint, on which all methods must be registered before Run.
func NewEndpoint(self, topic string) *Endpoint {
	return &Endpoint{self: self, topic: topic, handlers: map[string]func(context.Context, []byte) (any, error){}}
}

// A Method asks an instance a question.
type Method[Q, A any] func(ctx context.Context, instance string, question Q) (A, error)

// Register makes this instance answer a method. An *apitypes.Error reaches the caller as it is. A question to this
// instance itself does not go through Kafka.
func Register[Q, A any](e *Endpoint, name string, handle func(context.Context, Q) (A, error)) Method[Q, A] {
	e.handlers[name] = func(ctx context.Context, body []byte) (any, error) {
		var question Q
		if err := json.Unmarshal(body, &question); err != nil {
			return nil, err
		}
		return handle(ctx, question)
	}
	return func(ctx context.Context, instance string, question Q) (answer A, err error) {
		if instance == e.self {
			return handle(ctx, question)
		}
		reply, err := e.ask(ctx, instance, name, question)
		if err != nil {
			return answer, fmt.Errorf("instance %s %w", instance, err)
		}
		if reply.Refusal != nil {
			return answer, reply.Refusal
		}
		err = json.Unmarshal(reply.body, &answer)
		return answer, err
	}
}

func (e *Endpoint) ask(ctx context.Context, instance, method string, question any) (message, error) {
	conn := e.conn.Load()
	if conn == nil {
		return message{}, fmt.Errorf("cannot be asked, as topic %s is not being read", e.topic)
	}
	id, replies := e.lastID.Add(1), make(chan message, 1)
	e.waiting.Store(id, replies)
	defer e.waiting.Delete(id)
	err := conn.send(ctx, instance, label{From: e.self, ID: id, Method: method}, question)
	if err != nil && ctx.Err() == nil {
		return message{}, fmt.Errorf("cannot be asked: %w", err)
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return message{}, ErrSilent
	}
}

func (e *Endpoint) deliver(reply message) {
	if waiter, ok := e.waiting.LoadAndDelete(reply.ID); ok {
		waiter.(chan message) <- reply
	}
}

func (e *Endpoint) answer(ctx context.Context, conn *connection, question message) {
	ctx, cancel := context.WithTimeout(ctx, handlerTimeout)
	defer cancel()
	var result any
	err := errors.New("it runs another release, which cannot answer this")
	if handle := e.handlers[question.Method]; handle != nil && question.Format == format {
		result, err = handle(ctx, question.body)
	}
	reply := label{From: e.self, ID: question.ID}
	if err != nil && !errors.As(err, &reply.Refusal) {
		reply.Refusal = &apitypes.Error{Status: http.StatusServiceUnavailable, Detail: fmt.Sprintf("instance %s: %s", e.self, err)}
	}
	if err != nil {
		result = nil
	}
	_ = conn.send(ctx, question.From, reply, result) // the caller reports the silence
}
