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

type parcel struct {
	label
	body []byte
}

// A line is a connection to the topic.
type line struct {
	client  *kafka.Follower
	topic   string
	partial map[parcelID]*partial
}

type parcelID struct {
	from, method string
	id           uint64
}

type partial struct {
	since time.Time
	parts [][]byte
}

// Run answers questions and hears answers until ctx ends, or the topic cannot be read.
func (b *Board) Run(ctx context.Context, opts []kgo.Opt) error {
	client, err := kafka.FollowFromEnd(ctx, b.topic, append(opts,
		kafka.Compressed(),
		kgo.DisableIdempotentWrite(), // so that a record can be given up
		kgo.FetchMaxBytes(4<<20),
	)...)
	if err != nil {
		return err
	}
	defer client.Close()

	line := &line{client: client, topic: b.topic, partial: map[parcelID]*partial{}}
	b.line.Store(line)
	defer b.line.Store(nil)
	ctx, cancel := context.WithCancel(ctx)
	var handlers errgroup.Group
	handlers.SetLimit(maxHandlers)
	err = client.Run(ctx, func(record *kgo.Record) {
		if string(record.Key) != b.self {
			return
		}
		if p, whole := line.receive(record); whole && p.Method == "" {
			b.deliver(p)
		} else if whole {
			handlers.TryGo(func() error { b.answer(ctx, line, p); return nil }) // when overrun, it is silent
		}
	})
	cancel()
	return errors.Join(err, handlers.Wait())
}

func (l *line) send(ctx context.Context, to string, head label, content any) error {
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
		records = append(records, &kgo.Record{Topic: l.topic, Key: []byte(to), Value: part, Headers: []kgo.RecordHeader{{Key: labelHeader, Value: text}}})
	}
	// A request that a broker sits on outlasts ctx, and must not keep the caller.
	sent := make(chan error, len(records))
	for _, record := range records {
		l.client.Produce(ctx, record, func(_ *kgo.Record, err error) { sent <- err })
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
func (l *line) receive(record *kgo.Record) (p parcel, whole bool) {
	if len(record.Headers) == 0 || json.Unmarshal(record.Headers[0].Value, &p.label) != nil || p.Parts > maxParts || p.Part < 0 || p.Part >= p.Parts {
		return p, false
	}
	maps.DeleteFunc(l.partial, func(_ parcelID, old *partial) bool { return time.Since(old.since) > handlerTimeout })
	id := parcelID{p.From, p.Method, p.ID}
	have := l.partial[id]
	if have == nil || len(have.parts) != p.Parts {
		have = &partial{since: time.Now(), parts: make([][]byte, p.Parts)}
		l.partial[id] = have
	}
	if have.parts[p.Part] = record.Value; slices.ContainsFunc(have.parts, func(part []byte) bool { return part == nil }) {
		return p, false
	}
	delete(l.partial, id)
	p.body = bytes.Join(have.parts, nil)
	return p, true
}
