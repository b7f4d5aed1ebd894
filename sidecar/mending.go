package sidecar

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tarry/tarry/sidecar/internal/topics"
)

// recheckSettingsAfter bounds how long a topic keeps a default that it has fallen back to.
const recheckSettingsAfter = time.Minute

// settingsChecks has what is known of topics' settings, by topic id: one that is created again is another topic.
type settingsChecks map[[16]byte]*settingsCheck

type settingsCheck struct {
	at time.Time
	// refused has the settings that are not asked for again until the next start.
	refused []string
}

func (s *Sidecar) newMender() *topics.Mender {
	return &topics.Mender{Client: s.admin, Deployment: s.cfg.Name, Replicas: s.cfg.Kafka.ReplicationFactor}
}

// ownSpecs has, by name, the topics whose settings are Tarry's to mend, whether or not they exist.
func (d *discovery) ownSpecs(v *view) map[string]topicSpec {
	specs := d.queueSpecs(v.Topology, v.Topology.Definitions().Queues)
	maps.DeleteFunc(specs, func(name string, _ topicSpec) bool { return !topics.NamedForDeadLetters(name) })
	maps.Copy(specs, federationSpecs(v.Downstreams))
	own := []topicSpec{d.registrySpec(), d.inboxSpec(), d.dlqSpec(), d.replayedSpec(), d.repliesSpec(), d.queriesSpec(), d.ratesSpec()}
	for _, l := range d.cfg.Links {
		own = append(own, linkSpec(d.cfg.LinkTopic(l.Name)))
	}
	for name, src := range d.sources() {
		own = append(own, d.journalSpec(name, src.JournalPartitions))
	}
	for _, spec := range own {
		specs[spec.name] = spec
	}
	return specs
}

// keepSettings mends the topics that a broker created by itself, before Tarry started or after one was deleted.
// It only reports its failures: provision refuses the topics that Tarry cannot use as they are.
func (d *discovery) keepSettings(ctx context.Context, v *view, existing map[string]topics.Info) {
	if !d.cfg.CreateTopics {
		return // they are someone else's to manage
	}
	specs, checks := d.ownSpecs(v), settingsChecks{}
	var due []string
	for name := range specs {
		info, ok := existing[name]
		if !ok || info.Err != nil {
			continue
		}
		if checks[info.ID] = d.checks[info.ID]; checks[info.ID] == nil {
			checks[info.ID] = new(settingsCheck)
		}
		if time.Since(checks[info.ID].at) > recheckSettingsAfter {
			due = append(due, name)
		}
	}
	if d.checks = checks; len(due) == 0 {
		return
	}
	infos, err := topics.Inspect(ctx, d.admin, due...)
	mender := d.newMender()
	for name, info := range infos {
		if check := checks[info.ID]; check != nil && info.Err == nil {
			err = errors.Join(err, d.mend(ctx, mender, specs[name], info, check))
		}
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) && d.log.Due("mending topics") {
		d.log.Warn("mending topics' settings failed; will try again", "error", err)
	}
}

func (s *Sidecar) mend(ctx context.Context, mender *topics.Mender, spec topicSpec, info topics.Info, check *settingsCheck) error {
	keys := slices.DeleteFunc(topics.Mendable(info.Settings, spec.settings), func(key string) bool { return slices.Contains(check.refused, key) })
	mends, err := mender.Mend(ctx, spec.name, info.Settings, spec.settings, keys)
	for _, m := range mends {
		if s.logMend(spec, m); m.Refusal != nil {
			check.refused = append(check.refused, m.Key)
		}
	}
	// A cleanup.policy that is neither mended nor refused is waiting for the topic's retention.
	policy, wanted := info.Settings["cleanup.policy"], spec.settings["cleanup.policy"]
	waiting := wanted != "" && policy.Default && policy.Value != wanted && !slices.Contains(check.refused, "cleanup.policy")
	if err == nil && !waiting {
		check.at = time.Now()
	}
	return err
}

func (s *Sidecar) logMend(spec topicSpec, m topics.Mend) {
	switch {
	case m.Refusal == nil:
		s.log.Info("replaced a topic's default setting", "topic", spec.name, "setting", m.Key, "value", m.Value)
	case topics.Disallowed(m.Refusal) && m.Key != "cleanup.policy":
		s.log.Debug("the cluster does not allow a setting", "topic", spec.name, "setting", m.Key, "error", m.Refusal)
	default:
		s.log.Warn("a topic keeps a default setting that does not suit it; run tarry doctor",
			"topic", spec.name, "setting", m.Key, "wanted", spec.settings[m.Key], "error", m.Refusal)
	}
}
