package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// pollRecords keeps one turn of reading short enough not to make a release late.
	pollRecords = 4096
	// fetchLimitBytes leaves room for an ordinary fetch from each of a few brokers.
	fetchLimitBytes = 48 << 20
)

// A fetcher reads the sources of the active shards. Only the driver's goroutine calls it, so a shard that is dropped
// and taken again can never be handed records that were fetched for its earlier self.
type fetcher struct {
	client  *kafka.Reader
	reading map[string]int // partitions, by topic
	// fetched is what is left of the last fetch. That is taken from the client whole, so that the next is on its way
	// while this one is read.
	fetched []fetched
}

type fetched struct {
	id      shard.ID
	topicID shard.TopicID
	kgo.FetchPartition
}

func newFetcher(opts []kgo.Opt, fetchLimitBytes int, own ...kgo.Opt) (*fetcher, error) {
	client, err := kafka.NewReader(opts, fetchLimitBytes, own...)
	return &fetcher{client: client, reading: map[string]int{}}, err
}

func (f *fetcher) add(id shard.ID, offset int64) {
	f.reading[id.Source]++
	f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{id.Source: {id.Partition: kgo.NewOffset().At(offset)}})
}

func (f *fetcher) remove(id shard.ID) {
	f.fetched = slices.DeleteFunc(f.fetched, func(p fetched) bool { return p.id == id })
	if f.reading[id.Source]--; f.reading[id.Source] > 0 {
		f.client.RemoveConsumePartitions(map[string][]int32{id.Source: {id.Partition}})
		return
	}
	// Only a purge lets the client read a new topic of the same name.
	delete(f.reading, id.Source)
	f.client.PurgeTopicsFromConsuming(id.Source)
}

// poll waits for records until ctx ends, or with a nil ctx not at all.
func (f *fetcher) poll(ctx context.Context) (some []fetched) {
	if len(f.fetched) == 0 {
		f.client.Poll(ctx, 0).EachTopic(func(topic kgo.FetchTopic) {
			for _, p := range topic.Partitions {
				f.fetched = append(f.fetched, fetched{shard.ID{Source: topic.Topic, Partition: p.Partition}, topic.TopicID, p})
			}
		})
	}
	for room := pollRecords; room > 0 && len(f.fetched) > 0; {
		p := f.fetched[0]
		if len(p.Records) > room {
			f.fetched[0].Records, p.Records, p.Err = p.Records[room:], p.Records[:room], nil
		} else {
			f.fetched[0], f.fetched = fetched{}, f.fetched[1:]
		}
		some, room = append(some, p), room-len(p.Records)
	}
	return some
}

// read gives the engine what has arrived. Its commands are started before the next poll.
func (d *driver) read(some []fetched) {
	if slices.ContainsFunc(some, func(p fetched) bool { return len(p.Records) > 0 }) {
		d.engine.SetTopology(d.Control.Topology(context.Background(), true)) // a lease needs its queue's timeout
	}
	now := d.Now()
	for _, p := range some {
		f := engine.Fetched{ID: p.id, LogStart: p.LogStartOffset, Records: p.Records}
		source, reading := d.engine.Reading(f.ID)
		switch {
		case !reading:
			continue
		case p.topicID != source && p.topicID != (shard.TopicID{}) && len(p.Records) > 0:
			f.Records, f.Lost = nil, errSourceChanged
		case errors.Is(p.Err, kerr.UnknownTopicID), errors.Is(p.Err, kerr.UnknownTopicOrPartition):
			d.Control.RefreshSoon()
		case errors.Is(p.Err, kerr.OffsetOutOfRange), errors.As(p.Err, new(*kgo.ErrDataLoss)):
			f.Lost = p.Err
		case p.Err != nil:
			d.Log.Failed("reading a source", fmt.Errorf("topic %s: %w", p.id.Source, p.Err))
		}
		if d.Clock.Ahead() > 0 {
			for _, r := range f.Records {
				r.Timestamp = d.Clock.Restamp(r.Timestamp)
			}
		}
		f.Distrusted = d.Control.Distrusted(source)
		d.engine.Read(now, f)
	}
}
