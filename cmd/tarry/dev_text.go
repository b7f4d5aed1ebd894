package main

import (
	"fmt"
	"strings"

	"github.com/tarry/tarry/internal/config"
)

// exampleTopic is the target in the kcat lines that dev prints.
const exampleTopic = "reminders"

// devBanner tells the user where everything is and what to try.
type devBanner struct {
	Broker string   `json:"broker"`
	URL    string   `json:"url"`
	Dir    string   `json:"dir"`
	Try    []string `json:"try"`

	ClockAheadMs int64 `json:"clock_ahead_ms,omitempty"`
}

func newDevBanner(cfg *config.Config, broker, url, dir string) devBanner {
	return devBanner{Broker: broker, URL: url, Dir: dir, Try: []string{
		fmt.Sprintf("echo hello | kcat -b %s -P -t %s -H tarry-delay=5s -H tarry-target=%s", broker, cfg.InboxTopic(), exampleTopic),
		fmt.Sprintf("kcat -b %s -C -t %s -q", broker, exampleTopic),
	}}
}

func (b devBanner) String() string {
	clock := ""
	if b.ClockAheadMs > 0 {
		clock = "  Clock    " + describeAhead(b.ClockAheadMs) + "\n"
	}
	return fmt.Sprintf(`
Tarry is ready, on an embedded broker that is for development only.

  Console  %[2]s/
  Broker   %[1]s
  Metrics  %[2]s/metrics
  Data     %[3]s (kept across restarts; delete it to start afresh)
%[5]s
In another terminal, send a message and watch it arrive five seconds later:

  %[4]s

Ctrl-C stops both Tarry and the broker.

`, b.Broker, b.URL, b.Dir, strings.Join(b.Try, "\n  "), clock)
}
