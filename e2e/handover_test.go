//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

func TestShardsMoveOnlyToWarmCopies(t *testing.T) {
	const (
		warming  = `tarry_shards{state="warming"}`
		standby  = `tarry_shards{state="standby"}`
		restored = "tarry_restored_records_total"
	)
	d, l := deploy(t)
	d.Configure(`standbys: 1`)
	first := d.Start()
	first.Await(tarry.Pending, len(l.Send(stream(300, time.Now().Add(12*time.Second), 5*time.Second)...)))

	// No disk has this much room, so the newcomer cannot catch up.
	d.Configure(`min_free_disk: 1000000GiB`)
	stuck := d.Start()
	stuck.AwaitOutput("too full for copies")
	stuck.Await(warming, tarry.InboxPartitions)
	l.Await(l.Send(spread(30, ledger.Message{Delay: time.Second})...)...)
	if owned := first.Metric(tarry.ActiveShards); owned != tarry.InboxPartitions {
		t.Errorf("the owner is left with %d shards", owned)
	}
	stuck.Stop()

	d.Configure(`min_free_disk: 1MiB`)
	second := d.Start()
	awaitSharing(t, first, second)
	second.Await(standby, first.Metric(tarry.ActiveShards))
	whole := second.Metric(restored)
	first.Kill()
	second.Await(tarry.ActiveShards, tarry.InboxPartitions)
	if tail := second.Metric(restored) - whole; tail > whole/4 {
		t.Errorf("it read %d records to take over, and %d to catch up", tail, whole)
	}
	l.Verify()
}
