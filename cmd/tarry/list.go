package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/internal/apiclient"
)

// listFlags say which pending messages to list.
type listFlags struct {
	remote
	pendingFlags
	after string
	limit int
	all   bool
}

func newListCommand(out *output) *cobra.Command {
	var l listFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List pending messages, soonest first",
		Long: `List prints the pending messages that meet all the conditions given.

` + pendingTimesHelp + `

Cancel, fire, reschedule and retarget take the same conditions, a REF, or an ID
with its SOURCE as --source.

If some shards did not answer, it lists the others' messages and exits 5.`,
		Example: `  tarry list --until 10m                # due in the next ten minutes
  tarry list --until '5s ago'           # overdue
  tarry list --target billing --state retrying
  tarry list --id-prefix order-18 --all --json | jq -r '.items[].id'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			now, err := l.resolve(cmd)
			if err != nil {
				return usageError{err}
			}
			client, err := l.client()
			if err != nil {
				return err
			}
			var printer listPrinter = &listTable{out: out, zone: now.Location(), now: client.Now}
			if out.json {
				printer = &listJSON{w: out.stdout}
			}
			return l.list(cmd.Context(), out, client, printer)
		},
	}
	flags := cmd.Flags()
	l.addFlags(flags)
	l.addFilter(flags)
	flags.IntVarP(&l.limit, "limit", "n", 100, "most `messages` to list")
	flags.BoolVar(&l.all, "all", false, "list them all, however many")
	flags.StringVar(&l.after, "after", "", "`cursor` that the previous list gave")
	return cmd
}

// resolve completes the filter, and returns the present time in the zone to use.
func (l *listFlags) resolve(cmd *cobra.Command) (now time.Time, err error) {
	switch {
	case l.all && cmd.Flags().Changed("limit"):
		return now, errors.New("give just one of --limit and --all")
	case l.limit < 1:
		return now, errors.New("--limit must be 1 or more; --all lifts it")
	}
	return l.pendingFlags.resolve(cmd, &l.remote)
}

// list holds one page at a time. It never asks for more than it will print, so the last cursor is exact.
func (l *listFlags) list(ctx context.Context, out *output, client *apiclient.Client, printer listPrinter) error {
	missing, found, next := shardSet{}, 0, l.after
	for {
		size := apiclient.MaxPendingPage
		if !l.all {
			size = min(size, l.limit-found)
		}
		page, err := client.Pending(ctx, l.filter, next, size)
		if err != nil {
			return err
		}
		missing.add(page.Missing)
		if err := printer.add(page.Items); err != nil {
			return err
		}
		if found, next = found+len(page.Items), page.Next; next == "" || !l.all && found >= l.limit {
			break
		}
		out.screen.bar("Searching", 0, 0, func() string { return commas(found) + " found" })
	}
	if err := printer.end(next, missing.sorted()); err != nil || len(missing) == 0 {
		return err
	}
	return statusError{fmt.Errorf("the list is incomplete: %s", missing), exitDegraded}
}

// A shardSet has the shards that did not answer.
type shardSet map[string]bool

func (s shardSet) add(shards []string) {
	for _, shard := range shards {
		s[shard] = true
	}
}

func (s shardSet) sorted() []string { return slices.Sorted(maps.Keys(s)) }

func (s shardSet) String() string {
	return fmt.Sprintf("%s did not answer (%s)", counted(len(s), "shard"), someOf(s.sorted()))
}
