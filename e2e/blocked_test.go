//go:build e2e

package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

func TestWaitingForATargetWritesNothing(t *testing.T) {
	d, l := deploy(t)
	in := d.Start()
	waiting := l.Send(repeat(100, ledger.Message{Target: d.Topic("late"), Value: ledger.Noise(100 << 10)})...)
	in.Await(tarry.Pending, len(waiting))
	in.Await("tarry_blocked_targets", 1)

	journalEnd := func() int64 { return d.Cluster.EndOffsets(t, d.Journal(d.Inbox()))[0] }
	before := journalEnd()
	checkOnTime(t, l, l.Send(ledger.Message{Partition: 1, Delay: 4 * time.Second}))
	if after := journalEnd(); after != before {
		t.Errorf("while its messages waited, the journal grew from offset %d to %d", before, after)
	}
	d.CreateTopic("late", 1)
	l.Verify()
}

func TestARefusedRecordCostsOtherTopicsNothing(t *testing.T) {
	d, l := deploy(t)
	// The record fits when gzipped, and nothing says beforehand that the broker will measure it unpacked.
	strict, healthy := d.CreateTopic("strict", 1, "max.message.bytes=2000", "compression.type=uncompressed"), d.CreateTopic("healthy", 1)
	in := d.Start()
	at := time.Now().Add(3 * time.Second)
	l.Send(ledger.Message{Target: strict, At: at, Value: make([]byte, 10_000), Fate: ledger.Dead, Reason: "undeliverable", Cause: strict})
	others := l.Send(spread(30, ledger.Message{Target: healthy, At: at})...)
	l.Verify()
	if failed, restored := in.Metric(`tarry_transactions_total{result="failed"}`), in.Metric("tarry_restored_records_total"); failed == 0 || restored > 0 {
		t.Errorf("%d transactions failed, and %d journal records were read again", failed, restored)
	}

	uncommitted, err := kgo.NewClient(kgo.SeedBrokers(d.Cluster.Brokers...), kgo.ConsumeTopics(healthy), kgo.KeepControlRecords())
	if err != nil {
		t.Fatal(err)
	}
	defer uncommitted.Close()
	ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
	defer cancel()
	copies := 0
	for next, end := int64(0), d.Cluster.EndOffsets(t, healthy)[0]; next < end && ctx.Err() == nil; {
		for record := range uncommitted.PollFetches(ctx).RecordsAll() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				copies++
			}
		}
	}
	if copies != len(others) {
		t.Errorf("a read_uncommitted consumer got %d records for %d messages", copies, len(others))
	}
}
