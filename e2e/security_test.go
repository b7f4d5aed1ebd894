//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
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
	"github.com/tarry/tarry/e2e/internal/proc"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
)

const wrongPassword = "not-the-secret"

// login is one way for Tarry to connect to the secured broker.
type login struct {
	name     string
	listener string
	// config is the kafka section. CA, OTHER_CA, CERT and KEY stand for the paths of files.
	config string
	// withheld is the kind of resource on which Tarry gets no rights, if any.
	withheld string
	// complaint, if set, matches the line with which Tarry must exit.
	complaint string
}

func password(mechanism, password string) string {
	return fmt.Sprintf("sasl: {mechanism: %s, username: %s, password: %s}", mechanism, kafka.User, password)
}

func token(validFor time.Duration) string {
	return fmt.Sprintf("sasl: {mechanism: OAUTHBEARER, token: %q}", kafka.Token(time.Now().Add(validFor)))
}

func TestSecuredBroker(t *testing.T) {
	t.Parallel()
	broker := kafka.StartSecured(t, nil)
	describeAllGroups(t, broker)
	const tls = "tls: {ca_file: CA}"
	plain := password("PLAIN", kafka.Password)

	t.Run("least ACLs", func(t *testing.T) {
		t.Parallel()
		checkLeastACLs(t, login{listener: kafka.SASLOverTLS, config: tls + ", " + password("SCRAM-SHA-512", kafka.Password)}.configure(t, broker), broker)
	})
	t.Run("doctor", func(t *testing.T) { checkDoctorsACLs(t, broker) })
	t.Run("share group", func(t *testing.T) { checkShareGroupACLs(t, broker) })
	t.Run("demo", func(t *testing.T) { checkDemoLogsIn(t, broker) })
	for _, c := range []login{
		{name: "TLS", listener: kafka.TLS, config: tls},
		{name: "mutual TLS", listener: kafka.MutualTLS,
			config: "tls: {ca_file: CA, cert_file: CERT, key_file: KEY, server_name: " + kafka.BrokerName + "}"},
		{name: "PLAIN", listener: kafka.SASLOverTLS, config: tls + ", " + plain},
		{name: "SCRAM-SHA-256", listener: kafka.SASL, config: password("SCRAM-SHA-256", kafka.Password)},
		{name: "SCRAM-SHA-512", listener: kafka.SASLOverTLS, config: tls + ", " + password("SCRAM-SHA-512", kafka.Password)},
		{name: "OAUTHBEARER", listener: kafka.SASLOverTLS, config: tls + ", " + token(time.Hour)},

		{name: "wrong PLAIN password", listener: kafka.SASL, config: password("PLAIN", wrongPassword), complaint: "password"},
		{name: "wrong SCRAM password", listener: kafka.SASL, config: password("SCRAM-SHA-512", wrongPassword), complaint: "password"},
		{name: "expired token", listener: kafka.SASL, config: token(-time.Hour), complaint: "token|sasl"},
		{name: "no SASL", listener: kafka.SASL, complaint: "sasl"},
		{name: "no TLS", listener: kafka.TLS, complaint: "tls"},
		{name: "unknown authority", listener: kafka.TLS, config: "tls: {ca_file: OTHER_CA}", complaint: "certificate"},
		{name: "wrong server name", listener: kafka.TLS, config: "tls: {ca_file: CA, server_name: other.test}", complaint: "certificate"},
		{name: "no client certificate", listener: kafka.MutualTLS, config: tls, complaint: "cert"},
		{name: "no topic ACL", listener: kafka.SASL, config: plain, withheld: "topic", complaint: "topic.*(acl|authoriz)"},
		{name: "no group ACL", listener: kafka.SASL, config: plain, withheld: "group", complaint: "group.*(acl|authoriz)"},
		{name: "no transactional id ACL", listener: kafka.SASL, config: plain, withheld: "transactional id",
			complaint: "transactional.*(acl|authoriz)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			d := c.deploy(t, broker)
			if c.complaint != "" {
				checkRefusal(t, d.Launch(), c.complaint)
				return
			}
			l := ledger.New(t, d)
			in := d.Start()
			l.Send(spread(6, ledger.Message{Delay: time.Second})...)
			l.Verify()
			in.Stop()
			checkNoSecrets(t, in.Output())
		})
	}
}

