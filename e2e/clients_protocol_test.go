//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

// A driver is a process that uses one client and checks nothing. It finds the deployment in the variables BROKERS and
// NAME, reads a driverCommand from each line of its input, and prints a driverEvent on each line of its output. Bytes
// are base64 or null. It exits with 0 when its input ends. driverMain is the one for Go.

type driverCommand struct {
	N       int            `json:"n"`
	Verb    string         `json:"verb"`
	Key     []byte         `json:"key"`
	Value   []byte         `json:"value"`
	Headers []driverHeader `json:"headers,omitempty"`
	ReplyTo string         `json:"reply_to,omitempty"`
	driverOptions
}

type driverHeader struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

type driverOptions struct {
	Source      string  `json:"source,omitempty"`
	Delay       *micros `json:"delay_us,omitempty"`
	TTL         *micros `json:"ttl_us,omitempty"`
	Remember    *micros `json:"remember_us,omitempty"`
	At          string  `json:"at,omitempty"`
	ID          string  `json:"id,omitempty"`
	DedupeID    string  `json:"dedupe_id,omitempty"   yaml:"dedupe_id"`
	Target      string  `json:"target,omitempty"`
	Exchange    string  `json:"exchange,omitempty"`
	RoutingKey  *string `json:"routing_key,omitempty" yaml:"routing_key"`
	Cron        string  `json:"cron,omitempty"`
	TZ          string  `json:"tz,omitempty"`
	Window      string  `json:"window,omitempty"`
	CatchUp     string  `json:"catch_up,omitempty"    yaml:"catch_up"`
	Priority    *uint8  `json:"priority,omitempty"`
	Transaction string  `json:"transaction,omitempty"` // "commit" or "abort"
}

// A driverAction is what the handler does at one attempt. A record's header "do" lists them, and the last one repeats.
type driverAction struct {
	Fail       *caseText `json:"fail,omitempty"`
	RetryAfter *micros   `json:"retry_after_us,omitempty" yaml:"retry_after"`
	Fatal      bool      `json:"fatal,omitempty"`
	Mutate     bool      `json:"mutate,omitempty"`
}

// A driverEvent says that command N is done, or that a handler was given the record whose header "case" is Handled.
type driverEvent struct {
	N     int     `json:"n,omitempty"`
	Error *string `json:"error,omitempty"`

	Handled string `json:"handled,omitempty"`
	Queue   string `json:"queue,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Key     []byte `json:"key"`
	Value   []byte `json:"value"`
}

func (c driverCommand) record(topic string) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: c.Key, Value: c.Value}
	for _, h := range c.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
	}
	return r
}

// driverProcess is the runner's end of a driver.
type driverProcess struct {
	writing sync.Mutex
	input   io.WriteCloser
	sent    int

	mu     sync.Mutex
	events []driverEvent
	broken error
}

func startDriver(t *testing.T, d *tarry.Deployment, argv []string) *driverProcess {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	p, cmd := &driverProcess{}, exec.CommandContext(ctx, argv[0], argv[1:]...)
	var log strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "BROKERS="+strings.Join(d.Brokers, ","), "NAME="+d.Name), &log
	output, err := cmd.StdoutPipe()
	must(t, err)
	p.input, err = cmd.StdinPipe()
	must(t, err)
	cmd.Cancel, cmd.WaitDelay = p.input.Close, await.Patience
	must(t, cmd.Start())

	done := make(chan struct{})
	go func() {
		defer close(done)
		p.read(output)
	}()
	t.Cleanup(func() {
		stop()
		<-done
		if _ = cmd.Wait(); !cmd.ProcessState.Success() {
			t.Errorf("the driver ended with %s", cmd.ProcessState)
		}
		if text := log.String(); t.Failed() {
			t.Logf("the driver's log ends:\n%s", text[max(0, len(text)-16<<10):])
		}
	})
	return p
}

func (p *driverProcess) read(output io.Reader) {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		var event driverEvent
		err := json.Unmarshal(lines.Bytes(), &event)
		p.mu.Lock()
		if p.events = append(p.events, event); err != nil && p.broken == nil {
			p.broken = fmt.Errorf("the driver printed %.200q: %w", lines.Text(), err)
		}
		p.mu.Unlock()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broken = errors.Join(p.broken, lines.Err(), errors.New("the driver has ended"))
}

// heard gives the events so far, and an error once no more can be relied on.
func (p *driverProcess) heard() ([]driverEvent, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.events), p.broken
}

// call gives the text of the client's error, or nil.
func (p *driverProcess) call(t *testing.T, command driverCommand) (refusal *string) {
	t.Helper()
	p.writing.Lock()
	p.sent++
	command.N = p.sent
	err := json.NewEncoder(p.input).Encode(command)
	p.writing.Unlock()
	must(t, err)
	await.Until(t, func() error {
		events, err := p.heard()
		must(t, err)
		i := slices.IndexFunc(events, func(e driverEvent) bool { return e.N == command.N })
		if i < 0 {
			return fmt.Errorf("the driver has not finished its %s", command.Verb)
		}
		refusal = events[i].Error
		return nil
	})
	return refusal
}
