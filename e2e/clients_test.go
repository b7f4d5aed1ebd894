//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

// drivers gives the command line of each client's driver.
var drivers = map[string]func(*testing.T) []string{
	"go":     func(*testing.T) []string { return []string{os.Args[0], asDriver} },
	"java":   builtBy(".ci/java", "java-driver"),
	"python": builtBy(".ci/python", "python-driver"),
}

func builtBy(script, file string) func(*testing.T) []string {
	return func(t *testing.T) []string {
		t.Helper()
		if _, err := os.Stat("../.cache/clients/" + file); err != nil {
			t.Fatalf("%v; run %s to build the driver", err, script)
		}
		return []string{"../.cache/clients/" + file}
	}
}

// TestClients runs clients/cases.yaml against each client.
func TestClients(t *testing.T) {
	t.Parallel()
	for language, driver := range drivers {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			rig, table := newClientRig(t, driver(t))
			rig.leases = language == "go"
			rig.runAll(t, table.Cases)
		})
	}
}

// clientRig is a deployment, one client's driver, and a reader of all the topics.
type clientRig struct {
	*tarry.Deployment
	in     *tarry.Instance
	driver *driverProcess
	topics *topicLog
	kafka  *kgo.Client
	leases bool // whether the client may lease a delivery before it answers

	later, out, replies string
	queueOf             map[string]string // by topic, for those that the driver consumes
}

func newClientRig(t *testing.T, driver []string) (*clientRig, caseTable) {
	t.Helper()
	d := tarry.New(t, build, shared)
	table := readCases(t, d.Name)
	d.Configure(table.Tarry)
	shared.CreateTopic(t, d.Inbox(), tarry.InboxPartitions, "max.message.bytes=65536")
	d.CreateTopic("events", 1)
	rig := &clientRig{
		Deployment: d, queueOf: map[string]string{},
		later: d.CreateTopic("later", 1), out: d.CreateTopic("out", 1), replies: d.CreateTopic("replies", 1),
	}
	results := []string{rig.out, rig.replies, d.DLQ()}
	for _, q := range driverQueues(d.Name) {
		q = q.WithDefaults()
		results = append(append(results, q.DeadLetter.Topic), q.Topics()...)
		for _, topic := range q.Topics() {
			rig.queueOf[topic] = q.Name
		}
	}
	rig.in = d.Start()
	await.Until(t, func() error {
		listed, err := shared.Admin.ListTopics(t.Context(), results...)
		return errors.Join(err, listed.Error())
	})
	rig.driver = startDriver(t, d, driver)
	rig.topics = readTopics(t, []string{d.Inbox(), rig.later}, results)
	var err error
	rig.kafka, err = shared.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	must(t, err)
	t.Cleanup(rig.kafka.Close)
	return rig, table
}

// runAll runs the cases at once, and then those that close the inbox. When all is quiet it checks each again, for
// what should not have happened.
func (rig *clientRig) runAll(t *testing.T, cases map[string][]caseStep) {
	var runs []*caseRun
	for _, closesInbox := range []bool{false, true} {
		var running sync.WaitGroup
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			if slices.ContainsFunc(cases[name], func(s caseStep) bool { return s.Inbox != "" }) != closesInbox {
				continue
			}
			c := newCaseRun(rig, name)
			c.mayRepeat = closesInbox
			runs = append(runs, c)
			// Not t.Parallel, which would run only a few at a time.
			running.Go(func() { t.Run(name, func(t *testing.T) { c.run(t, cases[name]) }) })
			if closesInbox {
				running.Wait()
			}
		}
		if running.Wait(); t.Failed() {
			return
		}
		rig.awaitQuiet(t)
	}
	for _, c := range runs {
		if err := c.check(); err != nil {
			t.Errorf("%s: in the end, %v", c.name, err)
		}
	}
	for _, r := range rig.topics.all() {
		if r.message == "" && r.Topic != rig.replies && !r.isControl() && rig.topics.deliveryFor(r) == nil {
			t.Errorf("%v belongs to no case", r)
		}
	}
}

// awaitQuiet waits until the driver has committed all, Tarry has read and released all, and the runner has read that.
func (rig *clientRig) awaitQuiet(t *testing.T) {
	t.Helper()
	rig.topics.catchUp(t)
	await.Until(t, func() error {
		if open, _ := rig.byCommit(t, rig.topics.all()); len(open) > 0 {
			return fmt.Errorf("the group has not committed past %v", open[0])
		}
		return nil
	})
	for partition := range int32(tarry.InboxPartitions) {
		probe := rig.probe(partition, []byte("key"))
		must(t, rig.kafka.ProduceSync(t.Context(), probe).FirstErr())
		rig.awaitRecord(t, "a probe's release", func(r *loggedRecord) bool { return r.Topic == rig.out && r.text("tarry-origin") == receipt(probe) })
	}
	rig.in.Await(tarry.Pending, 0)
	rig.topics.catchUp(t)
}

func (rig *clientRig) probe(partition int32, key []byte) *kgo.Record {
	return &kgo.Record{Topic: rig.Inbox(), Partition: partition, Key: key, Headers: ledger.Headers("tarry-target", rig.out, "case", "probe/")}
}

// byCommit divides those records that are in a queue's topics.
func (rig *clientRig) byCommit(t *testing.T, records []*loggedRecord) (open, committed []*loggedRecord) {
	t.Helper()
	offsets := map[string]kadm.OffsetResponses{}
	for _, r := range records {
		group, consumed := rig.queueOf[r.Topic]
		if !consumed {
			continue
		}
		if _, fetched := offsets[group]; !fetched {
			var err error
			offsets[group], err = shared.Admin.FetchOffsets(t.Context(), group)
			must(t, err)
		}
		if offset, _ := offsets[group].Lookup(r.Topic, r.Partition); offset.At > r.Offset {
			committed = append(committed, r)
		} else {
			open = append(open, r)
		}
	}
	return open, committed
}

func (rig *clientRig) awaitRecord(t *testing.T, what string, is func(*loggedRecord) bool) (found *loggedRecord) {
	t.Helper()
	await.Until(t, func() error {
		records := rig.topics.all()
		i := slices.IndexFunc(records, is)
		if i < 0 {
			return errors.New("Kafka does not have " + what)
		}
		found = records[i]
		return nil
	})
	return found
}

// setInbox has the inbox refuse records that have no key, as a compacted topic does, or accept them again.
func (rig *clientRig) setInbox(t *testing.T, state string) {
	t.Helper()
	policy := map[string]string{"refuses": "compact", "accepts": "delete"}[state]
	altered, err := shared.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: &policy}}, rig.Inbox())
	must(t, err)
	must(t, altered[0].Err)
	for partition := range int32(tarry.InboxPartitions) {
		await.Until(t, func() error {
			err := rig.kafka.ProduceSync(t.Context(), rig.probe(partition, nil)).FirstErr()
			if errors.Is(err, kerr.InvalidRecord) != (state == "refuses") {
				return fmt.Errorf("want that the inbox %s, but a write gives %w", state, err)
			}
			return nil
		})
	}
}

func (rig *clientRig) produce(t *testing.T, r *kgo.Record, transaction string) {
	t.Helper()
	if transaction == "" {
		must(t, rig.kafka.ProduceSync(t.Context(), r).FirstErr())
		return
	}
	kafka, err := shared.Client(kgo.TransactionalID(fmt.Sprint(rig.Name, "-", time.Now().UnixNano())))
	must(t, err)
	defer kafka.Close()
	must(t, produceInTransaction(t.Context(), kafka, r, transaction))
}
