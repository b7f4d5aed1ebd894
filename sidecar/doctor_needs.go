package sidecar

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/doctor"
)

// These are the ACLs of docs/operations.md.
var (
	readOwn      = doctor.Right{Op: kadm.OpRead, Level: doctor.Failure, For: "on its own topics"}
	writeOwn     = doctor.Right{Op: kadm.OpWrite, Level: doctor.Failure, For: "on its own topics"}
	joinGroup    = doctor.Right{Op: kadm.OpRead, Level: doctor.Failure, For: "to share the work among instances"}
	growJournal  = doctor.Right{Op: kadm.OpAlter, Level: doctor.Warning, For: "when a source gets more partitions"}
	readSettings = doctor.Right{Op: kadm.OpDescribeConfigs, Level: doctor.Warning, For: "to learn size limits and compaction, and otherwise assumes Kafka's defaults"}
	readSource   = doctor.Right{Op: kadm.OpRead, Level: doctor.Failure, For: "to consume sources"}
	writeSource  = doctor.Right{Op: kadm.OpWrite, Level: doctor.Warning, For: "to pass cancels on to a source's other partitions, and to send over HTTP"}
	release      = doctor.Right{Op: kadm.OpWrite, Level: doctor.Failure, For: "to release messages"}
	readLetters  = doctor.Right{Op: kadm.OpRead, Level: doctor.Warning, For: "to list and replay dead letters, and to trim those that are done with"}
	readQueue    = doctor.Right{Op: kadm.OpRead, Level: doctor.Warning, For: "to commit a queue's start offsets, without which a consumer can skip what is waiting"}
	pushQueue    = doctor.Right{Op: kadm.OpRead, Level: doctor.Failure, For: "to push a queue's messages"}
	trim         = doctor.Right{Op: kadm.OpDelete, Level: doctor.Warning, For: "to trim what has been read, without which a topic grows"}
	countQueue   = doctor.Right{Op: kadm.OpRead, Level: doctor.Failure, For: "to enforce max_length"}
	countGroup   = doctor.Right{Op: kadm.OpDescribe, Level: doctor.Failure, For: "to enforce max_length"}
)

func (spec topicSpec) forDoctor(onlyFor string) *doctor.Spec {
	return &doctor.Spec{Partitions: spec.partitions, Settings: spec.settings, OnlyFor: onlyFor}
}

func (x *examiner) needs() *doctor.Needs {
	n := new(doctor.Needs)
	n.Group(x.cfg.Name, joinGroup)
	own := func(spec topicSpec, role doctor.Role, onlyFor string) {
		n.Topic(spec.name, doctor.Own|role, spec.forDoctor(onlyFor), readOwn, writeOwn, readSettings)
	}
	own(x.registrySpec(), doctor.Registry, "")
	own(x.inboxSpec(), doctor.Inbox, "")
	own(x.dlqSpec(), doctor.DeadLetters, "")
	own(x.replayedSpec(), 0, "")
	own(x.repliesSpec(), 0, "cancelling, rescheduling and firing over HTTP")
	own(x.queriesSpec(), 0, "status, list, show and export")
	definitions := x.state.Topology.Definitions()
	if slices.ContainsFunc(definitions.Queues, func(q router.Queue) bool { return q.Rate > 0 }) {
		own(x.ratesSpec(), 0, "sharing a queue's rate among instances")
	}

	for _, d := range federationSpecs(x.state.Downstreams) {
		own(d, 0, "another deployment's federated exchange")
	}

	var targets []string
	for _, l := range x.cfg.Links {
		n.Group(x.cfg.LinksGroup(), joinGroup)
		if own(linkSpec(x.cfg.LinkTopic(l.Name)), 0, "link "+l.Name); l.To.Cluster == "" {
			targets = append(targets, l.To.Topic)
		}
	}
	for name, partitions := range x.sourcePartitions() {
		source, configured := x.cfg.SourceFor(name)
		if targets = append(targets, source.Target); configured && name != x.cfg.InboxTopic() {
			n.Topic(name, doctor.Source, nil, readSource, writeSource)
		}
		journal := x.journalSpec(name, partitions)
		if len(journal.name) > header.MaxTopicLength {
			x.Find(doctor.Sources, doctor.Failure, "A source's name is too long to make its journal's from, so it is not read.", "Use a shorter topic or deployment name.", name)
			continue
		}
		if own(journal, doctor.Journal, ""); x.cfg.CreateTopics {
			n.Topic(journal.name, 0, nil, growJournal)
		}
	}
	for _, schedule := range x.cfg.Schedules {
		targets = append(targets, schedule.Target)
	}
	targets = slices.DeleteFunc(targets, func(name string) bool { return x.state.Topology.Queue(name) != nil })
	for _, binding := range definitions.Bindings {
		targets = append(targets, binding.Topic)
	}
	for _, name := range targets {
		if name != "" {
			n.Topic(name, doctor.Target, nil, release, readSettings)
		}
	}
	x.addQueues(n, definitions.Queues)
	x.addTrimming(n)
	return n
}

// sourcePartitions has each source that is named, is matched or has left a journal, and how many partitions
// its journal needs.
func (x *examiner) sourcePartitions() map[string]int {
	sources := map[string]int{x.cfg.InboxTopic(): int(x.cfg.Inbox.Partitions)}
	for _, source := range x.cfg.Sources {
		if source.Topic != "" {
			sources[source.Topic] = 1
		}
	}
	for name, info := range x.visible {
		if source, ok := x.cfg.JournalSource(name); ok {
			sources[source] = max(sources[source], 1)
		} else if config.Finds(x.cfg, name, x.visible) {
			sources[name] = max(len(info.InSync), 1)
		}
	}
	return sources
}

func (x *examiner) addQueues(n *doctor.Needs, queues []router.Queue) {
	specs := x.queueSpecs(x.state.Topology, queues)
	for _, q := range queues {
		if name := q.DeadLetter.Topic; name != "" {
			n.Topic(name, doctor.DeadLetters, specs[name].forDoctor(""), release, readSettings, readLetters)
		}
		if q.Hold {
			continue
		}
		onTopics, onGroup := []doctor.Right{release, readSettings, readQueue}, []doctor.Right{readQueue}
		if q.MaxLength != nil {
			onTopics, onGroup = append(onTopics, countQueue), append(onGroup, countGroup)
		}
		if q.Push != nil {
			onTopics, onGroup = append(onTopics, pushQueue), append(onGroup, pushQueue)
		}
		n.Group(q.Group, onGroup...)
		for _, name := range q.Topics() {
			n.Topic(name, doctor.Queue, specs[name].forDoctor(""), onTopics...)
		}
	}
}

// addTrimming is for the topics that Tarry is yet to create. checkRetention knows which of the others it trims.
func (x *examiner) addTrimming(n *doctor.Needs) {
	federated := federationSpecs(x.state.Downstreams)
	for _, t := range x.workTopics(x.state) {
		_, exists := x.visible[t.Name]
		if _, inForce := federated[t.Name]; !exists && x.cfg.CreateTopics && (inForce || !strings.HasPrefix(t.Name, x.cfg.FederationPrefix())) {
			n.Topic(t.Name, 0, nil, trim)
		}
	}
}
