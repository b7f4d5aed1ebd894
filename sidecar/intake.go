package sidecar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/ration"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// pollRecords keeps one poll short enough not to make a release late.
	pollRecords = 4096
	// rationBytes leaves room for an ordinary fetch from each of a few brokers.
	rationBytes = 48 << 20
)

// fetchOptions are for reading sources and journals alike.
func fetchOptions(r *ration.Ration) []kgo.Opt {
	return append(r.Options(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // the last offset of a transactional topic is a marker
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(500*time.Millisecond), // a partition that is added waits for the fetch under way
		kgo.FetchMaxBytes(4<<20),
		kgo.FetchMaxPartitionBytes(1<<20),
	)
}

// An intake reads the sources of the active shards. Only the engine calls it, so a shard that is dropped
// and taken again can never be handed records that were fetched for its earlier self.
type intake struct {
	client  *kgo.Client
	ration  *ration.Ration
	reading map[string]int // partitions, by topic
}

func newIntake(opts []kgo.Opt) (*intake, error) {
	ration := ration.New(rationBytes)
	client, err := kgo.NewClient(append(slices.Concat(opts, fetchOptions(ration)), kgo.ConsumePartitions(nil))...)
	return &intake{client: client, ration: ration, reading: map[string]int{}}, err
}

func (in *intake) add(id shard.ID, offset int64) {
	in.reading[id.Source]++
	in.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{id.Source: {id.Partition: kgo.NewOffset().At(offset)}})
}

func (in *intake) remove(id shard.ID) {
	if in.reading[id.Source]--; in.reading[id.Source] > 0 {
		in.client.RemoveConsumePartitions(map[string][]int32{id.Source: {id.Partition}})
		return
	}
	// Only a purge lets the client read a new topic of the same name.
	delete(in.reading, id.Source)
	in.client.PurgeTopicsFromConsuming(id.Source)
}

// ingest stages the records that have arrived, waiting for some until ctx ends if wait is set.
func (e *engine) ingest(ctx context.Context, wait bool) {
	if !wait {
		ctx = nil // franz-go's way of saying so
	}
	fetches := e.intake.ration.Polled(e.intake.client, e.intake.client.PollRecords(ctx, pollRecords))
	if !fetches.Empty() {
		e.followTopology(context.Background()) // a lease needs its queue's timeout
	}
	e.takeSightings()
	now := e.now()
	fetches.EachTopic(func(topic kgo.FetchTopic) {
		for _, p := range topic.Partitions {
			s := e.slots[shard.ID{Source: topic.Topic, Partition: p.Partition}]
			if s == nil || !s.reading {
				continue
			}
			if topic.TopicID != s.source.id && topic.TopicID != (shard.TopicID{}) && len(p.Records) > 0 {
				p.Records, p.Err = nil, errSourceChanged
			}
			if len(p.Records) > 0 {
				s.shard.SourceStartsAt(min(p.LogStartOffset, p.Records[0].Offset), now.UnixMilli())
			}
			e.timestamps.share(s)
			var err error
			for i := 0; i < len(p.Records) && err == nil; i++ {
				err = s.shard.Ingest(p.Records[i], e.router.Topology, now.UnixMilli())
			}
			if err != nil {
				e.drop(s, err)
				continue
			}
			e.timestamps.share(s)
			s.look()
			e.noteUnparked(s)
			if p.Err != nil {
				e.sourceFailed(s, p.Err)
			}
		}
	})
}

func (e *engine) sourceFailed(s *slot, err error) {
	switch {
	case errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.UnknownTopicOrPartition):
		e.discovery.refreshSoon()
	case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, errSourceChanged), errors.As(err, new(*kgo.ErrDataLoss)):
		e.drop(s, err) // taking it again compares the checkpoint with what the source now holds
	default:
		e.trouble("reading a source", fmt.Errorf("topic %s: %w", s.id.Source, err))
	}
}
