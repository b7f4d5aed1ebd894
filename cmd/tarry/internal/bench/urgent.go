package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/probe"
)

const (
	// urgentNotice is long enough for a message to be parked before it is due.
	urgentNotice = 500 * time.Millisecond
	// The keys of the two kinds of urgent message.
	urgentSent, urgentParked = "urgent-sent", "urgent-parked"
)

// Urgent is the lateness of priority 9 messages that were due during a burst.
// They share the burst's target, so it includes the consumer's own backlog.
type Urgent struct {
	// Sent were due when they were sent, and Parked half a second later.
	Sent   *Latency `json:"sent"`
	Parked *Latency `json:"parked"`
	// WorstReleaseMillis is by the records' timestamps, which leave out the
	// commit and the consumer.
	WorstReleaseMillis float64 `json:"worst_release_ms"`
}

// urgents follows the urgent messages of one burst.
type urgents struct {
	sent     int // valid once sendUrgent has returned
	arrivals []urgentArrival
}

type urgentArrival struct {
	key                          string
	dueAt, releasedAt, arrivedAt time.Time
}

// sendUrgent sends both kinds to every partition, round after round, until ctx ends.
func (h *harness) sendUrgent(ctx context.Context, source string, burstAt time.Time, u *urgents) error {
	client, err := h.newClient(kgo.DefaultProduceTopic(source), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.RecordDeliveryTimeout(stallTimeout))
	if err != nil {
		return err
	}
	defer client.Close()
	// They must stay too few to change the burst's own figures.
	interval := max(100*time.Millisecond, time.Duration(h.Partitions)*5*time.Millisecond)
	for at := burstAt.Add(-urgentNotice); sleepUntil(ctx, at) == nil && ctx.Err() == nil; at = time.Now().Add(interval) {
		now := time.Now().Truncate(time.Millisecond)
		var round []*kgo.Record
		for partition := range int32(h.Partitions) {
			round = append(round, newUrgent(urgentParked, partition, now.Add(urgentNotice)))
			if !now.Before(burstAt) {
				round = append(round, newUrgent(urgentSent, partition, now))
			}
		}
		// A round is never cut short, so that it is known how many to expect.
		if err := client.ProduceSync(context.WithoutCancel(ctx), round...).FirstErr(); err != nil {
			return fmt.Errorf("producing to %s: %w", source, err)
		}
		u.sent += len(round)
	}
	return nil
}

func newUrgent(key string, partition int32, dueAt time.Time) *kgo.Record {
	return &kgo.Record{
		Key:       []byte(key),
		Value:     binary.BigEndian.AppendUint64(nil, uint64(dueAt.UnixMilli())),
		Partition: partition,
		Headers:   []kgo.RecordHeader{dueHeader(dueAt), {Key: "tarry-priority", Value: []byte("9")}},
	}
}

// visit keeps r if it is an urgent message.
func (u *urgents) visit(r *kgo.Record, arrivedAt time.Time) bool {
	if len(r.Value) != 8 || (string(r.Key) != urgentSent && string(r.Key) != urgentParked) {
		return false
	}
	dueAt := time.UnixMilli(int64(binary.BigEndian.Uint64(r.Value)))
	u.arrivals = append(u.arrivals, urgentArrival{string(r.Key), dueAt, r.Timestamp, arrivedAt})
	return true
}

// await reads the urgent messages that are still to come, and sums up those
// that were due before the burst had arrived.
func (u *urgents) await(ctx context.Context, reader *probe.Reader, burst *checker) (*Urgent, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for len(u.arrivals) < u.sent {
		if err := reader.Poll(ctx, burst.visit); err != nil {
			return nil, fmt.Errorf("%d of %d urgent messages arrived: %w", len(u.arrivals), u.sent, err)
		}
	}
	waits := map[string][]time.Duration{}
	var worst time.Duration
	for _, a := range u.arrivals {
		if a.releasedAt.Before(a.dueAt) {
			return nil, fmt.Errorf("an urgent message was released %s early", a.dueAt.Sub(a.releasedAt))
		}
		if a.dueAt.Before(burst.lastAt) {
			waits[a.key] = append(waits[a.key], a.arrivedAt.Sub(a.dueAt))
			worst = max(worst, a.releasedAt.Sub(a.dueAt))
		}
	}
	return &Urgent{Sent: summarize(waits[urgentSent]), Parked: summarize(waits[urgentParked]), WorstReleaseMillis: millis(worst)}, nil
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
