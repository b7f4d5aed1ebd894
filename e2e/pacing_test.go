//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

func TestARateHoldsAcrossInstances(t *testing.T) {
	// The overshoot is the one that docs/timing.md allows two instances.
	const rate, count, overshoot = 100, 1200, 2 * (100 + 2)
	d, l := deploy(t)
	d.Configure(fmt.Sprintf("queues: [{name: NAME-sms, partitions: 1, rate: %d/s}]", rate))
	first, second := d.Start(), d.Start()
	await.Until(t, func() error {
		a, b := first.Metric(tarry.ActiveShards), second.Metric(tarry.ActiveShards)
		if a == 0 || b == 0 || a+b != tarry.InboxPartitions {
			return fmt.Errorf("the instances have %d and %d shards", a, b)
		}
		return nil
	})
	messages := spread(count, addressed("", "tarry-target", d.Topic("sms")))
	for i := range messages {
		messages[i].Value = []byte(strconv.Itoa(i))
	}
	l.Send(messages...)

	records := shared.Read(t, d.Topic("sms"), count)
	next := [tarry.InboxPartitions]int{}
	for _, r := range records {
		i, _ := strconv.Atoi(string(r.Value))
		partition := i % len(next)
		if i/len(next) != next[partition] {
			t.Fatalf("message %d is out of its partition's order", i)
		}
		next[partition]++
	}
	slices.SortFunc(records, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	worst := 0.0
	for i, from := range records {
		for n, to := range records[i:] {
			worst = max(worst, float64(n+1)-rate*to.Timestamp.Sub(from.Timestamp).Seconds())
		}
	}
	t.Logf("took %v, at most %.0f ahead of the rate", records[count-1].Timestamp.Sub(records[0].Timestamp), worst)
	if worst > overshoot {
		t.Errorf("releases ran %.0f ahead of the rate, want at most %d", worst, overshoot)
	}
}

func TestAQueuesWindowOpensInOrder(t *testing.T) {
	d, l := deploy(t)
	in := d.Start()
	opensAt, queue := time.Now().UTC().Add(lead).Truncate(time.Second), d.Topic("sms")
	window := opensAt.Format(time.TimeOnly) + "-" + opensAt.Add(time.Hour).Format(time.TimeOnly)
	in.Post("/v1/queues", fmt.Sprintf(`{"name": %q, "partitions": 1, "window": %q}`, queue, window))
	values := []string{"one", "two", "three", "four", "five"}
	for _, value := range values {
		l.Send(addressed(value, "tarry-target", queue))
	}
	for _, a := range expect(t, queue, values...) {
		if a.Timestamp.Before(opensAt) {
			t.Errorf("%v was released at %v, before the window opened at %v", a, a.Timestamp, opensAt)
		}
	}
}
