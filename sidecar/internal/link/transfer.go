package link

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

const (
	lookEvery = time.Second
	// commitEvery lets a trickle share transactions, and Kafka finish each one's markers.
	commitEvery = 20 * time.Millisecond
)

// A transfer is a link from taking its position until its first failure.
type transfer struct {
	*runner
	converter
	names    []string // of the source's topics, the highest lane first
	source   map[string]topics.Info
	position position
	ends     *ends // with a delay

	writer, farWriter writer // the second only for a target on another cluster
	reader            *reader
	membership        *membership   // for a queue
	subscription      *subscription // for a federated exchange

	// working is held except between steps, when a queue's partitions may be given up.
	working sync.Mutex
	pending plan // what has been taken and not yet committed
	stable  kadm.ListedOffsets

	lookedAt, committedAt time.Time
	// Neither of these ends the transfer: why the target cannot take anything, and why it does not take some record.
	unwell, blocked error
	progressed      bool // which makes the next transfer start at once
}

func (t *transfer) run(ctx context.Context) error {
	if err := t.open(ctx); err != nil {
		return err
	}
	// A step that has begun is finished, which spares a target on another cluster its repetition.
	stepping, cutShort := context.WithCancel(context.WithoutCancel(ctx))
	defer cutShort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaveTimeout, cutShort) })()
	for wait := time.Duration(0); ctx.Err() == nil; {
		if time.Since(t.lookedAt) > lookEvery {
			if err := t.look(ctx); err != nil {
				return err
			}
		}
		var err error
		if wait, err = t.turn(ctx, stepping, wait); err != nil {
			return err
		}
		if problem := cmp.Or(t.unwell, t.blocked); problem != nil || t.recovered() {
			t.state.set(problem)
		}
	}
	return ctx.Err()
}

// recovered keeps a link that fails at every write from being shown as running in between.
func (t *transfer) recovered() bool {
	return t.progressed || time.Since(t.committedAt) > 2*lookEvery || t.state.read().LastError == ""
}

// turn reads, waiting so long for something to arrive, takes a step, and returns how long the next turn may wait.
func (t *transfer) turn(ctx, stepping context.Context, wait time.Duration) (time.Duration, error) {
	sleep.For(ctx, time.Until(t.committedAt.Add(commitEvery)))
	t.working.Lock()
	defer t.working.Unlock()
	if err := t.membership.adopt(ctx); err != nil {
		return 0, err
	}
	if err := t.reader.poll(ctx, wait); err != nil {
		return 0, t.from.blame(err)
	}
	stepping, cancel := context.WithTimeout(stepping, stepTimeout)
	defer cancel()
	return t.step(stepping)
}

func (t *transfer) open(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*stepTimeout)
	defer cancel()
	if err := t.resolve(ctx); err != nil {
		return err
	}
	t.writer.cluster, t.farWriter.cluster = t.home, t.to
	if t.writer.client, err = kafka.NewTransactional(t.Config.LinkTopic(t.link.Name), kafka.ForSenders(t.home.opts)...); err != nil {
		return err
	}
	if t.to != t.home {
		if t.farWriter.client, err = kafka.NewMixedProducer(kafka.ForSenders(t.to.opts)...); err != nil {
			return err
		}
	}
	if err := t.resume(ctx); err != nil {
		return err
	}
	t.committedAt = time.Now()
	all := map[string][]int32{}
	count := 0
	for name, info := range t.source {
		for number := range int32(len(info.InSync)) {
			all[name], count = append(all[name], number), count+1
		}
	}
	if t.reader, err = newReader(t.from.opts, count, t.ends); err != nil || t.membership != nil {
		return err
	}
	if err := t.read(ctx, all, nil); err != nil || !t.pending.moved {
		return err
	}
	// Where it starts is settled now. Were the target down, the next transfer would find a later "latest".
	t.home.catalog.beginStep(time.Now())
	return t.commitPlan(ctx)
}

