package push

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tarry/tarry/client"
)

// An askedWait is the cause of a failure whose answer had a Retry-After.
type askedWait struct {
	error
	wait time.Duration
}

func waitAsked(cause error) time.Duration {
	asked, _ := errors.AsType[askedWait](cause)
	return asked.wait
}

func retryAfter(text string, now time.Time) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(text)
	return max(at.Sub(now), 0), err == nil
}

// longestWait is retry.max, or the longest of retry.steps. One beyond max_delay would be refused.
func (p *pusher) longestWait() time.Duration {
	longest := p.queue.Retry.Max
	for _, step := range p.queue.Retry.Steps {
		longest = max(longest, step)
	}
	return min(time.Duration(longest), p.MaxDelay)
}

// withDelay lets a Retry-After lengthen the backoff up to longestWait, and never shorten it.
func (p *pusher) withDelay(cause error, attempt int) error {
	if waitAsked(cause) == 0 {
		return cause
	}
	return client.RetryAfter(cause, p.delay(waitAsked(cause), attempt))
}

func (p *pusher) delay(asked time.Duration, attempt int) time.Duration {
	backoff, _ := p.queue.Retry.After(attempt, rand.Float64())
	return min(max(asked, time.Duration(backoff)), p.longestWait())
}
