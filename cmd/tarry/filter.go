package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tarry/tarry/internal/apitypes"
)

var pendingStates = []string{
	apitypes.StateScheduled, apitypes.StateRecurring, apitypes.StateQueued, apitypes.StateGated, apitypes.StateUnread,
	apitypes.StateLeased, apitypes.StateRetrying, apitypes.StateBlocked,
}

const pendingTimesHelp = `--from and --until take a duration from now (2h, "5m ago"), a time in any
spelling of tarry-at, or one in the local zone ("2027-03-01 09:00", 2027-03-01,
09:00, now, yesterday, "tomorrow 09:00").`

// pendingFlags select pending messages, to list them or to act on them.
type pendingFlags struct {
	filter          apitypes.PendingFilter
	from, until, tz string
}

func (p *pendingFlags) addFilter(flags *pflag.FlagSet) {
	flags.StringVar(&p.from, "from", "", "due at or after this `time`")
	flags.StringVar(&p.until, "until", "", "due before this `time`")
	flags.StringVar(&p.tz, "tz", "", "IANA `zone` of times (default: the local one)")
	flags.StringVar(&p.filter.Target, "target", "", "`name` of the topic, queue or exchange that they are bound for")
	flags.StringVar(&p.filter.Queue, "queue", "", "the `queue` that they are bound for")
	flags.StringVar(&p.filter.Source, "source", "", "source `topic` that they were sent to")
	flags.StringVar(&p.filter.State, "state", "", "their `state`: "+strings.Join(pendingStates, ", "))
	flags.StringVar(&p.filter.ID, "id", "", "a whole `id`, with its copies, retries and leases")
	flags.StringVar(&p.filter.IDPrefix, "id-prefix", "", "the `start` of an id")
	flags.StringVar(&p.filter.Key, "key", "", "their whole `key`")
}

// resolve completes the filter, and returns the present time in the zone to use.
func (p *pendingFlags) resolve(cmd *cobra.Command, r *remote) (now time.Time, err error) {
	// An unset shell variable must not widen a cancel, or a list that feeds a loop of them.
	if err := refuseEmpty(cmd, "from", "until", "target", "queue", "source", "state", "id", "id-prefix", "key"); err != nil {
		return now, err
	}
	if p.filter.State = strings.ToLower(p.filter.State); p.filter.State != "" && !slices.Contains(pendingStates, p.filter.State) {
		return now, fmt.Errorf("--state %q is not one of %s", p.filter.State, strings.Join(pendingStates, ", "))
	}
	if now, err = nowIn(p.tz, r.clockAhead(cmd, "from", "until", "at")); err == nil {
		p.filter.From, p.filter.Until, err = parsePeriod("--from", p.from, p.until, now, ahead)
	}
	return now, err
}
