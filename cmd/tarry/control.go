package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
)

const opRetarget = "retarget"

// An action is a cancel, fire, reschedule or retarget as the command line gives it.
type action struct {
	remote
	pendingFlags
	out *output
	cmd *cobra.Command
	api *apiclient.Client

	// op is also the verb, of which did is the past.
	op, did          string
	named            apitypes.ControlRequest
	ref, to          string
	all, dryRun, yes bool
}

func newCancelCommand(out *output) *cobra.Command {
	a := newAction(out, header.OpCancel, "Cancelled", "Cancel pending messages", `An ID's copies, retries and leases go with it. With --remember, so do messages
that are sent with the id for that long, and it is no error if none is pending.`)
	a.cmd.Example = `  tarry cancel order-1842 --source orders.unpaid
  tarry cancel order-1842 --remember 5m
  tarry cancel --queue webhooks --key customer-42 --dry-run`
	a.cmd.Flags().StringVar(&a.named.Remember, "remember", "", "`duration` for which later messages with the ID are dropped too, such as 5m; 0 undoes that")
	return a.cmd
}

func newFireCommand(out *output) *cobra.Command {
	a := newAction(out, header.OpFire, "Fired", "Release pending messages now", "A queue's pause, rate and gate still hold for what is fired, and the answer says so.")
	a.cmd.Example = `  tarry fire order-1842
  tarry fire --queue billing --state retrying`
	return a.cmd
}

func newRescheduleCommand(out *output) *cobra.Command {
	a := newAction(out, header.OpReschedule, "Rescheduled", "Give pending messages a new time", "--at takes the same times. --cron is only for an ID.")
	a.cmd.Example = `  tarry reschedule order-1842 --delay 15m
  tarry reschedule report --cron '0 7 * * *' --tz Europe/Paris
  tarry reschedule --queue sms --until 'tomorrow 08:00' --at 'tomorrow 08:00'`
	flags := a.cmd.Flags()
	flags.StringVar(&a.named.Delay, "delay", "", "`duration` from now until they are due, such as 30m")
	flags.StringVar(&a.named.At, "at", "", "`time` at which they are due, such as 2030-01-01T09:00:00Z")
	flags.StringVar(&a.named.Cron, "cron", "", "`expression` by which it is to recur, in UTC unless --tz is given")
	flags.StringVar(&a.named.CatchUp, "catch-up", "", "`policy` for missed occurrences: once (default), skip or all")
	return a.cmd
}

func newRetargetCommand(out *output) *cobra.Command {
	a := newAction(out, opRetarget, "Retargeted", "Send pending messages to another queue or topic",
		"They keep their due times. --to must exist, and be allowed by their source.")
	a.cmd.Example = `  tarry retarget --queue billing --to invoices
  tarry retarget --target orders.cancle --to orders.cancel --yes`
	a.cmd.Flags().StringVar(&a.to, "to", "", "`name` of the queue or topic to send them to")
	return a.cmd
}

