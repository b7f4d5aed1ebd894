// Package sidecar runs one instance of Tarry: it joins the wheel and the router to Kafka and the clock.
package sidecar

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/disk"
	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/inspect"
	"github.com/tarry/tarry/sidecar/internal/link"
	"github.com/tarry/tarry/sidecar/internal/offsets"
	"github.com/tarry/tarry/sidecar/internal/pace"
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

// A Sidecar is one instance of a deployment.
type Sidecar struct {
	// Version is shown in the deployment's status. Set it before Run.
	Version string

	cfg *Config
	log *trouble.Log
	// instance names this process: it is the Kafka client id, and starts the transactional ids.
	instance string
	// now is the clock by which messages are due.
	now     func() time.Time
	started time.Time
	// renewEvery is how often an offset that stands still is committed again, so that Kafka does not expire it.
	renewEvery time.Duration

	engines   int
	pool      atomic.Pointer[driver.Pool] // nil until the sources are known
	dir       *dataDir
	disk      *disk.Watch
	topology  *topology
	schedules atomic.Pointer[[]config.Schedule]
	budget    *wheel.Budget
	listener  net.Listener
	metrics   *metrics
	links     *link.Links
	opts      []kgo.Opt
	admin     *kgo.Client
	offsets   *offsets.Keeper
	inspector atomic.Pointer[inspect.Service] // nil until the group is being joined

	ready chan struct{}
	// reloaded holds at most one signal that the file's queues may have changed.
	reloaded chan struct{}
	// refusedTopics has a key for each topic that Kafka would not create at the last try.
	refusedTopics sync.Map
}

// New checks the configuration and opens the data directory and the HTTP port. Run must follow, and
// closes them.
func New(cfg *Config, log *slog.Logger) (*Sidecar, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	opts, err := connect.Options(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	s := &Sidecar{
		cfg: cfg, engines: driver.Engines(), now: time.Now, started: time.Now(), ready: make(chan struct{}), reloaded: make(chan struct{}, 1),
		instance:   cfg.Name + "." + strings.ToLower(rand.Text()[:instanceIDLength]),
		renewEvery: 10 * time.Minute,
		budget:     wheel.NewBudget(int64(cfg.MemoryBudget)),
	}
	s.log = &trouble.Log{Logger: log, Kafka: cfg.Kafka, Starting: func() bool { return !s.isReady() }}
	if s.topology, err = newTopology(s); err != nil {
		return nil, err
	}
	s.schedules.Store(&cfg.Schedules)
	s.disk = &disk.Watch{MinBytes: int64(cfg.MinFreeDisk), Log: log, Free: func() (int64, error) { return disk.Free(cfg.DataDir) }}
	s.metrics = newMetrics(s.budget, s.disk)
	s.opts = slices.Clip(append(opts, kgo.ClientID(s.instance), kgo.MetadataMinAge(100*time.Millisecond), kgo.DisableClientMetrics()))
	if s.links, err = s.newLinks(); err != nil {
		return nil, err
	}
	if s.dir, err = openDataDir(cfg.DataDir, log); err != nil {
		return nil, err
	}
	if s.listener, err = listen(cfg.HTTP); err != nil {
		return nil, errors.Join(err, s.dir.close())
	}
	return s, nil
}

// Ready is closed once the instance has joined its deployment and restored its first shards.
func (s *Sidecar) Ready() <-chan struct{} { return s.ready }

func (s *Sidecar) isReady() bool {
	select {
	case <-s.ready:
		return true
	default:
		return false
	}
}

// isStarting reports whether the instance has yet to read its registry, before which its topics may not exist.
func (s *Sidecar) isStarting() bool { return !s.isReady() && s.topology.registry.Load() == nil }

// Run works until ctx ends, and then finishes its step, hands its shards over and returns nil. Once
// started it outlasts any trouble with Kafka; it fails only on what waiting cannot mend.
func (s *Sidecar) Run(ctx context.Context) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.log.Fail = fail
	apps, err := s.startApplications(running)
	if err != nil {
		return errors.Join(err, s.listener.Close(), s.dir.close())
	}
	stopHTTP := s.serveHTTP(apps)

	err = s.run(running)
	if running.Err() != nil {
		err = context.Cause(running)
	}
	if ctx.Err() != nil {
		err = nil
	}
	fail(nil)
	apps.close()
	stopHTTP()
	return errors.Join(connect.Explain(s.cfg.Kafka, err), s.dir.close())
}

