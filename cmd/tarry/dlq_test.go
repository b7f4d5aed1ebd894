package main

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/probe"
)

func TestDeadLettersAgainstADeployment(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	banner, _ := startDev(t, "--dir", t.TempDir(), "--config", writeConfig(t, "queues: [{name: billing, partitions: 1}]"))
	ask := func(line string, more ...string) outcome {
		return tarry(t, slices.Concat([]string{"dlq"}, strings.Fields(line), more, []string{"--url", banner.URL})...)
	}
	kafka := []kgo.Opt{kgo.SeedBrokers(banner.Broker)}
	client, err := kgo.NewClient(kafka...)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	send := func(value []byte, pairs ...string) {
		record := &kgo.Record{Topic: "tarry.inbox", Key: []byte("k\xff"), Value: value}
		for pair := range slices.Chunk(pairs, 2) {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
		}
		if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	receive := func(topic string, n int) (records []*kgo.Record) {
		reader, err := probe.NewReader(kafka, topic)
		for err == nil && len(records) < n {
			err = reader.Poll(ctx, func(r *kgo.Record, _ time.Time) { records = append(records, r) })
		}
		if err != nil {
			t.Fatal(err)
		}
		reader.Close()
		return records
	}

	values := [][]byte{nil, {}, []byte("\xff\x1b[2J")}
	for _, value := range values {
		send(value, header.Op, header.OpReject, header.Queue, "billing", header.Error, "card\x1b declined", header.OriginID, "order-6")
	}
	send([]byte("typo"), header.Delay, "soon", header.Target, "billing", header.ID, "order-7")
	receive("billing.dlq", 3)
	receive("tarry.dlq", 1)

	ask("list --counts --id order-7").requireOutput(t, "invalid  1")
	ask("list --id order-8").requireOutput(t, "No dead letters ")
	ask("list --id", " order-6 ").requireOutput(t, "billing.dlq  0/", "order-6")
	ask("list --queue billing --counts --id order-6").requireOutput(t, "rejected  3")
	ask("list --queue billing --counts --since 1h").requireOutput(t, "rejected  3")
	ask("list --queue billing --limit 2 --reason rejected,gap --key", "k\xff").requireOutput(t, `"k\xff"`, `card\x1b declined`, "--after 0/")
	var page apitypes.Page[apitypes.DeadLetterSummary]
	ask("list --queue billing --json").decode(t, &page)
	for i, want := range []string{"null", `""`, `"\xff\x1b[2J"`} {
		at := letterPosition(page.Items[i])
		ask("show --queue billing", at).requireOutput(t, "value     "+want+"\n")
		var message apitypes.Message
		ask("show --queue billing --json", at).decode(t, &message)
		got, err := message.Record()
		if err != nil || !bytes.Equal(got.Value, values[i]) || (got.Value == nil) != (values[i] == nil) || string(got.Key) != "k\xff" || len(got.Headers) == 0 {
			t.Errorf("read as a message, %s is %+v (%v)", at, got, err)
		}
	}

	var found apitypes.DeadLetterGroups
	ask("list --queue billing --groups --json").decode(t, &found)
	if found.Total != 3 || len(found.Groups) != 1 {
		t.Fatalf("the groups are %+v", found)
	}
	group := found.Groups[0].ID
	ask("list --queue billing --groups").requireOutput(t, group+"  3", `card\x1b declined`)
	ask("list --group", group).requireOutput(t, "No dead letters ")
	ask("purge --dry-run --group", group).requireOutput(t, "0 would be purged")
	ask("replay --queue billing --dry-run --group", " "+strings.ToUpper(group)).requireOutput(t, "3 would be replayed")
	ask("purge --yes --group", "").requireError(t, exitUsage, "--group is empty")
	ask("purge --yes --group", " ").requireError(t, exitFailure, "not a group's id")

	ask("replay --queue billing").requireError(t, exitUsage, "--yes")
	ask("purge --yes --key", "").requireError(t, exitUsage, "--key is empty")
	ask("list --reason rejcted").requireError(t, exitFailure, "not a reason")
	ask("list --queue nope").requireError(t, exitNotFound, "no queue")
	ask("show 0/99").requireError(t, exitNotFound, "not found")
	for _, topic := range []string{"__consumer_offsets", "tarry.inbox", "tarry.replayed", "tarry.journal.tarry.inbox"} {
		ask("list --topic", topic).requireError(t, exitFailure, "own topics")
		ask("purge --yes --topic", topic).requireError(t, exitFailure, "own topics")
	}

	ask("replay --queue billing --dry-run").requireOutput(t, "3 would be replayed")
	ask("replay --queue billing --yes --rate 1000/s").requireOutput(t, "3 replayed")
	ask("replay --queue billing --yes").requireOutput(t, "0 replayed")
	for i, record := range receive("billing", 3) {
		attempt, _ := header.Last(record.Headers, header.Attempt)
		deaths, _ := header.Last(record.Headers, header.DeathCount)
		if !bytes.Equal(record.Value, values[i]) || string(attempt) != "1" || string(deaths) != "1" {
			t.Errorf("replay %d arrived as %+v", i, record)
		}
	}
	ask("list --topic billing --all").requireOutput(t, "No dead letters ")
	ask("show --topic billing 0/0").requireError(t, exitNotFound, "not found")
	ask("list --queue billing").requireOutput(t, "No dead letters ")
	ask("list --queue billing --all").requireOutput(t, "replayed")

	if o := ask("replay --yes"); o.status != exitFailure || !strings.Contains(o.stdout, "time cannot be read") {
		t.Errorf("a letter with no readable time gives %+v", o)
	}
	ask("purge --yes").requireOutput(t, "1 purged", "deleted from Kafka")
	ask("list --all").requireOutput(t, "No dead letters ")
}

func TestAMissingOriginalIsNotShownAsATombstone(t *testing.T) {
	l := apitypes.DeadLetterSummary{Topic: "dlq.billing", Format: dlq.Share, Missing: dlq.RecordPart, WhyMissing: "Kafka has deleted it"}
	listed := describeLetters(apitypes.DeadLetterFilter{}, apitypes.DeadLetterPage{Items: []apitypes.DeadLetterSummary{l}})
	shown := describeLetter(apitypes.DeadLetterRecord{DeadLetterSummary: l})
	if text := listed + shown; strings.Contains(text, "null") || strings.Count(text, "(missing)") != 3 ||
		!strings.Contains(shown, l.WhyMissing) || !strings.Contains(listed, l.Topic) {
		t.Errorf("printed\n%s", text)
	}
}