func (c login) configure(t *testing.T, broker *kafka.Secured) *tarry.Deployment {
	d := tarry.New(t, build, broker.Cluster)
	d.Brokers = []string{broker.Addr(c.listener)}
	cert, key := broker.CA.Issue(t, kafka.User)
	paths := strings.NewReplacer(
		": CA", ": "+d.File("ca.pem", broker.CA.PEM),
		": OTHER_CA", ": "+d.File("other-ca.pem", kafka.NewCA(t).PEM),
		": CERT", ": "+d.File("cert.pem", cert),
		": KEY", ": "+d.File("key.pem", key),
	)
	d.Configure("kafka: {" + paths.Replace(c.config) + "}")
	d.Configure(`inbox: {allow: ["NAME-*"]}`)
	return d
}

// deploy grants nothing beyond the deployment's own names, and nothing on the cluster.
func (c login) deploy(t *testing.T, broker *kafka.Secured) *tarry.Deployment {
	d := c.configure(t, broker)
	for kind, acls := range map[string]*kadm.ACLBuilder{
		"topic":            kadm.NewACLs().Topics(d.Name),
		"group":            kadm.NewACLs().Groups(d.Name),
		"transactional id": kadm.NewACLs().TransactionalIDs(d.Name + "."),
	} {
		if kind != c.withheld {
			broker.Grant(t, acls, kadm.OpAll)
		}
	}
	return d
}

