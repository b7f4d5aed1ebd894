package topics

import (
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/batch"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// A step ends early once it has spent this long on lookups and gzip, so that a flood of new or misspelt
	// targets, or of oversize records, keeps no other shard waiting.
	lookupPerStep = 25 * time.Millisecond
	lookupTimeout = 4 * time.Second
	// recheckAfter is how long it is believed that a topic cannot be used.
	recheckAfter = 400 * time.Millisecond
	forgetAfter  = 10 * time.Minute
	maxTopics    = 10_000
)

// A Catalog remembers the topics that Tarry writes to. It implements shard.Targets.
type Catalog struct {
	inspect func(ctx context.Context, names ...string) (map[string]Info, error)
	log     *slog.Logger
	murmur2 kgo.TopicPartitioner

	mu      sync.Mutex
	targets map[string]*target
	// refreshed is taken up between steps, so that one step sees one state of each topic.
	refreshed map[string]Info
	changed   bool

	now    time.Time
	step   int
	spent  time.Duration // on lookups and gzip in this step
	failed bool          // a lookup in this step did, so the next would too
}

type target struct {
	Info
	checkedAt, usedAt time.Time
	wait              wait
	trouble
}

// NewCatalog returns an empty catalog that looks topics up through cl.
func NewCatalog(cl *kgo.Client, log *slog.Logger) *Catalog {
	return &Catalog{
		inspect: func(ctx context.Context, names ...string) (map[string]Info, error) { return Inspect(ctx, cl, names...) },
		log:     log,
		murmur2: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		targets: map[string]*target{},
	}
}

// Refresh looks at the known topics again, so that steps need not. It may run beside the other methods.
func (c *Catalog) Refresh(ctx context.Context) error {
	c.mu.Lock()
	var names []string
	for name, t := range c.targets {
		if t.Err == nil {
			names = append(names, name)
		}
	}
	c.mu.Unlock()
	if len(names) == 0 {
		return nil
	}
	infos, err := c.inspect(ctx, names...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refreshed = infos
	return err
}

// BeginStep reports whether a topic has changed in a way that a producer which has used it would miss.
func (c *Catalog) BeginStep(now time.Time) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now, c.spent, c.failed = now, 0, false
	c.step++
	if c.refreshed != nil || len(c.targets) > maxTopics {
		for name, t := range c.targets {
			if info, ok := c.refreshed[name]; ok {
				c.update(t, info)
			}
			if idle := now.Sub(t.usedAt); idle > forgetAfter || t.Err != nil && len(c.targets) > maxTopics {
				delete(c.targets, name)
				c.changed = c.changed || t.Err == nil
			}
		}
		c.refreshed = nil
	}
	changed, c.changed = c.changed, false
	return changed
}

func (c *Catalog) update(t *target, info Info) {
	if t.InSync != nil && t.Err == nil && (t.ID != info.ID || len(t.InSync) != len(info.InSync)) {
		c.changed = true
	}
	if c.now.Sub(t.rest.until) > forgetAfter {
		t.tooLarge, t.tooLargeGzipped = 0, 0 // the limit may have been raised
	}
	t.Info, t.checkedAt = info, c.now
}

// BatchBytes is the largest batch that a topic takes.
func (c *Catalog) BatchBytes(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.targets[name]; t != nil {
		return t.limit()
	}
	return defaultMaxBytes
}

// lookup returns nil if nothing recent enough is known. It is called with the lock held.
func (c *Catalog) lookup(name string) *target {
	t := c.targets[name]
	if t == nil || t.checkedAt.IsZero() || !t.usable() && c.now.Sub(t.checkedAt) > recheckAfter {
		if c.failed {
			return nil
		}
		name = strings.Clone(name) // it points into a chunk
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		c.mu.Unlock()
		began := time.Now()
		infos, err := c.inspect(ctx, name)
		c.mu.Lock()
		c.spent += time.Since(began)
		if c.failed = err != nil; c.failed {
			return nil
		}
		if t == nil {
			t = new(target)
			c.targets[name] = t
		}
		c.update(t, infos[name])
		delete(c.refreshed, name)
	}
	t.usedAt = c.now
	return t
}

func (t *target) usable() bool { return t.Err == nil && len(t.InSync) > 0 && t.Allows(kadm.OpWrite) }

