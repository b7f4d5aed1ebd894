package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// sightEvery is how far behind the time of sending a timestamp can be, and still pass for it.
	sightEvery = time.Second

	// An entry under this prefix and a topic's id says that its timestamps are not times of sending. It says no
	// more in any format, so a newer one is obeyed too.
	distrustPrefix = "timestamps/"
	distrustFormat = 1
)

type distrustEntry struct {
	Format int    `json:"format"`
	Source string `json:"source"`
}

// timestamps gathers what shards need to judge their records' timestamps: where the sources have been seen to end,
// and which have shown timestamps that cannot be times of sending.
type timestamps struct {
	discovery *discovery
	group     *group
	sighted   chan sourceEnds
	soon      chan struct{} // asks for a round before its time

	mu      sync.Mutex
	unsaved map[shard.TopicID]string // sources that are distrusted, until the registry says so
}

type sourceEnds struct {
	askedMs int64
	ends    kadm.ListedOffsets
}

func newTimestamps(d *discovery, g *group) *timestamps {
	return &timestamps{
		discovery: d, group: g, sighted: make(chan sourceEnds, 16), soon: make(chan struct{}, 1),
		unsaved: map[shard.TopicID]string{},
	}
}

func (t *timestamps) round(ctx context.Context) error {
	err := t.save(ctx)
	t.sight(ctx)
	return err
}

// sight reports no failure: a partition that does not answer takes no records either, and its reader says so.
func (t *timestamps) sight(ctx context.Context) {
	d, names := t.discovery, kadm.TopicsSet{}
	sources := d.sources()
	for id := range t.group.assignment() {
		if sources[id.Source].partitions > 0 {
			names.Add(id.Source)
		}
	}
	maps.DeleteFunc(names, func(name string, _ map[int32]struct{}) bool {
		source, _ := d.cfg.SourceFor(name)
		return source.DelayFrom != config.FromSending
	})
	if len(names) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	seen := sourceEnds{askedMs: d.now().UnixMilli()}
	seen.ends, _ = kadm.NewClient(d.admin).ListEndOffsets(ctx, names.Topics()...)
	select {
	case t.sighted <- seen:
	default: // the engine is held up, and the earlier ones matter more
	}
}

// share has a shard and the deployment tell each other if its source is not to be trusted.
func (t *timestamps) share(s *slot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.unsaved[s.source.id] != "" || t.discovery.registry.Has(distrustPrefix+hexID(s.source.id)):
		s.shard.DistrustTimestamps()
	case s.shard.DistrustsTimestamps():
		t.unsaved[s.source.id] = s.id.Source
		t.discovery.log.Info("a source's timestamps are not the times of sending, so its delays count from the reading from now on; "+
			"for event time, set delay_from: timestamp", "topic", s.id.Source)
		select {
		case t.soon <- struct{}{}:
		default:
		}
	}
}

func (t *timestamps) save(ctx context.Context) (err error) {
	t.mu.Lock()
	unsaved := maps.Clone(t.unsaved)
	t.mu.Unlock()
	for id, name := range unsaved {
		value, _ := json.Marshal(distrustEntry{Format: distrustFormat, Source: name}) // plain data cannot fail
		if failed := t.discovery.registry.Put(ctx, distrustPrefix+hexID(id), value); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		t.mu.Lock()
		delete(t.unsaved, id)
		t.mu.Unlock()
	}
	return err
}

// flush keeps a stop from losing what the last step has learnt.
func (t *timestamps) flush() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := t.save(ctx); err != nil {
		t.discovery.log.Warn("could not record that a source's timestamps are not to be trusted", "error", err)
	}
}

// takeSightings does not wake the engine, which looks at least once in maxSleep, and before it ingests anything.
func (e *engine) takeSightings() {
	for len(e.timestamps.sighted) > 0 {
		seen := <-e.timestamps.sighted
		for _, s := range e.slots {
			if end, ok := seen.ends.Lookup(s.id.Source, s.id.Partition); ok && s.reading && end.Err == nil && end.Offset >= 0 && seen.askedMs >= s.sourceSeenMs {
				s.shard.SawEnd(end.Offset, seen.askedMs)
				e.noteOffset(s)
			}
		}
	}
}
