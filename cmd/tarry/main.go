// Command tarry delays Kafka messages. Run "tarry help" for its subcommands.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // tarry-tz must work on machines with no zone database

	"github.com/spf13/cobra"
)

// Help lists commands in the order in which they are added.
func init() { cobra.EnableCommandSorting = false }

func main() {
	os.Exit(run(untilSignal(), os.Args[1:], os.Stdout, os.Stderr))
}

// untilSignal returns a context that ends at the first SIGINT or SIGTERM. The
// second ends the process, which is safe: Kafka holds everything committed.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "tarry: second signal: stopping without a handover")
		os.Exit(exitFailure)
	}()
	return ctx
}

// run carries out one command line and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	out := newOutput(stdout, stderr)
	defer out.screen.clear()
	root := newRoot(out)
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args when given nil

	// Whatever cobra refuses before a command starts is a usage error.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := applyEnv(cmd.Flags()); err != nil {
			return err
		}
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		started = true
		return nil
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !started {
		err = usageError{err}
	}
	return reportFailure(out.stderr, cmd, err)
}

func newRoot(out *output) *cobra.Command {
	root := &cobra.Command{
		Use:   "tarry",
		Short: "Delayed messages for Kafka",
		Long: `Tarry adds delayed messages to Kafka. Produce a record with a tarry-delay or
tarry-at header, and Tarry releases it to its target topic when it is due.

` + exitStatusHelp,
		Example: `  tarry demo                          # watch it work; needs no Kafka
  tarry dev                           # a broker and Tarry, to develop against
  tarry run --brokers localhost:9092  # beside a real cluster
  tarry status                        # is all well?`,
		Version:       currentBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&out.json, "json", false, "print JSON instead of text")
	root.SetOut(out.stdout)
	root.SetErr(out.stderr)
	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
			root.AddCommand(cmd)
		}
	}
	group("run", "Run Tarry:",
		newRunCommand(out), newDevCommand(out), newClockCommand(out), newDemoCommand(out))
	group("prepare", "Prepare a deployment:",
		newValidateCommand(out), newDoctorCommand(out), newConvertCommand(out), newBenchCommand(out))
	group("messages", "Work with messages:",
		newSendCommand(out), newListCommand(out), newShowCommand(out), newHistoryCommand(out),
		newCancelCommand(out), newRescheduleCommand(out), newFireCommand(out), newRetargetCommand(out), newDLQCommand(out))
	group("queues", "Work with exchanges and queues:",
		newDeclareCommand(out), newRouteCommand(out), newPauseCommand(out), newResumeCommand(out), newKeysCommand(out), newSkipCommand(out))
	group("operate", "Look after a deployment:",
		newStatusCommand(out), newPlanCommand(out), newExportCommand(out), newImportCommand(out))
	root.AddCommand(newVersionCommand(out))
	addCompletion(root)
	return root
}
