//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/router"
)

// asDriver is the argument that makes the test binary the driver of the Go client.
const asDriver = "as-driver"

// driverQueues are those that every driver consumes, by the end of their names.
func driverQueues(deployment string) map[string]router.Queue {
	return map[string]router.Queue{
		"plain":  {Name: deployment + "-plain"},
		"gated":  {Name: deployment + "-gated"},
		"json":   {Name: deployment + "-json"},
		"shared": {Name: deployment + "-shared", Topic: deployment + "-events"},
		"lanes":  {Name: deployment + "-lanes", Lanes: []router.Lane{{Name: "high", MinPriority: 5}, {Name: "low"}}},
	}
}

type goDriver struct {
	inbox                string
	plain, transactional *kgo.Client
	printing             sync.Mutex
}

func driverMain() (err error) {
	name, brokers := os.Getenv("NAME"), kgo.SeedBrokers(strings.Split(os.Getenv("BROKERS"), ",")...)
	d := &goDriver{inbox: client.Inbox(name)}
	if d.plain, err = kgo.NewClient(brokers); err != nil {
		return err
	}
	if d.transactional, err = kgo.NewClient(brokers, kgo.TransactionalID(name+"-driver")); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var consumers errgroup.Group
	for queue, q := range driverQueues(name) {
		c, err := client.NewConsumer(client.Config{Deployment: name, Queue: q}, brokers)
		if err != nil {
			return err
		}
		consumers.Go(func() error {
			return errors.Join(c.Run(ctx, func(_ context.Context, m *client.Message) error { return d.handle(queue, m) }), c.Close())
		})
	}
	for commands := json.NewDecoder(os.Stdin); ; {
		var command driverCommand
		if err := commands.Decode(&command); errors.Is(err, io.EOF) {
			stop()
			return consumers.Wait()
		} else if err != nil {
			return err
		}
		done := driverEvent{N: command.N}
		if err := d.call(ctx, command); err != nil {
			done.Error = new(err.Error())
		}
		d.print(done)
	}
}

func (d *goDriver) print(event driverEvent) {
	d.printing.Lock()
	defer d.printing.Unlock()
	_ = json.NewEncoder(os.Stdout).Encode(event) // the runner misses what is not printed
}

func (d *goDriver) call(ctx context.Context, c driverCommand) error {
	options, err := goOptions(c)
	if err != nil {
		return err
	}
	source := d.inbox
	if c.Source != "" {
		source = c.Source
	}
	var r *kgo.Record
	switch c.Verb {
	case "send":
		r = client.With(c.record(source), options...)
	case "cancel":
		r = client.Cancel(source, c.ID, options...)
	case "reschedule":
		r = client.Reschedule(source, c.ID, options[0], options[1:]...)
	case "fire":
		r = client.Fire(source, c.ID, options...)
	}
	if c.Transaction == "" {
		return d.plain.ProduceSync(ctx, r).FirstErr()
	}
	return produceInTransaction(ctx, d.transactional, r, c.Transaction)
}

func produceInTransaction(ctx context.Context, kafka *kgo.Client, r *kgo.Record, end string) error {
	if err := kafka.BeginTransaction(); err != nil {
		return err
	}
	return errors.Join(kafka.ProduceSync(ctx, r).FirstErr(), kafka.EndTransaction(ctx, end == "commit"))
}

// goOptions puts the time first.
func goOptions(c driverCommand) (options []client.Option, err error) {
	text := func(value string, option func(string) client.Option) {
		if value != "" {
			options = append(options, option(value))
		}
	}
	length := func(value *micros, option func(time.Duration) client.Option) {
		if value != nil {
			options = append(options, option(value.duration()))
		}
	}
	length(c.Delay, client.Delay)
	text(c.At, func(value string) client.Option {
		var at time.Time
		at, err = time.Parse(time.RFC3339, value)
		return client.At(at)
	})
	text(c.Cron, client.Cron)
	length(c.TTL, client.TTL)
	length(c.Remember, client.Remember)
	text(c.DedupeID, client.DedupeID)
	text(c.Target, client.Target)
	text(c.Exchange, func(name string) client.Option { return client.Exchange(name, *c.RoutingKey) })
	text(c.TZ, client.TZ)
	text(c.Window, client.Window)
	text(c.CatchUp, func(policy string) client.Option { return client.CatchUp(client.CatchUpPolicy(policy)) })
	text(c.ReplyTo, client.ReplyTo)
	if c.Verb == "send" {
		text(c.ID, client.ID)
	}
	if c.Priority != nil {
		options = append(options, client.Priority(*c.Priority))
	}
	return options, err
}

func (d *goDriver) handle(queue string, m *client.Message) error {
	if queue == "json" {
		if err := json.Unmarshal(m.Value, new(map[string]any)); err != nil {
			return client.Reject(err)
		}
	}
	received := ledger.Arrival{Record: m.Record}
	d.print(driverEvent{Handled: received.Header("case"), Queue: queue, Attempt: m.Attempt(), Key: m.Key, Value: m.Value})
	if received.Header("do") == "" {
		return nil
	}
	var actions []driverAction
	if err := json.Unmarshal([]byte(received.Header("do")), &actions); err != nil {
		return err
	}
	action := actions[min(m.Attempt(), len(actions))-1]
	if action.Mutate {
		clear(m.Key)
		clear(m.Value)
		for _, h := range m.Headers {
			clear(h.Value)
		}
		clear(m.Headers)
		*m.Record = kgo.Record{Headers: ledger.Headers("added", "1")}
	}
	if action.Fail == nil {
		return nil
	}
	err := errors.New(string(*action.Fail))
	switch {
	case action.Fatal:
		return client.Reject(err)
	case action.RetryAfter != nil:
		return client.RetryAfter(err, action.RetryAfter.duration())
	}
	return err
}
