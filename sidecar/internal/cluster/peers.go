package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/registry"
)

const (
	// PeerPrefix starts the registry's key for each instance.
	PeerPrefix = "instance/"
	peerFormat = 1
	// MaxSkew is how far a clock may be from the broker's before that is reported.
	MaxSkew = 500 * time.Millisecond
)

// A PeerEntry is in the registry for each member of the group.
type PeerEntry struct {
	Format int `json:"format"`
	// Settings has a digest of each section of the configuration that must be the same on all instances.
	Settings map[string]string `json:"settings"`
	// ShareGroups says that the instance can read a declared queue that has share_group.
	ShareGroups bool `json:"share_groups,omitempty"`
}

// AllKnowShareGroups reports whether every instance that has announced itself can read a declared queue with share_group.
func AllKnowShareGroups(reg *registry.Registry) bool {
	for _, value := range reg.List(PeerPrefix) {
		var entry PeerEntry
		if json.Unmarshal(value, &entry) == nil && entry.Format == peerFormat && !entry.ShareGroups {
			return false
		}
	}
	return true
}

// Findings are what Peers last found.
type Findings struct {
	// SkewMs is how far this instance's clock is ahead of the broker's.
	SkewMs atomic.Int64
	// Differing counts the instances whose configuration differs from this one's.
	Differing atomic.Int64
}

// Peers reports an instance whose configuration differs from the others', or whose clock differs from the
// broker's. It only reports: a rolling change has to pass through a difference.
type Peers struct {
	*Group
	Registry *registry.Registry
	Now      func() time.Time
	// Reloadable returns the parts of the configuration that a reload replaces.
	Reloadable func() (*router.Definitions, *[]config.Schedule)
	Findings   *Findings

	file       *router.Definitions // with scheduled, what own was made from
	scheduled  *[]config.Schedule
	own        PeerEntry
	measuredAt time.Time           // zero if the entry is yet to be written
	differing  map[string][]string // the sections, by instance
}

// Check announces this instance if need be, and compares it with the others.
func (p *Peers) Check(ctx context.Context) error {
	if file, schedules := p.Reloadable(); file != p.file || schedules != p.scheduled {
		p.file, p.scheduled, p.measuredAt = file, schedules, time.Time{}
		p.own = PeerEntry{Format: peerFormat, Settings: sharedSettings(p.Config, file, *schedules), ShareGroups: true}
	}
	// Listed before the members: an entry is written after joining, so one with no member is left over.
	entries := p.Registry.List(PeerPrefix)
	announce := entries[p.Instance] == nil || p.measuredAt.IsZero() || p.clockWasSet()
	if !announce && len(entries) == 1 && len(p.differing) == 0 {
		return nil
	}
	members, err := p.members(ctx)
	if err != nil || members[p.Instance].id == "" {
		return nil //nolint:nilerr // trouble with the group is the group's to report
	}
	if announce {
		err = p.announce(ctx)
	}
	delete(entries, p.Instance)
	for instance := range entries {
		if members[instance].id == "" {
			delete(entries, instance)
			err = errors.Join(err, p.Registry.Put(ctx, PeerPrefix+instance, nil))
		}
	}
	p.compare(entries)
	return err
}

// clockWasSet compares the wall clock with the monotonic one.
func (p *Peers) clockWasSet() bool {
	now := p.Now()
	return (now.Round(0).Sub(p.measuredAt.Round(0)) - now.Sub(p.measuredAt)).Abs() > MaxSkew/2
}

// announce writes the entry, and learns the broker's time from it.
func (p *Peers) announce(ctx context.Context) error {
	value, err := json.Marshal(p.own)
	if err != nil {
		return err
	}
	before := p.Now()
	appendedAt, err := p.Registry.PutTimed(ctx, PeerPrefix+p.Instance, value)
	if err != nil {
		return err
	}
	if p.measuredAt = p.Now(); !appendedAt.IsZero() {
		p.reportSkew(before, appendedAt, p.measuredAt)
	}
	return nil
}

// reportSkew counts only how far the broker's time lies outside this clock's readings before and after, so
// that a slow write is never mistaken for skew.
func (p *Peers) reportSkew(before, appendedAt, after time.Time) {
	ahead := max(before.Sub(appendedAt), 0) + min(after.Sub(appendedAt), 0)
	if ahead.Abs() > MaxSkew {
		p.Log.Warn("this instance's clock differs from the broker's; ahead, it releases messages early, and behind, late; set both by NTP",
			"ahead_by", ahead.Round(time.Millisecond))
	}
	p.Findings.SkewMs.Store(ahead.Milliseconds())
}

func (p *Peers) compare(entries map[string][]byte) {
	differing := map[string][]string{}
	for instance, value := range entries {
		var entry PeerEntry
		if json.Unmarshal(value, &entry) != nil || entry.Format != peerFormat {
			continue // another release's digests cannot be compared, and must not stop an upgrade
		}
		for _, key := range slices.Sorted(maps.Keys(p.own.Settings)) {
			if theirs, ok := entry.Settings[key]; ok && theirs != p.own.Settings[key] {
				differing[instance] = append(differing[instance], key)
			}
		}
		if keys := differing[instance]; keys != nil && !slices.Equal(keys, p.differing[instance]) {
			p.Log.Warn("another instance has a different configuration, so a message's fate depends on which one has its shard; give all the same file",
				"instance", instance, "settings", keys)
		}
	}
	if len(differing) == 0 && len(p.differing) > 0 {
		p.Log.Info("all instances have the same configuration again")
	}
	p.differing = differing
	p.Findings.Differing.Store(int64(len(differing)))
}

// Withdraw does not insist, since the others remove what is left over.
func (p *Peers) Withdraw() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.Registry.Put(ctx, PeerPrefix+p.Instance, nil)
}

// sharedSettings covers what decides a message's fate. That leaves out credentials and push URLs.
func sharedSettings(cfg *config.Config, file *router.Definitions, schedules []config.Schedule) map[string]string {
	inbox := cfg.Inbox
	inbox.Partitions = 0
	return map[string]string{
		"inbox":               digest(inbox),
		"sources":             digest(append([]config.Source{}, cfg.Sources...)), // of which the first match counts
		"exchanges":           digestSet(file.Exchanges, router.Exchange.WithDefaults),
		"queues":              digestSet(file.Queues, router.Queue.WithDefaults),
		"bindings":            digestSet(file.Bindings, router.Binding.WithDefaults),
		"schedules":           digestSet(schedules, func(s config.Schedule) config.Schedule { return s }),
		"links":               digestSet(cfg.Links, func(l config.Link) config.Link { return l }),
		"max_delay":           digest(cfg.MaxDelay),
		"delay_levels":        digest(cfg.DelayLevels),
		"missing_target_wait": digest(cfg.MissingTargetWait),
		"partitioner":         digest(cfg.Partitioner),
	}
}

func digest(v any) string {
	text, _ := json.Marshal(v) // plain data cannot fail
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// digestSet ignores the items' order, and whether their defaults are spelt out.
func digestSet[T any](items []T, normal func(T) T) string {
	digests := make([]string, len(items))
	for i, item := range items {
		digests[i] = digest(normal(item))
	}
	slices.Sort(digests)
	return digest(digests)
}
