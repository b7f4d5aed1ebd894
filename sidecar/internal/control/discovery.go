package control

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/offsets"
	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/sidecar/internal/trouble"
	"github.com/tarry/tarry/wheel"
)

const (
	// MinJournalBatchBytes is the least max.message.bytes that a journal or an ids topic can have.
	MinJournalBatchBytes = wheel.MaxValueBytes + 4096

	// doubtFor is how long a journal must stay missing to be believed gone. Brokers learn of a new topic
	// one after another.
	doubtFor = 3 * time.Second

	// SourceEntryPrefix and a topic's name are the key of a SourceEntry.
	SourceEntryPrefix = "source/"
	SourceEntryFormat = 1
)

// A SourceEntry is written to the registry when a deployment first meets a source.
type SourceEntry struct {
	Format    int    `json:"format"`
	JournalID string `json:"journal_id"`
	// Start has, for start: latest, where the partitions of SourceID then ended. Partitions added later are
	// read from their beginning.
	Start    []int64 `json:"start,omitempty"`
	SourceID string  `json:"source_id,omitempty"`
}

// HexID is how the registry writes a topic's id.
func HexID(id shard.TopicID) string { return hex.EncodeToString(id[:]) }

type sources = map[string]engine.Source

// Discovery finds the sources and keeps a journal and an ids topic for each. It goes by the journals that exist as well
// as by the configuration, so that pending messages outlive their source.
type Discovery struct {
	Instance
	topology *Topology
	registry *registry.Registry
	again    chan struct{} // asks for a refresh before its time
	current  atomic.Pointer[sources]

	refreshing sync.Mutex           // guards the rest
	doubts     map[string]time.Time // since when a source's journal has been missing
	checks     settingsChecks
	newSources newSources
	retained   [16]byte // the history topic that has been given its retention

	settingsStored map[shard.TopicID]bool // by journal
	unreadable     map[string]bool        // the removed sources that have been logged as such
}

var errDoubt = errors.New("a journal cannot be found")

// Discover returns once the deployment's own topics exist and its sources are known, or an operator is needed. It
// gives the topology its registry, until Close.
func Discover(ctx context.Context, t *Topology, keeper *offsets.Keeper) (*Discovery, error) {
	t.offsets = keeper
	t.claimFirstTopics(ctx)
	d := &Discovery{Instance: t.Instance, topology: t, again: make(chan struct{}, 1), doubts: map[string]time.Time{}}
	d.settingsStored, d.unreadable = map[shard.TopicID]bool{}, map[string]bool{}
	d.current.Store(&sources{})
	for failures := 1; ; failures++ {
		round, cancel := context.WithTimeout(ctx, RequestTimeout)
		err := d.start(round)
		cancel()
		if err == nil {
			return d, nil
		}
		if ctx.Err() != nil || trouble.NeedsOperator(err) {
			d.Close()
			return nil, err
		}
		if !errors.Is(err, errDoubt) {
			d.Log.Failed("looking for sources", err)
		}
		sleep.For(ctx, sleep.Backoff(failures))
	}
}

func (d *Discovery) start(ctx context.Context) (err error) {
	for _, spec := range []Spec{RegistrySpec(d.Config), InboxSpec(d.Config), DLQSpec(d.Config), ReplayedSpec(d.Config)} {
		if _, err := d.Provision(ctx, spec, false); err != nil {
			return err
		}
	}
	if err := d.checkNamedSources(ctx); err != nil {
		return err
	}
	if d.registry == nil {
		if d.registry, err = registry.Open(RegistrySpec(d.Config).Name, d.Kafka); err != nil {
			return err
		}
	}
	return d.refresh(ctx)
}

// checkNamedSources asks by name, since a list of all topics just leaves out those that ACLs hide.
func (d *Discovery) checkNamedSources(ctx context.Context) error {
	names := []string{d.Config.InboxTopic()}
	for _, s := range d.Config.Sources {
		if s.Topic != "" {
			names = append(names, s.Topic)
		}
	}
	infos, err := topics.Describe(ctx, d.Admin, names...)
	for _, info := range infos {
		if err := permitted(info, kadm.OpRead); err != nil {
			return err
		}
		if info.Absent() {
			d.Log.Warn("a source does not exist; it will be read once it does", "topic", info.Name)
		}
	}
	return err
}

