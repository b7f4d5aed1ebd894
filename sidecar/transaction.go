package sidecar

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/batch"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

const (
	// An open transaction hides later records from read_committed consumers, so it must not last long.
	transactionTimeout = 15 * time.Second
	openTimeout        = 5 * time.Second
	markersWithin      = 20 * time.Millisecond
	abortTimeout       = 2 * time.Second
)

// A producer is the instance's transactional client. After any failure it is replaced, not repaired.
type producer struct {
	instance   string
	opts       []kgo.Opt
	batchBytes func(topic string) int
	// orphaned is told of a transactional id that is given up with a transaction perhaps still open.
	orphaned func(id string)

	client      *batch.Client // nil while closed
	serial      int           // ends the transactional id
	id          string
	committedAt time.Time
	failures    int // to open, in a row
}

// open also ends whatever transaction the previous client left behind.
func (p *producer) open(ctx context.Context) error {
	if p.client != nil {
		return nil
	}
	id := p.instance + "." + strconv.Itoa(p.serial)
	client, err := batch.NewMixedClient(append(p.opts,
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.ConcurrentTransactionsBackoff(3*time.Millisecond),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(time.Second), // until a batch is full or the step is
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.UnknownTopicRetries(2),
		kgo.StopProducerOnDataLossDetected(),
	)...)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if _, _, err := client.ProducerID(ctx); err != nil {
		// An id stays blocked while its last transaction waits for a partition that is offline.
		client.Close()
		if id == p.id {
			p.orphaned(id)
		}
		p.serial++
		p.failures++
		return fmt.Errorf("transactional id %s: %w", id, err)
	}
	p.client, p.id, p.failures = client, id, 0
	return nil
}

// awaitMarkers waits until Kafka has finished with the last transaction. It goes on writing the markers after
// it has answered the commit, and holds a record that comes meanwhile back for 20 ms: asking is quicker.
func (p *producer) awaitMarkers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	req := kmsg.NewPtrDescribeTransactionsRequest()
	req.TransactionalIDs = []string{p.id}
	for time.Since(p.committedAt) < markersWithin {
		resp, err := req.RequestWith(ctx, p.client)
		if err != nil || len(resp.TransactionStates) != 1 || resp.TransactionStates[0].State != "PrepareCommit" {
			return
		}
		sleep.For(ctx, time.Millisecond)
	}
}

func (p *producer) close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// abandon ends a failed transaction now, since restores wait for it. If that fails too, the next open or
// the transaction's timeout will.
func (p *producer) abandon() {
	p.close()
	ctx, cancel := context.WithTimeout(context.Background(), abortTimeout)
	defer cancel()
	_ = p.open(ctx)
}

// endOrphan aborts what a transactional id that will never be used again has left open, as soon as it has a
// coordinator. Until then the transaction hides the ends of its journals, so no instance can take those shards.
func (s *Sidecar) endOrphan(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	for ; ctx.Err() == nil; sleep.For(ctx, 250*time.Millisecond) {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(transactionTimeout.Milliseconds())
		if resp, err := req.RequestWith(ctx, s.admin); err == nil && resp.ErrorCode == 0 {
			return
		}
	}
}

// A transaction is one step's records on their way.
type transaction struct {
	ctx     context.Context
	client  *batch.Client
	sender  *batch.Sender
	records int
	err     error
	// failures has, after commit, one record for each partition that failed.
	failures []topics.Failure
}

func (p *producer) begin(ctx context.Context) *transaction {
	return &transaction{ctx: ctx, client: p.client, sender: p.client.NewSender(ctx, p.batchBytes)}
}

func (t *transaction) send(records []*kgo.Record) {
	if t.records == 0 && len(records) > 0 {
		t.err = t.client.BeginTransaction()
	}
	t.records += len(records)
	if t.err == nil {
		t.sender.Send(records)
	}
}

var errNoAnswer = errors.New("no broker answered in time")

// commit returns nil only if every record is committed. An error does not mean that none is.
func (t *transaction) commit(plans []planned) error {
	if t.records == 0 || t.err != nil {
		return t.err
	}
	failures, flushErr := t.sender.Flush()
	for _, f := range failures {
		if flushErr != nil && errors.Is(f.Err, kgo.ErrClientClosed) {
			if f.Err = errNoAnswer; t.sender.Acked() > 0 {
				f.Err = topics.ErrStalled
			}
		}
		t.failures = append(t.failures, topics.Failure(f))
	}
	// franz-go would commit a transaction in which some records failed.
	for _, f := range t.failures {
		return fmt.Errorf("writing to partition %d of topic %s: %w", f.Record.Partition, f.Record.Topic, f.Err)
	}
	if flushErr != nil {
		return flushErr
	}
	for _, p := range plans {
		if err := p.plan.Fenced(); err != nil {
			return fmt.Errorf("shard %s: %w", p.id, err)
		}
	}
	return t.client.EndTransaction(t.ctx, kgo.TryCommit)
}
