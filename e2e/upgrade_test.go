//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/proc"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
)

// releasedCommit is the version whose deployments this one must take over.
const releasedCommit = "fabcda081999eb5751d309f1d70c7fc1134d5dfd"

var releasedBinary = sync.OnceValues(func() (string, error) { return proc.BinaryOf(context.Background(), releasedCommit) })

func TestUpgrade(t *testing.T) {
	t.Parallel()
	t.Run("on the same disk", func(t *testing.T) {
		u := deployReleased(t)
		in := u.Start()
		u.fill(in)
		in.Stop()
		u.install(build.Binary)
		u.sendMore()
		in.Restart()
		u.check(in)
	})
	t.Run("on an empty disk after a kill", func(t *testing.T) {
		u := deployReleased(t)
		in := u.Start()
		u.fill(in)
		in.Kill()
		u.install(build.Binary)
		u.sendMore()
		u.check(u.Start())
	})
	t.Run("one instance at a time", func(t *testing.T) {
		u := deployReleased(t)
		a, b := u.Start(), u.Start()
		u.awaitSharing(a, b)
		u.fill(a)
		u.ledger.Send(stream(300, time.Now(), lead)...)
		u.install(build.Binary)
		for _, in := range []*tarry.Instance{a, b} {
			in.Stop()
			u.sendMore()
			in.Restart()
			u.awaitSharing(a, b)
			u.awaitRead()
		}
		u.check(b)
	})
	// The journal's format has not changed, so the released version can hold shards that this one has written to.
	t.Run("past an old instance that is handed upgraded shards", func(t *testing.T) {
		u := deployReleased(t)
		a, old := u.Start(), u.Start()
		u.awaitSharing(a, old)
		u.fill(a)
		a.Stop()
		u.install(build.Binary)
		a.Restart()
		u.awaitSharing(a, old)
		u.sendMore()
		u.awaitRead()
		a.Stop()
		u.sendMore()
		u.awaitRead()
		old.Stop()
		old.Restart()
		u.check(old)
	})
}

// An upgrade is a deployment whose binary is replaced, and whose configuration never changes.
type upgrade struct {
	*jobs
	ledger *ledger.Ledger
	// op's binary is a symbolic link, which instances follow when they start.
	op operator

	orders, fired string
	// distant is what the released version held that is not due while the test lasts.
	distant []apitypes.PendingSummary
	leased  *kgo.Record
}

const orderPartitions = 2

func deployReleased(t *testing.T) *upgrade {
	t.Helper()
	t.Parallel()
	released, err := releasedBinary()
	must(t, err)
	link := filepath.Join(t.TempDir(), "tarry")
	d := tarry.New(t, tarry.Build{Binary: link}, shared)
	u := &upgrade{
		jobs: newJobs(t, d), ledger: ledger.New(t, d), op: operator{t, link},
		orders: d.CreateTopic("orders", orderPartitions), fired: d.CreateTopic("fired", 1),
	}
	u.install(released)
	for _, topic := range []string{"elsewhere", "recurring", "scheduled"} {
		d.CreateTopic(topic, 1)
	}
	d.Configure(`
sources: [{topic: NAME-orders, target: NAME-out, delay: 1s}]
schedules: [{name: tick, cron: "@every 1s", catch_up: all, target: NAME-scheduled}]
`)
	// The source has a history and no start, which a new source would have to be given.
	u.ledger.Send(repeat(5, u.order(0))...)
	return u
}

func (u *upgrade) install(binary string) {
	u.t.Helper()
	next := u.op.binary + ".next"
	must(u.t, os.Symlink(binary, next))
	must(u.t, os.Rename(next, u.op.binary))
}

func (u *upgrade) order(partition int32) ledger.Message {
	return ledger.Message{Source: u.orders, Partition: partition, Untargeted: true, Untimed: true, Delay: time.Second}
}

// fill has the released version store one of everything.
func (u *upgrade) fill(in *tarry.Instance) {
	t, l := u.t, u.ledger
	t.Helper()
	in.Post("/v1/declare", fmt.Sprintf(`{
		"exchanges": [{"name": "events"}],
		"queues": [{"name": %[1]q, "partitions": 1, "retry": {"steps": ["10ms"]}}, {"name": %[2]q, "partitions": 1}],
		"bindings": [{"exchange": "events", "queue": %[1]q, "key": "job"}]}`, u.queue, u.Topic("paused")))
	u.op.must(in, nil, "pause", u.Topic("paused"))
	u.send(u.toQueue("replayed"), u.toQueue("dead"), u.toQueue("leased"), u.toQueue("abandoned"))
	taken := shared.Read(t, u.queue, 4)
	u.send(u.answer(taken[0], "tarry-op", "reject"))
	shared.Read(t, u.queue+".dlq", 1)
	u.op.must(in, nil, "dlq", "replay", "--queue", u.queue, "--yes")
	u.leased = taken[2]
	u.send(u.answer(taken[1], "tarry-op", "reject"), u.lease(u.leased, 24*time.Hour))

	// Its numbered weekday is ambiguous, so this version refuses it in a new message.
	weekly := fmt.Sprintf("0 0 9 ? %d 2", time.Now().AddDate(0, 6, 0).Month())
	u.send(
		u.to("paused", "held"),
		u.to("fired", "named", "tarry-id", "named", "tarry-delay", "24h"),
		u.to("fired", "weekly", "tarry-id", "weekly", "tarry-cron", weekly, "tarry-tz", "Europe/Paris"),
		u.to("recurring", "", "tarry-id", "tick", "tarry-cron", "@every 1s", "tarry-catch-up", "all"),
	)
	distant := awkward(ledger.Message{Delay: 400 * 24 * time.Hour, Fate: ledger.Unseen})
	l.Send(distant...)
	l.Send(named("tarry-dedupe-id", spread(6, ledger.Message{}))...)
	l.Send(ledger.Message{Untimed: true, Headers: ledger.Headers("tarry-delay", "soon"), Fate: ledger.Dead, Reason: "invalid"})
	u.awaitRead()
	// Beside those, the lease and two messages to be fired.
	if u.distant = u.distantPending(in); len(u.distant) != len(distant)+3 {
		t.Fatalf("the released version holds %+v", u.distant)
	}
	shared.Read(t, u.Topic("recurring"), 1)
	shared.Read(t, u.Topic("scheduled"), 1)

	// These come last, so that they fall due after the upgrade.
	u.send(u.lease(taken[3], lead))
	l.Send(slices.Concat(awkward(ledger.Message{Delay: lead}), named("tarry-id", spread(30, ledger.Message{Delay: lead})))...)
	// This version would not let a new record leave its source's target.
	l.Send(ledger.Message{Source: u.orders, Target: u.Topic("elsewhere"), Delay: lead})
	u.awaitRead()
}

