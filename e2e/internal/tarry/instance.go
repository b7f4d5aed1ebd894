package tarry

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/proc"
)

// Series that tests wait on.
const (
	Pending      = "tarry_pending_messages"
	Read         = "tarry_read_messages_total"
	Released     = "tarry_released_messages_total"
	Cascaded     = "tarry_cascaded_messages_total"
	Restored     = "tarry_restored_records_total"
	DeadLetters  = "tarry_dead_letters_total"
	ActiveShards = `tarry_shards{state="active"}`
)

// Instance is one `tarry run` and its disk.
type Instance struct {
	t       testing.TB
	label   string
	addr    string
	process proc.Process
	running bool // as far as the test knows
}

var httpClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{}}

func (in *Instance) start() {
	in.t.Helper()
	if err := in.process.Start(in.t.Context()); err != nil {
		in.t.Fatalf("start %s: %v", in.label, err)
	}
	in.running = true
}

// Restart starts a stopped instance with its disk intact, and waits until it is ready.
func (in *Instance) Restart() {
	in.t.Helper()
	in.start()
	in.AwaitReady()
}

// Signal sends a signal and does not wait for its effect.
func (in *Instance) Signal(sig syscall.Signal) {
	in.t.Helper()
	if err := in.process.Signal(in.t.Context(), sig); err != nil {
		in.t.Fatalf("signal %s (%v): %v", in.label, sig, err)
	}
}

// Stop sends SIGTERM and requires a clean exit.
func (in *Instance) Stop() {
	in.t.Helper()
	in.Signal(syscall.SIGTERM)
	if status := in.AwaitExit(); status != 0 {
		in.t.Fatalf("%s exited with status %d on SIGTERM", in.label, status)
	}
}

// Kill sends SIGKILL and waits for the exit.
func (in *Instance) Kill() {
	in.t.Helper()
	in.Signal(syscall.SIGKILL)
	in.AwaitExit()
}

// AwaitExit returns the exit status.
func (in *Instance) AwaitExit() (status int) {
	in.t.Helper()
	await.Until(in.t, func() (err error) {
		var exited bool
		if exited, status, err = in.process.Exited(in.t.Context()); err == nil && !exited {
			err = errors.New(in.label + " is still running")
		}
		return err
	})
	in.running = false
	return status
}

// Output is all that the instance has written, over all its runs.
func (in *Instance) Output() string {
	in.t.Helper()
	out, err := in.process.Output(in.t.Context())
	if err != nil {
		in.t.Fatalf("output of %s: %v", in.label, err)
	}
	return out
}

// AwaitOutput waits until the instance has written that text.
func (in *Instance) AwaitOutput(text string) {
	in.t.Helper()
	await.Until(in.t, func() error {
		if strings.Contains(in.Output(), text) {
			return nil
		}
		in.checkAlive()
		return fmt.Errorf("%s has not written %q", in.label, text)
	})
}

// AwaitReady waits for /readyz.
func (in *Instance) AwaitReady() {
	in.t.Helper()
	await.Until(in.t, func() error {
		_, err := in.Get("/readyz")
		return err
	})
}

// URL is where the instance serves HTTP.
func (in *Instance) URL() string { return "http://" + in.addr }

// Get returns the body of a 200 response. It fails the test if the instance has died.
func (in *Instance) Get(path string) (string, error) {
	in.t.Helper()
	body, err := in.get(path)
	if err != nil {
		in.checkAlive()
	}
	return body, err
}

func (in *Instance) get(path string) (string, error) {
	resp, err := httpClient.Get("http://" + in.addr + path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", in.label, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: GET %s: %s: %s", in.label, path, resp.Status, body)
	}
	return string(body), err
}

// Post sends JSON and returns the answer. It fails the test unless that is a success.
func (in *Instance) Post(path, body string) string {
	in.t.Helper()
	resp, err := httpClient.Post("http://"+in.addr+path, "application/json", strings.NewReader(body))
	if err != nil {
		in.t.Fatalf("%s: %v", in.label, err)
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		in.t.Fatalf("%s: POST %s: %s: %s", in.label, path, resp.Status, answer)
	}
	return string(answer)
}

func (in *Instance) checkAlive() {
	in.t.Helper()
	if exited, status, _ := in.process.Exited(in.t.Context()); exited {
		in.t.Fatalf("%s exited unasked, with status %d", in.label, status)
	}
}

// Metric sums a metric over its labels: `name`, or `name{label="value"}` for the
// series with that label. A series that is not there counts as zero.
func (in *Instance) Metric(series string) (sum int) {
	in.t.Helper()
	var page string
	await.Until(in.t, func() (err error) {
		page, err = in.Get("/metrics")
		return err
	})
	wantName, wantLabel, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
	for line := range strings.Lines(page) {
		space := strings.LastIndexByte(line, ' ')
		name, labels, _ := strings.Cut(line[:max(0, space)], "{")
		if name != wantName || !strings.Contains(labels, wantLabel) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		if err != nil {
			in.t.Fatalf("%s: metric %q: %v", in.label, line, err)
		}
		sum += int(value)
	}
	return sum
}

// Await waits until a series has exactly that value.
func (in *Instance) Await(series string, want int) {
	in.t.Helper()
	await.Until(in.t, func() error {
		if got := in.Metric(series); got != want {
			return fmt.Errorf("%s: %s is %d, want %d", in.label, series, got, want)
		}
		return nil
	})
}

// AwaitAtLeast waits until a series has reached that value.
func (in *Instance) AwaitAtLeast(series string, want int) {
	in.t.Helper()
	await.Promptly(in.t, func() error {
		if got := in.Metric(series); got < want {
			return fmt.Errorf("%s: %s is %d, want at least %d", in.label, series, got, want)
		}
		return nil
	})
}
