package push

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

const (
	// valueHeader is sent, as null, only where an empty body stands for a null value.
	valueHeader   = "tarry-value"
	escapedPrefix = "tarry-header-"
	null          = ":null"
)

// A producer must not steer the connection, nor speak for Tarry or for a proxy.
var (
	reservedNames = []string{
		"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings",
		"host", "content-length", "expect", "accept-encoding", "user-agent",
		"authorization", "cookie", "forwarded", "via", "x-real-ip", "x-original-url", "x-rewrite-url", "x-method-override",
		header.Key, valueHeader,
	}
	reservedPrefixes = []string{"proxy", "x-forwarded-", "x-http-method", escapedPrefix}
)

// headersOf gives a record's key and headers in the form that docs/http.md describes.
func headersOf(r *kgo.Record, queue string) http.Header {
	h := http.Header{"User-Agent": {"tarry"}}
	for _, each := range r.Headers {
		h.Add(encodeName(each.Key), encodeValue(each.Value))
	}
	if r.Key != nil {
		h.Set(header.Key, encodeValue(r.Key))
	}
	if r.Value == nil {
		h.Set(valueHeader, null)
	}
	// A record that was produced straight to the queue's topic has none of Tarry's headers.
	for name, value := range map[string]string{"Content-Type": "application/octet-stream", header.Queue: queue, header.Attempt: "1"} {
		if len(h.Values(name)) == 0 {
			h.Set(name, value)
		}
	}
	return h
}

func encodeName(name string) string {
	if name != "" && !strings.ContainsFunc(name, needsEscape) && !reserved(name) {
		return name
	}
	escaped := []byte(escapedPrefix)
	for _, b := range []byte(name) {
		if needsEscape(rune(b)) || b == '%' {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

// needsEscape reports whether HTTP forbids a character in a name.
func needsEscape(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

func reserved(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-") // which CGI and its heirs do not tell apart
	return slices.Contains(reservedNames, name) ||
		slices.ContainsFunc(reservedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func encodeValue(value []byte) string {
	text := string(value)
	switch {
	case value == nil:
		return null
	case strings.HasPrefix(text, ":"), strings.Trim(text, " ") != text,
		strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }):
		return ":" + base64.StdEncoding.EncodeToString(value) + ":"
	}
	return text
}
