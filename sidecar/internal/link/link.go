// Package link moves messages between Kafka clusters. Shovels and federations are one mechanism: a transfer reads
// a source, turns its records into the target's, and commits its position to a topic of the local cluster. Where
// the target is local too, that is in the same transaction as the output.
//
// A link runs beside the engine with clients of its own, so that a remote cluster can hold up nothing else. After
// any failure it drops them all, and starts again from its committed position.
package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/declared"
)

const (
	// askTimeout bounds a question to a cluster, and stepTimeout the writing of one batch.
	askTimeout  = 5 * time.Second
	stepTimeout = 10 * time.Second
	minBackoff  = 50 * time.Millisecond
	maxBackoff  = 5 * time.Second
)

// Options are what links need of their instance.
type Options struct {
	Config   *config.Config
	Instance string
	Kafka    []kgo.Opt // of the local cluster
	Log      *slog.Logger
	Metrics  prometheus.Registerer
	// DeadLetters is counted by reason.
	DeadLetters *prometheus.CounterVec
	// Provision makes sure of a link's topic.
	Provision func(ctx context.Context, topic string) error
	Topology  func() *declared.State
}

// Links are a deployment's links, of which a consumer group gives each instance some.
type Links struct {
	Options
	clusters map[string][]kgo.Opt
	metrics  metrics

	mu      sync.Mutex
	running map[string]*runner // by the link's topic
}

// New reads the clusters' certificates, and connects to nothing.
func New(o Options) (*Links, error) {
	ls := &Links{Options: o, clusters: map[string][]kgo.Opt{"": o.Kafka}, metrics: newMetrics(o.Metrics), running: map[string]*runner{}}
	for name := range o.Config.Clusters {
		opts, err := connect.Options(o.Config.At(name).Kafka)
		if err != nil {
			return nil, inCluster(name, err)
		}
		ls.clusters[name] = slices.Clip(append(opts, kgo.ClientID(o.Instance), kgo.MetadataMinAge(100*time.Millisecond), kgo.DisableClientMetrics()))
	}
	return ls, nil
}

// Run works until ctx ends, and then hands its links over.
func (ls *Links) Run(ctx context.Context) {
	cfg, links := ls.Config, map[string]config.Link{}
	for _, l := range cfg.Links {
		links[cfg.LinkTopic(l.Name)] = l
	}
	if len(links) == 0 {
		return
	}
	ls.provision(ctx, links)
	// Only the assignment matters. That a link has one owner at a time is up to its transactional id.
	group, err := joinGroup(ls.Kafka, cfg.LinksGroup(), slices.Collect(maps.Keys(links)), cfg.Kafka.SessionTimeout, func(topics map[string][]int32, own bool) {
		for topic, partitions := range topics {
			if slices.Contains(partitions, 0) {
				ls.change(ctx, topic, links[topic], own)
			}
		}
	})
	if err != nil {
		ls.Log.Error("cannot run links", "error", err)
		return
	}
	for sleep.For(ctx, maxBackoff) {
		if err := group.trouble(); err != nil {
			ls.Log.Warn("sharing out the links failed; will try again", "group", cfg.LinksGroup(), "error", connect.Explain(cfg.Kafka, err))
		}
		ls.provision(ctx, links)
	}
	for topic := range links {
		ls.change(ctx, topic, links[topic], false)
	}
	group.leave()
}

func (ls *Links) provision(ctx context.Context, links map[string]config.Link) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for topic, l := range links {
		if err := ls.Provision(ctx, topic); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			ls.Log.Error("a link has no topic for its position; will try again", "link", l.Name, "error", connect.Explain(ls.Config.Kafka, err))
		}
	}
}

func (ls *Links) change(ctx context.Context, topic string, l config.Link, own bool) {
	ls.mu.Lock()
	r := ls.running[topic]
	if own && r == nil && l.Name != "" && ctx.Err() == nil {
		ls.running[topic] = ls.start(ctx, l)
	}
	ls.mu.Unlock()
	if !own && r != nil {
		r.stop()
		ls.mu.Lock()
		delete(ls.running, topic)
		ls.mu.Unlock()
	}
}

// Statuses has each link, in the order of the file. Those that this instance does not run are unknown.
func (ls *Links) Statuses() (statuses []apitypes.LinkStatus) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.Config.Links {
		if r := ls.running[ls.Config.LinkTopic(l.Name)]; r != nil {
			statuses = append(statuses, r.state.read())
		} else {
			statuses = append(statuses, describe(ls.Config, l))
		}
	}
	return statuses
}

// inCluster says which cluster an error is about, and points advice to its settings. Only its text is kept.
func inCluster(name string, err error) error {
	if name == "" {
		return errors.New(err.Error())
	}
	var keys []string
	for _, key := range []string{"tls", "sasl", "brokers"} {
		keys = append(keys, "kafka."+key, "clusters."+name+"."+key)
	}
	return fmt.Errorf("cluster %s: %s", name, strings.NewReplacer(keys...).Replace(err.Error()))
}