func newAction(out *output, op, did, short, more string) *action {
	a := &action{out: out, op: op, did: did}
	a.cmd = &cobra.Command{
		Use:   op + " [ID|REF]",
		Short: short,
		Long: short + `.

Give an ID, of the inbox or of --source; a REF from "tarry list"; or any of
list's conditions. With conditions it counts first and asks, unless given --yes.
It is safe to interrupt and to repeat.

` + pendingTimesHelp + "\n\n" + more + `

It exits 3 if nothing is pending under the ID or REF, and 4 if the outcome is
unknown or a shard did not finish.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), args) },
	}
	flags := a.cmd.Flags()
	a.addFlags(flags)
	a.addFilter(flags)
	flags.StringVar(&a.ref, "ref", "", "a `ref`, which is then never taken for an id")
	flags.BoolVar(&a.all, "all", false, "every pending message, or all of --source")
	flags.BoolVar(&a.dryRun, "dry-run", false, "count, and change nothing")
	flags.BoolVar(&a.yes, "yes", false, "go ahead without asking")
	if op != opRetarget {
		flags.StringVar(&a.named.Wait, "wait", "", "`duration` to wait for the answer about an ID, up to 1m (default 30s)")
	}
	return a
}

var refForm = regexp.MustCompile(`^[\w.-]+/\d+/-?\d+/\d+$`)

func (a *action) run(ctx context.Context, args []string) (err error) {
	name := strings.Join(args, "")
	if err := a.check(args); err != nil {
		return usageError{err}
	}
	if a.api, err = a.client(); err != nil {
		return err
	}
	// An id may look like a ref, so only one that leads to a message is taken for it.
	if ref := strings.TrimSpace(name); refForm.MatchString(ref) && a.named.Remember == "" {
		if _, err := a.api.PendingMessage(ctx, ref); err == nil {
			a.ref, name = ref, ""
		} else if !noSuchRef(err) {
			return err
		}
	}
	if name != "" && a.op != opRetarget && !a.dryRun && !a.filter.Narrows() {
		return a.byID(ctx, name)
	}
	if err := a.checkBulk(name); err != nil {
		return usageError{err}
	}
	return a.inBulk(ctx, strings.TrimSpace(name))
}

func (a *action) check(args []string) error {
	now, err := a.resolve(a.cmd, &a.remote)
	if err == nil {
		err = errors.Join(refuseEmpty(a.cmd, "ref"), checkRemember(a.named.Remember))
	}
	switch named := len(args) > 0; {
	case err != nil:
		return err
	case named && strings.TrimSpace(args[0]) == "":
		return errors.New("the id is empty")
	case named && (a.ref != "" || a.filter.ID != "" || a.all):
		return errors.New("give just one of an ID, --id, --ref and --all")
	// --source alone is what is left of "cancel $ID --source orders" when the variable is not set.
	case !named && a.ref == "" && !a.filter.Narrows() && !a.all:
		return fmt.Errorf("give an ID, a REF, or a condition such as --key or --queue; to %s everything, or all of a --source, add --all", a.op)
	case a.op == header.OpReschedule && a.named.Delay+a.named.At+a.named.Cron == "":
		return errors.New("give the new time with --delay, --at or --cron")
	case a.op == opRetarget && a.to == "":
		return errors.New("give the new queue or topic with --to")
	}
	// What tarry-at itself takes is passed on as it is.
	if a.named.At != "" && requestedDue(apitypes.Outgoing{At: a.named.At, TZ: a.tz}, now).IsZero() {
		at, err := parseMoment(a.named.At, now, ahead)
		if err != nil {
			return fmt.Errorf("--at %q: %w", a.named.At, err)
		}
		a.named.At = at.Format(time.RFC3339Nano)
	}
	if a.named.At+a.named.Cron != "" {
		a.named.TZ = a.tz
	}
	return nil
}

func (a *action) checkBulk(id string) error {
	switch f := a.filter; {
	case a.named.Remember+a.named.Cron+a.named.CatchUp+a.named.Wait != "":
		return errors.New("--remember, --cron, --catch-up and --wait are only for an ID, with no condition but --source and no --dry-run")
	case a.ref != "" && (f.Narrows() || f.Source != "" || a.all):
		return errors.New("a ref names one message, and takes no conditions")
	case !utf8.ValidString(id + f.Key + f.ID + f.IDPrefix):
		return errors.New("a key or id that is not UTF-8 cannot be a condition; give the message's ref")
	case id == "" && a.ref == "" && !a.dryRun && !a.yes && a.out.keyboard == nil:
		return fmt.Errorf("this would %s every message selected; add --dry-run to see how many, or --yes to go ahead", a.op)
	}
	return nil
}

func checkRemember(text string) error {
	if text == "" {
		return nil
	}
	if number, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && number != 0 {
		return fmt.Errorf("--remember %q has no unit, and could be seconds or milliseconds; write it like 300s or 5m", text)
	}
	if length, err := header.ParseDuration(text); err != nil {
		return fmt.Errorf("--remember %q is not a duration such as 300s, 5m or 3d", text)
	} else if length < 0 {
		return fmt.Errorf("--remember %q is negative; 0 undoes a remembered cancel", text)
	}
	return nil
}
