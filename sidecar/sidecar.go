// Package sidecar runs one instance of Tarry: it joins the wheel and the router to Kafka and the clock.
package sidecar

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/internal/testclock"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/api"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/control"
	"github.com/tarry/tarry/sidecar/internal/delivery"
	"github.com/tarry/tarry/sidecar/internal/disk"
	"github.com/tarry/tarry/sidecar/internal/doctor"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/export"
	"github.com/tarry/tarry/sidecar/internal/history"
	"github.com/tarry/tarry/sidecar/internal/inspect"
	"github.com/tarry/tarry/sidecar/internal/link"
	"github.com/tarry/tarry/sidecar/internal/metrics"
	"github.com/tarry/tarry/sidecar/internal/offsets"
	"github.com/tarry/tarry/sidecar/internal/pace"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/traces"
	"github.com/tarry/tarry/sidecar/internal/trouble"
	"github.com/tarry/tarry/wheel"
)

const instanceIDLength = 12

// Config is an instance's configuration, as docs/configuration.md describes it.
type Config = config.Config

// DefaultConfig returns the configuration that an empty file gives.
func DefaultConfig() *Config { return config.Default() }

// LoadConfig reads a configuration file.
func LoadConfig(path string) (*Config, error) { return config.Load(path) }

// A Diagnosis is what Diagnose found, as docs/deployment.md describes it.
type Diagnosis = doctor.Report

// Diagnose checks whether an instance with this configuration would work here, and disturbs none that is
// running. It fails only if the configuration is invalid or ctx ends.
func Diagnose(ctx context.Context, cfg *Config) (Diagnosis, error) {
	return doctor.Diagnose(ctx, cfg, time.Now, control.RequestTimeout)
}

// A Sidecar is one instance of a deployment.
type Sidecar struct {
	// Version is shown in the deployment's status. Set it before Run.
	Version string

	cfg *Config
	log *trouble.Log
	// instance names this process: it is the Kafka client id, and starts the transactional ids.
	instance string
	// now is the machine's clock. Only under "tarry dev" is there a test clock, which may be ahead of it.
	now      func() time.Time
	clock    *testclock.Clock
	advancer *advancer
	started  time.Time
	// renewEvery is how often an offset that stands still is committed again, so that Kafka does not expire it.
	renewEvery time.Duration
	// stuckAfter is how long work must have waited to be a problem.
	stuckAfter time.Duration
	throttles  trouble.Throttles

	engines   int
	pool      atomic.Pointer[driver.Pool] // nil until the sources are known
	dir       *disk.DataDir
	disk      *disk.Watch
	topology  *control.Topology
	budget    *wheel.Budget
	listener  net.Listener
	metrics   *metrics.Metrics
	links     *link.Links
	history   *history.Service
	opts      []kgo.Opt
	admin     *kgo.Client
	inspector atomic.Pointer[export.Service] // nil until the group is being joined
	group     atomic.Pointer[cluster.Group]  // likewise

	changes changes

	traceBy traces.Protocol
	trace   func([]shard.Trace, int64) // nil if that is Off

	ready   chan struct{}
	readied atomic.Bool
}

