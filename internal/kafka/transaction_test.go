package kafka

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEachFateOfATransactionAndWhatAScanSeesOfIt(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "own"))
	must(err)
	defer broker.Close()
	cluster := []kgo.Opt{kgo.SeedBrokers(broker.ListenAddrs()...)}
	takeID := func() *Producer {
		p, err := NewTransactional("writer", cluster...)
		must(err)
		t.Cleanup(p.Close)
		must(p.Fence(ctx))
		return p
	}

	for _, c := range []struct {
		value string
		then  func() error
		want  Fate
	}{
		{"given up", func() error { return errors.New("overtaken") }, Aborted},
		{"fenced", func() error { takeID(); return nil }, Unknown},
		{"kept", func() error { return nil }, Committed},
	} {
		p := takeID()
		fate, err := p.Transact(ctx, func() error {
			must(p.WriteAll(ctx, &kgo.Record{Topic: "own", Value: []byte(c.value)}))
			return c.then()
		})
		if fate != c.want || (err == nil) != (fate == Committed) {
			t.Errorf("%s: fate %d and error %v, want fate %d", c.value, fate, err, c.want)
		}
	}

	spans, err := Spans(ctx, kadm.NewClient(takeID().Client), "own", (*kadm.Client).ListEndOffsets)
	must(err)
	var seen []string
	must(Scan(ctx, cluster, "own", spans[0], func(r *kgo.Record) error {
		seen = append(seen, string(r.Value))
		return nil
	}))
	if !slices.Equal(seen, []string{"kept"}) {
		t.Errorf("the scan saw %q", seen)
	}
}
