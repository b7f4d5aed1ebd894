//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/proc"
	"github.com/tarry/tarry/e2e/internal/proxy"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
)

// sites are two deployments: near on the shared cluster, and far on the second one. Each knows the other's
// cluster by that name. In near's configuration FAR stands for far's name.
type sites struct {
	t         *testing.T
	near, far *tarry.Deployment
	broker    *kafka.Secured // far's
	line      *proxy.Proxy   // near's way to it
}

func TestLinks(t *testing.T) {
	t.Parallel()
	checks := map[string]func(*testing.T, sites){
		"pull":     checkShovelIn,
		"push":     checkShovelOut,
		"silence":  checkSilentCluster,
		"exchange": checkFederatedExchange,
		"queue":    checkFederatedQueue,
		"secured":  checkLeastLinkACLs,
	}
	// A listener for each, so that a cut spares the others.
	fronts := map[string]string{}
	for name := range checks {
		addr, err := proc.FreeAddr()
		must(t, err)
		fronts[strings.ToUpper(name)] = addr
	}
	broker := kafka.StartSecured(t, fronts)
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var (
				network  proxy.Network
				serving  sync.WaitGroup
				listener = strings.ToUpper(name)
			)
			t.Cleanup(serving.Wait)
			must(t, network.Add(t.Context(), &serving, fronts[listener], broker.Addr(listener)))
			s := sites{t, tarry.New(t, build, shared), tarry.New(t, build, broker.Cluster), broker, network.Proxies[0]}
			s.configure(fmt.Sprintf("clusters: {far: {brokers: [%q], deployment: FAR}}", fronts[listener]))
			s.far.Configure(fmt.Sprintf("clusters: {near: {brokers: [%q], deployment: %s}}", shared.Brokers[0], s.near.Name))
			check(t, s)
		})
	}
}

func (s sites) configure(near string) { s.near.Configure(strings.ReplaceAll(near, "FAR", s.far.Name)) }

func getJSON(in *tarry.Instance, path string, result any) error {
	body, err := in.Get(path)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(body), result)
}

// awaitLinks waits until the status shows every link in that state, and returns the first.
func awaitLinks(t *testing.T, in *tarry.Instance, state string) apitypes.LinkStatus {
	t.Helper()
	var status apitypes.Status
	await.Until(t, func() error {
		status = apitypes.Status{}
		err := getJSON(in, "/v1/status", &status)
		for _, link := range status.Links {
			if link.State != state {
				return fmt.Errorf("a link is not %s: %+v", state, link)
			}
		}
		return err
	})
	return status.Links[0]
}

// sendValues produces a record for each value, with the value as its key too.
func sendValues(t *testing.T, d *tarry.Deployment, topic string, headers []kgo.RecordHeader, values ...string) {
	t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(value), Value: []byte(value), Headers: headers})
	}
	client, err := d.Cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// expectValues requires a topic to come to hold just these, in this order.
func expectValues(t *testing.T, d *tarry.Deployment, topic string, want ...string) []*kgo.Record {
	t.Helper()
	records := d.Cluster.Read(t, topic, len(want))
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Fatalf("%s has %.40q, want %.40q", topic, got[:min(len(got), 20)], want)
	}
	return records
}

// checkLeastLinkACLs has a link of each kind use TLS, SCRAM and just the rights that docs/links.md lists.
func checkLeastLinkACLs(t *testing.T, s sites) {
	near, far := s.near, s.far
	const read, write, describeConfigs = kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs
	source, small, work := far.CreateTopic("source", 1), far.CreateTopic("small", 1, "max.message.bytes=2000"), far.Topic("work")
	pulled, pushed, posted := near.CreateTopic("pulled", 1), near.CreateTopic("pushed", 1), near.CreateTopic("posted", 1)
	taken, events := near.CreateTopic("taken", 1), near.CreateTopic("events", 1)
	far.Configure(`{exchanges: [{name: events}], queues: [{name: NAME-work, partitions: 1}]}`)
	s.configure(fmt.Sprintf(`
clusters: {far: {brokers: [%q], tls: {ca_file: %q}, %s}}
exchanges: [{name: events}]
bindings: [{exchange: events, topic: NAME-events, key: wanted}]
links:
  - {name: push, from: {topic: NAME-pushed}, to: {cluster: far, topic: FAR-small}}
  - {name: pull, from: {cluster: far, topic: FAR-source}, to: {topic: NAME-pulled}}
  - {name: post, from: {topic: NAME-posted}, to: {cluster: far, queue: FAR-work}}
  - {name: take, from: {cluster: far, queue: FAR-work}, to: {topic: NAME-taken}}
  - {name: share, federate: events, upstream: far}`,
		s.broker.Addr(kafka.SASLOverTLS), near.File("ca.pem", s.broker.CA.PEM), password("SCRAM-SHA-512", kafka.Password)))
	upstream, in := far.Start(), near.Start()
	refusal := regexp.MustCompile(`(?i)cluster far: .*(authoriz|\bACL)`)
	await.Until(t, func() error {
		if link := awaitLinks(t, in, apitypes.LinkFailing); !refusal.MatchString(link.LastError) {
			return fmt.Errorf("without rights the error is %q", link.LastError)
		}
		return nil
	})
	tooLarge := string(ledger.Noise(3000))
	sendValues(t, near, pushed, nil, "before", tooLarge, "after")
	sendValues(t, near, posted, nil, "there and back")
	sendValues(t, far, source, nil, "pulled")

	s.broker.Grant(t, kadm.NewACLs().Topics(source, work, far.Name+".federation."), read)
	s.broker.Grant(t, kadm.NewACLs().Groups(work), read)
	s.broker.Grant(t, kadm.NewACLs().Topics(small, far.Inbox()), write, describeConfigs)
	s.broker.Grant(t, kadm.NewACLs().Topics(far.Name+".topology"), write)
	awaitDownstream(t, upstream, 1)
	publish(t, far, "wanted")

	expectValues(t, far, small, "before", "after")
	letter := ledger.Arrival{Record: expectValues(t, near, near.DLQ(), tooLarge)[0]}
	checkHeader(t, letter, "tarry-death-reason", "undeliverable")
	expectValues(t, near, pulled, "pulled")
	expectValues(t, near, taken, "there and back")
	expectValues(t, near, events, "wanted")
	awaitLinks(t, in, apitypes.LinkRunning)
	in.Stop()
	checkNoSecrets(t, in.Output())
}