// Writable reports whether a partition can take records now, as far as is known.
func (c *Catalog) Writable(name string, partition int32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.lookup(name)
	if t != nil && int(partition) >= len(t.InSync) {
		t.checkedAt = time.Time{}
		t = c.lookup(name)
	}
	return t != nil && t.open(partition, c.now)
}

// Spent implements shard.Targets.
func (c *Catalog) Spent() bool { return c.spent > lookupPerStep }

// Place implements shard.Targets.
func (c *Catalog) Place(record *kgo.Record, partitioner string) (shard.Verdict, string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.lookup(record.Topic)
	if t == nil {
		return shard.Unknown, ""
	}
	verdict, why := c.judge(t, record)
	if verdict == shard.Go {
		record.Topic = t.Name
		record.Partition = c.partition(t, record, partitioner)
		if !t.open(record.Partition, c.now) {
			why = fmt.Sprintf("a partition of topic %q is not taking records", t.Name)
			c.turnAway(t, why, true)
			return shard.Later, why
		}
		if !t.admit(c.step) {
			return shard.Later, ""
		}
		if !t.wait.partial {
			t.wait = wait{}
		}
	} else if verdict != shard.Never {
		c.turnAway(t, why, false)
	}
	return verdict, why
}

func (c *Catalog) judge(t *target, record *kgo.Record) (shard.Verdict, string) {
	switch {
	case t.Absent():
		return shard.Missing, fmt.Sprintf("topic %q does not exist", t.Name)
	case !t.Allows(kadm.OpWrite) || c.now.Before(t.deniedUntil):
		return shard.Missing, fmt.Sprintf("Kafka's ACLs do not let Tarry write to topic %q", t.Name)
	case !t.usable():
		return shard.Later, fmt.Sprintf("topic %q is not ready: %v", t.Name, t.Err)
	case record.Key == nil && strings.Contains(t.CleanupPolicy, "compact"):
		return shard.Never, fmt.Sprintf("the message has no key, and topic %q is compacted", t.Name)
	}
	if batch.Size(record) > t.limit() {
		began := time.Now()
		why := t.checkGzipped(record)
		if c.spent += time.Since(began); why != "" {
			return shard.Never, why
		}
	}
	if err := t.rejection(record); err != nil {
		return shard.Never, fmt.Sprintf("topic %q refused the message: %v", t.Name, err)
	}
	if c.now.Before(t.rest.until) {
		return shard.Missing, fmt.Sprintf("topic %q keeps refusing messages", t.Name)
	}
	return shard.Go, ""
}

// limit is the largest batch that the topic takes, as far as its settings and its refusals tell.
func (t *target) limit() int {
	if t.tooLarge > 0 {
		return min(t.MaxBytes, t.tooLarge-1)
	}
	return min(t.MaxBytes, batch.MaxBytes)
}

// checkGzipped says why a record that is over the limit cannot go gzipped either, or nothing if it can.
func (t *target) checkGzipped(record *kgo.Record) (why string) {
	switch size := batch.SizeWithin(record, t.limit()); {
	case batch.Size(record) > batch.MaxBytes:
		return fmt.Sprintf("the message takes %d bytes uncompressed, and Tarry writes at most %d", size, batch.MaxBytes)
	case size > t.MaxBytes:
		return fmt.Sprintf("the message takes %d bytes even with gzip, and topic %q takes at most %d (max.message.bytes)", size, t.Name, t.MaxBytes)
	case size > t.limit(), t.tooLargeGzipped > 0 && size >= t.tooLargeGzipped:
		return fmt.Sprintf("topic %q refused the message: %v", t.Name, kerr.MessageTooLarge)
	}
	return ""
}

func (c *Catalog) partition(t *target, record *kgo.Record, partitioner string) int32 {
	count := len(t.InSync)
	switch {
	case partitioner == config.PartitionerSame:
		return record.Partition % int32(count)
	case record.Key == nil || len(record.Key) == 0 && partitioner == config.PartitionerCRC32:
		// One partition for each source partition and step: large batches, spread over time.
		first := int(record.Partition) + c.step
		for i := range count {
			if p := int32((first + i) % count); t.open(p, c.now) {
				return p
			}
		}
		return 0
	case partitioner == config.PartitionerCRC32:
		return int32(crc32.ChecksumIEEE(record.Key) % uint32(count))
	}
	return int32(c.murmur2.Partition(record, count))
}
