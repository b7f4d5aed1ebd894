package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
)

// maxSendBytes is what fits in a request as base64, with room for headers.
const maxSendBytes = 11 << 20

func newSendCommand(out *output) *cobra.Command {
	var (
		r               remote
		m               apitypes.Outgoing
		key, routingKey string
		priority        int
		headers         []string
		null            bool
	)
	cmd := &cobra.Command{
		Use:   "send [VALUE]",
		Short: "Send one message through a deployment",
		Long: `Send publishes a message, and returns once Kafka has it. With no VALUE, the value
is all of standard input, byte for byte.

The due time that it prints is the one asked for, by this machine's clock. A
queue's delay, window or rate can make it later. It warns if the message would
not arrive were it due now.`,
		Example: `  tarry send --target orders.cancel --delay 30m --key 1842 '{"order": 1842}'
  tarry send --exchange events --routing-key order.eu.paid -H region=eu < order.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := r.client()
			if err != nil {
				return err
			}
			pairs, err := parseHeaders(headers)
			if err != nil {
				return err
			}
			var record kgo.Record
			for _, h := range pairs {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Name, Value: []byte(h.Value)})
			}
			if record.Value, err = valueToSend(args, null, cmd.InOrStdin()); err != nil {
				return err
			}
			given := cmd.Flags().Changed
			if given("key") {
				record.Key = []byte(key)
			}
			if given("routing-key") {
				m.RoutingKey = &routingKey
			}
			if given("priority") {
				m.Priority = &priority
			}
			m.Message = apitypes.MessageOf(&record)
			now := time.Now()
			result, err := client.Publish(cmd.Context(), apitypes.PublishRequest{Outgoing: m, Explain: true})
			if err != nil {
				return err
			}
			now = now.Add(client.Ahead())
			dueAt, text := requestedDue(m, now), ""
			for _, at := range result.Messages {
				text += fmt.Sprintf("Sent as %s/%d/%d.\n", printable(at.Topic), at.Partition, at.Offset)
			}
			for _, route := range result.Routes {
				if route.Unroutable != "" {
					out.warn("as things stand, %s", describeFate(route))
				}
				text += describeWarnings(route.Warnings)
			}
			return out.result(struct {
				apitypes.Published
				Due time.Time `json:"due,omitzero"`
			}{result, dueAt}, text+describeDue(dueAt, now))
		},
	}
	flags := cmd.Flags()
	r.addFlags(flags)
	flags.StringVar(&m.Target, "target", "", "`name` of the queue or topic to release it to")
	flags.StringVar(&m.Exchange, "exchange", "", "`exchange` to route it through")
	flags.StringVar(&routingKey, "routing-key", "", "its routing `key`, if that is not --key")
	flags.StringVar(&m.Delay, "delay", "", "`duration` until it is due, such as 30m")
	flags.StringVar(&m.At, "at", "", "`time` at which it is due, such as 2030-01-01T09:00:00Z")
	flags.StringVar(&m.TTL, "ttl", "", "`duration` from its due time until it expires")
	flags.StringVar(&m.ID, "id", "", "`id` by which to cancel, reschedule or fire it")
	flags.StringVar(&m.DedupeID, "dedupe-id", "", "`id` by which a repeat of it is skipped")
	flags.StringVar(&m.Cron, "cron", "", "`expression` by which it recurs; needs --id")
	flags.StringVar(&m.CatchUp, "catch-up", "", "`policy` for missed occurrences: once (default), skip or all")
	flags.StringVar(&m.Window, "window", "", "`hours` in which it may be released, such as 09:00-21:00")
	flags.StringVar(&m.TZ, "tz", "", "IANA `zone` of --at, --cron and --window")
	flags.IntVar(&priority, "priority", 0, "0 to 255, higher first")
	flags.StringVar(&key, "key", "", "its Kafka `key`")
	flags.StringArrayVarP(&headers, "header", "H", nil, "one of its headers, as `name=value`; may be repeated")
	flags.StringVar(&m.Source, "source", "", "configured source `topic` to write to, in place of the inbox")
	flags.BoolVar(&null, "null", false, "send a null value")
	return cmd
}

func valueToSend(args []string, null bool, stdin io.Reader) ([]byte, error) {
	switch {
	case null && len(args) > 0:
		return nil, usageError{errors.New("give just one of VALUE and --null")}
	case null:
		return nil, nil
	case len(args) > 0:
		return []byte(args[0]), nil
	}
	value, err := io.ReadAll(io.LimitReader(stdin, maxSendBytes+1))
	if err == nil && len(value) > maxSendBytes {
		err = fmt.Errorf("standard input is longer than %d MiB", maxSendBytes>>20)
	}
	return value, err
}
