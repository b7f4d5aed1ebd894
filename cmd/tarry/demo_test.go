package main

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestDemoUsesAClusterOnlyIfAFlagNamesIt(t *testing.T) {
	// If the demo read either of these, it would fail for them before it saw the interruption.
	t.Setenv("TARRY_CONFIG", filepath.Join(t.TempDir(), "missing.yaml"))
	t.Setenv("TARRY_BROKERS", "kafka://127.0.0.1:1")
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	var stderr strings.Builder
	if run(interrupted, []string{"demo"}, io.Discard, &stderr); !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("the demo said %q", &stderr)
	}

	tarry(t, "demo", "--brokers", "").requireError(t, exitUsage, "--brokers is empty")
}
