package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
)

func newDLQCommand(out *output) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "List, show, replay and purge dead letters",
		Long: `The dlq commands work on <name>.dlq, on a queue's dead letters with --queue, or on
any topic with --topic, including those written by Spring Kafka and Kafka Connect,
and by the broker for share groups.`,
		Example: `  tarry dlq list --queue billing --groups
  tarry dlq show --queue billing 0/42
  tarry dlq replay --queue billing --reason attempts --since 2h --rate 100 --yes
  tarry dlq purge --until 30d --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newDLQListCommand(out), newDLQShowCommand(out), newDLQReplayCommand(out), newDLQPurgeCommand(out))
	return cmd
}

// letterFlags say which dead letters a command is about.
type letterFlags struct {
	remote
	filter           apitypes.DeadLetterFilter
	since, until, tz string
}

func (l *letterFlags) addTopic(cmd *cobra.Command) {
	l.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&l.filter.Queue, "queue", "", "only the dead letters of this `queue`")
	cmd.Flags().StringVar(&l.filter.Topic, "topic", "", "dead-letter `topic` (default: the queue's, or <name>.dlq)")
}

func (l *letterFlags) addFilter(cmd *cobra.Command) {
	l.addTopic(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&l.filter.Reasons, "reason", nil, fmt.Sprintf("only these `reasons`, of %s", dlq.Reasons()))
	flags.StringVar(&l.since, "since", "", "died at or after this `time`, such as yesterday, 2027-03-01, \"2h ago\" or just 2h")
	flags.StringVar(&l.until, "until", "", "died before this `time`")
	flags.StringVar(&l.tz, "tz", "", "IANA `zone` in which to read --since and --until (default: the local one)")
	flags.StringVar(&l.filter.Key, "key", "", "only letters with this `key`")
	flags.StringVar(&l.filter.ID, "id", "", "only messages that had this `id` or tarry-origin, by default of any queue")
	flags.StringVar(&l.filter.Error, "error", "", "only letters whose error contains this `text`")
	flags.StringVar(&l.filter.Group, "group", "", "only the letters of the group with this `id`, from list --groups")
}

// resolve completes the filter, with positions as the arguments, and returns a client.
func (l *letterFlags) resolve(cmd *cobra.Command, args []string) (_ *apiclient.Client, err error) {
	// An unset shell variable must not widen a purge to everything.
	if err := refuseEmpty(cmd, "queue", "topic", "reason", "since", "until", "key", "id", "error", "group", "to"); err != nil {
		return nil, usageError{err}
	}
	for _, arg := range args {
		if _, err := dlq.ParsePosition(arg); err != nil {
			return nil, usageError{err}
		}
	}
	l.filter.At = args
	if id := strings.TrimSpace(l.filter.ID); id != "" { // as tarry-id is
		l.filter.ID = id
	}
	if !utf8.ValidString(l.filter.Key) {
		l.filter.Key, l.filter.Key64 = "", base64.StdEncoding.EncodeToString([]byte(l.filter.Key))
	}
	now, err := nowIn(l.tz, l.clockAhead(cmd, "since", "until"))
	if err == nil {
		l.filter.Since, l.filter.Until, err = parsePeriod("--since", l.since, l.until, now, back)
	}
	if err != nil {
		return nil, usageError{err}
	}
	return l.client()
}

func newDLQListCommand(out *output) *cobra.Command {
	var (
		l                   letterFlags
		all, counts, groups bool
		after               string
		limit               int
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List dead letters, or count them by reason or by error",
		Example: `  tarry dlq list --queue billing --reason attempts --since 2h
  tarry dlq list --queue billing --groups
  tarry dlq list --topic orders.DLT --counts`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := l.resolve(cmd, nil)
			if err != nil {
				return err
			}
			if limit < 1 || limit > 10_000 {
				return usageError{errors.New("--limit must be from 1 to 10000")}
			}
			if groups && counts {
				return usageError{errors.New("give just one of --groups and --counts")}
			}
			if groups {
				found, err := client.GroupDeadLetters(cmd.Context(), l.filter, all)
				if err != nil {
					return err
				}
				return out.result(found, describeLetterGroups(l.filter, found)+describeForwarding(found.Forwarding))
			}
			if counts {
				found, err := client.CountDeadLetters(cmd.Context(), l.filter, all)
				if err != nil {
					return err
				}
				return out.result(found, describeLetterCounts(found)+describeForwarding(found.Forwarding))
			}
			page, err := client.DeadLetters(cmd.Context(), l.filter, all, after, limit)
			if err != nil {
				return err
			}
			return out.result(page, describeLetters(l.filter, page)+describeForwarding(page.Forwarding))
		},
	}
	l.addFilter(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "include letters that were replayed or purged")
	flags.BoolVar(&counts, "counts", false, "count by reason instead of listing")
	flags.BoolVar(&groups, "groups", false, "group by reason and error instead of listing")
	flags.StringVar(&after, "after", "", "`cursor` that the previous page gave")
	flags.IntVar(&limit, "limit", 100, "most `letters` on a page")
	return cmd
}

func newDLQShowCommand(out *output) *cobra.Command {
	var l letterFlags
	cmd := &cobra.Command{
		Use:     "show PARTITION/OFFSET",
		Short:   "Show one dead letter, with its headers and value",
		Example: "  tarry dlq show --queue billing 0/42",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := l.resolve(cmd, args)
			if err != nil {
				return err
			}
			at, _ := dlq.ParsePosition(args[0]) // resolve has checked it
			letter, err := client.DeadLetter(cmd.Context(), l.filter.DeadLetterTopic, at)
			if err != nil {
				return err
			}
			return out.result(letter, describeLetter(letter))
		},
	}
	l.addTopic(cmd)
	return cmd
}
