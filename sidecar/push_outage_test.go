package sidecar

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A moodyApplication answers 503 to everything while it is down, and always to a value that starts with "bad".
type moodyApplication struct {
	d *deployment

	mu       sync.Mutex
	down     bool
	refusals int
	taken    map[string][]string // the attempts, by value
}

func (d *deployment) startWithMoodyApplication(retry string, prefetch int, down bool) (*moodyApplication, *instance) {
	a := &moodyApplication{d: d, down: down, taken: map[string][]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		a.mu.Lock()
		defer a.mu.Unlock()
		if value := string(body); a.down || strings.HasPrefix(value, "bad") {
			a.refusals++
			w.Header().Set("Retry-After", "0")
			http.Error(w, "not now", http.StatusServiceUnavailable)
		} else {
			a.taken[value] = append(a.taken[value], r.Header.Get("Tarry-Attempt"))
		}
	}))
	d.Cleanup(server.Close)
	d.yaml = fmt.Sprintf("queues: [{name: jobs, partitions: 1, retry: %s, push: {url: %q, prefetch: %d}}]", retry, server.URL, prefetch)
	return a, d.start()
}

func (a *moodyApplication) await(what string, done func() bool) {
	a.d.Helper()
	a.d.await(what, func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return done()
	})
}

func (a *moodyApplication) recoverAndTakeFirstAttempts(count int) {
	a.d.Helper()
	a.await("the messages", func() bool { a.down = false; return len(a.taken) == count })
	a.await("a look at them", func() bool {
		for value, attempts := range a.taken {
			if !slices.Equal(attempts, []string{"1"}) {
				a.d.Errorf("%s was taken as attempts %v", value, attempts)
			}
		}
		return true
	})
}

func TestAnApplicationThatIsUnavailableSpendsNoAttempts(t *testing.T) {
	d := deploy(t, "")
	app, in := d.startWithMoodyApplication("{attempts: 1}", 16, true)
	d.awaitMembers("jobs", 1)
	for i := range 200 {
		d.send("jobs", fmt.Sprint(i))
	}
	d.await("the pause", func() bool { return d.hasMetric(in, `tarry_push_urls_down{queue="jobs"} 1`) })
	d.awaitMembers("jobs", 0) // so that an instance with a better application can take over
	if problems := d.problems(in); !strings.Contains(problems, `push URLs of queue "jobs" are paused`) {
		t.Errorf("the status has %q", problems)
	}
	app.await("the count", func() bool {
		if app.refusals > 40 {
			t.Errorf("a paused URL had %d requests", app.refusals)
		}
		return true
	})
	app.recoverAndTakeFirstAttempts(200)
	if d.expect("jobs.dlq"); !d.hasMetric(in, `tarry_push_urls_down{queue="jobs"} 0`) {
		t.Error("the URL still counts as paused")
	}
}

func TestALoneMessageOutlastsAnOutage(t *testing.T) {
	d := deploy(t, "")
	app, _ := d.startWithMoodyApplication("{attempts: 1}", 16, true)
	d.send("jobs", "patient")
	app.await("refusals", func() bool { return app.refusals >= 3 })
	app.recoverAndTakeFirstAttempts(1)
	d.expect("jobs.dlq")
}

func TestALoneBadMessageKeepsNoOtherOutAndThenSpendsItsAttempts(t *testing.T) {
	d := deploy(t, "")
	app, _ := d.startWithMoodyApplication("{attempts: 3, initial: 10ms}", 1, false)
	d.send("jobs", "bad")
	app.await("refusals", func() bool { return app.refusals >= 2 })
	d.send("jobs", "good")
	app.recoverAndTakeFirstAttempts(1)
	if dead := d.expect("jobs.dlq", "bad")[0]; headerText(dead, "tarry-attempt") != "3" || headerText(dead, "tarry-error") != "HTTP 503: not now" {
		t.Errorf("it died with %v", dead.Headers)
	}
}

func TestBadMessagesThatPauseAURLKeepNoOtherOut(t *testing.T) {
	d := deploy(t, "")
	app, _ := d.startWithMoodyApplication("{attempts: 2, initial: 10ms}", 1, false)
	bad := slices.Repeat([]string{"bad"}, 6)
	for _, value := range bad {
		d.send("jobs", value)
	}
	for i := range 20 {
		d.send("jobs", fmt.Sprint(i))
	}
	app.recoverAndTakeFirstAttempts(20)
	d.expect("jobs.dlq", bad...)
}

func TestALoneRefusedMessageStillExpires(t *testing.T) {
	d := deploy(t, "")
	d.startWithMoodyApplication("{attempts: 2}", 1, true)
	d.awaitMembers("jobs", 1)
	d.send("tarry.inbox", "stale", "tarry-target", "jobs", "tarry-ttl", "2s")
	if dead := d.expect("jobs.dlq", "stale")[0]; headerText(dead, "tarry-death-reason") != "expired" {
		t.Errorf("it died with %v", dead.Headers)
	}
}
