// Package retention takes the place of Kafka's retention on the topics in which work waits. Kafka deletes nothing
// from a topic that Tarry manages, and Tarry trims what all of its readers have long finished with.
//
// Whatever is in doubt is kept: a topic whose settings may be the user's, and records that some reader may need.
package retention

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// A Topic is one in which work waits.
type Topic struct {
	Name string
	// Own is for a topic that Tarry has named, and so manages whoever created it. Any other is managed only if
	// Tarry created it.
	Own bool
	// Recreated is for a topic that Tarry creates again without a Claim.
	Recreated bool
	// IDs is for an ids topic. Only Tarry reads it, so it is left to an IDsTrimmer, and has no limit unless it was given one.
	IDs bool
	// Unrecorded has the settings by which to know a topic that Tarry created before it kept entries.
	Unrecorded map[string]string

	// Groups and Links hold back trimming even before they have read anything.
	Groups, Links []string
	// FirstLetter, for a dead-letter topic, gives each partition's first offset that must stay.
	FirstLetter func(context.Context) (map[int32]int64, error)
}

// A Keeper is for one goroutine. One instance at a time should use it, though two do no harm.
type Keeper struct {
	Client   *kgo.Client
	Kafka    []kgo.Opt // for reading share groups' dead letters
	Registry *registry.Registry
	Log      *slog.Logger
	Now      func() time.Time
	// Group is the deployment's. Its offsets count only if they carry CheckpointMetadata.
	Group     string
	TrimAfter time.Duration
	// MayAlter is create_topics.
	MayAlter bool

	trimAt time.Time
}

// A round is a look at every topic that exists.
type round struct {
	*Keeper
	states            []*state
	mending, trimming troubles
	// sharers are the cluster's share groups, once the groups have been read.
	sharers []string
}

// A state is what a round knows of a topic.
type state struct {
	Topic
	info    topics.Info
	entry   entry
	verdict verdict
	// keepsAll says that Kafka deletes nothing from it.
	keepsAll bool
}

// Keep mends the topics' retention and, if it is time, trims them. The registry must have been synced before
// existing, which has all topics, was listed. One topic's trouble holds up no other.
func (k *Keeper) Keep(ctx context.Context, wanted []Topic, existing map[string]topics.Info) (mending, trimming error) {
	r, err := k.look(ctx, wanted, existing)
	if err != nil {
		return err, nil
	}
	for _, s := range r.states {
		r.mending.add(s.Name, r.settle(ctx, s))
	}
	r.mend(ctx, r.tryMending(ctx))
	if now := time.Now(); !now.Before(k.trimAt) {
		if err = r.trim(ctx); err == nil && len(r.trimming) == 0 {
			k.trimAt = now.Add(min(k.TrimAfter/(2*marksPerGrace), time.Hour))
		}
	}
	return errors.Join(r.mending.err(), k.forget(ctx, wanted, existing)), errors.Join(err, r.trimming.err())
}

func (k *Keeper) look(ctx context.Context, wanted []Topic, existing map[string]topics.Info) (*round, error) {
	r := &round{Keeper: k, mending: troubles{}, trimming: troubles{}}
	var names []string
	for _, t := range wanted {
		if info, ok := existing[t.Name]; ok && info.Err == nil {
			names = append(names, t.Name)
		}
	}
	// The entries are read after the settings: whoever made those had written a claim first.
	all, err := readSettings(ctx, k.Client, names)
	var entries map[string][]byte
	if err == nil && k.Registry != nil {
		err = k.Registry.Sync(ctx)
		entries = k.Registry.List(entryPrefix)
	}
	if err != nil {
		return nil, err
	}
	for _, t := range wanted {
		settings, ok := all[t.Name]
		if !ok {
			continue
		}
		s := &state{Topic: t, info: existing[t.Name]}
		switch s.entry, err = parseEntry(entries[t.Name]); {
		case err != nil:
			r.mending.add(t.Name, err)
		case settings.err == nil:
			s.verdict, s.keepsAll = judge(t, s.entry, idOf(s.info.ID), settings, k.MayAlter), settings.keepsAll()
			r.states = append(r.states, s)
		case t.Own || entries[t.Name] != nil:
			r.mending.add(t.Name, explain(settings.err, "the retention cannot be read", "DescribeConfigs"))
		}
	}
	return r, nil
}

func (r *round) with(v verdict) []*state {
	return slices.DeleteFunc(slices.Clone(r.states), func(s *state) bool { return s.verdict != v })
}

func namesOf(states []*state) (names []string) {
	for _, s := range states {
		names = append(names, s.Name)
	}
	return names
}

// troubles has the topics by what is wrong with them.
type troubles map[string][]string

func (t troubles) add(topic string, err error) {
	if err != nil && !slices.Contains(t[err.Error()], topic) {
		t[err.Error()] = append(t[err.Error()], topic)
	}
}

// err stays short however many topics there are.
func (t troubles) err() error {
	const most = 5
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(t))[:min(len(t), most)] {
		names := slices.Sorted(slices.Values(t[cause]))
		which := strings.Join(names[:min(len(names), most)], ", ")
		if len(names) > most {
			which += fmt.Sprintf(" and %d more", len(names)-most)
		}
		parts = append(parts, which+": "+cause)
	}
	if parts == nil {
		return nil
	}
	return errors.New(strings.Join(parts, "; "))
}
