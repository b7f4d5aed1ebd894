package push

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/router"
)

const (
	dialTimeout = 5 * time.Second
	// maxQuotedBytes of an answer go into tarry-error. One longer than maxDrainedBytes costs its connection.
	maxQuotedBytes  = 512
	maxDrainedBytes = 64 << 10
)

// Results of a request, as the metrics name them.
const (
	acked    = "acked"
	nacked   = "nacked"
	rejected = "rejected"
	unsent   = "unsent" // it never left
	// unavailable is an answer that may be about the application and not the message.
	unavailable = "unavailable"
)

// An endpoint is one of a queue's URLs.
type endpoint struct {
	url     *url.URL // may hold secrets; only its Host is shown
	queue   string
	timeout time.Duration
	// pooled keeps connections, and fresh does not.
	pooled, fresh *http.Client

	// Guarded by the pool's lock.
	open    int
	down    bool // it accepts no connections
	answers answers
	// refusing says that it has been unavailable since the queue's group was last joined.
	refusing bool
	counted  bool // in the gauge
	probe    *time.Timer
}

func newEndpoint(address string, q *router.Queue) (*endpoint, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("push.url is not a URL")
	}
	newClient := func(keep bool) *http.Client {
		return &http.Client{
			// Only the configuration says where messages go: no redirects, and no Proxy.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: dialTimeout,
				DisableKeepAlives: !keep, MaxIdleConnsPerHost: q.Push.Prefetch,
				IdleConnTimeout:    time.Second, // below common servers', so that it is we who close
				DisableCompression: true, MaxResponseHeaderBytes: maxDrainedBytes,
			},
		}
	}
	return &endpoint{
		url: u, queue: q.Name, timeout: time.Duration(q.Push.Timeout),
		pooled: newClient(true), fresh: newClient(false),
	}, nil
}

// progress is how far a request got.
type progress struct{ connected, reused, answered atomic.Bool }

// deliver returns a result and, unless that is acked, its cause.
func (e *endpoint) deliver(ctx context.Context, r *kgo.Record) (result string, cause error) {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	var first progress
	resp, err := e.post(ctx, e.pooled, r, &first)
	if err != nil && !first.connected.Load() {
		return unsent, err
	}
	if err != nil && first.reused.Load() && !first.answered.Load() && ctx.Err() == nil {
		// The application may have closed the connection as we wrote. If it cannot be reached now, the
		// attempt still counts: this message may be what killed it.
		resp, err = e.post(ctx, e.fresh, r, new(progress))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nacked, fmt.Errorf("no answer within %s", e.timeout)
	} else if err != nil {
		return nacked, fmt.Errorf("no answer: %w", err)
	}
	defer resp.Body.Close()
	// The status has decided, whatever becomes of the body.
	start, _ := io.ReadAll(io.LimitReader(resp.Body, maxQuotedBytes))
	_, _ = io.CopyN(io.Discard, resp.Body, maxDrainedBytes)
	if resp.StatusCode/100 == 2 {
		return acked, nil
	}
	cause = fmt.Errorf("HTTP %d", resp.StatusCode)
	if start = bytes.TrimSpace(start); len(start) > 0 {
		cause = fmt.Errorf("%w: %s", cause, start)
	}
	if wait, ok := retryAfter(resp.Header.Get("Retry-After"), time.Now()); ok {
		cause = askedWait{cause, wait}
	}
	switch resp.StatusCode {
	case http.StatusUnprocessableEntity:
		return rejected, cause
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return unavailable, cause
	}
	return nacked, cause
}

func (e *endpoint) post(ctx context.Context, via *http.Client, r *kgo.Record, t *progress) (*http.Response, error) {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// The transport starts again by itself when it could write nothing to a connection.
		GetConn:              func(string) { t.connected.Store(false) },
		GotConn:              func(info httptrace.GotConnInfo) { t.connected.Store(true); t.reused.Store(info.Reused) },
		GotFirstResponseByte: func() { t.answered.Store(true) },
	})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(r.Value))
	var resp *http.Response
	if err == nil {
		req.Header = headersOf(r, e.queue)
		resp, err = via.Do(req)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return resp, err
}

// reachable connects and sends no request, which an application could mistake for a message.
func (e *endpoint) reachable(ctx context.Context) bool {
	dialer := &net.Dialer{Timeout: dialTimeout}
	dial, port := dialer.DialContext, "80"
	if e.url.Scheme == "https" {
		dial, port = (&tls.Dialer{NetDialer: dialer}).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(e.url.Hostname(), cmp.Or(e.url.Port(), port)))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
