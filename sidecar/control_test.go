package sidecar

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
)

func TestControlOverHTTPGivesADefiniteAnswer(t *testing.T) {
	d := deploy(t, "inbox: {target: out, allow: ['*']}")
	in := d.start()
	for bad, words := range map[string]string{
		`{"id": "a"}`:                    "needs a new time",
		`{"id": " ", "delay": "1s"}`:     "tarry-id",
		`{"id": "a", "delay": "soon"}`:   "tarry-delay",
		`{"id": "a", "wait": "2m"}`:      "at most 1m",
		`{"id": "a", "source": "other"}`: "not a configured source",
	} {
		d.post(in, "/messages/reschedule", bad, 422, words)
	}
	d.post(in, "/messages/fire", `{"id": "`+strings.Repeat("x", 257)+`"}`, 422, "256")

	// With these keys, some of the messages lie on another partition than their id leads to.
	for key := range 6 {
		d.post(in, "/messages", fmt.Sprintf(`{"id": "order", "key": "%d", "delay": "1h"}`, key), 200)
		d.post(in, "/messages/cancel", `{"id": " order "}`, 200, `"cancelled"`)
	}
	d.post(in, "/messages/cancel", `{"id": "order"}`, 404, "no pending message")

	// With no key, the id and the dedupe id must still find their partition.
	for i := range 4 {
		d.post(in, "/messages", fmt.Sprintf(`{"id": "a", "delay": "1h", "value": "a%d"}`, i), 200)
		d.post(in, "/messages", `{"dedupe_id": "once", "value": "once"}`, 200)
	}
	d.expect("out", "once")
	d.post(in, "/messages/fire", `{"id": "a"}`, 200, `"fired"`)
	d.expect("out", "once", "a3")
	d.post(in, "/messages/fire", `{"id": "a"}`, 404)

	d.post(in, "/messages", `{"id": "b", "delay": "1h", "value": "b"}`, 200)
	d.post(in, "/messages/reschedule", `{"id": "b", "delay": "50ms"}`, 200, `"rescheduled"`)
	d.expect("out", "once", "a3", "b")

	// An open transaction hides every later answer.
	blocker, err := kgo.NewClient(kgo.SeedBrokers(d.broker.Addr()), kgo.TransactionalID("blocker"))
	must(t, err)
	defer blocker.Close()
	must(t, blocker.BeginTransaction())
	must(t, blocker.ProduceSync(d.ctx, &kgo.Record{Topic: "tarry.replies"}).FirstErr())
	d.post(in, "/messages/cancel", `{"id": "b", "wait": "500ms"}`, 504, "outcome is unknown")
}

func TestTheClientsControlRecordsAreUnderstood(t *testing.T) {
	d := deploy(t, "inbox: {target: out, allow: ['*']}")
	must(t, d.broker.EnsureTopics("answers"))
	d.start()
	inbox, reply := client.Inbox(""), client.ReplyTo("answers")
	message := &kgo.Record{Topic: inbox, Key: []byte("job"), Value: []byte("run")}
	var values []string
	for _, step := range []struct {
		record *kgo.Record
		want   string
	}{
		{client.With(message, client.ID("job"), client.DedupeID("d"), client.Delay(1), client.Cron("0 0 29 2 *"),
			client.TZ("Asia/Tokyo"), client.CatchUp(client.CatchUpAll), client.Window("00:00-24:00"), reply), "scheduled"},
		{client.Reschedule(inbox, "job", client.Cron("1 0 29 2 *"), reply), "rescheduled"},
		{client.Fire(inbox, "job", reply), "fired"},
		{client.Cancel(inbox, "job", reply), "cancelled"},
	} {
		must(t, d.client.ProduceSync(d.ctx, step.record).FirstErr())
		values = append(values, "")
		if got := client.Result(d.expect("answers", values...)[len(values)-1]); got != step.want {
			t.Fatalf("got %q, want %q", got, step.want)
		}
		if step.want != "fired" {
			continue
		}
		r := d.expect("out", "run")[0]
		if _, ok := client.Occurrence(r); !ok || client.OriginID(r) != "job" {
			t.Errorf("got %q", r.Headers)
		}
	}
}
