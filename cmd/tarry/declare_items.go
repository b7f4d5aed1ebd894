package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tarry/tarry/router"
)

func (d *declarer) exchangeCommand() *cobra.Command {
	var e router.Exchange
	cmd := &cobra.Command{
		Use:     "exchange NAME",
		Short:   "Declare an exchange",
		Example: "  tarry declare exchange events --type topic --alternate leftovers",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			e.Name = args[0]
			return d.declare(cmd.Context(), router.Definitions{Exchanges: []router.Exchange{e}})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&e.Type, "type", router.Direct, "direct, fanout, topic or headers")
	flags.StringVar(&e.Alternate, "alternate", "", "`exchange` that gets what no binding matches")
	flags.StringVar(&e.Unroutable, "unroutable", router.DeadLetterUnroutable, "what becomes of an unroutable message: dead-letter or drop")
	return cmd
}

func (d *declarer) queueCommand() *cobra.Command {
	var (
		q          router.Queue
		dead       router.DeadLetter
		ttl        router.Duration
		maxLength  int64
		routingKey string
		window     router.Window
		gate       gateFlags
	)
	cmd := &cobra.Command{
		Use:   "queue NAME",
		Short: "Declare, change or rename a queue, and create its topics",
		Example: `  tarry declare queue billing --partitions 12 --ttl 24h
  tarry declare queue exports --in-flight 24 --per-key-header tenant --per-key-in-flight 4
  tarry declare queue wait20s --hold --ttl 20s --dead-letter-exchange events`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			q.Name = args[0]
			// For these three, zero is a setting and not the lack of one.
			given := cmd.Flags().Changed
			if given("ttl") {
				q.TTL = &ttl
			}
			if given("max-length") {
				q.MaxLength = &maxLength
			}
			if given("dead-letter-routing-key") {
				dead.RoutingKey = &routingKey
			}
			if window.From != "" {
				q.Window = &window
			}
			gate.apply(&q, given)
			if dead != (router.DeadLetter{}) {
				q.DeadLetter = &dead
			}
			return d.declare(cmd.Context(), router.Definitions{Queues: []router.Queue{q}})
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar((*[]string)(&q.RenamedFrom), "renamed-from", nil, "an earlier `name`, whose messages it takes over; may be repeated")
	flags.StringVar(&q.Topic, "topic", "", "its `topic` (default: its name)")
	flags.StringVar(&q.Group, "group", "", "its consumer `group` (default: its name)")
	flags.BoolVar(&q.ShareGroup, "share-group", false, "make its group a share group, for Kafka 4's share consumers")
	flags.Int32Var(&q.Partitions, "partitions", 0, "partitions of its topics; more are added to those that exist (default 6 for new ones)")
	flags.TextVar(&q.Delay, "delay", router.Duration(0), "`duration` added to each message's due time")
	flags.TextVar(&ttl, "ttl", router.Duration(0), "`duration` after which a message expires")
	flags.Lookup("ttl").DefValue = ""
	flags.Int64Var(&maxLength, "max-length", 0, "most messages that its group may have left to read")
	flags.TextVar(&window, "window", router.Window{}, "the `hours` in which it releases, such as 'mon-fri 09:00-21:00 Asia/Shanghai'")
	flags.TextVar(&q.Rate, "rate", router.Rate(0), "most that all instances together release: a `rate` such as 500/s or 30/m")
	flags.Lookup("rate").DefValue = ""
	flags.BoolVar(&q.Hold, "hold", false, "have no topic, and hold messages until they expire")
	flags.StringVar(&dead.Topic, "dead-letter-topic", "", "`topic` for its dead letters (default: NAME.dlq)")
	flags.StringVar(&dead.Queue, "dead-letter-queue", "", "`queue` for its dead letters")
	flags.StringVar(&dead.Exchange, "dead-letter-exchange", "", "`exchange` for its dead letters")
	flags.StringVar(&routingKey, "dead-letter-routing-key", "", "routing `key` for that exchange (default: the message's)")
	gate.add(flags)
	return cmd
}

type gateFlags struct {
	order, onDead         string
	inFlight, keyInFlight int
	perKey                bool
	limits                router.PerKey
}

func (f *gateFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.order, "order", "", "`key`, to release a key's next message only once the one before is acked or dead")
	flags.StringVar(&f.onDead, "on-dead", "", "`hold`, to keep an ordered key shut until its dead letter is replayed or skipped")
	flags.IntVar(&f.inFlight, "in-flight", 0, "most messages that are released and not yet acked or dead")
	flags.BoolVar(&f.perKey, "per-key", false, "have the keys take turns; each of the --per-key flags implies it")
	flags.StringVar(&f.limits.Header, "per-key-header", "", "`header` whose values are those keys (default: the record's key)")
	flags.IntVar(&f.keyInFlight, "per-key-in-flight", 0, "most messages of one key that are released and not yet acked or dead")
	flags.TextVar(&f.limits.Rate, "per-key-rate", router.Rate(0), "most that are released of one key: a `rate` such as 10/s")
	flags.Lookup("per-key-rate").DefValue = ""
}

// apply passes on a limit of 0 that was given, for the deployment to refuse.
func (f *gateFlags) apply(q *router.Queue, given func(flag string) bool) {
	q.Order, q.OnDead = router.Order(f.order), router.OnDead(f.onDead)
	if given("in-flight") {
		q.InFlight = &f.inFlight
	}
	if given("per-key-in-flight") {
		f.limits.InFlight = &f.keyInFlight
	}
	if f.perKey || f.limits != (router.PerKey{}) {
		q.PerKey = &f.limits
	}
}

type bindingFlags struct {
	router.Binding
	headers []string
}

func (f *bindingFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.Exchange, "exchange", "", "`exchange` that the binding leads from")
	flags.StringVar(&f.Queue, "queue", "", "`queue` that it leads to")
	flags.StringVar(&f.Topic, "topic", "", "plain `topic` that it leads to")
	flags.StringVar(&f.ToExchange, "to-exchange", "", "`exchange` that it leads to")
	flags.StringVar(&f.Key, "key", "", "routing `key` to match, or for a topic exchange a pattern")
	flags.StringVar(&f.Match, "match", "", "for a headers exchange: all (default), any, all-with-x or any-with-x")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "`name=value` to match; may be repeated")
}

func (f *bindingFlags) binding() (router.Binding, error) {
	headers, err := parseHeaders(f.headers)
	b := f.Binding
	b.Headers = map[string]string{}
	for _, h := range headers {
		b.Headers[h.Name] = h.Value
	}
	return b, err
}

func (d *declarer) bindingCommand() *cobra.Command {
	var flags bindingFlags
	cmd := &cobra.Command{
		Use:   "binding",
		Short: "Bind a queue, a topic or an exchange to an exchange",
		Example: `  tarry declare binding --exchange events --queue billing --key 'order.*.paid'
  tarry declare binding --exchange audit --topic audit.eu -H region=eu`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b, err := flags.binding()
			if err != nil {
				return err
			}
			return d.declare(cmd.Context(), router.Definitions{Bindings: []router.Binding{b}})
		},
	}
	flags.add(cmd.Flags())
	_ = cmd.MarkFlagRequired("exchange") // it was just added
	return cmd
}
