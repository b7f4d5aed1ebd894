package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/cmd/tarry/internal/sample"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/devbroker"
	"github.com/tarry/tarry/internal/testclock"
	"github.com/tarry/tarry/sidecar"
)

func newDevCommand(out *output) *cobra.Command {
	var (
		s          settings
		port       uint16
		dir        string
		withSample bool
	)
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run Tarry with an embedded broker, for development",
		Long: `Dev runs Tarry and a one-node broker that speaks Kafka's protocol, both on
loopback. Topics and pending messages are kept on disk across restarts. The
broker has no replication or authentication: never use it in production.

The broker creates a topic as soon as anyone names it, so no target is ever
missing. With --config, the file's data_dir and its ways of reaching Kafka
(brokers, TLS, SASL) are set aside, and SIGHUP reloads its exchanges, queues
and bindings.

"tarry clock advance 30m" moves its time forward, for tests.

With --sample it also declares a small shop's exchanges and queues, and sends and
consumes made-up messages until it is stopped, to give the console something to
show. They stay in --dir like any others.`,
		Example: `  tarry dev
  tarry dev --sample --dir ./sample-dev
  tarry dev --config tarry.yaml
  tarry dev --port 9093 --http 127.0.0.1:8643 --dir ./second-dev`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runDev(cmd.Context(), out, &s, int(port), dir, withSample)
		},
	}
	flags := cmd.Flags()
	flags.Uint16Var(&port, "port", 9092, "the broker's `port`; 0 picks a free one")
	flags.StringVar(&dir, "dir", "./tarry-dev", "`directory` for the broker's data and Tarry's")
	flags.BoolVar(&withSample, "sample", false, "generate sample traffic")
	bindEnv(flags, "port", "TARRY_DEV_PORT")
	bindEnv(flags, "dir", "TARRY_DEV_DIR")
	s.addFileFlag(flags)
	s.addInstanceFlags(flags)
	return cmd
}

func runDev(ctx context.Context, out *output, s *settings, port int, dir string, withSample bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cfg, log, err := s.loadWithLogger(out)
	if err != nil {
		return err
	}
	anyButOurs := func(topic string) bool { return !cfg.Internal(topic) }
	broker, err := devbroker.Start(devbroker.Options{Port: port, Dir: filepath.Join(dir, "broker"), AutoCreate: anyButOurs})
	if errors.Is(err, devbroker.ErrListen) {
		return fmt.Errorf(`%w; choose another port with --port, or, if Kafka is running there, use "tarry run"`, err)
	}
	if err != nil {
		return err
	}
	defer broker.Close()
	if err := broker.EnsureSources(cfg); err != nil {
		return err
	}
	clock, err := testclock.Open(dir)
	if err != nil {
		return err
	}

	adapt := func(cfg *config.Config) *config.Config {
		broker.Configure(cfg)
		cfg.DataDir = filepath.Join(dir, "data")
		return cfg
	}
	instance, err := sidecar.New(adapt(cfg), log)
	if err != nil {
		return err
	}
	instance.Version = currentBuild().Version
	defer reloadOnHangup(instance, log, s.file, func() (*config.Config, error) {
		cfg, err := s.load()
		if err != nil {
			return nil, err
		}
		return adapt(cfg), nil
	})()
	stopped := make(chan error, 1)
	go func() { stopped <- instance.Run(testclock.With(ctx, clock)) }()
	select {
	case err := <-stopped:
		return err
	case <-instance.Ready():
	}

	if withSample {
		stopSample, err := startSample(ctx, cfg, instance.URL(), log)
		if err != nil && ctx.Err() == nil {
			stop()
			return errors.Join(fmt.Errorf("--sample: %w", err), <-stopped)
		}
		if err == nil {
			defer stopSample()
		}
	}

	b := newDevBanner(cfg, broker.Addr(), instance.URL(), dir)
	b.ClockAheadMs = clock.Ahead().Milliseconds()
	if err := out.result(b, b.String()); err != nil {
		log.Warn("cannot print the addresses", "error", err)
	}
	return <-stopped
}

func startSample(ctx context.Context, cfg *config.Config, url string, log *slog.Logger) (stop func(), err error) {
	api, err := (&remote{url: url, token: cfg.HTTP.Token, caFile: cfg.HTTP.TLS.CertFile}).client()
	if err != nil {
		return nil, err
	}
	if _, err := api.Declare(ctx, sample.Topology(), false); err != nil {
		return nil, fmt.Errorf("declaring its exchanges and queues: %w", err)
	}
	return sample.Start(ctx, cfg.Name, cfg.Kafka.Brokers, log)
}
