package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
)

// RelayCommand is the subcommand of Options.Executable that calls Relay.
const RelayCommand = "relay"

// relayCommitInterval is how long the relay lets a transaction grow while it
// has a backlog. Without a backlog it commits at once.
const relayCommitInterval = 250 * time.Millisecond

// Relay copies source to target exactly once until ctx ends: the least that
// any sidecar with Tarry's promises must do. It writes a line with the number
// of messages committed when it has its partitions, and after each commit.
func Relay(ctx context.Context, kafka config.Kafka, name, source, target string, counts io.Writer) error {
	connection, err := connect.Options(kafka)
	if err != nil {
		return err
	}
	announce := sync.OnceFunc(func() { _, _ = fmt.Fprintln(counts, 0) })
	session, err := kgo.NewGroupTransactSession(slices.Concat(connection, producerOptions(), []kgo.Opt{
		kgo.TransactionalID(name),
		kgo.ConsumerGroup(name),
		kgo.ConsumeTopics(source),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxBytes(8 << 20),
		kgo.FetchMaxWait(250 * time.Millisecond),
		// A commit flushes, so lingering fills batches and delays nothing.
		kgo.ProducerLinger(relayCommitInterval),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { announce() }),
	})...)
	if err != nil {
		return err
	}
	defer session.Close()

	for total := 0; ; {
		n, err := relayBatch(ctx, session, target)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return connect.Explain(kafka, err)
		}
		total += n
		if _, err := fmt.Fprintln(counts, total); err != nil {
			return err
		}
	}
}

// relayBatch runs one transaction and returns how many messages it committed.
func relayBatch(ctx context.Context, session *kgo.GroupTransactSession, target string) (int, error) {
	if err := session.Begin(); err != nil {
		return 0, err
	}
	var (
		produced = kgo.AbortingFirstErrPromise(session.Client())
		count    int
		began    time.Time
	)
	for {
		fetches := session.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return 0, err
		}
		if count == 0 {
			began = time.Now()
		}
		backlog := false
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if n := len(p.Records); n > 0 && p.Records[n-1].Offset+1 < p.HighWatermark {
				backlog = true
			}
			for _, r := range p.Records {
				r.Topic, r.Timestamp = target, time.Time{}
				session.Produce(ctx, r, produced.Promise())
			}
			count += len(p.Records)
		})
		if !backlog || time.Since(began) >= relayCommitInterval {
			break
		}
	}

	// Stopping in the middle of a commit would leave the transaction open.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
	defer cancel()
	if err := session.Client().Flush(ctx); err != nil {
		return 0, err
	}
	failure := produced.Err()
	committed, err := session.End(ctx, kgo.TransactionEndTry(failure == nil))
	if !committed {
		count = 0
	}
	return count, errors.Join(failure, err)
}
