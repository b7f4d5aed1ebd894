package sidecar

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/ration"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

const (
	// A restore that gets nothing for this long starts again. An abandoned transaction ends sooner.
	restoreStallTimeout = 3 * transactionTimeout
	// soundFor is how long a copy that was in use needs no check: far too short for compaction to have
	// removed a deletion. The check reads every name, which would make each failed transaction slow.
	soundFor         = time.Minute
	progressInterval = 3 * time.Second
	// shortTail is how many offsets a copy may lack and still be taken on a nearly full disk.
	shortTail = 16
)

// A take is one attempt at bringing a shard into service.
type take struct {
	id       shard.ID
	source   source
	distrust bool // the local copy is known to be damaged

	verifiedAt time.Time
	restored   *atomic.Int64

	replica    *shard.Replica
	journalEnd int64
	sourceLog  shard.SourceLog

	// The outcome.
	shard *shard.Shard
	err   error
}

// reads reports whether there is a source partition to read.
func (t *take) reads() bool { return int(t.id.Partition) < t.source.partitions }

func (t *take) noteProgress() {
	t.restored.Store(min(1000*t.replica.Next()/max(t.journalEnd, 1), 1000))
}

// A restore reads the journals of several shards at once, beside the engine's steps. It reports each take
// exactly once, as soon as that one is finished.
type restore struct {
	*Sidecar
	group  *group
	takes  map[shard.ID]*take
	report func(*take)
	client *kgo.Client
}

var (
	errRevoked       = errors.New("the shard has moved to another instance")
	errDiskLow       = errors.New("the disk is nearly full")
	errSourceChanged = errors.New("the source was deleted or replaced")
)

func (r *restore) run(ctx context.Context) {
	err := r.prepare(ctx)
	if err == nil && len(r.takes) > 0 {
		err = r.read(ctx)
	}
	for _, t := range r.takes {
		r.finish(t, err)
	}
}

func (r *restore) finish(t *take, err error) {
	if err == nil {
		t.replica.Sound = !t.replica.Fresh && time.Since(t.verifiedAt) < soundFor
		t.shard, err = shard.Open(t.id, r.cfg, t.replica, r.budget)
	}
	if t.distrust = errors.Is(err, wheel.ErrCorrupt) || t.distrust && t.replica == nil; t.distrust && t.replica != nil && t.replica.Fresh {
		err = refuse("topic %s does not add up: %w; has it lost records to retention or an unclean election, or is its leader a broker that was away for days?", t.source.journal, err)
	}
	t.err = err
	delete(r.takes, t.id)
	if r.client != nil {
		r.client.RemoveConsumePartitions(map[string][]int32{t.source.journal: {t.id.Partition}})
	}
	r.report(t)
}

// prepare finds where each journal and source ends, and where each local copy does.
func (r *restore) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := r.group.confirm(ctx); err != nil {
		return err
	}
	names := kadm.TopicsSet{}
	for _, t := range r.takes {
		names.Add(t.source.journal)
		if t.reads() {
			names.Add(t.id.Source)
		}
	}
	// A partition with no leader is missing from these answers, and fails only its own take.
	admin, askedMs := kadm.NewClient(r.admin), r.now().UnixMilli()
	// Fetched before the ends, so that what it says is the older of the two.
	committed, err := admin.FetchOffsets(ctx, r.cfg.Name)
	if err != nil {
		return fmt.Errorf("fetching the offsets of group %s: %w", r.cfg.Name, err)
	}
	starts, startErr := admin.ListStartOffsets(ctx, names.Topics()...)
	ends, endErr := admin.ListEndOffsets(ctx, names.Topics()...)
	listErr := errors.Join(startErr, endErr)
	// Asked after the offsets, the ids show that those were of the topics that we mean.
	infos, err := topics.Describe(ctx, r.admin, names.Topics()...)
	if err != nil {
		return err
	}
	offset := func(list kadm.ListedOffsets, topic string, t *take, id shard.TopicID) (int64, error) {
		found, ok := list.Lookup(topic, t.id.Partition)
		switch {
		case infos[topic].ID != id && !errors.As(listErr, new(*kadm.AuthError)):
			return 0, fmt.Errorf("%s: %w", topic, errSourceChanged)
		case !ok || found.Err != nil || found.Offset < 0:
			return 0, errors.Join(fmt.Errorf("partition %d of %s does not answer", t.id.Partition, topic), found.Err, listErr)
		}
		return found.Offset, nil
	}

	for _, t := range r.takes {
		t.journalEnd, err = offset(ends, t.source.journal, t, t.source.journalID)
		if err == nil && t.reads() {
			log := &t.sourceLog
			if log.Start, err = offset(starts, t.id.Source, t, t.source.id); err == nil {
				log.End, err = offset(ends, t.id.Source, t, t.source.id)
			}
			log.Topic, log.First, log.AskedMs = t.source.id, log.Start, askedMs
			if at, ok := committed.Lookup(t.id.Source, t.id.Partition); ok {
				log.Unread, log.UnreadSinceMs = at.At, unreadSinceMs(at.Metadata)
			}
			if entry := t.source.entry; entry.SourceID == hexID(log.Topic) && int(t.id.Partition) < len(entry.Start) {
				log.First = entry.Start[t.id.Partition]
			}
		}
		if err == nil {
			end := shard.Position{Topic: t.source.journalID, Offset: t.journalEnd}
			t.replica, err = shard.OpenReplica(r.dir.db.Space(t.id.String()), end, t.distrust)
		}
		if err == nil {
			if t.noteProgress(); !r.hasRoom(t) {
				err = errDiskLow
			}
		}
		if err != nil || t.replica.Next() == t.journalEnd {
			r.finish(t, err)
		}
	}
	return nil
}