// sendMore also writes to the partition of orders that the released version has seen only empty.
func (u *upgrade) sendMore() {
	u.t.Helper()
	u.ledger.Send(append(spread(6, ledger.Message{Delay: time.Second}), u.order(0), u.order(1))...)
}

// check requires all that fill stored to be there, and to work.
func (u *upgrade) check(in *tarry.Instance) {
	t, l := u.t, u.ledger
	t.Helper()
	u.awaitRead()
	upgradedAt := time.Now()
	if got := u.distantPending(in); !reflect.DeepEqual(got, u.distant) {
		t.Fatalf("pending before the upgrade:\n%+v\nand after:\n%+v", u.distant, got)
	}
	l.Send(named("tarry-dedupe-id", spread(6, ledger.Message{Fate: ledger.Unseen}))...)

	u.op.must(in, nil, "fire", "named")
	u.op.must(in, nil, "fire", "weekly")
	expect(t, u.fired, "named", "weekly")
	isNamed := func(m apitypes.PendingSummary) bool { return m.ID == "named" }
	if got, want := u.distantPending(in), slices.DeleteFunc(u.distant, isNamed); !reflect.DeepEqual(got, want) {
		t.Fatalf("after firing, the pending messages are\n%+v\nwant\n%+v", got, want)
	}

	expect(t, u.Topic("paused"))
	u.op.must(in, nil, "resume", u.Topic("paused"))
	expect(t, u.Topic("paused"), "held")

	// Only the abandoned lease acts by itself. Each of the others is set going once that has.
	want := []string{"replayed", "dead", "leased", "abandoned", "replayed", "abandoned"}
	expect(t, u.queue, want...)
	u.op.must(in, nil, "dlq", "replay", "--queue", u.queue, "--yes")
	expect(t, u.queue, append(want, "dead")...)
	u.send(u.answer(&kgo.Record{Key: u.leased.Key},
		"tarry-op", "nack", "tarry-queue", u.queue, "tarry-receipt", receipt(u.leased), "tarry-record", "omitted"))
	checkHeader(t, expect(t, u.queue, append(want, "dead", "leased")...)[len(want)+1], "tarry-attempt", "2")
	u.send(u.toQueue("new"))
	expect(t, u.queue, append(want, "dead", "leased", "new")...)

	checkEverySecond(t, u.Topic("recurring"), upgradedAt)
	checkEverySecond(t, u.Topic("scheduled"), upgradedAt)
	l.Verify()
}

// toQueue is a message that goes through the declared exchange and binding.
func (u *upgrade) toQueue(value string) *kgo.Record {
	return &kgo.Record{Topic: u.Inbox(), Value: []byte(value), Headers: ledger.Headers("tarry-exchange", "events", "tarry-routing-key", "job")}
}

func (u *upgrade) to(suffix, value string, headers ...string) *kgo.Record {
	return client.With(&kgo.Record{Topic: u.Inbox(), Value: []byte(value), Headers: ledger.Headers(headers...)}, client.Target(u.Topic(suffix)))
}

// awaitRead waits until Tarry has read all that the test has sent to the inbox and to partition 0 of orders.
func (u *upgrade) awaitRead() {
	u.t.Helper()
	u.ledger.Await(u.ledger.Send(append(spread(tarry.InboxPartitions, ledger.Message{}), ledger.Message{Source: u.orders})...)...)
}

func (u *upgrade) awaitSharing(a, b *tarry.Instance) {
	u.t.Helper()
	awaitSharingOf(u.t, tarry.InboxPartitions+orderPartitions, a, b)
}

func (u *upgrade) distantPending(in *tarry.Instance) []apitypes.PendingSummary {
	u.t.Helper()
	return slices.DeleteFunc(u.op.inventory(in), func(m apitypes.PendingSummary) bool { return time.Until(m.Due) < time.Hour })
}

// checkEverySecond requires a series to go on past a time, with no occurrence missing or repeated.
func checkEverySecond(t *testing.T, topic string, past time.Time) {
	t.Helper()
	await.Until(t, func() error {
		var last time.Time
		for i, r := range shared.Read(t, topic, 1) {
			at, _ := client.Occurrence(r)
			if i > 0 && at.Sub(last) != time.Second {
				t.Fatalf("on %s, the occurrence of %v follows that of %v", topic, at, last)
			}
			last = at
		}
		if last.Before(past) {
			return fmt.Errorf("the series on %s has stopped at %v", topic, last)
		}
		return nil
	})
}
