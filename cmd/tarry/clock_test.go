package main

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/devbroker"
	"github.com/tarry/tarry/sidecar"
)

func TestTheCommandsGoByTheClockOfDevWhichOutlastsARestart(t *testing.T) {
	t.Parallel()
	const token, readToken = "token-that-may-write", "token-that-only-reads"
	dir := t.TempDir()
	args := []string{"--dir", dir, "--config", writeConfig(t, "{http: {token: "+token+", read_token: "+readToken+"}, queues: [{name: stale, hold: true, ttl: 1m}]}")}
	dev, stop := startDev(t, args...)
	at := func(args ...string) outcome { return tarry(t, append(args, "--url", dev.URL, "--token", token)...) }
	says := func(words string, args ...string) {
		t.Helper()
		if o := at(args...); o.status != 0 || !strings.Contains(o.stdout, words) {
			t.Fatalf("%q: %+v, want %q", args, o, words)
		}
	}

	says("as on the machine's clock", "clock")
	tarry(t, "clock", "advance", "1h", "--url", dev.URL, "--token", readToken).requireError(t, exitFailure, "may only read")
	tarry(t, "clock", "advance", "1h", "--url", dev.URL).requireError(t, exitFailure, "token")
	at("clock", "advance", "1M").requireError(t, exitUsage, "ambiguous")
	at("clock", "advance", "-5m").requireError(t, exitUsage, "only goes forward")
	says("10d ahead", "clock", "advance", "10", "days")

	says("in 5h", "send", "x", "--target", "out", "--id", "x", "--at", time.Now().Add(245*time.Hour+30*time.Minute).Format(time.RFC3339))
	says("Sent", "send", "y", "--target", "stale")
	says("10d2h ahead", "clock", "advance", "2h")
	says("in 3h", "list")
	says("in 3h", "list", "--until", "4h")
	says("in 3h", "show", "x")
	says("in 6h", "reschedule", "x", "--at", "in 6h30m")
	says("expired", "dlq", "list", "--queue", "stale", "--since", "3h", "--until", "1h")
	stop()

	dev, _ = startDev(t, args...)
	if !strings.Contains(dev.String(), "10d2h ahead") {
		t.Errorf("the banner does not tell of the clock:\n%s", dev)
	}
	says("10d2h ahead", "status")
	var clock apitypes.Clock
	tarry(t, "clock", "--json", "--url", dev.URL, "--token", readToken).decode(t, &clock)
	if clock.AheadMs != 242*3_600_000 || time.Until(clock.Now).Round(time.Hour) != 242*time.Hour {
		t.Errorf("after a restart the clock is %+v", clock)
	}
	says("ahead", "clock", "advance", "3h")
	says("in 3h", "show", "x")
	says("ahead", "clock", "advance", "3h30m")
	says("released", "history", "x")
}

func TestDevReadsTheStoredClockOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	dirWith := func(stored string) string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "clock.json"), []byte(stored), 0o600); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	for stored, words := range map[string]string{`{"format":2,"ahead_ms":"later"}`: "newer release", "": "damaged", `{"format":1,"ahead_ms":-1}`: "damaged"} {
		tarry(t, "dev", "--port=0", "--http=127.0.0.1:0", "--dir", dirWith(stored)).requireError(t, exitFailure, "clock.json", words)
	}
	if dev, _ := startDev(t, "--dir", dirWith(`{"format":1,"ahead_ms":1800000}`)); dev.ClockAheadMs != 1_800_000 {
		t.Errorf("the clock is %d ms ahead", dev.ClockAheadMs)
	}
}

func TestOnlyDevHasAClock(t *testing.T) {
	t.Parallel()
	broker, err := devbroker.Start(devbroker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	cfg := sidecar.DefaultConfig()
	broker.Configure(cfg)
	cfg.DataDir, cfg.HTTP.Listen = t.TempDir(), "127.0.0.1:0"
	instance, err := sidecar.New(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(testContext(t))
	stopped, url := make(chan error, 1), instance.URL()
	go func() { stopped <- instance.Run(ctx) }()
	defer func() {
		if stop(); <-stopped != nil {
			t.Error("the instance failed")
		}
	}()

	tarry(t, "clock", "--url", url).requireError(t, exitFailure, `only "tarry dev"`)
	tarry(t, "clock", "advance", "1h", "--url", url).requireError(t, exitFailure, `only "tarry dev"`)
	resp, err := http.Get(url + "/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if document, _ := io.ReadAll(resp.Body); !strings.Contains(string(document), "/v1/status") || strings.Contains(string(document), "/v1/clock") {
		t.Errorf("the OpenAPI document has the clock, or nothing: %.200s", document)
	}
}
