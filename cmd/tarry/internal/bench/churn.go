package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/workload"
)

const (
	churnDelay = 5 * time.Second
	// One message in churnKeep stays for a day.
	churnKeep = 100
	// maxChurnSamples bounds how many waits are kept.
	maxChurnSamples = 500_000
)

// Churn is what stays on disk while messages pass through.
type Churn struct {
	// SentPerSecond is below the rate asked for if the producer fell behind,
	// which then counts as lateness.
	SentPerSecond float64 `json:"sent_per_second"`
	// The live data is the keys and values that are pending, by the timetable.
	PeakLiveBytes  int64 `json:"peak_live_bytes"`
	FinalLiveBytes int64 `json:"final_live_bytes"`

	Disk    Growth `json:"disk"`
	Journal Growth `json:"journal"` // one replica's

	Lateness   *Latency   `json:"lateness"`
	P99ByThird [3]float64 `json:"p99_ms_by_third"`
	Cost       Cost       `json:"cost"`
}

// Growth is a size over a run. If it levels off, the last two thirds are alike.
type Growth struct {
	PeakBytes        int64    `json:"peak_bytes"`
	PeakBytesByThird [3]int64 `json:"peak_bytes_by_third"`
	FinalBytes       int64    `json:"final_bytes"`
}

func newGrowth(sizes []int64) Growth {
	var g Growth
	for i, size := range sizes {
		third := &g.PeakBytesByThird[i*3/len(sizes)]
		*third, g.PeakBytes, g.FinalBytes = max(*third, size), max(g.PeakBytes, size), size
	}
	return g
}

func staysADay(i int) bool { return i%churnKeep == churnKeep-1 }

// churn sends the workload at a steady rate with short delays. The few messages
// that stay pin the files that the others pass through.
func (h *harness) churn(ctx context.Context, report *Report) error {
	r, err := h.newRig(ctx)
	if err != nil {
		return err
	}
	defer r.close()
	s, err := h.startAlone(ctx, r, h.newDir())
	if err != nil {
		return err
	}

	f, t := h.steady(s.alive, r, h.Messages, h.ChurnRate, churnDelay)
	t.Held, t.HeldCount = staysADay, h.Messages/churnKeep
	f.linger = 20 * time.Millisecond
	f.due = func(i int) kgo.RecordHeader {
		if staysADay(i) {
			return dueHeader(t.dueAt(i).Add(24 * time.Hour))
		}
		return dueHeader(t.dueAt(i))
	}
	result, pace, began := &Churn{}, f.before, time.Now()
	f.before = func(i int) error {
		err := pace(i)
		if i == f.count-1 {
			result.SentPerSecond = float64(f.count) / time.Since(began).Seconds()
		}
		return err
	}
	var waits [3][]time.Duration
	stride := h.Messages/maxChurnSamples + 1
	t.observe = func(i int, arrivedAt time.Time) {
		if third := i * 3 / h.Messages; i%stride == 0 {
			waits[third] = append(waits[third], arrivedAt.Sub(t.dueAt(i)))
		}
	}

	var disk, journal []int64
	sample := func(ctx context.Context) error {
		size, err := h.topicBytes(ctx, r.name+".journal."+r.source)
		if err == nil {
			disk, journal = append(disk, diskBytes(s.dir)), append(journal, size)
		}
		return err
	}
	if err := alongside(s.alive, eachSecond(sample), func(ctx context.Context) error { return h.exchange(ctx, PartChurn, r, f, t) }); err != nil {
		return err
	}
	if err := sample(s.alive); err != nil {
		return err
	}
	metrics, err := s.scrape()
	if err != nil {
		return err
	}

	result.Disk, result.Journal = newGrowth(disk), newGrowth(journal)
	messageBytes := int64(workload.KeyBytes + h.ValueBytes)
	passing := min(h.Messages-t.HeldCount, int(churnDelay.Seconds())*h.ChurnRate)
	result.FinalLiveBytes, result.PeakLiveBytes = int64(t.HeldCount)*messageBytes, int64(t.HeldCount+passing)*messageBytes
	var all []time.Duration
	for third, part := range waits {
		result.P99ByThird[third], all = summarize(part).P99, append(all, part...)
	}
	result.Lateness, report.Churn = summarize(all), result
	result.Lateness.Faults, err = settle(ctx, s, r.reader, t)
	result.Cost = s.cost(h.Messages)
	if pending := int(metrics[metricPending]); err == nil && pending < t.HeldCount {
		return fmt.Errorf("%d messages are pending of the %d that should be", pending, t.HeldCount)
	}
	return err
}
