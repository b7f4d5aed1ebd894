package push

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/router"
)

func serve(t *testing.T, handler http.HandlerFunc) (*endpoint, *httptest.Server) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	q := router.Queue{Name: "jobs", Push: &router.Push{}}.WithDefaults()
	e, err := newEndpoint(server.URL+"/?token=secret", &q)
	if err != nil {
		t.Fatal(err)
	}
	return e, server
}

func requireResult(t *testing.T, e *endpoint, r *kgo.Record, want, words string) {
	t.Helper()
	result, cause := e.deliver(t.Context(), r)
	if result != want || cause != nil && (!strings.Contains(cause.Error(), words) || strings.Contains(cause.Error(), "secret")) {
		t.Fatalf("got %s (%v), want %s (%s)", result, cause, want, words)
	}
}

func TestAnyHeaderArrives(t *testing.T) {
	seen := make(chan http.Header, 1)
	e, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header })
	cases := []struct {
		name       string
		value      []byte
		as, saying string
	}{
		{"region", []byte("eu west"), "Region", "eu west"},
		{"region", nil, "Region", ":null"},
		{"empty", []byte{}, "Empty", ""},
		{"lines", []byte("a\r\n"), "Lines", ":YQ0K:"},
		{"padded", []byte(" a"), "Padded", ":IGE=:"},
		{"colon", []byte(":null"), "Colon", ":Om51bGw=:"},
		{"Content-Length", []byte("7"), "Tarry-Header-Content-Length", "7"},
		{"X_Forwarded_For", []byte("x"), "Tarry-Header-X_Forwarded_For", "x"},
		{"tarry-header-host", []byte("x"), "Tarry-Header-Tarry-Header-Host", "x"},
		{"é %", []byte("x"), "Tarry-Header-%C3%A9%20%25", "x"},
		{"", []byte("x"), "Tarry-Header-", "x"},
	}
	r := &kgo.Record{Key: []byte{0xff}}
	for _, c := range cases {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: c.name, Value: c.value})
	}
	requireResult(t, e, r, acked, "")
	got := <-seen
	for _, c := range cases {
		if !slices.Contains(got.Values(c.as), c.saying) {
			t.Errorf("%q: %s is %q, want %q", c.name, c.as, got.Values(c.as), c.saying)
		}
	}
	if got.Get("Tarry-Key") != ":/w==:" || got.Get("Tarry-Value") != ":null" || got.Get("Tarry-Queue") != "jobs" {
		t.Errorf("got %v", got)
	}
}

func TestAConnectionThatBreaks(t *testing.T) {
	var toDrop atomic.Int32
	e, server := serve(t, func(http.ResponseWriter, *http.Request) {
		if toDrop.Add(-1) >= 0 {
			panic(http.ErrAbortHandler)
		}
	})
	e.pooled.Transport.(*http.Transport).IdleConnTimeout = 0
	r := new(kgo.Record)
	requireResult(t, e, r, acked, "")
	toDrop.Store(1)
	requireResult(t, e, r, acked, "") // a kept one may have been stale
	toDrop.Store(1)
	requireResult(t, e, r, nacked, "no answer") // a new one was not
	server.Close()
	requireResult(t, e, r, unsent, "refused")
}

func TestRedirectsAndTimeoutsNack(t *testing.T) {
	e, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); len(body) > 0 {
			<-r.Context().Done()
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	requireResult(t, e, new(kgo.Record), nacked, "HTTP 307")
	e.timeout = 500 * time.Millisecond
	requireResult(t, e, kgo.StringRecord("hang"), nacked, "no answer within")
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"0": 0, "120": 2 * time.Minute, "99999999999999999999": math.MaxUint32 * time.Second, "": -1, "-5": -1, "soon": -1,
		"Tue, 01 Jan 2030 00:00:30 GMT": 30 * time.Second, "Mon, 01 Jan 2029 00:00:00 GMT": 0,
	} {
		if got, ok := retryAfter(text, now); ok != (want >= 0) || ok && got != want {
			t.Errorf("%q: got %s, %t", text, got, ok)
		}
	}
}

func TestRetryAfterStaysBetweenTheBackoffAndTheMost(t *testing.T) {
	const year = 365 * 24 * time.Hour
	growing := router.Retry{Max: router.Duration(10 * time.Second), Jitter: new(0.0)}
	steps := router.Retry{Steps: []router.Duration{router.Duration(time.Second), router.Duration(time.Minute)}}
	for _, c := range []struct {
		retry       router.Retry
		attempt     int
		asked, want time.Duration
	}{
		{growing, 1, year, 10 * time.Second},
		{growing, 1, 3 * time.Second, 3 * time.Second},
		{growing, 3, time.Second, 4 * time.Second},
		{steps, 1, year, time.Minute},
		{steps, 2, time.Second, time.Minute},
		{router.Retry{}, 1, year, 5 * time.Minute},
		{router.Retry{Max: router.Duration(year)}, 1, year, time.Hour},
	} {
		p := pusher{Options: Options{MaxDelay: time.Hour}, queue: router.Queue{Name: "jobs", Retry: c.retry}.WithDefaults()}
		if got := p.delay(c.asked, c.attempt); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestWhichStatusesMayBeAnOutage(t *testing.T) {
	e, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status, _ := strconv.Atoi(string(body))
		w.WriteHeader(status)
	})
	for status, want := range map[string]string{"429": unavailable, "502": unavailable, "503": unavailable, "504": unavailable, "500": nacked, "404": nacked} {
		requireResult(t, e, kgo.StringRecord(status), want, "HTTP "+status)
	}
}