// Close takes the registry away from the topology.
func (d *Discovery) Close() {
	if d.registry != nil {
		d.topology.registry.Store(nil)
		d.registry.Close()
	}
}

// Sources returns a snapshot, by topic name, that does not change.
func (d *Discovery) Sources() map[string]engine.Source { return *d.current.Load() }

// Journals returns the number of partitions of each, by its topic.
func (d *Discovery) Journals() map[string]int {
	journals := map[string]int{}
	for _, s := range d.Sources() {
		journals[s.Journal] = s.JournalPartitions
	}
	return journals
}

// Problems says which new sources are not read, and why.
func (d *Discovery) Problems() []string { return *d.newSources.problems.Load() }

// Run refreshes the sources until ctx ends, and tells subscribe of their journals each time.
func (d *Discovery) Run(ctx context.Context, subscribe func(journals map[string]int)) {
	d.Repeat(ctx, d.Config.Kafka.DiscoveryInterval, d.again, "looking for sources", func(ctx context.Context) error {
		return d.Refresh(ctx, subscribe)
	})
}

// Refresh is one round of Run, and may be called beside it.
func (d *Discovery) Refresh(ctx context.Context, subscribe func(journals map[string]int)) error {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	err := d.refresh(ctx)
	subscribe(d.Journals())
	return err
}

// RefreshSoon asks for a refresh before its time.
func (d *Discovery) RefreshSoon() {
	select {
	case d.again <- struct{}{}:
	default:
	}
}

