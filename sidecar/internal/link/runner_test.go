package link

import (
	"context"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
)

// An owner that was paused goes on until it hears from the group. Here it never does.
func TestTwoOwnersOfAShovelMoveEachMessageOnce(t *testing.T) {
	const messages = 20
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cfg, err := config.Parse("test.yaml", []byte("links: [{name: copy, from: {topic: in}, to: {topic: out}}]"))
	must(t, err)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "in", "out", cfg.LinkTopic("copy")))
	must(t, err)
	defer broker.Close()
	seeds := kgo.SeedBrokers(broker.ListenAddrs()...)
	client, err := kgo.NewClient(seeds, kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ProducerLinger(0))
	must(t, err)
	defer client.Close()

	sent := 0
	for _, instance := range []string{"former", "heir"} {
		links, err := New(Options{
			Config: cfg, Instance: instance, Kafka: []kgo.Opt{seeds}, Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
			Provision: func(context.Context, string) error { return nil },
		})
		must(t, err)
		owner := links.start(ctx, cfg.Links[0])
		defer owner.stop()
		// One at a time, so that a repeat would come in place of a later message.
		for owner.state.read().Moved == 0 || sent < messages && instance == "heir" {
			want := strconv.Itoa(sent)
			must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "in", Value: []byte(want)}).FirstErr())
			sent++
			fetches := client.PollRecords(ctx, 1)
			must(t, fetches.Err())
			if got := string(fetches.Records()[0].Value); got != want {
				t.Fatalf("got message %s, want %s", got, want)
			}
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
