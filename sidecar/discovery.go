package sidecar

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

const (
	minJournalBatchBytes = wheel.MaxValueBytes + 4096

	// doubtFor is how long a journal must stay missing to be believed gone. Brokers learn of a new topic
	// one after another.
	doubtFor = 3 * time.Second

	sourceEntryPrefix = "source/"
	sourceEntryFormat = 1
)

// A source is a journal, and the topic that feeds it if that still exists and is still configured.
type source struct {
	journal           string
	journalID         shard.TopicID
	journalPartitions int

	id         shard.TopicID
	partitions int // 0 if there is nothing to read
	entry      sourceEntry
}

// A sourceEntry is written to the registry when a deployment first meets a source.
type sourceEntry struct {
	Format    int    `json:"format"`
	JournalID string `json:"journal_id"`
	// Start has, for start: latest, where the partitions of SourceID then ended. Partitions added later are
	// read from their beginning.
	Start    []int64 `json:"start,omitempty"`
	SourceID string  `json:"source_id,omitempty"`
}

func hexID(id shard.TopicID) string { return hex.EncodeToString(id[:]) }

// sources is a snapshot, by topic name, that does not change.
type sources map[string]source

func (ss sources) journals() map[string]int {
	journals := map[string]int{}
	for _, s := range ss {
		journals[s.journal] = s.journalPartitions
	}
	return journals
}

// discovery finds the sources and keeps a journal for each. It goes by the journals that exist as well as
// by the configuration, so that pending messages outlive their source.
type discovery struct {
	*Sidecar
	registry *registry.Registry
	wake     *alarm
	again    chan struct{} // asks for a refresh before its time
	current  atomic.Pointer[sources]

	doubts     map[string]time.Time // since when a source's journal has been missing
	checks     settingsChecks
	newSources newSources
}

var errDoubt = errors.New("a journal cannot be found")

func (s *Sidecar) startDiscovery(ctx context.Context, wake *alarm) (*discovery, error) {
	d := &discovery{Sidecar: s, wake: wake, again: make(chan struct{}, 1), doubts: map[string]time.Time{}}
	d.current.Store(&sources{})
	for failures := 1; ; failures++ {
		round, cancel := context.WithTimeout(ctx, requestTimeout)
		err := d.start(round)
		cancel()
		if err == nil {
			return d, nil
		}
		if ctx.Err() != nil || needsAPerson(err) {
			d.close()
			return nil, err
		}
		if !errors.Is(err, errDoubt) {
			s.trouble("looking for sources", err)
		}
		sleep.For(ctx, backoff(failures))
	}
}

func (d *discovery) start(ctx context.Context) (err error) {
	for _, spec := range []topicSpec{d.registrySpec(), d.inboxSpec(), d.dlqSpec(), d.replayedSpec()} {
		if _, err := d.provision(ctx, spec, false); err != nil {
			return err
		}
	}
	if err := d.checkNamedSources(ctx); err != nil {
		return err
	}
	if d.registry == nil {
		if d.registry, err = registry.Open(d.registrySpec().name, d.opts); err != nil {
			return err
		}
	}
	return d.refresh(ctx)
}

// checkNamedSources asks by name, since a list of all topics just leaves out those that ACLs hide.
func (d *discovery) checkNamedSources(ctx context.Context) error {
	names := []string{d.cfg.InboxTopic()}
	for _, s := range d.cfg.Sources {
		if s.Topic != "" {
			names = append(names, s.Topic)
		}
	}
	infos, err := topics.Describe(ctx, d.admin, names...)
	for _, info := range infos {
		if err := permitted(info, kadm.OpRead); err != nil {
			return err
		}
		if info.Absent() {
			d.log.Warn("a source does not exist; it will be read once it does", "topic", info.Name)
		}
	}
	return err
}

func (d *discovery) close() {
	if d.registry != nil {
		d.topology.registry.Store(nil)
		d.registry.Close()
	}
}

func (d *discovery) sources() sources { return *d.current.Load() }

func (d *discovery) refreshSoon() {
	select {
	case d.again <- struct{}{}:
	default:
	}
}

