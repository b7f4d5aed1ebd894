package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/wheel"
)

func (d *deployment) api(in *instance) *apiclient.Client {
	client, err := apiclient.New(in.URL(), in.cfg.HTTP.Token)
	must(d, err)
	return client
}

func (d *deployment) declare(in *instance, yaml string) (apitypes.Declaration, error) {
	definitions, err := config.ReadDefinitions("test.yaml", strings.NewReader(yaml))
	must(d, err)
	return d.api(in).Declare(d.ctx, definitions, false)
}

func (d *deployment) mustDeclare(in *instance, yaml string) apitypes.Declaration {
	d.Helper()
	result, err := d.declare(in, yaml)
	must(d, err)
	return result
}

func (d *deployment) listing(in *instance) apitypes.Listing {
	d.Helper()
	listing, err := d.api(in).List(d.ctx)
	must(d, err)
	return listing
}

func requireRefusal(t testing.TB, err error, status int, words string) {
	t.Helper()
	if e, ok := errors.AsType[*apitypes.Error](err); !ok || e.Status != status || !strings.Contains(e.Detail, words) {
		t.Errorf("got %v, want status %d and %q", err, status, words)
	}
}

const billing = `
exchanges: [{name: events, type: topic}]
queues: [{name: billing, partitions: 1}]
bindings: [{exchange: events, queue: billing, key: "order.#"}]`

func TestDeclarationsReachOtherInstancesAndSurviveThem(t *testing.T) {
	d := deploy(t, "")
	first, second := d.start(), d.start()
	d.mustDeclare(first, billing)
	if d.broker.TopicInfo("billing") == nil || d.broker.TopicInfo("billing.dlq") == nil {
		t.Fatal("the queue's topics were not created")
	}
	must(t, first.stop())
	d.send("tarry.inbox", "one", "tarry-exchange", "events", "tarry-routing-key", "order.paid")
	d.expect("billing", "one")
	must(t, second.stop())

	d.send("tarry.inbox", "two", "tarry-exchange", "events", "tarry-routing-key", "order.paid")
	third := d.start()
	d.expect("billing", "one", "two")
	if got := d.mustDeclare(third, billing); got.Created != (apitypes.Counts{}) || got.Unchanged.Bindings != 1 {
		t.Errorf("redeclaring: %+v", got)
	}
}

func TestOfTwoRacingDeclarationsOneUpdatesTheOther(t *testing.T) {
	d := deploy(t, "")
	instances, types := []*instance{d.start(), d.start()}, []string{router.Topic, router.Fanout}
	for round := range 5 {
		results, errs := make([]apitypes.Declaration, 2), make([]error, 2)
		var racers sync.WaitGroup
		for i, in := range instances {
			racers.Go(func() {
				results[i], errs[i] = d.declare(in, fmt.Sprintf("exchanges: [{name: e%d, type: %s}]", round, types[i]))
			})
		}
		racers.Wait()
		must(t, errors.Join(errs...))
		last := slices.IndexFunc(results, func(r apitypes.Declaration) bool { return r.Updated.Exchanges == 1 })
		if last < 0 || results[1-last].Created.Exchanges != 1 {
			t.Fatalf("got %+v", results)
		}
		for _, in := range instances {
			if got := d.listing(in).Exchanges[round].Type; got != types[last] {
				t.Errorf("the type is %s, but %s came last", got, types[last])
			}
		}
	}
}