// describeAllGroups grants the one right that cannot be kept to a deployment's names.
func describeAllGroups(t *testing.T, broker *kafka.Secured) {
	acls := kadm.NewACLs().Groups("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe).Allow("User:" + kafka.User).AllowHosts("*")
	created, err := broker.Admin.CreateACLs(t.Context(), acls)
	must(t, err)
	must(t, created[0].Err) // the broker applies it before those that Grant waits for
}

// checkLeastACLs grants just what docs/operations.md lists, and uses each feature that needs a right.
func checkLeastACLs(t *testing.T, d *tarry.Deployment, broker *kafka.Secured) {
	source, target, replies, queue := d.CreateTopic("source", 2), d.CreateTopic("target", 1), d.CreateTopic("replies", 1), d.Topic("jobs")
	const read, write, describeConfigs = kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs
	broker.Grant(t, kadm.NewACLs().Topics(d.Name+"."), read, write, describeConfigs, kadm.OpDelete, kadm.OpCreate, kadm.OpAlterConfigs, kadm.OpAlter)
	readOnly := d.CreateTopic("orders", 2)
	broker.Grant(t, kadm.NewACLs().Topics(source), read, write) // to publish there over HTTP
	broker.Grant(t, kadm.NewACLs().Topics(readOnly), read)
	broker.Grant(t, kadm.NewACLs().Topics(target, replies), write, describeConfigs)
	broker.Grant(t, kadm.NewACLs().Topics(queue), read, write, describeConfigs, kadm.OpDelete, kadm.OpCreate, kadm.OpAlterConfigs)
	broker.Grant(t, kadm.NewACLs().Groups(d.Name), read) // the queue's starts with it too
	broker.Grant(t, kadm.NewACLs().TransactionalIDs(d.Name+"."), write)
	broker.CreateTopic(t, queue, 1) // for Tarry to mend
	d.Configure(`{sources: [{topic: NAME-source, allow: ["NAME-*"]}, {topic: NAME-orders, allow: ["NAME-*"]}], trim_after: 0s}`)
	in := d.Start()
	post := func(path, body string, args ...any) string { return in.Post("/v1"+path, fmt.Sprintf(body, args...)) }

	post("/messages", `{"source": %q, "target": %q, "delay": "1s", "headers": [{"name": "tarry-reply-to", "value": %q}]}`, source, target, replies)
	producer(t, d, kgo.ManualPartitioner())(&kgo.Record{
		Topic: readOnly, Headers: ledger.Headers("tarry-id", "doomed", "tarry-delay", "1h", "tarry-target", target),
	})
	post("/queues", `{"name": %q, "partitions": 1, "max_length": 10, "rate": "100/s", "retry": {"attempts": 2, "initial": "10ms"}}`, queue)
	post("/messages", `{"target": %q, "value": "job"}`, queue)
	nack := func(attempt int) {
		t.Helper()
		var got apitypes.Received
		await.Until(t, func() error {
			must(t, json.Unmarshal([]byte(post("/queues/"+queue+"/receive", `{"wait": "%s"}`, "2s")), &got))
			if len(got.Messages) == 0 {
				return errors.New("nothing was received")
			}
			return nil
		})
		if got.Messages[0].Attempt != attempt {
			t.Fatalf("got attempt %d, want %d", got.Messages[0].Attempt, attempt)
		}
		post("/queues/"+queue+"/nack", `{"receipts": [%q]}`, got.Messages[0].Receipt)
	}
	change := func(verb string) {
		t.Helper()
		if answer := post("/dead-letters/"+verb, `{"queue": %q, "yes": true}`, queue); !strings.Contains(answer, `"finished":true`) {
			t.Fatalf("%s: %s", verb, answer)
		}
	}
	nack(1)
	nack(2)
	broker.Read(t, queue+".dlq", 1)
	change("replay")
	nack(1)
	change("purge")
	post("/messages/cancel", `{"source": %q, "id": "doomed"}`, readOnly)
	broker.Read(t, target, 1)
	broker.Read(t, replies, 1)
	broker.GrowTopic(t, source, 3)
	in.Await(tarry.ActiveShards, tarry.InboxPartitions+3+2)
	if entry := broker.Read(t, d.Name+".topology", 1)[0]; entry.Attrs.TimestampType() != 1 || strings.Contains(in.Output(), "clock differs") {
		t.Error("the instance cannot compare its clock with the broker's, or finds that they differ")
	}
	awaitTrimmed(t, broker.Cluster, queue, 1)
	awaitTrimmed(t, broker.Cluster, d.Inbox(), 1)
	abort := openTransaction(t, d, d.Topic("hidden"), readOnly)
	if p := newOperator(t).awaitProblem(in, apitypes.ProblemOpenTransaction); !strings.Contains(p.Remedy, "ACLs hide its transactional id") {
		t.Errorf("without Describe on the id, the status has %+v", p)
	}
	abort()
	in.Stop()
	if line := regexp.MustCompile(`(?i).*(authoriz|\bACL).*`).FindString(in.Output()); line != "" {
		t.Errorf("a right is missing: %s", line)
	}
	checkNoSecrets(t, in.Output())
}

func TestWrongAddress(t *testing.T) {
	t.Parallel()
	addr, err := proc.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	d := tarry.New(t, build, shared)
	d.Brokers = []string{addr}
	checkRefusal(t, d.Launch(), regexp.QuoteMeta(addr))
}

// routineLine includes the warnings about a broker that is busy, or has yet to start its group coordinator.
var routineLine = regexp.MustCompile(`\b(INFO|DEBUG)\b|\bWARN\b.*(deadline exceeded|COORDINATOR_NOT_AVAILABLE)`)

// checkRefusal requires exit status 1 and, beside routine logging, one line that matches complaint.
func checkRefusal(t *testing.T, in *tarry.Instance, complaint string) {
	t.Helper()
	if status := in.AwaitExit(); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	output := in.Output()
	checkNoSecrets(t, output)
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(output)), routineLine.MatchString)
	if len(lines) != 1 || !regexp.MustCompile("(?i)"+complaint).MatchString(lines[0]) {
		t.Fatalf("want one line of complaint, matching %q", complaint)
	}
	t.Log(strings.TrimSpace(lines[0]))
}

func checkNoSecrets(t *testing.T, output string) {
	t.Helper()
	tokenStart, _, _ := strings.Cut(kafka.Token(time.Now()), ".")
	for _, secret := range []string{kafka.Password, wrongPassword, tokenStart, "PRIVATE KEY"} {
		if strings.Contains(output, secret) {
			t.Errorf("the output reveals %q", secret)
		}
	}
}
