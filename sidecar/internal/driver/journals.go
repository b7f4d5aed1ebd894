package driver

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// A reading is a local copy on its way to its journal's end, for a restore or for the follower.
type reading struct {
	id         shard.ID
	source     engine.Source
	replica    *shard.Replica
	journalEnd int64
}

// openReplica needs a journalEnd that was listed after the copy was last written.
func (p *Pool) openReplica(r *reading, distrust bool) (err error) {
	r.replica, err = shard.OpenReplica(p.DB.Space(r.id.String()), shard.Position{Topic: r.source.JournalID, Offset: r.journalEnd}, distrust)
	return err
}

// A journalReader fetches the committed records that some local copies lack.
type journalReader struct {
	client   *kafka.Reader
	readings map[string]map[int32]*reading // by journal
}

func (p *Pool) readJournals(readings []*reading) (j *journalReader, err error) {
	j = &journalReader{readings: map[string]map[int32]*reading{}}
	from := map[string]map[int32]kgo.Offset{}
	for _, r := range readings {
		journal := r.source.Journal
		if from[journal] == nil {
			from[journal], j.readings[journal] = map[int32]kgo.Offset{}, map[int32]*reading{}
		}
		from[journal][r.id.Partition], j.readings[journal][r.id.Partition] = kgo.NewOffset().At(r.replica.Next()), r
	}
	if j.client, err = kafka.NewReader(p.Kafka, fetchLimitBytes, kgo.ConsumePartitions(from)); err != nil {
		return nil, err
	}
	return j, nil
}

func (j *journalReader) remove(r *reading) {
	delete(j.readings[r.source.Journal], r.id.Partition)
	j.client.RemoveConsumePartitions(map[string][]int32{r.source.Journal: {r.id.Partition}})
}

// poll waits for records until ctx ends, and gives apply each shard's, with the error that came after them.
func (j *journalReader) poll(ctx context.Context, apply func(shard.ID, []*kgo.Record, error)) {
	for _, fetch := range j.client.Poll(ctx, 0) {
		for _, topic := range fetch.Topics {
			for _, p := range topic.Partitions {
				switch r := j.readings[topic.Topic][p.Partition]; {
				case r == nil:
				case len(p.Records) > 0 && topic.TopicID != r.source.JournalID && topic.TopicID != (shard.TopicID{}):
					apply(r.id, nil, fmt.Errorf("%s: %w", topic.Topic, errSourceChanged))
				case p.Err != nil:
					apply(r.id, p.Records, fmt.Errorf("reading topic %s: %w", topic.Topic, p.Err))
				case len(p.Records) > 0:
					apply(r.id, p.Records, nil)
				}
			}
		}
	}
}

func (p *Pool) countRestored(records []*kgo.Record) {
	count := 0
	for _, record := range records {
		if !shard.Foreign(record) {
			count++
		}
	}
	p.Metrics.Restored(count)
}
