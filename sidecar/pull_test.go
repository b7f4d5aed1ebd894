package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/delivery/pull"
)

const pulled = `
queues:
  - {name: jobs, partitions: 1, retry: {initial: 10ms}}
  - {name: waiting, hold: true, ttl: 1h}`

func (d *deployment) receive(in *instance, lease time.Duration, value string, attempt int) (receipts string) {
	d.Helper()
	got, err := d.api(in).Receive(d.ctx, "jobs", apitypes.ReceiveRequest{Lease: router.Duration(lease), Wait: new(router.Duration(patience))})
	must(d, err)
	if len(got.Messages) != 1 || *got.Messages[0].Value != value || got.Messages[0].Attempt != attempt {
		d.Fatalf("got %+v, want attempt %d of %q", got, attempt, value)
	}
	return fmt.Sprintf(`"receipts": [%q]`, got.Messages[0].Receipt)
}

func (d *deployment) awaitMembers(group string, count int) {
	d.Helper()
	d.await(fmt.Sprint(count, " members of ", group), func() bool {
		groups, err := kadm.NewClient(d.client).DescribeGroups(d.ctx, group)
		return err == nil && len(groups[group].Members) == count
	})
}

func TestPulledMessagesAreSettledOnAnyInstance(t *testing.T) {
	d := deploy(t, pulled)
	first, second := d.start(), d.start()
	d.send("jobs", "a")
	d.send("jobs", "b")
	a, b := d.receive(first, time.Hour, "a", 1), d.receive(first, time.Hour, "b", 1)
	// Cutting a lease short stands for a worker that vanishes.
	d.post(second, "/queues/jobs/extend", `{"lease": "1s", `+a+`}`, 200)
	a = d.receive(first, time.Second, "a", 2)
	d.post(second, "/queues/jobs/ack", `{`+a+`}`, 200, `"accepted":1`)
	d.post(second, "/queues/jobs/nack", `{"delay": "2s", "error": "busy", `+b+`}`, 200)
	b = d.receive(first, 0, "b", 2)
	d.post(second, "/queues/jobs/reject", `{"error": "hopeless", `+b+`}`, 200)
	if got := headerText(d.expect("jobs.dlq", "b")[0], "tarry-error"); got != "hopeless" {
		t.Errorf("tarry-error is %q", got)
	}
	d.post(first, "/queues/jobs/receive", `{"wait": "0"}`, 200, `"messages":[]`)
}

func TestPullRefusals(t *testing.T) {
	d := deploy(t, pulled)
	d.yaml += fmt.Sprintf("\n  - {name: pushed, push: {url: %q}}", d.application("").URL)
	in := d.start()
	d.post(in, "/queues/absent/receive", "", 404)
	d.post(in, "/queues/waiting/receive", "", 409, "holds")
	d.post(in, "/queues/pushed/receive", "", 409, "pushed")
	d.post(in, "/queues/jobs/receive", `{"wait": "1h"}`, 422, "wait")
	d.post(in, "/queues/jobs/receive", `{"lease": "5ms"}`, 422, "lease")
	d.post(in, "/queues/jobs/ack", `{"receipts": [" "]}`, 422, "receipts[0]")
	d.post(in, "/queues/jobs/ack", `{"receipts": null}`, 422)
	d.post(in, "/queues/jobs/nack", `{"receipts": ["jobs/0/0"], "delay": "-1s"}`, 200, "delay", "backoff applies")
	d.post(in, "/queues/jobs/nack", `{"receipts": ["jobs/0/0"], "delay": 30}`, 200, "must be a string")
}

func TestStoppingEndsLongPolls(t *testing.T) {
	d := deploy(t, pulled)
	in := d.start()
	ended := make(chan error, 1)
	go func() {
		_, err := d.api(in).Receive(d.ctx, "jobs", apitypes.ReceiveRequest{Wait: new(router.Duration(patience))})
		ended <- err
	}()
	d.awaitMembers("jobs", 1)
	must(t, in.stop())
	requireRefusal(t, <-ended, http.StatusServiceUnavailable, "stopping")
}

func TestPollsAreBoundedAndTheGroupIsLeftWithTheLast(t *testing.T) {
	d := deploy(t, pulled)
	in := d.start()
	service, err := pull.New(d.ctx, pull.Options{
		Kafka: in.opts, Log: in.log.Logger, MaxDelay: time.Hour, MaxPolls: 1, Queue: in.topology.QueueNamed, HasShareGroup: in.topology.HasShareGroup, Joined: in.log.Joined,
		Deliveries: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "deliveries"}, []string{"queue", "result"}),
	})
	must(t, err)
	defer service.Close()
	ctx, hangUp := context.WithCancel(d.ctx)
	ended := make(chan error, 1)
	go func() {
		_, err := service.Receive(ctx, "jobs", apitypes.ReceiveRequest{Wait: new(router.Duration(patience))})
		ended <- err
	}()
	d.awaitMembers("jobs", 1)
	_, err = service.Receive(d.ctx, "jobs", apitypes.ReceiveRequest{})
	requireRefusal(t, err, http.StatusTooManyRequests, "receives open")
	hangUp()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	d.awaitMembers("jobs", 0)
}

func TestAMessagePutBackAfterItsLeaseCostsNoAttempt(t *testing.T) {
	d := deploy(t, pulled)
	in := d.start()
	d.send("jobs", "a")
	consumer, err := client.NewConsumer(client.Config{Queue: router.Queue{Name: "jobs"}, Prefetch: 1}, in.opts...)
	must(t, err)
	defer consumer.Close()
	for range 2 {
		m, err := consumer.Receive(d.ctx)
		must(t, err)
		must(t, consumer.Lease(d.ctx, time.Hour, m))
		m.Requeue()
	}
	must(t, consumer.Close())
	d.receive(in, 0, "a", 1)
}

func TestManyWorkersShareOnePartition(t *testing.T) {
	const workers, messages = 20, 1000
	d := deploy(t, pulled)
	in := d.start()
	api := d.api(in)
	batch := make([]apitypes.Outgoing, messages)
	for i := range batch {
		batch[i] = apitypes.Outgoing{Target: "jobs", Message: apitypes.Message{Value: new(fmt.Sprint(i))}}
	}
	_, err := api.Publish(d.ctx, apitypes.PublishRequest{Messages: batch})
	must(t, err)

	ctx, cancel := context.WithCancel(d.ctx)
	var (
		crew sync.WaitGroup
		mu   sync.Mutex
		seen = map[string]bool{}
	)
	for range workers {
		crew.Go(func() {
			for ctx.Err() == nil {
				got, err := api.Receive(ctx, "jobs", apitypes.ReceiveRequest{Max: 7, Lease: router.Duration(time.Hour)})
				if err != nil && ctx.Err() == nil {
					t.Error(err)
					cancel()
				}
				mu.Lock()
				for _, m := range got.Messages {
					if seen[*m.Value] || m.Attempt != 1 {
						t.Errorf("%s came again, as attempt %d", *m.Value, m.Attempt)
					}
					if seen[*m.Value] = true; len(seen) == messages {
						cancel()
					}
				}
				mu.Unlock()
			}
		})
	}
	crew.Wait()
	if cancel(); len(seen) != messages {
		t.Errorf("got %d of %d", len(seen), messages)
	}
}
