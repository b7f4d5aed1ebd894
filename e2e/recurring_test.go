//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

func TestASeriesKeepsItsPlaceAndAnAmbiguousOneIsRefused(t *testing.T) {
	t.Parallel()
	d := tarry.New(t, build, shared)
	out, source := d.CreateTopic("out", 1), d.CreateTopic("jobs", 1)
	d.Configure(`sources: [{topic: NAME-jobs, target: NAME-out}]`)
	d.Start()
	send := producer(t, d, kgo.StickyKeyPartitioner(nil))
	series := func(id, cron string) *kgo.Record {
		return &kgo.Record{Topic: source, Key: []byte(id), Value: []byte(id), Headers: ledger.Headers("tarry-id", id, "tarry-cron", cron)}
	}

	send(series("noon", "0 12 * * ? *"), series("tick", "@every 2s"))
	if why := (ledger.Arrival{Record: d.Cluster.Read(t, d.Name+".dlq", 1)[0]}).Header("tarry-error"); !strings.Contains(why, `write "0 12 * * *"`) {
		t.Errorf("the dead letter says %q", why)
	}
	d.Cluster.Read(t, out, 1)
	send(series("tick", "@every 2s"))
	ticks := d.Cluster.Read(t, out, len(d.Cluster.Read(t, out, 0))+2)
	first, _ := client.Occurrence(ticks[0])
	for _, r := range ticks {
		if at, _ := client.Occurrence(r); at.Sub(first)%(2*time.Second) != 0 || (ledger.Arrival{Record: r}).Header("tarry-origin") != source+"/0/1" {
			t.Errorf("after the first at %v came one with %q", first, r.Headers)
		}
	}
}
