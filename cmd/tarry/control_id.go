package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/header"
)

// byID sends the operation through Kafka, where it takes its turn among the messages with that id.
func (a *action) byID(ctx context.Context, id string) error {
	request, now := a.named, time.Now()
	request.ID, request.Source = id, a.filter.Source
	outcome, err := a.api.Control(ctx, a.op, request)
	if apiclient.Status(err) == http.StatusNotFound {
		return a.notFound(ctx, id, err)
	} else if err != nil {
		return err
	}
	now = now.Add(a.api.Ahead())
	dueAt := requestedDue(apitypes.Outgoing{ID: id, Delay: request.Delay, At: request.At, Cron: request.Cron, TZ: request.TZ}, now)
	if outcome.Result == header.ResultRemembered {
		if advice := a.elsewhere(ctx, id, outcome.Source); advice != "" {
			a.out.warn("%s", advice)
		}
	}
	return a.out.result(struct {
		apitypes.Outcome
		Due time.Time `json:"due,omitzero"`
	}{outcome, dueAt}, describeOutcome(outcome, request.Remember)+describeDue(dueAt, now))
}

// notFound improves on err where it can tell the cause.
func (a *action) notFound(ctx context.Context, id string, err error) error {
	if advice := a.elsewhere(ctx, id, a.filter.Source); advice != "" {
		err = fmt.Errorf("nothing was changed: %s", advice)
	} else if refForm.MatchString(id) {
		err = fmt.Errorf("no pending message has the ref or id %q: it has been released, cancelled or moved; list it again", id)
	} else if last := lastHeardOf(ctx, a.api, id, a.filter.Source); last != "" {
		err = fmt.Errorf("no pending message has the id %q. %s", id, last)
	}
	return statusError{err, exitNotFound}
}

// elsewhere gives the command for each other source in which the id is pending, or nothing.
func (a *action) elsewhere(ctx context.Context, id, tried string) string {
	id = strings.TrimSpace(id)
	page, _ := a.api.Pending(ctx, apitypes.PendingFilter{ID: id}, "", apiclient.MaxPendingPage) // it is only advice
	var sources, commands []string
	for _, m := range page.Items {
		if m.Named && m.IDSource != tried && !slices.Contains(sources, m.IDSource) {
			sources, commands = append(sources, m.IDSource), append(commands, a.commandFor(id, m.IDSource))
		}
	}
	if sources == nil {
		return ""
	}
	return fmt.Sprintf("%q is pending in %s; run: %s", id, strings.Join(sources, " and "), strings.Join(commands, "  or: "))
}

// commandFor is the command line as it was given, with another source. It leaves out the token.
func (a *action) commandFor(id, source string) string {
	flags := "--source " + shellWord(source)
	a.cmd.Flags().Visit(func(f *pflag.Flag) {
		switch value := f.Value.String(); {
		case f.Name == "source", f.Name == "token", f.Name == "url" && value == os.Getenv("TARRY_URL"):
		case f.Value.Type() != "bool":
			flags += " --" + f.Name + " " + shellWord(value)
		case value == "true":
			flags += " --" + f.Name
		}
	})
	if strings.HasPrefix(id, "-") {
		return fmt.Sprintf("%s %s -- %s", a.cmd.CommandPath(), flags, shellWord(id))
	}
	return fmt.Sprintf("%s %s %s", a.cmd.CommandPath(), shellWord(id), flags)
}

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func describeOutcome(outcome apitypes.Outcome, remember string) string {
	result, source := printable(outcome.Result), printable(outcome.Source)
	if outcome.Result == header.ResultRemembered {
		result = "nothing was pending"
	}
	text := fmt.Sprintf("%s: %s.", printable(outcome.ID), result)
	switch length, err := header.ParseDuration(remember); {
	case err != nil:
	case length > 0:
		text += fmt.Sprintf(" A message that is sent to %s with this id in the next %s will be dropped.", source, header.FormatDuration(length))
	default:
		text += fmt.Sprintf(" Any cancel that was remembered for this id in %s is undone, so it can be sent again.", source)
	}
	return text + "\n" + describeWarnings(outcome.Waits)
}
