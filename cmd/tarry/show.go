package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
)

func newShowCommand(out *output) *cobra.Command {
	var (
		r         remote
		f         = finder{out: out, missing: shardSet{}}
		ref       string
		valueOnly bool
	)
	cmd := &cobra.Command{
		Use:   "show ID|REF",
		Short: "Show one pending message, with its headers and value",
		Long: `Show finds a message by its id or its tarry-origin, or by the ref that "tarry
list" gave it. Of an id's copies, leases and retries, it shows the one that is
due first. If the id names nothing, it searches for a message that had it before,
such as a replayed dead letter, which takes longer.

It exits 3 if there is none, and 4 if shards that did not answer may have it.`,
		Example: `  tarry show order-1842
  tarry show order-1842 --source orders.unpaid --json
  tarry show order-1842 --value | jq .`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			name := strings.TrimSpace(strings.Join(args, "")) // as tarry-id is
			switch {
			case (name == "") == (ref == ""):
				return usageError{errors.New("give one id or ref")}
			case valueOnly && out.json:
				return usageError{errors.New("give just one of --value and --json")}
			}
			if f.client, err = r.client(); err != nil {
				return err
			}
			var m apitypes.PendingRecord
			if ref != "" {
				m, err = f.client.PendingMessage(cmd.Context(), ref)
			} else {
				m, err = f.find(cmd.Context(), name)
			}
			if err != nil {
				return err
			}
			return printPending(out, m, valueOnly, f.client.Now())
		},
	}
	flags := cmd.Flags()
	r.addFlags(flags)
	flags.StringVar(&f.source, "source", "", "look for the id only in this source `topic`")
	flags.StringVar(&ref, "ref", "", "a `ref`, which is then never taken for an id")
	flags.BoolVar(&valueOnly, "value", false, "print just the value, byte for byte unless to a terminal")
	return cmd
}

func printPending(out *output, m apitypes.PendingRecord, valueOnly bool, now time.Time) error {
	record, err := m.Message.Record()
	switch {
	case err != nil:
		return err
	case !valueOnly:
		return out.result(m, describePending(m.PendingSummary, record, now))
	case out.toTerminal:
		return out.result(nil, quoteBytes(record.Value)+"\n")
	}
	_, err = out.stdout.Write(record.Value)
	return err
}

// A finder looks for one message, by the quick ways first.
type finder struct {
	out     *output
	client  *apiclient.Client
	source  string
	missing shardSet
}

func (f *finder) find(ctx context.Context, name string) (m apitypes.PendingRecord, err error) {
	// A message can move between being found and being read.
	for range 3 {
		var refs []string
		var after string
		byID := apitypes.PendingFilter{Source: f.source, ID: name}
		if refs, after, err = f.page(ctx, byID, ""); err != nil {
			return m, err
		}
		if len(refs) == 0 {
			if m, err = f.client.PendingMessage(ctx, name); !noSuchRef(err) {
				return m, err
			}
			if refs, err = f.searchOn(ctx, byID, after); err != nil {
				return m, err
			}
		}
		if len(refs) == 0 {
			return m, f.notFound(ctx, name)
		}
		if m, err = f.client.PendingMessage(ctx, refs[0]); noSuchRef(err) {
			continue
		}
		if err == nil && len(refs) > 1 {
			f.out.warn("more is pending under this id, at %s", someOf(refs[1:]))
		}
		if err == nil && len(f.missing) > 0 {
			f.out.warn("%s", f.missing)
		}
		break
	}
	return m, err
}

func (f *finder) page(ctx context.Context, filter apitypes.PendingFilter, after string) (refs []string, next string, err error) {
	page, err := f.client.Pending(ctx, filter, after, apiclient.MaxPendingPage)
	f.missing.add(page.Missing)
	for _, m := range page.Items {
		refs = append(refs, m.Ref)
	}
	return refs, page.Next, err
}

var originForm = regexp.MustCompile(`^[\w.-]+/\d+/\d+$`)

// searchOn returns the refs on the first later page that has any, or failing that takes the id for an origin.
func (f *finder) searchOn(ctx context.Context, filter apitypes.PendingFilter, after string) (refs []string, err error) {
	for len(refs) == 0 && err == nil {
		if after == "" {
			if !originForm.MatchString(filter.ID) {
				break
			}
			filter = apitypes.PendingFilter{Origin: filter.ID}
		} else {
			f.out.screen.bar("Searching", 0, 0, func() string { return "for messages with that id" })
		}
		refs, after, err = f.page(ctx, filter, after)
	}
	return refs, err
}

func noSuchRef(err error) bool {
	status := apiclient.Status(err)
	return status == http.StatusNotFound || status == http.StatusBadRequest || status == http.StatusUnprocessableEntity
}

func (f *finder) notFound(ctx context.Context, name string) error {
	if len(f.missing) > 0 {
		return statusError{fmt.Errorf("%q was not found, but %s", name, f.missing), exitNoAnswer}
	}
	if last := lastHeardOf(ctx, f.client, name, f.source); last != "" && !refForm.MatchString(name) {
		return statusError{fmt.Errorf("no pending message has the id %q. %s", name, last), exitNotFound}
	}
	return statusError{fmt.Errorf(`no pending message has the id or ref %q: it was released or cancelled, or has not been read yet, or has died: try "tarry dlq list --id", with --queue if it reached one`, name), exitNotFound}
}
