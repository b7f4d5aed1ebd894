// Package apiclient calls a deployment's /v1 API.
package apiclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
)

// ErrNoAnswer means that no instance was reached, or that its answer broke off.
var ErrNoAnswer = errors.New("no answer from Tarry")

// A Client talks to one instance, which answers for its whole deployment.
type Client struct {
	base, token string
	http        *http.Client
	aheadMs     atomic.Int64
}

// New returns a client. The token may be empty.
func New(address, token string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a URL such as http://127.0.0.1:8642", address)
	}
	// Following a redirect would turn a change into a GET, which seems to succeed.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{base: strings.TrimRight(address, "/"), token: token, http: &http.Client{Timeout: 5 * time.Minute, CheckRedirect: stay}}, nil
}

// Trust makes the client accept only certificates from the authorities in a PEM file.
func (c *Client) Trust(caFile string) error {
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	c.http.Transport = transport
	return nil
}

// call returns an *apitypes.Error if the server refuses.
func call[T any](ctx context.Context, c *Client, method, path string, body any) (result T, err error) {
	resp, err := c.open(ctx, c.http, method, path, body)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("reading the answer from %s: %w", resp.Request.URL.Redacted(), err)
	}
	return result, nil
}

// patient is the HTTP client without its timeout.
func (c *Client) patient() *http.Client {
	patient := *c.http
	patient.Timeout = 0
	return &patient
}

// queryOf leaves out the parameters that are not set.
func queryOf(texts map[string]string, times map[string]time.Time) url.Values {
	query := url.Values{}
	for name, text := range texts {
		if text != "" {
			query.Set(name, text)
		}
	}
	for name, at := range times {
		if !at.IsZero() {
			query.Set(name, at.UTC().Format(time.RFC3339Nano))
		}
	}
	return query
}

// open returns a successful answer, whose body the caller must close.
func (c *Client) open(ctx context.Context, via *http.Client, method, path string, body any) (*http.Response, error) {
	var payload bytes.Buffer
	if body != nil {
		enc := json.NewEncoder(&payload)
		enc.SetEscapeHTML(false) // or a value of markup would grow sixfold
		if err := enc.Encode(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+"/v1"+path, &payload)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := via.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w; is it running, and is the URL right? %w", ErrNoAnswer, err)
	}
	if ms, err := strconv.ParseInt(resp.Header.Get(apitypes.ClockHeader), 10, 64); err == nil {
		c.aheadMs.Store(ms)
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, refusal(resp)
	}
	return resp, nil
}

// Status returns the HTTP status with which Tarry refused, or 0 for any other error.
func Status(err error) int {
	if refused, ok := errors.AsType[*apitypes.Error](err); ok {
		return refused.Status
	}
	return 0
}

// Busy reports whether Tarry, or a proxy before it, could not answer for now.
func Busy(err error) bool {
	switch Status(err) {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

func refusal(resp *http.Response) error {
	var problem struct {
		Detail string
		Errors []struct{ Location, Message string }
	}
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&problem) != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s", resp.Request.URL.Redacted(), resp.Status)
		if resp.StatusCode == http.StatusNotFound {
			// Some other server's 404 says nothing about the item that was asked for.
			return fmt.Errorf("%w; is the URL right? %s", ErrNoAnswer, problem.Detail)
		}
	}
	lines := []string{problem.Detail}
	for _, e := range problem.Errors {
		lines = append(lines, e.Location+": "+e.Message)
	}
	return &apitypes.Error{Status: resp.StatusCode, Detail: strings.Join(lines, "\n")}
}

// list follows the pages to the end.
func list[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	items := []T{}
	for after := ""; ; {
		page, err := call[apitypes.Page[T]](ctx, c, http.MethodGet, path+"?limit=2000&after="+url.QueryEscape(after), nil)
		if items, after = append(items, page.Items...), page.Next; err != nil || after == "" {
			return items, err
		}
	}
}
