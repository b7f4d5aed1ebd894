package driver

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// pollRecords keeps one poll short enough not to make a release late.
	pollRecords = 4096
	// fetchLimitBytes leaves room for an ordinary fetch from each of a few brokers.
	fetchLimitBytes = 48 << 20
)

// A fetcher reads the sources of the active shards. Only the driver's goroutine calls it, so a shard that is dropped
// and taken again can never be handed records that were fetched for its earlier self.
type fetcher struct {
	client  *kafka.Reader
	reading map[string]int // partitions, by topic
}

func newFetcher(opts []kgo.Opt, fetchLimitBytes int) (*fetcher, error) {
	client, err := kafka.NewReader(opts, fetchLimitBytes)
	return &fetcher{client: client, reading: map[string]int{}}, err
}

func (f *fetcher) add(id shard.ID, offset int64) {
	f.reading[id.Source]++
	f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{id.Source: {id.Partition: kgo.NewOffset().At(offset)}})
}

func (f *fetcher) remove(id shard.ID) {
	if f.reading[id.Source]--; f.reading[id.Source] > 0 {
		f.client.RemoveConsumePartitions(map[string][]int32{id.Source: {id.Partition}})
		return
	}
	// Only a purge lets the client read a new topic of the same name.
	delete(f.reading, id.Source)
	f.client.PurgeTopicsFromConsuming(id.Source)
}

// poll waits for records until ctx ends, or with a nil ctx not at all.
func (f *fetcher) poll(ctx context.Context) kgo.Fetches {
	return f.client.Poll(ctx, pollRecords)
}

// read gives the engine what has arrived. Its commands are started before the next poll.
func (d *driver) read(fetches kgo.Fetches) {
	if fetches.NumRecords() > 0 {
		d.engine.SetTopology(d.Control.Topology(context.Background(), true)) // a lease needs its queue's timeout
	}
	now := d.Now()
	fetches.EachTopic(func(topic kgo.FetchTopic) {
		for _, p := range topic.Partitions {
			f := engine.Fetched{ID: shard.ID{Source: topic.Topic, Partition: p.Partition}, LogStart: p.LogStartOffset, Records: p.Records}
			source, reading := d.engine.Reading(f.ID)
			switch {
			case !reading:
				continue
			case topic.TopicID != source && topic.TopicID != (shard.TopicID{}) && len(p.Records) > 0:
				f.Records, f.Lost = nil, errSourceChanged
			case errors.Is(p.Err, kerr.UnknownTopicID), errors.Is(p.Err, kerr.UnknownTopicOrPartition):
				d.Control.RefreshSoon()
			case errors.Is(p.Err, kerr.OffsetOutOfRange), errors.As(p.Err, new(*kgo.ErrDataLoss)):
				f.Lost = p.Err
			case p.Err != nil:
				d.Log.Failed("reading a source", fmt.Errorf("topic %s: %w", topic.Topic, p.Err))
			}
			f.Distrusted = d.Control.Distrusted(source)
			d.engine.Read(now, f)
		}
	})
}