// resume takes the link over, with what its earlier owner stored.
func (t *transfer) resume(ctx context.Context) error {
	// A topic that is not compacted may have lost the position, and the link would start over.
	brief, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := t.Provision(brief, t.Config.LinkTopic(t.link.Name)); err != nil {
		return err
	}
	stored, err := t.claim(ctx)
	if err != nil {
		return err
	}
	if t.position, err = parsePosition(stored[positionKey]); err != nil {
		return err
	}
	if err := t.checkHistory(ctx); err != nil || !t.delayed {
		return err
	}
	if t.ends, err = parseEnds(stored[endsKey], t.source); err == nil {
		t.listEnds(ctx)
	}
	return err
}

// listEnds may fail: the less is known of the ends, the longer records wait.
func (t *transfer) listEnds(ctx context.Context) {
	if listed, err := kadm.NewClient(t.from.admin).ListEndOffsets(ctx, t.names...); err == nil {
		t.ends.add(listed, time.Now(), t.link.Delay)
	}
}

// resolve works out the source's topics and the target's.
func (t *transfer) resolve(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	l := t.link
	t.names, t.converter = []string{l.From.Topic}, converter{linkName: l.Name, target: l.To, inbox: t.to.cfg.InboxTopic(), delayed: l.Delay > 0}
	if q := t.Config.SourceQueue(l); q != nil {
		t.names, t.membership = q.Topics(), &membership{transfer: t, queue: q}
	}
	switch t.Config.Federates(l) {
	case config.FederateQueue:
		t.membership.federated, t.into = true, t.membership.queue
	case config.FederateExchange:
		if t.subscription, err = t.subscribe(ctx); err != nil {
			return err
		}
		t.names, t.target.Exchange, t.via = []string{t.subscription.topic}, l.Federate, t.subscription.upstream
	}
	t.countsHops = l.Federate == ""
	if t.from != t.to {
		if t.fromCluster, err = t.from.id(ctx); err != nil {
			return err
		}
	}
	if t.subscription != nil {
		t.source, err = t.subscription.awaitTopic(ctx)
	} else {
		t.source, err = t.from.describe(ctx, kadm.OpRead, t.names...)
	}
	if err == nil && l.To.Topic != "" {
		// validate cannot tell that two addresses lead to one cluster.
		target, _ := topics.Describe(ctx, t.to.admin, l.To.Topic) // its trouble is for look to report
		if id := target[l.To.Topic].ID; id != [16]byte{} && id == t.source[l.To.Topic].ID {
			err = fmt.Errorf("topic %s is also the link's target, so its messages would go round for ever", l.To.Topic)
		}
	}
	return t.from.blame(err)
}

// look checks on the source and the target, which an idle link would otherwise not hear from.
func (t *transfer) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	defer func() { t.lookedAt = time.Now() }()
	now, err := t.from.describe(ctx, kadm.OpRead, t.names...)
	if err != nil {
		return t.from.blame(err)
	}
	for name, was := range t.source {
		if now[name].ID != was.ID || len(now[name].InSync) != len(was.InSync) {
			return errChanged
		}
	}
	if t.membership != nil {
		err = t.membership.measure(ctx)
	} else if t.stable, err = kadm.NewClient(t.from.admin).ListCommittedOffsets(ctx, t.names...); err == nil {
		t.showLag()
	}
	if err != nil {
		return t.from.blame(err)
	}
	if t.delayed {
		t.listEnds(ctx)
	}

	if _, err = t.to.describe(ctx, kadm.OpWrite, t.targets()...); err == nil {
		_, err = t.to.catalog.lookUp(ctx)
	}
	if t.unwell = t.to.blame(err); t.subscription != nil {
		t.unwell = cmp.Or(t.unwell, t.subscription.renew(ctx))
	}
	t.unwell = cmp.Or(t.unwell, t.reportPosition(ctx))
	return t.membership.decide(ctx)
}

func (t *transfer) showLag() {
	var lag int64
	for _, p := range t.reader.partitions {
		if end, ok := t.stable.Lookup(p.topic, p.number); ok {
			lag += max(end.Offset-*p.next, 0)
		}
	}
	t.state.setLag(lag)
}

func (t *transfer) close() {
	t.membership.leave()
	t.writer.close()
	t.farWriter.close()
	if t.reader != nil {
		t.reader.client.Close()
	}
}