// New checks the configuration and opens the data directory and the HTTP port. Run must follow, and
// closes them.
func New(cfg *Config, log *slog.Logger) (_ *Sidecar, err error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	opts, err := connect.Options(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	s := &Sidecar{
		cfg: cfg, engines: driver.Engines(), now: time.Now, started: time.Now(), ready: make(chan struct{}),
		instance:   cfg.Name + "." + strings.ToLower(rand.Text()[:instanceIDLength]),
		changes:    changes{noted: make(chan struct{}, 1)},
		renewEvery: 10 * time.Minute,
		stuckAfter: inspect.StuckAfter,
		budget:     wheel.NewBudget(int64(cfg.MemoryBudget)),
	}
	if s.traceBy, err = traces.FromEnvironment(); err != nil {
		return nil, err
	}
	s.log = &trouble.Log{Logger: log, Kafka: cfg.Kafka, Starting: func() bool { return !s.isReady() }}
	s.disk = &disk.Watch{MinBytes: int64(cfg.MinFreeDisk), Log: log, Free: func() (int64, error) { return disk.Free(cfg.DataDir) }}
	s.metrics = metrics.New(s.budget, s.disk, s.dueNow)
	s.opts = slices.Clip(append(opts, kgo.ClientID(s.instance), kgo.MetadataMinAge(100*time.Millisecond), kgo.DisableClientMetrics(), kgo.WithHooks(&s.throttles)))
	if s.admin, err = kgo.NewClient(s.opts...); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.admin.Close()
		}
	}()
	self := control.Instance{Config: cfg, ID: s.instance, Kafka: s.opts, Admin: s.admin, Log: s.log, Now: s.dueNow, MachineNow: func() time.Time { return s.now() }}
	if s.topology, err = control.NewTopology(self, s.wakeEngines); err != nil {
		return nil, err
	}
	s.topology.CountPending = s.countPending
	s.topology.AwaitsUpgrade = func() bool { group := s.group.Load(); return group != nil && group.Waiting() }
	s.history = history.New(self, filepath.Join(cfg.DataDir, "history"), s.disk.Low)
	if s.links, err = s.newLinks(); err != nil {
		return nil, err
	}
	if s.dir, err = disk.OpenDataDir(cfg.DataDir, log); err != nil {
		return nil, err
	}
	if s.listener, err = api.Listen(cfg.HTTP); err != nil {
		return nil, errors.Join(err, s.dir.Close())
	}
	return s, nil
}

// Ready is closed once the instance has joined its deployment and restored its first shards, or has found that it
// must wait for the instances of another release to stop.
func (s *Sidecar) Ready() <-chan struct{} { return s.ready }

func (s *Sidecar) isReady() bool { return s.readied.Load() }

// becomeReady reports whether the instance was not ready before.
func (s *Sidecar) becomeReady() bool {
	first := !s.readied.Swap(true)
	if first {
		close(s.ready)
	}
	return first
}

// Reload puts the exchanges, queues, bindings and schedules of cfg in place of those that the instance was configured
// with. If cfg is not valid, nothing changes. Other settings need a restart, and are logged if they differ.
func (s *Sidecar) Reload(cfg *Config) error {
	before := s.topology.Outline()
	err := s.topology.Reload(cfg)
	if err == nil {
		s.changes.note(before, apitypes.OutlineOf(cfg))
	}
	return err
}

// Run works until ctx ends, and then finishes its step, hands its shards over and returns nil. Once
// started it outlasts any trouble with Kafka; it fails only on what waiting cannot mend.
func (s *Sidecar) Run(ctx context.Context) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.log.Fail = fail
	if s.clock = testclock.From(ctx); s.clock != nil {
		s.engines, s.advancer = 1, &advancer{Clock: s.clock, s: s, turn: make(chan struct{}, 1)}
	}
	apps, err := delivery.Start(running, s.topology, s.metrics.Registry, s.ready)
	if err != nil {
		s.admin.Close()
		return errors.Join(err, s.listener.Close(), s.dir.Close())
	}
	stopHTTP := api.Serve(s.listener, s.routes(apps), s.log.Logger)

	err = s.run(running, apps)
	if running.Err() != nil {
		err = context.Cause(running)
	}
	if ctx.Err() != nil {
		err = nil
	}
	fail(nil)
	apps.Close()
	stopHTTP()
	return errors.Join(connect.Explain(s.cfg.Kafka, err), s.dir.Close())
}

