package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarry/tarry/cmd/tarry/internal/rabbitmq"
	"github.com/tarry/tarry/internal/config"
)

const rabbitExport = repoRoot + "/cmd/tarry/internal/rabbitmq/testdata/rabbitmq-3.10.8.json"

func runConvert(t *testing.T, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	status := run(t.Context(), append([]string{"convert"}, args...), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func TestConvertKeepsNotesOffStdout(t *testing.T) {
	got := runConvert(t, rabbitExport, "--vhost", "shop")
	if _, err := config.Parse("stdout", []byte(got.stdout)); err != nil || got.status != 0 || !strings.Contains(got.stderr, "x-max-priority") {
		t.Fatalf("%v: %+v", err, got)
	}
	var result rabbitmq.Result
	runConvert(t, rabbitExport, "--vhost", "shop", "--json").decode(t, &result)
	if result.Config != got.stdout || len(result.Notes) != strings.Count(got.stderr, "\n") {
		t.Errorf("--json says something else: %+v", result)
	}
	runConvert(t, rabbitExport).requireError(t, exitFailure, "--vhost", "shop")
}

func TestConvertNeverOverwrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tarry.yaml")
	if got := runConvert(t, rabbitExport, "--vhost", "/", "--output", path); got != (outcome{}) {
		t.Fatalf("%+v", got)
	}
	runConvert(t, rabbitExport, "--vhost", "shop", "--output", path).requireError(t, exitFailure, "exists")
	if data, _ := os.ReadFile(path); !strings.Contains(string(data), "{name: jobs}") {
		t.Errorf("the file holds:\n%s", data)
	}
}

func TestConvertReadsStdin(t *testing.T) {
	var stdout bytes.Buffer
	cmd := newConvertCommand(&output{stdout: &stdout, stderr: t.Output()})
	cmd.SetArgs([]string{"-"})
	cmd.SetIn(strings.NewReader(`{"queues": [{"name": "jobs"}]}`))
	if err := cmd.Execute(); err != nil || !strings.Contains(stdout.String(), "{name: jobs}") {
		t.Errorf("%v:\n%s", err, &stdout)
	}
}