func (s *Sidecar) run(ctx context.Context) (err error) {
	if err := connect.Check(ctx, s.cfg.Kafka); err != nil {
		return err
	}
	if s.admin, err = kgo.NewClient(s.opts...); err != nil {
		return err
	}
	defer s.admin.Close()
	if s.offsets, err = offsets.NewKeeper(s.opts, s.instance+".offsets", s.renewEvery); err != nil {
		return err
	}
	defer s.offsets.Close()

	s.claimFirstTopics(ctx)
	discovery, err := s.startDiscovery(ctx)
	if err != nil {
		return err
	}
	defer discovery.close()
	timestamps, pacer := newTimestamps(discovery.registry, s.log), pace.New()
	defer timestamps.flush()
	pool := s.newPool(forEngines{discovery, timestamps}, pacer)
	group, err := cluster.Join(ctx, cluster.Options{
		Config: s.cfg, Instance: s.instance, Predecessor: s.dir.predecessor, Kafka: s.opts, Admin: s.admin, Log: s.log,
		Pool: pool, RenewEvery: s.renewEvery,
	}, discovery.sources().journals(), s.dir.sign)
	if err != nil {
		return err
	}
	peers := &cluster.Peers{
		Group: group, Registry: discovery.registry, Now: s.now, Findings: &s.metrics.peers,
		Reloadable: func() (*router.Definitions, *[]config.Schedule) { return s.topology.file.Load(), s.schedules.Load() },
	}
	defer peers.Withdraw()
	// The shards are handed over only after the engines have stopped, and before the slower closing.
	defer group.Leave()

	var chores sync.WaitGroup
	defer chores.Wait()
	every := func(interval time.Duration, now <-chan struct{}, what string, chore func(context.Context) error) {
		chores.Go(func() { s.repeat(ctx, interval, now, what, chore) })
	}
	interval := s.cfg.Kafka.DiscoveryInterval
	every(interval, discovery.again, "looking for sources", func(ctx context.Context) error {
		err := discovery.refresh(ctx)
		group.Subscribe(discovery.sources().journals())
		return err
	})
	every(interval, nil, "comparing instances", peers.Check)
	every(interval, timestamps.soon, "recording whose timestamps are distrusted", timestamps.save)
	every(500*time.Millisecond, nil, "committing group offsets", group.CommitOffsets)
	chores.Go(func() { s.shareRates(ctx, pacer) })
	chores.Go(func() { s.newRetainer(discovery.registry, group).run(ctx) })
	chores.Go(func() { s.links.Run(ctx) })
	s.serveQueries(ctx, inspected{s, pool, group, discovery}, &chores)
	// Badger's clean-up cannot be interrupted, so it is waited for only after the handover.
	s.dir.users.Go(func() {
		s.repeat(ctx, 2*time.Second, nil, "freeing disk space", func(ctx context.Context) error {
			if s.disk.Low() {
				return s.dir.db.TidyNow(ctx.Done())
			}
			return s.dir.db.Tidy(ctx.Done())
		})
	})

	s.log.Info("started", "instance", s.instance, "http", s.URL())
	pool.Run(ctx, group)
	s.log.Info("stopping")
	return nil
}

// requestTimeout bounds one round of administration.
const requestTimeout = 15 * time.Second

// repeat runs a chore at each interval, and whenever now says so, until ctx ends.
func (s *Sidecar) repeat(ctx context.Context, interval time.Duration, now <-chan struct{}, what string, chore func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-now:
		}
		round, cancel := context.WithTimeout(ctx, requestTimeout)
		if err := chore(round); err != nil && ctx.Err() == nil {
			s.log.Failed(what, err)
		}
		cancel()
	}
}
