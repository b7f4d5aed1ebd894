// Package demo plays a short story on a real sidecar,
// and checks that every message in it arrives as Tarry promises.
package demo

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
)

// patience bounds the whole story. It is far more than a healthy run needs,
// so that a busy machine is not mistaken for a lost message.
const patience = 2 * time.Minute

// Audience is told what happens, as it happens, one call at a time.
type Audience interface {
	Scene(number int, title string)
	Narrate(text string)
	Sent(Message)
	Cancelled(Message)
	Arrived(Message)
}

// Message is one message of the story and what became of it.
type Message struct {
	Key string `json:"key"`
	// Timing says how the due time was given, for a person.
	Timing    string    `json:"timing"`
	Target    string    `json:"target"`
	SentAt    time.Time `json:"sent_at"`
	DueAt     time.Time `json:"due_at"`
	ArrivedAt time.Time `json:"arrived_at,omitzero"`
	Arrivals  int       `json:"arrivals"`
	// CancelledAt is when its cancel was sent. Such a message must never arrive.
	CancelledAt time.Time `json:"cancelled_at,omitzero"`

	value   []byte
	headers []kgo.RecordHeader // the user's own, which must arrive unchanged
}

func (m Message) cancelled() bool { return !m.CancelledAt.IsZero() }

// Report is the outcome of the story.
type Report struct {
	OK       bool      `json:"ok"`
	Messages []Message `json:"messages"`
	Error    string    `json:"error,omitempty"`
}

// Cancelled counts the messages that the story cancelled.
func (r Report) Cancelled() (count int) {
	for _, m := range r.Messages {
		if m.cancelled() {
			count++
		}
	}
	return count
}

// Play plays every scene on a cluster, or on an embedded broker if kafka is nil.
// It returns an error unless each message arrived exactly once, intact and not
// early, or was cancelled and never arrived; the report is filled in either way.
func Play(ctx context.Context, kafka *config.Kafka, audience Audience) (Report, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the demo did not finish within two minutes"))
	defer cancel()

	s := &stage{audience: audience}
	err := s.play(ctx, kafka)
	switch {
	case err == nil || ctx.Err() == nil:
	case errors.Is(ctx.Err(), context.Canceled):
		err = errors.New("interrupted")
	default:
		err = errors.Join(context.Cause(ctx), s.ledger.verdict())
	}
	err = errors.Join(err, s.close(ctx))

	report := Report{OK: err == nil, Messages: s.ledger.messages}
	if err != nil {
		report.Error = err.Error()
	}
	return report, err
}

func (s *stage) play(ctx context.Context, kafka *config.Kafka) error {
	if err := s.open(ctx, kafka); err != nil {
		return err
	}
	for i, scene := range scenes {
		s.audience.Scene(i+1, scene.title)
		if err := scene.play(ctx, s); err != nil {
			return err
		}
		if err := s.awaitArrivals(ctx); err != nil {
			return err
		}
	}
	// A second copy would come after the first, so read on to the very end.
	if err := s.stopTarry(); err != nil {
		return err
	}
	if err := s.reader.Drain(ctx, s.arrive); err != nil {
		return err
	}
	return s.ledger.verdict()
}
