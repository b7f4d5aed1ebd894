package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// A new source over a topic with a past could mean "from now on" or "all of it", and the wrong guess cancels every
// order ever made. So it is not read until its start is stated, unless there is nothing in it that was not meant for Tarry.

const (
	// scanFor is how long one look reads a topic's records. The next goes on from there.
	scanFor   = 3 * time.Second
	scanBytes = 32 << 20

	// StartChoice says how to mend a new source that is not read.
	StartChoice = "set start: latest on the source to skip them, or start: earliest to release them all, and restart"
)

// A PastScan reads what a topic held when Tarry met it, until it finds a record that was not meant for Tarry.
type PastScan struct {
	// createdAfter is a time at which Tarry could not see the topic, so that later records are not its past.
	createdAfter time.Time
	next, end    map[int32]int64 // of the partitions that are not finished; nil before the first look
	found        bool
}

// Found reports whether the topic has a record that was not meant for Tarry.
func (p *PastScan) Found() bool { return p.found }

// Finished reports whether there is no more to look at.
func (p *PastScan) Finished() bool { return p.found || p.end != nil && len(p.end) == 0 }

// NeedsStart reports whether a source's start depends on what its topic holds. Those dialects' topics hold only schedules.
func NeedsStart(source config.Source) bool {
	return source.Start == "" && source.Dialect != config.DialectETF1 && source.Dialect != config.DialectKeyTimestamp
}

// Look reads on for a while.
func (p *PastScan) Look(ctx context.Context, admin *kgo.Client, opts []kgo.Opt, topic string) error {
	if p.end == nil {
		spans, err := kafka.Spans(ctx, kadm.NewClient(admin), topic, (*kadm.Client).ListCommittedOffsets)
		if err != nil {
			return fmt.Errorf("finding what source %s holds: %w", topic, err)
		}
		p.next, p.end = map[int32]int64{}, map[int32]int64{}
		for _, s := range spans {
			if s.Start < s.End {
				p.next[s.Partition], p.end[s.Partition] = s.Start, s.End
			}
		}
	}
	if p.Finished() {
		return nil
	}
	from := map[int32]kgo.Offset{}
	for partition := range p.end {
		from[partition] = kgo.NewOffset().At(p.next[partition])
	}
	client, err := kafka.NewReader(opts, scanBytes, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, scanFor)
	defer cancel()
	for !p.Finished() {
		fetches := client.Poll(ctx, 0)
		fetches.EachRecord(p.read)
		if ctx.Err() != nil {
			break
		}
		if err := fetches.Err(); err != nil && !p.Finished() {
			p.end = nil // its records may have gone meanwhile
			return fmt.Errorf("reading source %s: %w", topic, err)
		}
	}
	return nil
}

func (p *PastScan) read(record *kgo.Record) {
	end, reading := p.end[record.Partition]
	if reading && record.Offset < end && !record.Attrs.IsControl() && (p.createdAfter.IsZero() || record.Timestamp.Before(p.createdAfter)) {
		p.found = p.found || !slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool {
			return header.IsAny(h.Key, header.Delay, header.At, header.DelayLevel, header.XDelay, header.Cron, header.Op)
		})
	}
	if p.next[record.Partition] = record.Offset + 1; record.Offset+1 >= end {
		delete(p.end, record.Partition)
	}
}

// hasWritten reports whether a journal shows that its source has been running.
func hasWritten(ctx context.Context, admin *kgo.Client, journal string) (written bool, err error) {
	ends, err := kadm.NewClient(admin).ListEndOffsets(ctx, journal)
	ends.Each(func(end kadm.ListedOffset) { written = written || end.Offset > 0 })
	return written, errors.Join(err, ends.Error())
}

// newSources decides which of the sources that have never run can be read. Only problems may be used beside discovery.
type newSources struct {
	enforcesACLs bool
	listedAt     time.Time
	scans        map[shard.TopicID]*PastScan // of every source that was then listed
	unread       []string                    // why this round leaves some alone
	problems     atomic.Pointer[[]string]    // those of the last round
}

// begin starts a round of discovery with the topics that were there after a time.
func (n *newSources) begin(cfg *config.Config, all map[string]topics.Info, listedAt time.Time) {
	scans := map[shard.TopicID]*PastScan{}
	for name, info := range all {
		source, ok := cfg.SourceFor(name)
		switch {
		case !ok:
		case n.scans[info.ID] != nil:
			scans[info.ID] = n.scans[info.ID]
		case n.listedAt.IsZero():
			scans[info.ID] = new(PastScan)
		case source.Pattern != "" && n.enforcesACLs: // it may be an old topic that Tarry has only now been let see
			scans[info.ID] = &PastScan{createdAfter: n.listedAt.Add(-cluster.MaxSkew)}
		default: // it was created a moment ago
			scans[info.ID] = &PastScan{end: map[int32]int64{}}
		}
	}
	n.scans, n.listedAt, n.unread = scans, listedAt, nil
}

func (n *newSources) end() { n.problems.Store(new(n.unread)) }

// mayStart reports whether a source that has never run can be read.
func (d *Discovery) mayStart(ctx context.Context, source config.Source, id shard.TopicID) (bool, error) {
	n, scan := &d.newSources, d.newSources.scans[id]
	if !NeedsStart(source) {
		return true, nil
	}
	if !scan.Finished() {
		if err := scan.Look(ctx, d.Admin, d.Kafka, source.Topic); err != nil {
			return false, err
		}
		if scan.found {
			d.Log.Warn("a new source is not read, because its topic already holds records; "+StartChoice, "topic", source.Topic)
		}
	}
	switch {
	case scan.found:
		n.unread = append(n.unread, fmt.Sprintf("source %s is new and is not read, because its topic already holds records; %s", source.Topic, StartChoice))
	case !scan.Finished():
		n.unread = append(n.unread, fmt.Sprintf("source %s is new, and is read once all that it holds is found to be schedules; to choose now, %s", source.Topic, StartChoice))
		d.RefreshSoon()
	}
	return scan.Finished() && !scan.found, nil
}