func TestRulesOfDeclaringAndDeleting(t *testing.T) {
	d := deploy(t, "exchanges: [{name: fixed}]")
	in := d.start()
	remove := func(kind apitypes.Kind, name string) error {
		_, err := d.api(in).Delete(d.ctx, kind, name)
		return err
	}
	d.mustDeclare(in, "exchanges: [{name: fixed, type: direct}]")
	_, err := d.declare(in, "exchanges: [{name: fixed, type: topic}]")
	requireRefusal(t, err, http.StatusConflict, "read-only")
	requireRefusal(t, remove(apitypes.Exchange, "fixed"), http.StatusConflict, "read-only")
	_, err = d.declare(in, "{exchanges: [{name: sound}], bindings: [{exchange: sound, queue: absent}]}")
	requireRefusal(t, err, http.StatusUnprocessableEntity, `no queue "absent"`)
	requireRefusal(t, remove(apitypes.Exchange, "sound"), http.StatusNotFound, "sound")

	d.mustDeclare(in, `
exchanges: [{name: a/b, alternate: spare}, {name: spare}]
queues: [{name: q, ttl: 1m, dead_letter: {exchange: a/b}}]
bindings: [{exchange: fixed, queue: q}, {exchange: fixed, to_exchange: spare}, {exchange: a/b, topic: plain}]`)
	requireRefusal(t, remove(apitypes.Exchange, "spare"), http.StatusConflict, "alternate")
	requireRefusal(t, remove(apitypes.Exchange, "a/b"), http.StatusConflict, "dead_letter")
	must(t, errors.Join(remove(apitypes.Queue, "q"), remove(apitypes.Exchange, "a/b"), remove(apitypes.Exchange, "spare")))
	if l := d.listing(in); len(l.Exchanges) != 1 || l.Exchanges[0].Origin != apitypes.FromFile || len(l.Queues)+len(l.Bindings) > 0 {
		t.Errorf("left over: %+v", l)
	}
	if d.broker.TopicInfo("q") == nil || d.broker.TopicInfo("plain") != nil {
		t.Error("want the queue's topic kept, and the bound topic never created")
	}
}

func TestThousandsOfBindingsAreDeclaredAndPaged(t *testing.T) {
	d := deploy(t, "exchanges: [{name: events}]")
	in := d.start()
	var many router.Definitions
	for i := range 5000 {
		many.Bindings = append(many.Bindings, router.Binding{Exchange: "events", Topic: "out", Key: fmt.Sprint(i)})
	}
	_, err := d.api(in).Declare(d.ctx, many, false)
	must(t, err)
	if got := len(d.listing(in).Bindings); got != len(many.Bindings) {
		t.Errorf("%d bindings are listed", got)
	}
}

func TestPendingMessageOfADeletedExchangeIsADeadLetter(t *testing.T) {
	d := deploy(t, "")
	in := d.start()
	d.mustDeclare(in, billing)
	d.send("tarry.inbox", "orphan", "tarry-exchange", "events", "tarry-routing-key", "order.paid", "tarry-delay", "1h")
	d.send("tarry.inbox", "marker", "tarry-target", "out")
	d.expect("out", "marker") // so the first has been parked
	_, err := d.api(in).Delete(d.ctx, apitypes.Exchange, "events")
	must(t, err)
	must(t, in.stop())

	later, err := New(d.config(), in.log.Logger)
	must(t, err)
	later.now = func() time.Time { return time.Now().Add(2 * time.Hour) }
	ctx, cancel := context.WithCancel(d.ctx)
	done := make(chan error, 1)
	go func() { done <- later.Run(ctx) }()
	defer func() { cancel(); must(t, <-done) }()
	if !slices.ContainsFunc(d.expect("tarry.dlq", "orphan")[0].Headers, func(h kgo.RecordHeader) bool {
		return h.Key == "tarry-death-reason" && string(h.Value) == "unroutable"
	}) {
		t.Error("the reason is not unroutable")
	}
}