func (s *Sidecar) run(ctx context.Context, apps *delivery.Service) error {
	defer s.admin.Close()
	if err := connect.Check(ctx, s.cfg.Kafka); err != nil {
		return err
	}
	stopTraces, err := s.startTraces(ctx)
	if err != nil {
		return err
	}
	defer stopTraces()
	keeper, err := offsets.NewKeeper(s.opts, s.instance+".offsets", s.renewEvery)
	if err != nil {
		return err
	}
	defer keeper.Close()

	discovery, err := control.Discover(ctx, s.topology, keeper)
	if err != nil {
		return err
	}
	defer discovery.Close()
	timestamps, pacer := control.NewTimestamps(s.topology), pace.New()
	defer timestamps.Flush()
	pool := s.newPool(forEngines{discovery, timestamps, s.topology}, pacer)
	group, err := cluster.Join(ctx, cluster.Options{
		Config: s.cfg, Instance: s.instance, Predecessor: s.dir.Predecessor, Kafka: s.opts, Admin: s.admin, Log: s.log,
		Pool: pool, RenewEvery: s.renewEvery, BeganToWait: func() { s.becomeReady() },
	}, discovery.Journals(), s.dir.Sign)
	if err != nil {
		return err
	}
	if s.group.Store(group); s.advancer != nil {
		s.advancer.findSources.Store(new(func(ctx context.Context) error { return discovery.Refresh(ctx, group.Subscribe) }))
	}
	apps.Joining(discovery, group)
	peers := &cluster.Peers{
		Group: group, Registry: s.topology.Registry(), Now: s.now, Findings: &s.metrics.Peers,
		Reloadable: func() (*router.Definitions, *[]config.Schedule) { return s.topology.File(), s.topology.Schedules() },
	}
	defer peers.Withdraw()
	// The shards are handed over only after the engines have stopped, and before the slower closing.
	defer group.Leave()

	var chores sync.WaitGroup
	defer chores.Wait()
	every := func(interval time.Duration, now <-chan struct{}, what string, chore func(context.Context) error) {
		chores.Go(func() { s.topology.Repeat(ctx, interval, now, what, chore) })
	}
	chores.Go(func() { discovery.Run(ctx, group.Subscribe) })
	chores.Go(func() { timestamps.Run(ctx) })
	every(s.cfg.Kafka.DiscoveryInterval, nil, "comparing instances", peers.Check)
	every(500*time.Millisecond, group.CommitSoon(), "committing group offsets", group.CommitOffsets)
	every(s.cfg.Kafka.DiscoveryInterval, nil, "looking at topics that no queue reads", s.topology.WatchLeftTopics)
	chores.Go(func() { s.topology.ShareRates(ctx, pacer) })
	chores.Go(func() { control.NewRetainer(s.topology).Run(ctx, s.ready, discovery, group) })
	chores.Go(func() { s.links.Run(ctx) })
	chores.Go(func() { s.history.Run(ctx) })
	s.serveQueries(ctx, &inspect.Local{
		Version: s.Version, Started: s.started, Topology: s.topology, Discovery: discovery, Group: group, Engines: pool,
		Delivery: apps,
		Links:    s.links, Disk: s.disk, Metrics: s.metrics, Throttles: &s.throttles, Clock: s.clock, StuckAfter: s.stuckAfter,
	}, &chores)
	chores.Go(func() { s.logChanges(ctx) })
	// Badger's clean-up cannot be interrupted, so it is waited for only after the handover.
	s.dir.Users.Go(func() {
		s.topology.Repeat(ctx, 2*time.Second, nil, "freeing disk space", func(ctx context.Context) error {
			if s.disk.Low() {
				return s.dir.DB.TidyNow(ctx.Done())
			}
			return s.dir.DB.Tidy(ctx.Done())
		})
	})

	s.log.Info("started", "instance", s.instance, "http", s.URL(), "engines", s.engines)
	pool.Run(ctx, group)
	s.log.Info("stopping")
	return nil
}

func (s *Sidecar) newLinks() (*link.Links, error) {
	return link.New(link.Options{
		Config: s.cfg, Instance: s.instance, Kafka: s.opts, Log: s.log.Logger, Metrics: s.metrics.Registry, DeadLetters: s.metrics.DeadLetters,
		Provision: func(ctx context.Context, topic string) error {
			_, err := s.topology.Provision(ctx, control.LinkSpec(topic), false)
			return err
		},
		Topology: s.topology.Current,
	})
}
