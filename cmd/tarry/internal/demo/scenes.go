package demo

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
)

const (
	unpaidTopic = "orders.unpaid"
	cancelTopic = "orders.cancel"

	// paymentWindow stands in for the half hour that a shop would allow.
	paymentWindow = 2 * time.Second
)

// A scene sends messages and does things to Tarry. The next one starts when
// everything that it sent, and did not cancel, has arrived.
type scene struct {
	title string
	play  func(context.Context, *stage) error
}

var scenes = []scene{
	{"A shop cancels orders that are not paid in time.", unpaidOrders},
	{"Tarry loses its disk while orders are pending.", lostDisk},
	{"A refund fails, is retried, dies and is replayed.", failedRefund},
}

// shopSources is the shop's configuration.
func (s *stage) shopSources() []config.Source {
	return []config.Source{{Topic: s.name(unpaidTopic), Target: s.name(cancelTopic), Delay: new(paymentWindow)}}
}

func unpaidOrders(ctx context.Context, s *stage) error {
	s.audience.Narrate(fmt.Sprintf("Each new order goes to %s, and Tarry releases it to %s when its time is up.",
		s.name(unpaidTopic), s.name(cancelTopic)))
	s.audience.Narrate("A real shop would wait 30 minutes; this one waits seconds.")
	// It is due before the next scene's last order, so the story cannot end too soon to see it arrive.
	paid := s.order(1004, byDelay(6*time.Second))
	paid.named = true
	err := s.send(ctx,
		s.order(1001, byDefault()),
		s.order(1002, byDelay(time.Second)),
		s.order(1003, byClock(2500*time.Millisecond)),
		paid,
	)
	if err != nil {
		return err
	}
	s.audience.Narrate(fmt.Sprintf("%s is paid, so the shop calls off its timeout by its tarry-id.", paid.Key))
	return s.cancel(ctx, paid)
}

func lostDisk(ctx context.Context, s *stage) error {
	err := s.send(ctx,
		s.order(1005, byDelay(4*time.Second)),
		s.order(1006, byDelay(3500*time.Millisecond)),
		s.order(1007, byDelay(4500*time.Millisecond)),
	)
	if err != nil {
		return err
	}
	if err := s.awaitParked(ctx); err != nil {
		return err
	}
	if err := s.stopTarry(); err != nil {
		return err
	}
	if err := os.RemoveAll(s.config.DataDir); err != nil {
		return err
	}
	s.audience.Narrate("Tarry has parked them. Now it is stopped, and its data directory deleted.")
	if err := s.startTarry(ctx); err != nil {
		return err
	}
	s.audience.Narrate("A new Tarry has restored them from its journal in Kafka.")
	return nil
}

// timing is one of the ways in which a producer can give a due time.
type timing struct {
	delay time.Duration
	// header returns the header to set; it is nil to rely on the source's delay.
	header func(dueAt time.Time) kgo.RecordHeader
}

func byDefault() timing { return timing{delay: paymentWindow} }

func byDelay(delay time.Duration) timing {
	return timing{delay, func(time.Time) kgo.RecordHeader {
		return kgo.RecordHeader{Key: "tarry-delay", Value: []byte(delay.String())}
	}}
}

func byClock(delay time.Duration) timing {
	return timing{delay, func(dueAt time.Time) kgo.RecordHeader {
		return kgo.RecordHeader{Key: "tarry-at", Value: []byte(dueAt.Format("2006-01-02T15:04:05.000Z07:00"))}
	}}
}

// unsent is a message that is yet to be sent.
type unsent struct {
	Message

	source string
	timing timing
	named  bool // its key is also its tarry-id
}

func (s *stage) order(number int, t timing) unsent {
	return unsent{source: s.name(unpaidTopic), timing: t, Message: Message{
		Key:     fmt.Sprintf("order-%d", number),
		Target:  s.name(cancelTopic),
		value:   fmt.Appendf(nil, `{"order":%d,"status":"unpaid"}`, number),
		headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte("application/json")}},
	}}
}
