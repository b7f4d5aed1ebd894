package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
)

// letterChange is what replay and purge share.
type letterChange struct {
	letterFlags
	dryRun, yes bool
}

func (c *letterChange) add(cmd *cobra.Command) {
	c.addFilter(cmd)
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "report what would happen, and change nothing")
	cmd.Flags().BoolVar(&c.yes, "yes", false, "go ahead; needed unless a single letter is named")
}

func (c *letterChange) request(cmd *cobra.Command, args []string) (*apiclient.Client, apitypes.PurgeRequest, error) {
	client, err := c.resolve(cmd, args)
	yes := c.yes || len(args) == 1
	if err == nil && !yes && !c.dryRun {
		err = usageError{fmt.Errorf("this would %s every letter selected; add --dry-run to see how many, or --yes to go ahead", cmd.Name())}
	}
	return client, apitypes.PurgeRequest{DeadLetterFilter: c.filter, DryRun: c.dryRun, Yes: yes}, err
}

func showLetterProgress(out *output) func(apitypes.DeadLetterProgress) {
	bar := &progress{w: out.stderr}
	return func(p apitypes.DeadLetterProgress) {
		// A run that ends in its first batch needs no commentary.
		if p.Scanned > 0 && (p.Scanned < p.Total-1 || bar.step != "") {
			bar.show("Going through the topic's offsets", int(p.Scanned), int(p.Total))
		}
	}
}

// reportLetterChange also says how far a run came that then failed.
func reportLetterChange(out *output, verb string, named int, p apitypes.DeadLetterProgress, err error) error {
	if err != nil && p.Reasons == nil {
		return err
	}
	err = errors.Join(err, out.result(p, describeLetterChange(verb, p)))
	switch {
	case err != nil:
		return err
	case p.Skipped > 0:
		return fmt.Errorf("%d could not be replayed; --to helps those with nowhere to go, --ignore-bad-time those with a bad time, and purge discards any", p.Skipped)
	case named > 0 && p.Done == 0:
		return errors.New("no letter that was named is still dead and meets the filter")
	}
	return nil
}

func newDLQReplayCommand(out *output) *cobra.Command {
	var (
		change letterChange
		req    apitypes.ReplayRequest
		rate   string
	)
	cmd := &cobra.Command{
		Use:   "replay [PARTITION/OFFSET...]",
		Short: "Send dead letters again, each once",
		Long: `Replay sends dead letters to where they were going, with their attempts and expiry
reset. It is safe to repeat or interrupt: no letter is sent twice. It exits 1 if
any letter had to be skipped.`,
		Example: `  tarry dlq replay --queue billing --error timeout --rate 100 --yes
  tarry dlq replay --to orders.cancel 0/42`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			req.Rate, err = strconv.ParseFloat(strings.TrimSuffix(rate, "/s"), 64)
			if err != nil || !(req.Rate >= 0) || math.IsInf(req.Rate, 0) || req.Limit < 0 {
				return usageError{errors.New("--rate and --limit must be numbers, 0 or more")}
			}
			var client *apiclient.Client
			if client, req.PurgeRequest, err = change.request(cmd, args); err != nil {
				return err
			}
			last, err := client.Replay(cmd.Context(), req, showLetterProgress(out))
			return reportLetterChange(out, "replayed", len(args), last, err)
		},
	}
	change.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&req.To, "to", "", "queue or topic `name` to use instead of where each was going")
	flags.StringVar(&rate, "rate", "0", "most `letters` a second; 0 is no limit")
	flags.IntVar(&req.Limit, "limit", 0, "most `letters` to replay; 0 is no limit")
	flags.BoolVar(&req.IgnoreBadTime, "ignore-bad-time", false, "also replay letters whose requested time cannot be read")
	return cmd
}

func newDLQPurgeCommand(out *output) *cobra.Command {
	var change letterChange
	cmd := &cobra.Command{
		Use:   "purge [PARTITION/OFFSET...]",
		Short: "Discard dead letters",
		Long: `Purge marks dead letters so that they are neither listed nor replayed. In Tarry's
own dead-letter topics it then deletes from Kafka, up to the first letter of each
partition that is neither purged nor replayed.`,
		Example: "  tarry dlq purge --queue billing --until 30d --dry-run",
		RunE: func(cmd *cobra.Command, args []string) error {
			client, req, err := change.request(cmd, args)
			if err != nil {
				return err
			}
			last, err := client.Purge(cmd.Context(), req, showLetterProgress(out))
			return reportLetterChange(out, "purged", len(args), last, err)
		},
	}
	change.add(cmd)
	return cmd
}
