//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	d := tarry.New(t, build, shared)
	bystander := d.CreateTopic("orders.unpaid", 1)
	output := startExample(t, d, nil, build.Binary, "demo", "--json", "--brokers", strings.Join(d.Brokers, ",")).wait(0)
	var report struct {
		OK       bool
		Messages []struct {
			Target      string
			CancelledAt time.Time `json:"cancelled_at"`
		}
	}
	must(t, json.Unmarshal([]byte(output), &report))
	cancelled := 0
	for _, m := range report.Messages {
		if !m.CancelledAt.IsZero() {
			cancelled++
		}
	}
	if !report.OK || cancelled != 1 {
		t.Fatalf("the demo reported %s", output)
	}
	prefix := strings.TrimSuffix(report.Messages[0].Target, "orders.cancel")
	if !strings.HasPrefix(prefix, "tarry-demo-") {
		t.Fatalf("the demo used %s, which a real shop might have", report.Messages[0].Target)
	}

	// Kafka remembers a transactional id for days, so this shows where the demo played.
	transactions, err := shared.Admin.ListTransactions(t.Context(), nil, nil)
	must(t, err)
	ofTheDemo := func(name string) bool { return strings.HasPrefix(name, prefix) }
	if !slices.ContainsFunc(transactions.TransactionalIDs(), ofTheDemo) {
		t.Error("the demo made no transaction on this cluster")
	}
	await.Until(t, func() error {
		topics, err := shared.Admin.ListTopics(t.Context())
		must(t, err)
		groups, err := shared.Admin.ListGroups(t.Context())
		must(t, err)
		if left := slices.Concat(topics.Names(), groups.Groups()); slices.ContainsFunc(left, ofTheDemo) || !topics.Has(bystander) {
			return fmt.Errorf("the demo should remove %s* and nothing else; the cluster has %v", prefix, left)
		}
		return nil
	})
}

// checkDemoLogsIn gives the demo rights on its own names only.
func checkDemoLogsIn(t *testing.T, broker *kafka.Secured) {
	t.Parallel()
	const prefix = "tarry-demo-"
	broker.Grant(t, kadm.NewACLs().Topics(prefix).Groups(prefix).TransactionalIDs(prefix), kadm.OpAll)
	d := tarry.New(t, build, broker.Cluster)
	config := d.File("demo.yaml", fmt.Appendf(nil, "kafka: {brokers: [%q], %s}", broker.Addr(kafka.SASL), password("PLAIN", kafka.Password)))
	startExample(t, d, nil, build.Binary, "demo", "--config", config).wait(0)
}

// orderExample returns the first block of code in a page that names orders.cancel. Its topics are the deployment's.
func orderExample(t *testing.T, d *tarry.Deployment, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", page))
	must(t, err)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], "orders.cancel") {
			return strings.ReplaceAll(block[1], "orders.", d.Topic("orders."))
		}
	}
	t.Fatalf("%s has no %s example with orders.cancel", page, language)
	return ""
}

// Each example runs as written, to see that it waits half an hour, and then with a shorter wait, to see it end.
const (
	writtenDelay = 30 * time.Minute
	shortDelay   = 2 * time.Second
)

func shortened(example string) string { return strings.ReplaceAll(example, "30m", shortDelay.String()) }

func checkOnlyPending(t *testing.T, in *tarry.Instance, target string, sentAfter time.Time) {
	t.Helper()
	op := newOperator(t)
	op.awaitWell(in, 1, 1)
	m := op.inventory(in)[0]
	if from := m.Due.Add(-writtenDelay); m.Target != target || from.Before(sentAfter.Truncate(time.Millisecond)) || from.After(time.Now()) {
		t.Fatalf("%+v is pending; want it for %s, %v after %v", m, target, writtenDelay, sentAfter)
	}
}

func TestOrderTimeoutOfTheReadme(t *testing.T) {
	d, l := deploy(t)
	unpaid, cancel := d.CreateTopic("orders.unpaid", 1), d.CreateTopic("orders.cancel", 1)
	config := orderExample(t, d, "README.md", "yaml")
	d.Configure(config)
	in := d.Start()
	sentAfter := time.Now()
	producer(t, d, kgo.ManualPartitioner())(&kgo.Record{Topic: unpaid, Value: []byte("waits")})
	checkOnlyPending(t, in, cancel, sentAfter)

	in.Stop()
	d.Configure(shortened(config))
	d.Start()
	l.Await(l.Send(ledger.Message{Source: unpaid, Target: cancel, Untargeted: true, Untimed: true, Delay: shortDelay, Value: []byte("unpaid")})...)
	expect(t, cancel, "unpaid")
	l.Audit()
}

func TestOrderTimeoutOfTheRecipe(t *testing.T) {
	t.Parallel()
	d := tarry.New(t, build, shared)
	cancel := d.CreateTopic("orders.cancel", 1)
	send, paid, _ := strings.Cut(orderExample(t, d, "docs/timing.md", "sh"), "\n")
	in := d.Start()
	shell := func(line string) {
		t.Helper()
		env := []string{"TARRY_URL=" + in.URL(), "PATH=" + filepath.Dir(build.Binary)}
		startExample(t, d, env, "sh", "-c", line).wait(0)
	}

	sentAfter := time.Now()
	shell(send)
	checkOnlyPending(t, in, cancel, sentAfter)
	shell(paid)
	in.Await(tarry.Pending, 0)

	sentAfter = time.Now()
	shell(shortened(send))
	if got := expect(t, cancel, `{"order": 1842}`)[0]; got.Timestamp.Before(sentAfter.Add(shortDelay).Truncate(time.Millisecond)) {
		t.Errorf("it was sent after %v, and released at %v", sentAfter, got.Timestamp)
	}
}
