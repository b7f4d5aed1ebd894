package calls

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/kafka"
)

// A question or an answer is JSON, cut into records. The key of each is the instance that it is for, and its one
// header is a label.
const (
	format      = 1
	labelHeader = "tarry-call"
	partBytes   = 512 << 10
	maxParts    = 256
)

type label struct {
	Format  int             `json:"format"`
	From    string          `json:"from"`
	ID      uint64          `json:"id"`               // chosen by the caller
	Method  string          `json:"method,omitempty"` // absent on an answer
	Refusal *apitypes.Error `json:"refusal,omitempty"`
	Part    int             `json:"part"`
	Parts   int             `json:"parts"`
}

// A message is a question or an answer.
type message struct {
	label
	body []byte
}

// A connection writes messages to the topic in parts, and puts together those that it reads.
type connection struct {
	client  *kafka.Follower
	topic   string
	partial map[messageID]*partial
}

type messageID struct {
	from, method string
	id           uint64
}

type partial struct {
	since time.Time
	parts [][]byte
}

// Run answers questions and hears answers until ctx ends, or the topic cannot be read.
func (e *Endpoint) Run(ctx context.Context, opts []kgo.Opt) error {
	client, err := kafka.FollowFromEnd(ctx, e.topic, append(opts,
		kafka.Compressed(),
		kgo.DisableIdempotentWrite(), // so that a record can be given up
		kgo.FetchMaxBytes(4<<20),
	)...)
	if err != nil {
		return err
	}
	defer client.Close()

	conn := &connection{client: client, topic: e.topic, partial: map[messageID]*partial{}}
	e.conn.Store(conn)
	defer e.conn.Store(nil)
	ctx, cancel := context.WithCancel(ctx)
	var handlers errgroup.Group
	handlers.SetLimit(maxHandlers)
	err = client.Run(ctx, func(record *kgo.Record) {
		if string(record.Key) != e.self {
			return
		}
		if m, whole := conn.receive(record); whole && m.Method == "" {
			e.deliver(m)
		} else if whole {
			handlers.TryGo(func() error { e.answer(ctx, conn, m); return nil }) // when overrun, it is silent
		}
	})
	cancel()
	return errors.Join(err, handlers.Wait())
}

func (c *connection) send(ctx context.Context, to string, head label, content any) error {
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	if head.Format, head.Parts = format, (len(body)+partBytes-1)/partBytes; head.Parts > maxParts {
		return fmt.Errorf("%d bytes are too many to send", len(body))
	}
	var records []*kgo.Record
	for part := range slices.Chunk(body, partBytes) {
		head.Part = len(records)
		text, _ := json.Marshal(head) // plain data cannot fail
		records = append(records, &kgo.Record{Topic: c.topic, Key: []byte(to), Value: part, Headers: []kgo.RecordHeader{{Key: labelHeader, Value: text}}})
	}
	// A request that a broker sits on outlasts ctx, and must not keep the caller.
	sent := make(chan error, len(records))
	for _, record := range records {
		c.client.Produce(ctx, record, func(_ *kgo.Record, err error) { sent <- err })
	}
	for i := 0; i < len(records) && err == nil; i++ {
		select {
		case err = <-sent:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// receive takes parts in any order, and more than once.
func (c *connection) receive(record *kgo.Record) (m message, whole bool) {
	if len(record.Headers) == 0 || json.Unmarshal(record.Headers[0].Value, &m.label) != nil || m.Parts > maxParts || m.Part < 0 || m.Part >= m.Parts {
		return m, false
	}
	maps.DeleteFunc(c.partial, func(_ messageID, old *partial) bool { return time.Since(old.since) > handlerTimeout })
	id := messageID{m.From, m.Method, m.ID}
	have := c.partial[id]
	if have == nil || len(have.parts) != m.Parts {
		have = &partial{since: time.Now(), parts: make([][]byte, m.Parts)}
		c.partial[id] = have
	}
	if have.parts[m.Part] = record.Value; slices.ContainsFunc(have.parts, func(part []byte) bool { return part == nil }) {
		return m, false
	}
	delete(c.partial, id)
	m.body = bytes.Join(have.parts, nil)
	return m, true
}
