package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
)

var errBackwards = errors.New("the clock only goes forward")

var errNoClock = errors.New(`this instance has no test clock: only "tarry dev" has one, since moving the time of "tarry run" would release real messages early; to release one now, use "tarry fire"`)

func newClockCommand(out *output) *cobra.Command {
	var r remote
	show := func(ask func(*apiclient.Client) (apitypes.Clock, error)) error {
		client, err := r.client()
		if err != nil {
			return err
		}
		clock, err := ask(client)
		if apiclient.Status(err) == http.StatusNotFound {
			return statusError{errNoClock, exitFailure}
		} else if err != nil {
			return err
		}
		return out.result(clock, fmt.Sprintf("It is %s, %s.\n", clock.Now.Local().Format(time.RFC3339), describeAhead(clock.AheadMs)))
	}
	cmd := &cobra.Command{
		Use:   "clock",
		Short: `Show or advance the test clock of "tarry dev"`,
		Long: `Clock shows the time by which the messages of "tarry dev" are due: the machine's,
plus all that it has been advanced by. "tarry run" has no such clock.`,
		Example: `  tarry clock
  tarry clock advance 30m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(func(c *apiclient.Client) (apitypes.Clock, error) { return c.Clock(cmd.Context()) })
		},
	}
	advance := &cobra.Command{
		Use:   "advance DURATION",
		Short: "Move the time forward, and wait for all that falls due",
		Long: `Advance reads all that the broker has acknowledged, and then goes through the
duration from one due time to the next. It returns once all that fell due is
committed. It does not wait for consumers. The clock never goes back, even
across a restart.`,
		Example: `  tarry clock advance 30m
  tarry clock advance 0    # only wait for what is due now`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			by := strings.Join(args, " ") // as in "5 minutes"
			if d, err := header.ParseDuration(by); err != nil {
				return usageError{err}
			} else if d < 0 {
				return usageError{errBackwards}
			}
			return show(func(c *apiclient.Client) (apitypes.Clock, error) { return c.Advance(cmd.Context(), by) })
		},
	}
	advance.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		// A negative duration looks like a flag.
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && strings.IndexAny(unknown.GetSpecifiedShortnames(), "0123456789") == 0 {
			return errBackwards
		}
		return err
	})
	r.addFlags(cmd.PersistentFlags())
	cmd.AddCommand(advance)
	return cmd
}

// clockAhead asks the instance only if one of these flags, which take times, was given. Its own request tells of any trouble.
func (r *remote) clockAhead(cmd *cobra.Command, flags ...string) time.Duration {
	if !slices.ContainsFunc(flags, cmd.Flags().Changed) {
		return 0
	}
	client, err := r.client()
	if err != nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 10*time.Second)
	defer cancel()
	_, _ = client.Clock(ctx)
	return client.Ahead()
}

func describeAhead(aheadMs int64) string {
	if aheadMs == 0 {
		return "as on the machine's clock"
	}
	return briefMs(aheadMs) + " ahead of the machine's clock"
}