func TestReloadReplacesTheFilesTopology(t *testing.T) {
	d := deploy(t, "exchanges: [{name: old}]")
	in := d.start()
	d.mustDeclare(in, "{exchanges: [{name: events, type: fanout}], bindings: [{exchange: old, topic: out}]}")
	d.yaml = billing
	must(t, in.Reload(d.config()))
	bad := d.config()
	bad.Exchanges = nil
	if in.Reload(bad) == nil {
		t.Error("a binding from no exchange was accepted")
	}
	d.send("tarry.inbox", "one", "tarry-exchange", "events", "tarry-routing-key", "order.paid")
	d.expect("billing", "one")
	l := d.listing(in)
	if len(l.Exchanges) != 1 || l.Exchanges[0].Type != router.Topic ||
		!slices.ContainsFunc(l.Bindings, func(b apitypes.ListedBinding) bool { return b.Problem != "" }) {
		t.Errorf("want the file to win, and the stranded binding marked: %+v", l)
	}

	_, err := kadm.NewClient(d.client).DeleteTopic(d.ctx, "billing.dlq")
	must(t, err)
	d.await("the topic to come back", func() bool { return d.broker.TopicInfo("billing.dlq") != nil })
}

func TestAGateIsDeclaredAsTheFileWouldHaveIt(t *testing.T) {
	d := deploy(t, "inbox: {allow: [jobs]}")
	in := d.start()
	d.mustDeclare(in, "queues: [{name: jobs, order: KEY, per_key: {header: Tenant}}]")
	if again := d.mustDeclare(in, "queues: [{name: jobs, order: key, on_dead: free, per_key: {header: tenant}}]"); again.Unchanged.Queues != 1 {
		t.Errorf("another spelling gave %+v", again)
	}
	_, err := d.declare(in, "queues: [{name: jobs, order: kye}]")
	requireRefusal(t, err, 422, `did you mean "key"?`)
	_, err = d.declare(in, "queues: [{name: mail, in_flight: 1}]")
	requireRefusal(t, err, 422, "inbox.allow leaves this queue out")
}

func TestDeclarationOfANewerFormatIsRefused(t *testing.T) {
	d := deploy(t, "")
	must(t, d.start().stop())
	record := &kgo.Record{Topic: "tarry.topology", Key: []byte("declared/queue/q"), Value: []byte(`{"format":4,"queue":[]}`)}
	must(t, d.client.ProduceSync(d.ctx, record).FirstErr())
	if _, err := d.launch(d.config()); !errors.Is(err, wheel.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestWhoMayCallTheAPI(t *testing.T) {
	d := deploy(t, "http: {pprof: true}")
	open := d.start()
	d.yaml = "http: {pprof: true, token: sesame}"
	locked := d.start()
	for _, c := range []struct {
		in              *instance
		request, header string
		want            int
	}{
		{locked, "GET /v1/queues", "", 401},
		{locked, "GET /v1/queues", "Authorization: Bearer barley", 401},
		{locked, "GET /v1/queues", "Authorization: Bearer sesame", 200},
		{locked, "GET /debug/pprof/", "", 401},
		{locked, "GET /healthz", "", 200},
		{locked, "GET /readyz", "", 200},
		{locked, "GET /metrics", "", 200},
		{locked, "GET /openapi.json", "", 200},
		{open, "GET /v1/queues", "", 200},
		{open, "GET /v1/queues", "Host: tarry.example", 403},
		{open, "DELETE /v1/queues/q", "Sec-Fetch-Site: cross-site", 403},
		{open, "GET /v1/queues?limt=1", "", 422},
		{open, "GET /v1/nothing", "", 404},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		req, err := http.NewRequestWithContext(d.ctx, method, c.in.URL()+path, nil)
		must(t, err)
		if name, value, ok := strings.Cut(c.header, ": "); name == "Host" {
			req.Host = value
		} else if ok {
			req.Header.Set(name, value)
		}
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		must(t, resp.Body.Close())
		if kind := resp.Header.Get("Content-Type"); resp.StatusCode != c.want || c.want >= 400 && kind != "application/problem+json" {
			t.Errorf("%s with %q: got %d in %s, want %d", c.request, c.header, resp.StatusCode, kind, c.want)
		}
	}
}