// refresh deals with each source by itself: one in trouble keeps its last known state and stops no other.
func (d *Discovery) refresh(ctx context.Context) error {
	// The registry is read first: any journal that it names was created before the topics are listed.
	if err := d.registry.Sync(ctx); err != nil {
		return err
	}
	d.topology.registry.Store(d.registry)
	view, err := d.topology.latest()
	if err != nil {
		return trouble.Refuse("%w", err)
	}
	if d.newSources.listedAt.IsZero() {
		if err := d.checkAllow(ctx, view); err != nil {
			return err
		}
	}
	// No message is read for a queue that a restart could forget. Later, this must not keep sources from being found.
	remembering := d.topology.rememberQueues(ctx, view)
	if remembering != nil && d.newSources.listedAt.IsZero() {
		return remembering
	}
	entries, listedAt := d.registry.List(SourceEntryPrefix), d.MachineNow()
	all, err := topics.Describe(ctx, d.Admin)
	if err != nil {
		return err
	}
	errs := []error{remembering}
	for _, spec := range []Spec{InboxSpec(d.Config), DLQSpec(d.Config), ReplayedSpec(d.Config)} {
		if _, ok := all[spec.Name]; !ok {
			all[spec.Name], err = d.Provision(ctx, spec, false)
			errs = append(errs, err)
		}
	}
	d.keepHistory(ctx)

	d.newSources.begin(d.Config, all, listedAt)
	names := slices.Collect(maps.Keys(entries))
	for topic := range all {
		if name, ok := d.Config.JournalSource(topic); ok {
			names = append(names, name)
		} else if config.Finds(d.Config, topic, all) {
			names = append(names, topic)
		}
	}
	slices.Sort(names)
	next := maps.Clone(d.Sources())
	for _, name := range slices.Compact(names) {
		if !IsIDsTopic(d.Config, name, all) {
			errs = append(errs, d.resolve(ctx, name, all, entries[name], next))
		}
	}
	d.newSources.end()
	d.current.Store(&next)
	d.topology.changed()
	d.topology.keepQueueTopics(ctx, view, all)
	d.keepSettings(ctx, view, all)
	if i := slices.IndexFunc(errs, trouble.NeedsOperator); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

// resolve brings next[name] up to date.
func (d *Discovery) resolve(ctx context.Context, name string, all map[string]topics.Info, stored []byte, next sources) (err error) {
	src, entry := engine.Source{Journal: d.Config.JournalTopic(name), IDs: d.Config.IDsTopic(name)}, SourceEntry{}
	if len(src.Journal) > header.MaxTopicLength {
		return fmt.Errorf("topic %s is not read: its name is too long to make its journal's from", name)
	}
	settings, configured := d.Config.SourceFor(name)
	if topic, ok := all[name]; ok && configured {
		if topic.Err != nil {
			return fmt.Errorf("source %s: %w", name, topic.Err)
		}
		src.ID, src.Partitions = topic.ID, len(topic.InSync)
	}
	journal, exists := all[src.Journal]

	if stored != nil {
		if err := json.Unmarshal(stored, &entry); err != nil {
			return trouble.Refuse("the entry for source %s in topic %s is damaged: %w", name, RegistrySpec(d.Config).Name, err)
		}
		if entry.Format > SourceEntryFormat {
			return fmt.Errorf("the entry for source %s has format %d: %w", name, entry.Format, wheel.ErrNewerFormat)
		}
		if !exists || HexID(journal.ID) != entry.JournalID {
			return d.journalGone(ctx, name, src, entry, all[src.IDs], next)
		}
	}
	delete(d.doubts, name)
	if stored == nil {
		var running bool
		if exists {
			running, err = hasWritten(ctx, d.Admin, src.Journal)
		}
		if err == nil && !running && src.Partitions > 0 {
			running, err = d.mayStart(ctx, settings, src.ID)
		}
		if err != nil || !running {
			return err
		}
	}

	if err := d.provideTopics(ctx, name, &src, next[name], all); err != nil {
		return err
	}
	if stored == nil {
		if entry, err = d.register(ctx, name, src, settings.Start); err != nil {
			return err
		}
	}
	if err := d.findHomes(ctx, name, &src); err != nil {
		return err
	}
	if !configured {
		if err := d.readRemoved(ctx, name, &src, all); err != nil {
			return err
		}
	}
	if entry.SourceID == HexID(src.ID) {
		src.Start = entry.Start
	}
	if next[name] = src; configured {
		return d.storeSettings(ctx, settings, src)
	}
	return nil
}

func (d *Discovery) register(ctx context.Context, name string, src engine.Source, start string) (SourceEntry, error) {
	entry := SourceEntry{Format: SourceEntryFormat, JournalID: HexID(src.JournalID)}
	if start == config.StartLatest && src.Partitions > 0 {
		ends, err := kadm.NewClient(d.Admin).ListCommittedOffsets(ctx, name)
		if err = errors.Join(err, ends.Error()); err != nil {
			return entry, fmt.Errorf("finding the end of source %s: %w", name, err)
		}
		entry.SourceID = HexID(src.ID)
		for p := range int32(src.Partitions) {
			entry.Start = append(entry.Start, ends[name][p].Offset)
		}
	}
	value, err := json.Marshal(entry)
	if err != nil {
		return entry, err
	}
	return entry, d.registry.Put(ctx, SourceEntryPrefix+name, value)
}

// journalGone never starts afresh by itself: that would lose what was pending, and deliver again all
// that the source still holds.
func (d *Discovery) journalGone(ctx context.Context, name string, src engine.Source, entry SourceEntry, ids topics.Info, next sources) error {
	if _, ok := d.doubts[name]; !ok {
		d.doubts[name] = time.Now()
	}
	if time.Since(d.doubts[name]) < doubtFor {
		return fmt.Errorf("%w: %s", errDoubt, src.Journal)
	}
	delete(next, name)
	if src.Partitions > 0 && !slices.Contains(d.Config.AbandonJournals, entry.JournalID) {
		return trouble.Refuse("topic %s, which held the pending messages of %s, was deleted or is hidden by ACLs; "+
			"to give those up and read the source anew, add abandon_journals: [%q] to the configuration",
			src.Journal, name, entry.JournalID)
	}
	d.Log.Warn("a journal was deleted, and with it any messages that were pending", "topic", src.Journal)
	if err := d.dropIDs(ctx, ids, entry.JournalID); err != nil {
		return err
	}
	if err := errors.Join(d.registry.Put(ctx, settingsPrefix+name, nil), d.registry.Put(ctx, SourceEntryPrefix+name, nil)); err != nil || src.Partitions == 0 {
		return err
	}
	d.RefreshSoon()
	return fmt.Errorf("%w: %s", errDoubt, src.Journal)
}
