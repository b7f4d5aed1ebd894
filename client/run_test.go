package client_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/header"
)

func numbers(n int) (values []string) {
	for i := range n {
		values = append(values, strconv.Itoa(i))
	}
	return values
}

func TestHandlerOutcomes(t *testing.T) {
	r := deploy(t, jobs)
	r.send("jobs", "fine", "panics", "rejected")
	// Headers that would make a nack invalid if they were copied into it.
	r.produce(record("jobs", "", "fails", "tarry-at", "noon", "Tarry-Typo", "1", "x-delay", "9", "tarry-priority", "high", "trace", "t1"))
	r.run(r.consumer(client.Config{}), func(_ context.Context, m *client.Message) error {
		switch string(m.Value) {
		case "panics":
			panic("boom")
		case "rejected":
			return client.Reject(errors.New(strings.Repeat("é", 5000)))
		case "fails":
			if valueOf(m.Record, "trace") != "t1" || client.Origin(m.Record) != "jobs/0/3" {
				t.Errorf("attempt %d has headers %q", m.Attempt(), m.Headers)
			}
			return client.RetryAfter(errBusy, 0)
		}
		return nil
	})
	r.expectDead("fails attempts", "panics attempts", "rejected rejected")
	r.awaitNoLag("jobs") // which ends in a transaction marker
}

func TestAMessageThatWasPutBackComesAgainUnchanged(t *testing.T) {
	r := deploy(t, jobs)
	r.send("jobs", "whole")
	c, changed := r.consumer(client.Config{StopTimeout: time.Millisecond}), make(chan int, 1)
	stop := r.run(c, func(ctx context.Context, m *client.Message) error {
		clear(m.Value)
		changed <- 1
		<-ctx.Done()
		return ctx.Err()
	})
	next(r, changed)
	stop()
	for range 2 {
		m := r.expect(c, "whole", 1)
		clear(m.Value)
		m.Topic, m.Offset = "elsewhere", 99 // as producing it would
		m.Requeue()
	}
	m := r.expect(c, "whole", 1)
	m.Offset = 99
	if m.Receipt() != "jobs/0/0" {
		t.Errorf("the receipt is %s", m.Receipt())
	}
	m.Ack()
	r.awaitNoLag("jobs")
}

func TestAckedMessagesWriteNothing(t *testing.T) {
	r := deploy(t, jobs)
	r.send("jobs", numbers(5000)...)
	stop := r.run(r.consumer(client.Config{}), func(context.Context, *client.Message) error { return nil })
	r.awaitNoLag("jobs")
	stop()
	if ops := r.read("tarry.inbox", 0); len(ops) > 0 {
		t.Fatalf("the inbox has %d records", len(ops))
	}
}

func TestSlowHandlerIsLeasedAndPassed(t *testing.T) {
	r := deploy(t, strings.Replace(jobs, "1s", "3s", 1))
	r.send("jobs", numbers(100)...)
	release := make(chan struct{})
	c := r.consumer(client.Config{})
	stop := r.run(c, func(_ context.Context, m *client.Message) error {
		if m.Offset == 0 {
			<-release
		}
		return nil
	})
	r.awaitNoLag("jobs")
	r.read("tarry.inbox", 2) // the lease was extended
	close(release)
	stop()
	r.must(c.Close())
	ops := r.read("tarry.inbox", 3)
	for i, op := range ops {
		if (op.Value != nil) != (i == 0) || op.Partition != ops[0].Partition || (valueOf(op, header.Op) == "ack") != (i == len(ops)-1) {
			t.Errorf("operation %d, on partition %d, is %q %q", i, op.Partition, op.Value, op.Headers)
		}
	}
}

func TestHungHandlerIsReplaced(t *testing.T) {
	r := deploy(t, jobs)
	r.produce(record("jobs", "k", "hangs"), record("jobs", "k", "behind"))
	seen, forever := make(chan string, 10), make(chan struct{})
	defer close(forever)
	r.run(r.consumer(client.Config{Concurrency: 1, OrderByKey: true}), func(_ context.Context, m *client.Message) error {
		if seen <- string(m.Value) + strconv.Itoa(m.Attempt()); m.Offset == 0 {
			<-forever
		}
		return nil
	})
	if got := []string{next(r, seen), next(r, seen), next(r, seen)}; !slices.Equal(got, []string{"hangs1", "behind1", "hangs2"}) {
		t.Fatalf("handled %q", got)
	}
}

func TestOrderByKey(t *testing.T) {
	r := deploy(t, jobs)
	var records []*kgo.Record
	for i, value := range numbers(3000) {
		records = append(records, record("jobs", strconv.Itoa(i%5), value))
	}
	r.produce(records...)
	var handled [5]int64 // no lock: the race detector sees two of one key at once
	stop := r.run(r.consumer(client.Config{OrderByKey: true, Timeout: time.Minute}), func(_ context.Context, m *client.Message) error {
		if key := m.Offset % 5; m.Offset == handled[key]*5+key {
			handled[key]++
		}
		return nil
	})
	r.awaitNoLag("jobs")
	if stop(); handled != [5]int64{600, 600, 600, 600, 600} {
		t.Fatalf("in order for each key: %v of 600", handled)
	}
}

func TestManualAckAndStop(t *testing.T) {
	r := deploy(t, jobs)
	r.send("jobs", "acked", "kept")
	c, seen := r.consumer(client.Config{ManualAck: true, Concurrency: 1}), make(chan *client.Message, 10)
	stop := r.run(c, func(_ context.Context, m *client.Message) error { seen <- m; return nil })
	next(r, seen).Ack()
	next(r, seen)
	r.awaitNoLag("jobs") // so the second is leased
	stop()
	r.must(c.Close())
	if _, err := c.Receive(r.ctx); !errors.Is(err, client.ErrClosed) {
		t.Fatalf("Receive after Close: %v", err)
	}
	r.expect(r.consumer(client.Config{}), "kept", 1)
}

func TestMessageThatKillsItsConsumerDies(t *testing.T) {
	r := deploy(t, jobs)
	r.send("jobs", "a", "b", "poison", "c", "d")
	var handled sync.Map
	// One death before anyone is wary, and then one for each attempt.
	for life := range 5 {
		p, died := new(plug), make(chan int, 10)
		c := r.consumer(client.Config{StopTimeout: time.Second}, kgo.Dialer(p.dial), kgo.InstanceID("only"))
		stop := r.run(c, func(_ context.Context, m *client.Message) error {
			if string(m.Value) == "poison" {
				p.pull()
				died <- m.Attempt()
			} else {
				handled.Store(string(m.Value), true)
			}
			return nil
		})
		if life == 4 {
			break
		}
		if attempt := next(r, died); attempt != max(life, 1) {
			t.Fatalf("life %d ended with attempt %d", life, attempt)
		}
		stop()
		go c.Close()
	}
	r.expectDead("poison attempts")
	r.awaitNoLag("jobs")
	for _, value := range []string{"a", "b", "c", "d"} {
		r.await(value, func() bool { _, ok := handled.Load(value); return ok })
	}
}