// refresh deals with each source by itself: one in trouble keeps its last known state and stops no other.
func (d *discovery) refresh(ctx context.Context) error {
	// The registry is read first: any journal that it names was created before the topics are listed.
	if err := d.registry.Sync(ctx); err != nil {
		return err
	}
	d.topology.registry.Store(d.registry)
	view, err := d.topology.latest()
	if err != nil {
		return refusal{err}
	}
	if d.newSources.listedAt.IsZero() {
		if err := d.checkAllow(ctx, view); err != nil {
			return err
		}
	}
	entries, listedAt := d.registry.List(sourceEntryPrefix), d.now()
	all, err := topics.Describe(ctx, d.admin)
	if err != nil {
		return err
	}
	var errs []error
	for _, spec := range []topicSpec{d.inboxSpec(), d.dlqSpec(), d.replayedSpec()} {
		if _, ok := all[spec.name]; !ok {
			all[spec.name], err = d.provision(ctx, spec, false)
			errs = append(errs, err)
		}
	}

	d.newSources.begin(d.cfg, all, listedAt)
	names := slices.Collect(maps.Keys(entries))
	for topic := range all {
		if name, ok := d.cfg.JournalSource(topic); ok {
			names = append(names, name)
		} else if config.Finds(d.cfg, topic, all) {
			names = append(names, topic)
		}
	}
	slices.Sort(names)
	next := maps.Clone(d.sources())
	for _, name := range slices.Compact(names) {
		errs = append(errs, d.resolve(ctx, name, all, entries[name], next))
	}
	d.newSources.end()
	d.current.Store(&next)
	d.wake.ring()
	d.keepQueueTopics(ctx, view, all)
	d.keepSettings(ctx, view, all)
	if i := slices.IndexFunc(errs, needsAPerson); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

// resolve brings next[name] up to date.
func (d *discovery) resolve(ctx context.Context, name string, all map[string]topics.Info, stored []byte, next sources) (err error) {
	src := source{journal: d.cfg.JournalTopic(name)}
	if len(src.journal) > header.MaxTopicLength {
		return fmt.Errorf("topic %s is not read: its name is too long to make its journal's from", name)
	}
	settings, configured := d.cfg.SourceFor(name)
	if topic, ok := all[name]; ok && configured {
		if topic.Err != nil {
			return fmt.Errorf("source %s: %w", name, topic.Err)
		}
		src.id, src.partitions = topic.ID, len(topic.InSync)
	}
	journal, exists := all[src.journal]

	if stored != nil {
		if err := json.Unmarshal(stored, &src.entry); err != nil {
			return refuse("the entry for source %s in topic %s is damaged: %w", name, d.registrySpec().name, err)
		}
		if src.entry.Format > sourceEntryFormat {
			return fmt.Errorf("the entry for source %s has format %d: %w", name, src.entry.Format, wheel.ErrNewerFormat)
		}
		if !exists || hexID(journal.ID) != src.entry.JournalID {
			return d.journalGone(ctx, name, src, next)
		}
	}
	delete(d.doubts, name)
	if stored == nil {
		var running bool
		if exists {
			running, err = hasWritten(ctx, d.admin, src.journal)
		}
		if err == nil && !running && src.partitions > 0 {
			running, err = d.mayStart(ctx, settings, src.id)
		}
		if err != nil || !running {
			return err
		}
	}

	if known, ok := next[name]; !ok || known.journalID != journal.ID || len(journal.InSync) < src.partitions {
		if journal, err = d.provision(ctx, d.journalSpec(name, max(src.partitions, 1)), true); err != nil {
			return err
		}
	}
	src.journalID, src.journalPartitions = journal.ID, len(journal.InSync)
	if stored == nil {
		if src.entry, err = d.register(ctx, name, src, settings.Start); err != nil {
			return err
		}
	}
	next[name] = src
	return nil
}

func (d *discovery) register(ctx context.Context, name string, src source, start string) (sourceEntry, error) {
	entry := sourceEntry{Format: sourceEntryFormat, JournalID: hexID(src.journalID)}
	if start == config.StartLatest && src.partitions > 0 {
		ends, err := kadm.NewClient(d.admin).ListCommittedOffsets(ctx, name)
		if err = errors.Join(err, ends.Error()); err != nil {
			return entry, fmt.Errorf("finding the end of source %s: %w", name, err)
		}
		entry.SourceID = hexID(src.id)
		for p := range int32(src.partitions) {
			entry.Start = append(entry.Start, ends[name][p].Offset)
		}
	}
	value, err := json.Marshal(entry)
	if err != nil {
		return entry, err
	}
	return entry, d.registry.Put(ctx, sourceEntryPrefix+name, value)
}

// journalGone never starts afresh by itself: that would lose what was pending, and deliver again all
// that the source still holds.
func (d *discovery) journalGone(ctx context.Context, name string, src source, next sources) error {
	if _, ok := d.doubts[name]; !ok {
		d.doubts[name] = time.Now()
	}
	if time.Since(d.doubts[name]) < doubtFor {
		return fmt.Errorf("%w: %s", errDoubt, src.journal)
	}
	delete(next, name)
	if src.partitions > 0 && !slices.Contains(d.cfg.AbandonJournals, src.entry.JournalID) {
		return refuse("topic %s, which held the pending messages of %s, was deleted or is hidden by ACLs; "+
			"to give those up and read the source anew, add abandon_journals: [%q] to the configuration",
			src.journal, name, src.entry.JournalID)
	}
	d.log.Warn("a journal was deleted, and with it any messages that were pending", "topic", src.journal)
	if err := d.registry.Put(ctx, sourceEntryPrefix+name, nil); err != nil || src.partitions == 0 {
		return err
	}
	d.refreshSoon()
	return fmt.Errorf("%w: %s", errDoubt, src.journal)
}
