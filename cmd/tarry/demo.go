package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/cmd/tarry/internal/demo"
	"github.com/tarry/tarry/internal/config"
)

func newDemoCommand(out *output) *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch Tarry time out unpaid orders; needs no Kafka",
		Long: `Demo plays a short story on an embedded broker in a temporary directory, and
prints when each message was due and when it arrived. It exits 0 only if the
cancelled message never arrived, and every other did exactly once, intact and
not early.

With --brokers or --config it plays on that cluster instead. There it uses only
topics and groups of its own, named tarry-demo-*, and deletes them afterwards.
Of --config it uses only the kafka section, for TLS and SASL.`,
		Example: `  tarry demo
  tarry demo --brokers localhost:9092
  tarry demo --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "brokers", "config"); err != nil {
				return usageError{err}
			}
			var kafka *config.Kafka
			if s.brokers != "" || s.file != "" {
				cfg, err := s.load()
				if err != nil {
					return err
				}
				kafka = &cfg.Kafka
			}
			report, err := demo.Play(cmd.Context(), kafka, demoPrinter{out})
			if err == nil {
				out.say("\n%d messages arrived exactly once and intact, and none early. The cancelled one never did.",
					len(report.Messages)-report.Cancelled())
				out.say(`Send your own with "tarry dev".`)
			}
			return errors.Join(err, out.result(report, ""))
		},
	}
	// No variable stands in for these: one that was set for a deployment must not send a bare demo to its cluster.
	cmd.Flags().StringVarP(&s.brokers, "brokers", "b", "", "comma-separated `list` of brokers to play on (default: an embedded one)")
	cmd.Flags().StringVarP(&s.file, "config", "c", "", "configuration `file`, in YAML, of a cluster to play on")
	return cmd
}

// demoPrinter prints the story as it happens.
type demoPrinter struct{ out *output }

func (p demoPrinter) Scene(number int, title string) { p.out.say("\n%d. %s", number, title) }

func (p demoPrinter) Narrate(text string) { p.out.say("   %s", text) }

func (p demoPrinter) Sent(m demo.Message) {
	p.out.say("   %s  sent     %s  due %s  %s", clock(m.SentAt), m.Key, clock(m.DueAt), m.Timing)
}

func (p demoPrinter) Cancelled(m demo.Message) {
	p.out.say("   %s  paid     %s  due %s  tarry-op: cancel", clock(m.CancelledAt), m.Key, clock(m.DueAt))
}

func (p demoPrinter) Arrived(m demo.Message) {
	p.out.say("   %s  arrived  %s  due %s  %+d ms, on %s",
		clock(m.ArrivedAt), m.Key, clock(m.DueAt), m.ArrivedAt.Sub(m.DueAt).Milliseconds(), m.Target)
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }
