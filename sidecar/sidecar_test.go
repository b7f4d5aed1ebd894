package sidecar

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/dlq"
)

const toOut = "inbox: {target: out, allow: ['*']}\nkafka: {compression: none}\n"

func (d *deployment) awaitPending(in *instance, count float64) {
	d.Helper()
	d.await("pending messages", func() bool { return testutil.ToFloat64(in.metrics.Pending) == count })
}

func TestAFailedCommitLosesAndRepeatsNothing(t *testing.T) {
	d := deploy(t, toOut)
	in := d.start()
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.InvalidTxnState, Count: 3})
	d.send("tarry.inbox", "a")
	d.send("tarry.inbox", "b", "tarry-delay", "300ms")
	d.expect("out", "a", "b")
	if testutil.ToFloat64(in.metrics.Failed) == 0 {
		t.Error("no transaction failed")
	}
}

func TestARecordThatOnlyTheBrokerRefusesBecomesADeadLetter(t *testing.T) {
	d := deploy(t, toOut)
	out := d.broker.TopicInfo("out").TopicID
	poisoned := func(req kmsg.Request) bool {
		return slices.ContainsFunc(req.(*kmsg.ProduceRequest).Topics, func(t kmsg.ProduceRequestTopic) bool {
			return t.TopicID == out && bytes.Contains(t.Partitions[0].Records, []byte("poison"))
		})
	}
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "out", Err: kerr.InvalidRecord, Count: -1, When: poisoned})
	must(t, d.broker.EnsureTopics("tarry.inbox"))
	for _, value := range []string{"a", "poison", "b"} {
		d.send("tarry.inbox", value)
	}
	d.start()
	letter := d.expect("tarry.dlq", "poison")[0]
	if death, _ := dlq.Read(letter.Headers); death.Reason != dlq.Undeliverable || !strings.Contains(death.Error, "INVALID_RECORD") {
		t.Errorf("death: %+v", death)
	}
	d.expect("out", "a", "b")
}

func TestATargetThatRefusesEverythingHoldsUpNoOther(t *testing.T) {
	d := deploy(t, toOut)
	must(t, d.broker.EnsureTopics("tarry.inbox", "strict"))
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "strict", Err: kerr.InvalidRecord, Count: -1})
	for range 1100 {
		d.send("tarry.inbox", "refused", "tarry-target", "strict")
	}
	d.send("tarry.inbox", "a")
	d.start()
	d.expect("out", "a")
}

func TestATargetThatIsRecreatedIsUsedAgain(t *testing.T) {
	d := deploy(t, toOut)
	d.start()
	d.send("tarry.inbox", "a")
	d.expect("out", "a")
	must(t, d.broker.DeleteTopic("out"))
	must(t, d.broker.CreateTopic("out", 3, nil))
	d.send("tarry.inbox", "b")
	d.expect("out", "b")
}

func TestADeletedJournalIsRefusedUntilAbandoned(t *testing.T) {
	d := deploy(t, toOut)
	must(t, d.start().stop())
	must(t, d.broker.DeleteTopic("tarry.journal.tarry.inbox"))
	_, err := d.launch(d.config())
	if err == nil {
		t.Fatal("it started afresh")
	}
	advice := regexp.MustCompile(`abandon_journals: \[.*\]`).FindString(err.Error())
	if advice == "" {
		t.Fatal(err)
	}
	d.yaml += advice
	d.start()
	d.send("tarry.inbox", "a")
	d.expect("out", "a")
}

func TestStartingIsRefusedWithTheCause(t *testing.T) {
	for want, prepare := range map[string]func(*deployment, *Config){
		"another Tarry is using the data directory": func(d *deployment, cfg *Config) { cfg.DataDir = d.start().cfg.DataDir },
		"create_topics is off":                      func(_ *deployment, cfg *Config) { cfg.CreateTopics = false },
		"set it to compact": func(d *deployment, _ *Config) {
			must(d, d.broker.CreateTopic("tarry.journal.tarry.inbox", 2, map[string]string{"cleanup.policy": "compact,delete"}))
		},
		"written by a newer Tarry": func(d *deployment, cfg *Config) {
			must(d, os.WriteFile(filepath.Join(cfg.DataDir, "tarry.json"), []byte(`{"format": 99}`), 0o600))
		},
	} {
		t.Run(want, func(t *testing.T) {
			d := deploy(t, toOut)
			cfg := d.config()
			prepare(d, cfg)
			if _, err := d.launch(cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestADamagedDataDirectoryIsRestored(t *testing.T) {
	d := deploy(t, toOut)
	in := d.start()
	d.send("tarry.inbox", "a", "tarry-delay", "1h")
	d.awaitPending(in, 1)
	must(t, in.stop())
	must(t, os.WriteFile(filepath.Join(in.cfg.DataDir, "wheel.badger", "MANIFEST"), []byte("noise"), 0o600))
	in, err := d.launch(in.cfg)
	must(t, err)
	d.awaitPending(in, 1)
}

func TestDamageThatASearchFindsIsRestored(t *testing.T) {
	d := deploy(t, toOut)
	in := d.start()
	d.send("tarry.inbox", rand.Text()+rand.Text()+rand.Text()+rand.Text()+rand.Text()+rand.Text(), "tarry-delay", "100d")
	d.awaitPending(in, 1)
	must(t, in.stop())
	path := filepath.Join(in.cfg.DataDir, "wheel.badger", "000001.vlog")
	values, err := os.ReadFile(path)
	must(t, err)
	values[len(values)-20] ^= 1
	must(t, os.WriteFile(path, values, 0o600))
	in, err = d.launch(in.cfg)
	must(t, err)
	d.awaitPending(in, 1)

	if _, answer := d.call(in, "GET /v1/pending", ""); !strings.Contains(answer, `"missing"`) {
		t.Fatalf("the first search did not meet the damage: %s", answer)
	}
	d.await("a search to find the message", func() bool {
		_, answer := d.call(in, "GET /v1/pending", "")
		return strings.Contains(answer, `"target":"out"`)
	})
}
