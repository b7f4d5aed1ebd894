package sidecar

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

func headerText(r *kgo.Record, name string) string {
	value, _ := header.Last(r.Headers, name)
	return string(value)
}

// A request is a push that waits for the test to answer it.
type request struct {
	body, attempt string
	status        chan<- int
}

type application struct {
	*httptest.Server
	d        *deployment
	requests chan request
}

// application listens on address; "" is any port.
func (d *deployment) application(address string) *application {
	a := &application{d: d, requests: make(chan request, 64)}
	a.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status := make(chan int, 1)
		a.requests <- request{string(body), r.Header.Get("Tarry-Attempt"), status}
		select {
		case code := <-status:
			if code == http.StatusConflict {
				w.Header().Set("Retry-After", "31536000")
			}
			http.Error(w, "as told", code)
		case <-r.Context().Done():
		}
	}))
	if address != "" {
		must(d, a.Listener.Close())
		var err error
		a.Listener, err = net.Listen("tcp", address)
		must(d, err)
	}
	a.Start()
	d.Cleanup(a.Close)
	return a
}

func (a *application) next(body, attempt string) chan<- int {
	a.d.Helper()
	select {
	case r := <-a.requests:
		if r.body != body || r.attempt != attempt {
			a.d.Fatalf("got attempt %s of %q, want %s of %q", r.attempt, r.body, attempt, body)
		}
		return r.status
	case <-a.d.ctx.Done():
		a.d.Fatalf("%q was not pushed", body)
		return nil
	}
}

func TestPushGoesByTheAnswer(t *testing.T) {
	d := deploy(t, "")
	app := d.application("")
	d.yaml = fmt.Sprintf("queues: [{name: jobs, partitions: 1, retry: {steps: [10ms, 10ms]}, push: {url: %q, prefetch: 1}}]", app.URL)
	d.start()
	d.send("jobs", "fine")
	app.next("fine", "1") <- http.StatusOK
	d.send("jobs", "bad")
	app.next("bad", "1") <- http.StatusUnprocessableEntity
	d.expect("jobs.dlq", "bad")
	d.send("jobs", "failing")
	app.next("failing", "1") <- http.StatusConflict
	app.next("failing", "2") <- http.StatusInternalServerError
	app.next("failing", "3") <- http.StatusNotFound
	dead := d.expect("jobs.dlq", "bad", "failing")
	if a, b := headerText(dead[0], header.DeathReason), headerText(dead[1], header.Error); a != "rejected" || b != "HTTP 404: as told" {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestAnApplicationThatIsDownSpendsNoAttempts(t *testing.T) {
	d := deploy(t, "")
	app := d.application("")
	d.yaml = fmt.Sprintf("queues: [{name: jobs, partitions: 1, ack_timeout: 1s, retry: {attempts: 1}, push: {url: %q}}]", app.URL)
	d.start()
	d.awaitMembers("jobs", 1)
	app.Close()
	d.send("jobs", "patient")
	d.awaitMembers("jobs", 0)
	d.application(app.Listener.Addr().String()).next("patient", "1") <- http.StatusOK
	d.expect("jobs.dlq")
}

func TestPushFollowsReloadsAndSharesByRoom(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs, partitions: 1}]")
	slow, fast := d.application(""), d.application("")
	in := d.start()
	d.yaml = fmt.Sprintf("queues: [{name: jobs, partitions: 1, push: {url: [%q, %q], prefetch: 1, timeout: 1m}}]", slow.URL, fast.URL)
	must(t, in.Reload(d.config()))
	for range 5 {
		d.send("jobs", "job")
	}
	held := slow.next("job", "1")
	for range 4 {
		fast.next("job", "1") <- http.StatusOK
	}

	// A stop waits for the open request, and its answer counts.
	stopped := make(chan error, 1)
	go func() { stopped <- in.stop() }()
	d.awaitMembers("tarry", 0)
	held <- http.StatusUnprocessableEntity
	must(t, <-stopped)
	in = d.start()
	d.expect("jobs.dlq", "job")

	if _, err := d.declare(in, fmt.Sprintf("queues: [{name: other, push: {url: %q}}]", fast.URL)); err == nil || !strings.Contains(err.Error(), "push cannot be declared") {
		t.Errorf("got %v", err)
	}
	d.post(in, "/queues", fmt.Sprintf(`{"name": "other", "push": {"url": %q}}`, fast.URL), 422, "push")
	d.yaml = "queues: [{name: jobs, partitions: 1}]"
	d.awaitMembers("jobs", 1)
	must(t, in.Reload(d.config()))
	d.awaitMembers("jobs", 0)
}
