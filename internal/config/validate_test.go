package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestInvalidSettings(t *testing.T) {
	refused(t, [][2]string{
		{"name: a b", `:1: name: "a b" cannot start a topic's name`},
		{"name: __x", "marks Kafka's own topics"},
		{`data_dir: ""`, "data_dir: is empty"},
		{"memory_budget: 64", "64B is too small; the least is 1MiB"},
		{"max_delay: 0", "max_delay: 0s is too short"},
		{"delay_levels:\n- 1s\n- -1s", ":3: delay_levels: -1s is too short"},
		{"partitioner: murmur", `(did you mean "murmur2"?)`},
		{"inbox: {partitions: 0}", "inbox.partitions: 0 is not between"},
		{"log: {level: loud}", "log.level: unknown value"},
		{"http: {listen: 8642}", "write host:port"},
		{`http: {listen: ":8642"}`, "needs a token"},
		{`http: {token: "hunter2\n"}`, "holds a space or a line break"},
	})
}

func TestInvalidKafkaSettings(t *testing.T) {
	for _, c := range [][2]string{
		{"brokers: []", "kafka.brokers: is empty"},
		{`brokers: ["SSL://a:1"]`, "has a scheme"},
		{`brokers: ["me:hunter2@a:1"]`, "cannot hold credentials"},
		{`brokers: ["a:1,b:2"]`, "one host:port for each entry"},
		{`brokers: ["a:99999"]`, "is not an address"},
		{"replication_factor: 0", "not a number of replicas"},
		{"session_timeout: 10", "10ms is too short"},
		{"compression: zip", `(did you mean "gzip"?)`},
		{"tls: {cert_file: a}", "both cert_file and key_file"},
		{"sasl: {password: hunter2}", "no mechanism"},
		{"sasl: {mechanism: SCRAM-SHA256}", `(did you mean "SCRAM-SHA-256"?)`},
		{"sasl: {mechanism: PLAIN, password: hunter2}", "needs a username and a password"},
		{"sasl: {mechanism: PLAIN, token: hunter2}", "takes only a username"},
		{"sasl: {mechanism: OAUTHBEARER, token: hunter2, token_file: f}", "exactly one of"},
		{"sasl: {mechanism: OAUTHBEARER, token: hunter2, client_id: a}", "need a token_url"},
		{"sasl: {mechanism: OAUTHBEARER, token_url: hunter2}", "not an https://"},
		{"sasl: {mechanism: OAUTHBEARER, token: a, extensions: {a_b: c}}", "letters only"},
		{"sasl: {mechanism: AWS_MSK_IAM, username: a, password: hunter2}", "takes only a profile"},
		{"sasl: {profile: far}", "only for the mechanism AWS_MSK_IAM"},
	} {
		refused(t, [][2]string{{"kafka: {" + c[0] + "}", c[1]}})
	}
}

func TestInvalidSources(t *testing.T) {
	for _, c := range [][2]string{
		{"{target: a}", ":2: source 1: needs a topic or a pattern"},
		{"{topic: a, pattern: b}", "both a topic and a pattern"},
		{"{topic: a.*}", "or use pattern"},
		{"{pattern: '*.delay'}", "write a regular expression"},
		{"{topic: a}\n- {topic: a}", `:3: source "a": is already a source on line 2`},
		{"{topic: tarry.inbox}", "move these settings under inbox"},
		{"{topic: tarry.dlq}", "cannot be a source"},
		{"{topic: " + strings.Repeat("a", 236) + "}", "a name of 250 characters"},
		{"topic: a\n  target: a", `:3: source "a": target: is the source itself`},
		{"{topic: a, target: b}\n- {topic: b, target: a}", "leads back to this source (b -> a -> b)"},
		{`{pattern: '^orders\..*', target: orders.due}`, "leads back to this source"},
		{"{topic: a, target: __consumer_offsets}", "internal topics"},
		{"{topic: a, target: tarry.inbox}", "internal topics"},
		{"{topic: a, target: b/c}", "not a topic name"},
		{"{topic: a, target: $1}", "there is no pattern"},
		{"{pattern: '^(a)b$', target: $2}", "no group $2 (it has 1)"},
		{"{pattern: ^a$, target: $0}", "$0 is the source itself"},
		{"{topic: a, delay: 4000d}", "4000d is longer than max_delay (3653d)"},
		{"{topic: a, delay: -1s}", "too short"},
		{"{topic: a, allow: ['^b$']}", "can match no topic"},
		{"{topic: a, start: lastest}", `(did you mean "latest"?)`},
		{"{topic: a, delay_from: now}", "expected one of sending, timestamp, read"},
	} {
		refused(t, [][2]string{{"sources:\n- " + c[0], c[1]}})
	}
	refused(t, [][2]string{{"inbox: {target: tarry.dlq}", ":1: inbox.target:"}})
}

func TestValidSettings(t *testing.T) {
	for _, text := range []string{
		`http: {listen: "[::1]:0"}`,
		`http: {listen: "localhost:80"}`,
		`http: {listen: ":8642", token: t}`,
		`kafka: {brokers: [kafka, "[::1]:9092"]}`,
		"max_delay: 1m",
		"sources: [{topic: a, target: b}, {topic: b, target: c}]",
		"sources: [{topic: " + strings.Repeat("a", 235) + "}]",
	} {
		mustParse(t, text)
	}
}

func TestFlagsCanMendAFile(t *testing.T) {
	c, err := Parse("tarry.yaml", []byte(`
http: {listen: ":8642"}
kafka: {brokers: []}
log: {level: info}
sources: [{topic: tarry.dlq}]
`))
	if err != nil {
		t.Fatal(err)
	}
	c.HTTP.Token, c.Kafka.Brokers, c.Name = "t", []string{"a:1"}, "other"
	equal(t, c.Validate(), nil)

	// The file's line would point at a value that is fine.
	c.Log.Level = "inf"
	equal(t, fmt.Sprint(c.Validate()), `log.level: unknown value "inf" (did you mean "info"?)`)
}
