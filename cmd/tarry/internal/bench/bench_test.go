package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/workload"
)

func TestCheckerCountsEachKindOfFault(t *testing.T) {
	due := time.UnixMilli(1_800_000_000_000)
	checker := newChecker(70, 100, func(int) time.Time { return due })
	for i := range 69 { // the last is lost
		r := newRecord(i, 100, dueHeader(due))
		r.Timestamp = due
		switch i {
		case 1, 2:
			r.Timestamp = due.Add(-time.Millisecond)
		case 3:
			r.Value[0]++
		case 4:
			r.Headers = r.Headers[:2]
		case 5, 64, 65:
			checker.visit(r, due)
		}
		checker.visit(r, due)
	}
	checker.visit(newRecord(70, 100, dueHeader(due)), due)
	if got, want := checker.Faults(), (workload.Faults{Early: 2, Lost: 1, Doubled: 3, Changed: 3}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCheckerNumbersFromItsFirstAndCountsAHeldMessageAsEarly(t *testing.T) {
	due := time.UnixMilli(1_800_000_000_000)
	checker := newChecker(200, 10, func(int) time.Time { return due })
	checker.First, checker.Held, checker.HeldCount = 1000, staysADay, 2
	for number := 999; number < 1199; number++ { // a stranger, and one of the two held
		r := newRecord(number, 10, dueHeader(due))
		r.Timestamp = due
		checker.visit(r, due)
	}
	if got, want := checker.Faults(), (workload.Faults{Early: 1, Changed: 1}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestValuesAreHalfCompressible(t *testing.T) {
	var values []byte
	for i := range 1000 {
		values = workload.AppendValue(values, i, 256)
	}
	if ratio := float64(len(s2.Encode(nil, values))) / float64(len(values)); ratio < 0.5 || ratio > 0.6 {
		t.Errorf("values compress to %.2f of their size", ratio)
	}
	for _, size := range []int{0, 1, 17, 256} {
		if r := newRecord(7, size, dueHeader(time.Now())); len(r.Value) != size || len(r.Key) != 16 || len(r.Headers) != 3 {
			t.Errorf("size %d gave %+v", size, r)
		}
	}
}

func TestRandomSpreadsStayPendingAndFillTheirWindow(t *testing.T) {
	for spread, window := range map[Spread]time.Duration{SpreadHour: time.Hour, SpreadMonth: 30 * 24 * time.Hour} {
		due := spread.timing()
		nearest, farthest := 2*window, time.Duration(0)
		for i := range 1000 {
			ms, err := strconv.ParseInt(string(due(i).Value), 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			wait := time.Until(time.UnixMilli(ms))
			nearest, farthest = min(nearest, wait), max(farthest, wait)
		}
		if nearest < 59*time.Minute || farthest > time.Hour+window || farthest-nearest < window*9/10 {
			t.Errorf("%s: due from %s to %s ahead", spread, nearest, farthest)
		}
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	var waits []time.Duration
	for ms := 1000; ms > 0; ms-- {
		waits = append(waits, time.Duration(ms)*time.Millisecond)
	}
	if got, want := *summarize(waits), (Latency{Samples: 1000, P50: 500, P90: 900, P99: 990, P999: 999, Max: 1000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLastLineKeepsWhatExplainsAnExit(t *testing.T) {
	var l lastLine
	for _, step := range [][2]string{
		{"one\ntw", "one"},
		{"o\n", "two"},
		{"panic: boom\n\ngoroutine 1\n", "panic: boom"},
	} {
		fmt.Fprint(&l, step[0])
		if got := l.String(); got != step[1] {
			t.Errorf("after %q got %q, want %q", step[0], got, step[1])
		}
	}
}

func TestChildGetsTheKafkaSectionAndNoSecretOrSource(t *testing.T) {
	t.Setenv("BENCH_TEST_PASSWORD", "hunter2")
	dir := t.TempDir()
	user, child := filepath.Join(dir, "user.yaml"), filepath.Join(dir, "child.yaml")
	err := os.WriteFile(user, []byte(`
name: &name shop
kafka:
  sasl: {mechanism: PLAIN, username: *name, password: "${BENCH_TEST_PASSWORD}"}
  compression: lz4
sources: [{topic: orders, target: elsewhere}]
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	h := harness{Options: Options{ConfigFile: user}}
	if err := h.writeConfig(child, map[string]any{"sources": []map[string]string{{"topic": "in", "target": "out"}}}); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(child)
	if err != nil {
		t.Fatal(err)
	}
	if k := cfg.Kafka; k.SASL.Username != "shop" || k.SASL.Password != "hunter2" || k.Compression != "lz4" {
		t.Errorf("the kafka section became %+v", k)
	}
	if text, _ := os.ReadFile(child); strings.Contains(string(text), "hunter2") || strings.Contains(string(text), "orders") {
		t.Errorf("the child's file has too much:\n%s", text)
	}
}
