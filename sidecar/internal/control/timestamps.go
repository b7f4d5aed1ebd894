package control

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// An entry under this prefix and a topic's id says that its timestamps are not times of sending. It says no
	// more in any format, so a newer one is obeyed too.
	distrustPrefix = "timestamps/"
	distrustFormat = 1
)

type distrustEntry struct {
	Format int    `json:"format"`
	Source string `json:"source"`
}

// Timestamps remembers, for the whole deployment, which sources have shown timestamps that cannot be times of sending.
type Timestamps struct {
	in     Instance
	stored *registry.Registry
	soon   chan struct{} // asks for a save before its time

	mu      sync.Mutex
	unsaved map[shard.TopicID]string // sources that are distrusted, until the registry says so
}

// NewTimestamps must follow Discover.
func NewTimestamps(t *Topology) *Timestamps {
	return &Timestamps{in: t.Instance, stored: t.Registry(), soon: make(chan struct{}, 1), unsaved: map[shard.TopicID]string{}}
}

// Distrusted implements driver.Control.
func (t *Timestamps) Distrusted(source shard.TopicID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unsaved[source] != "" || t.stored.Has(distrustPrefix+HexID(source))
}

// Distrust implements driver.Control.
func (t *Timestamps) Distrust(topic string, source shard.TopicID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unsaved[source] == "" {
		t.in.Log.Info("a source's timestamps are not the times of sending, so its delays count from the reading from now on; "+
			"for event time, set delay_from: timestamp", "topic", topic)
	}
	t.unsaved[source] = topic
	select {
	case t.soon <- struct{}{}:
	default:
	}
}

// Run records what is learnt until ctx ends.
func (t *Timestamps) Run(ctx context.Context) {
	t.in.Repeat(ctx, t.in.Config.Kafka.DiscoveryInterval, t.soon, "recording whose timestamps are distrusted", t.save)
}

func (t *Timestamps) save(ctx context.Context) (err error) {
	t.mu.Lock()
	unsaved := maps.Clone(t.unsaved)
	t.mu.Unlock()
	for id, name := range unsaved {
		value, _ := json.Marshal(distrustEntry{Format: distrustFormat, Source: name}) // plain data cannot fail
		if failed := t.stored.Put(ctx, distrustPrefix+HexID(id), value); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		t.mu.Lock()
		delete(t.unsaved, id)
		t.mu.Unlock()
	}
	return err
}

// Flush keeps a stop from losing what the last step has learnt.
func (t *Timestamps) Flush() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := t.save(ctx); err != nil {
		t.in.Log.Warn("could not record that a source's timestamps are not to be trusted", "error", err)
	}
}
