//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
)

// awaitProblem waits until status exits with a problem of that kind.
func (o operator) awaitProblem(in *tarry.Instance, kind string) apitypes.Problem {
	o.t.Helper()
	return o.provoke(in, kind, func() {})
}

// provoke is awaitProblem for one that passes unless its cause is repeated.
func (o operator) provoke(in *tarry.Instance, kind string, cause func()) (found apitypes.Problem) {
	o.t.Helper()
	await.Until(o.t, func() error {
		cause()
		var s apitypes.Status
		exit, _ := o.try(in, &s, "status")
		i := slices.IndexFunc(s.ProblemDetails, func(p apitypes.Problem) bool { return p.Kind == kind })
		if i < 0 || exit != exitProblems {
			time.Sleep(300 * time.Millisecond) // each look starts a process
			return fmt.Errorf("status exited with %d, and has no %s among %+v", exit, kind, s.ProblemDetails)
		}
		found = s.ProblemDetails[i]
		return nil
	})
	o.t.Log(found.Text, "|", found.Remedy)
	return found
}

// openTransaction leaves one open on a topic's partition 1.
func openTransaction(t *testing.T, d *tarry.Deployment, id, topic string) (abort func()) {
	client, err := d.Cluster.Client(kgo.TransactionalID(id), kgo.TransactionTimeout(5*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	abort = sync.OnceFunc(func() {
		defer client.Close()
		must(t, client.EndTransaction(context.WithoutCancel(t.Context()), kgo.TryAbort))
	})
	t.Cleanup(abort)
	must(t, client.BeginTransaction())
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 1}).FirstErr())
	return abort
}

func TestStatusNamesAnOpenTransactionOnASource(t *testing.T) {
	d, _ := deploy(t)
	source, out := d.CreateTopic("source", 2), d.CreateTopic("timeouts", 1)
	d.Configure("sources: [{topic: NAME-source, target: NAME-timeouts}]")
	in, op, id := d.Start(), newOperator(t), d.Topic("billing")
	abort := openTransaction(t, d, id, source)
	producer(t, d, kgo.ManualPartitioner())(&kgo.Record{Topic: source, Headers: ledger.Headers("tarry-id", "timeout", "tarry-delay", "2s")})

	p := op.awaitProblem(in, apitypes.ProblemOpenTransaction)
	if p.TransactionalID != id || !slices.Equal(p.Partitions, []string{source + "/1"}) || !strings.Contains(p.Text, id) || !strings.Contains(p.Remedy, "5m") {
		t.Errorf("got %+v", p)
	}
	op.awaitProblem(in, apitypes.ProblemNamedWaiting)
	abort()
	d.Cluster.Read(t, out, 1)
	op.awaitWell(in, 1, 0)
}

func TestStatusTellsOfAQuota(t *testing.T) {
	d, l := deploy(t)
	in, op := d.Start(), newOperator(t)
	instance := op.awaitWell(in, 1, 0).Instances[0].ID
	limit := func(remove bool) {
		altered, err := d.Cluster.Admin.AlterClientQuotas(context.WithoutCancel(t.Context()), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &instance}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 20 << 10, Remove: remove}},
		}})
		must(t, err)
		must(t, altered[0].Err)
	}
	limit(false)
	defer limit(true)
	// A broker learns of a quota a moment after the controller, so one burst may pass.
	burst := func() { l.Send(ledger.Message{Value: ledger.Noise(50 << 10)}) }
	if p := op.provoke(in, apitypes.ProblemThrottled, burst); p.Instance != instance || !strings.Contains(p.Remedy, instance) {
		t.Errorf("got %+v", p)
	}
	limit(true)
	l.Verify()
	op.awaitWell(in, 1, 0)
}
