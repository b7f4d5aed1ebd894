package tarrytest

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/router"
)

// The README shows lines of this test, which package docs compares.
func TestTheReadmesOrderTimeout(t *testing.T) {
	tarry := parallel(t, "queues: [{name: timeouts}]")
	ctx, stop := context.WithTimeout(t.Context(), requestTimeout)
	defer stop()
	kafka := tarry.kafka
	consumer, err := client.NewConsumer(client.Config{Queue: router.Queue{Name: "timeouts"}}, kgo.SeedBrokers(tarry.Broker()))
	check(t, err)
	defer consumer.Close()
	for _, id := range []string{"paid", "unpaid"} {
		order := &kgo.Record{Topic: "tarry.inbox", Value: []byte(id)}
		timeout := client.With(order, client.Target("timeouts"), client.ID(id), client.Delay(30*time.Minute))
		err = kafka.ProduceSync(ctx, timeout).FirstErr()
		if check(t, err); id == "paid" {
			err = kafka.ProduceSync(ctx, client.Cancel("tarry.inbox", id)).FirstErr()
			check(t, err)
		}
	}
	tarry.after(29*time.Minute, "timeouts")
	tarry.after(time.Minute, "timeouts", "unpaid")

	var cancelled string
	cancelIfUnpaid := func(_ context.Context, m *client.Message) error {
		cancelled = string(m.Value)
		stop()
		return nil
	}
	if err = consumer.Run(ctx, cancelIfUnpaid); cancelled != "unpaid" {
		t.Fatalf("%q was cancelled: %v", cancelled, err)
	}
}