func (r *restore) read(ctx context.Context) (err error) {
	from := map[string]map[int32]kgo.Offset{}
	for _, t := range r.takes {
		if from[t.source.journal] == nil {
			from[t.source.journal] = map[int32]kgo.Offset{}
		}
		from[t.source.journal][t.id.Partition] = kgo.NewOffset().At(t.replica.Next())
	}
	ration := ration.New(rationBytes)
	if r.client, err = kgo.NewClient(append(r.opts, append(fetchOptions(ration), kgo.ConsumePartitions(from))...)...); err != nil {
		return err
	}
	defer func() {
		r.client.Close()
		r.client = nil
	}()

	fetchedAt, loggedAt := time.Now(), time.Now()
	for len(r.takes) > 0 && ctx.Err() == nil {
		poll, cancel := context.WithTimeout(ctx, time.Second)
		fetches := ration.Polled(r.client, r.client.PollFetches(poll))
		cancel()
		fetches.EachPartition(r.apply)
		owned := r.group.assignment()
		for id, t := range r.takes {
			if !owned[id] {
				r.finish(t, errRevoked)
			} else if !r.hasRoom(t) {
				r.finish(t, errDiskLow)
			}
		}
		if !fetches.Empty() {
			fetchedAt = time.Now()
		} else if time.Since(fetchedAt) > restoreStallTimeout {
			return errors.New("the journal's end did not arrive; a broker is down, or a transaction is stuck open")
		}
		if time.Since(loggedAt) > progressInterval && len(r.takes) > 0 {
			r.logProgress()
			loggedAt = time.Now()
		}
	}
	return ctx.Err()
}

// hasRoom lets a nearly full disk take back the copies that it already has, as after a restart or a failed
// transaction: releasing their messages is what makes room.
func (r *restore) hasRoom(t *take) bool {
	return !r.disk.Low() || t.journalEnd-t.replica.Next() <= shortTail ||
		!t.replica.Fresh && (time.Since(t.verifiedAt) < soundFor || r.disk.FreeBytes() > r.disk.MinBytes/2)
}

func (r *restore) apply(p kgo.FetchTopicPartition) {
	name, _ := r.cfg.JournalSource(p.Topic)
	t := r.takes[shard.ID{Source: name, Partition: p.Partition}]
	if t == nil {
		return
	}
	for _, record := range p.Records {
		if !shard.Foreign(record) {
			r.metrics.restored.Inc()
		}
	}
	done, err := t.replica.CatchUp(p.Records, t.journalEnd)
	if t.noteProgress(); err != nil || done {
		r.finish(t, err)
	} else if p.Err != nil {
		r.finish(t, fmt.Errorf("reading topic %s: %w", p.Topic, p.Err))
	}
}

func (r *restore) logProgress() {
	var read, total int64
	for _, t := range r.takes {
		read, total = read+t.replica.Next(), total+t.journalEnd
	}
	r.log.Info("restoring from the journal", "shards", len(r.takes), "percent", 100*read/max(total, 1), "offsets_left", total-read)
}
