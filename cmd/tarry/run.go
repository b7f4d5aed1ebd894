package main

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar"
)

func newRunCommand(out *output) *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run Tarry beside a Kafka cluster",
		Long: `Run consumes the inbox and the configured sources, parks each message and
releases it to its target when it is due.

Flags beat TARRY_* variables, which beat the file. Listening anywhere but on
loopback needs a token, from TARRY_TOKEN or the file. Logs go to stderr.

SIGHUP reloads the file's exchanges, queues, bindings and schedules.

SIGTERM or SIGINT hands this instance's work to the others and exits. A second
signal exits at once; no message is lost either way.`,
		Example: `  tarry run --brokers localhost:9092
  tarry run --config tarry.yaml --data-dir /var/lib/tarry
  TARRY_BROKERS=kafka-1:9092,kafka-2:9092 TARRY_LOG_FORMAT=json tarry run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, log, err := s.loadWithLogger(out)
			if err != nil {
				return err
			}
			limitMemory(cfg)
			instance, err := sidecar.New(cfg, log)
			if err != nil {
				return err
			}
			instance.Version = currentBuild().Version
			defer reloadOnHangup(instance, log, s.file, s.load)()
			return instance.Run(cmd.Context())
		},
	}
	s.addFileFlag(cmd.Flags())
	s.addBrokersFlag(cmd.Flags())
	s.addDataDirFlag(cmd.Flags())
	s.addInstanceFlags(cmd.Flags())
	return cmd
}

// limitMemory lets the collector run seldom while the heap is small, and makes it work harder when the wheel's
// budget is full. The limit is soft. GOMEMLIMIT and GOGC take the place of these settings.
func limitMemory(cfg *config.Config) {
	const besidesTheWheel = 128 * config.MiB
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(110)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(cfg.MemoryBudget + cfg.MemoryBudget/4 + besidesTheWheel))
	}
}
