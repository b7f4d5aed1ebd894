package rabbitmq

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tarry/tarry/router"
)

func (c *converter) bindings(all []binding) {
	for _, b := range all {
		if b.Source == "" {
			continue // each queue's own, on the default exchange
		}
		subject := fmt.Sprintf("binding from %q to %q", b.Source, b.Destination)
		if b.RoutingKey != "" {
			subject += fmt.Sprintf(" by %.80q", b.RoutingKey)
		}
		if out, err := c.binding(b, subject); err != nil {
			c.note(Skipped, subject, "%v", err)
		} else {
			c.out.Bindings = append(c.out.Bindings, out)
		}
	}
}

func (c *converter) binding(b binding, subject string) (router.Binding, error) {
	out := router.Binding{Exchange: b.Source}
	switch {
	case !c.useExchange(b.Source):
		return out, c.missing(b.Source)
	case b.DestinationType == "exchange":
		if out.ToExchange = b.Destination; !c.useExchange(b.Destination) {
			return out, c.missing(b.Destination)
		}
	case b.DestinationType == "queue":
		if out.Queue = c.queueNames[b.Destination]; out.Queue == "" {
			return out, fmt.Errorf("queue %q is missing", b.Destination)
		}
	default:
		return out, fmt.Errorf("its destination_type is %q, not queue or exchange", b.DestinationType)
	}
	// Only what the exchange's type looks at is kept.
	switch c.exchangeTypes[b.Source] {
	case router.Headers:
		err := c.headers(&out, b.Arguments, subject)
		return out, err
	case router.Direct, router.Topic:
		if out.Key = b.RoutingKey; len(out.Key) > router.MaxKeyBytes {
			return out, fmt.Errorf("its key is over %d bytes", router.MaxKeyBytes)
		}
	}
	return out, nil
}

// headers refuses a binding that it cannot carry whole: with one condition less it would match other messages.
func (c *converter) headers(out *router.Binding, arguments table, subject string) error {
	switch match := arguments["x-match"]; match {
	case nil, router.MatchAll:
	case router.MatchAny, router.MatchAllWithX, router.MatchAnyWithX:
		out.Match = fmt.Sprint(match)
	default:
		return fmt.Errorf("its x-match is none of %s, %s, %s and %s", router.MatchAll, router.MatchAny, router.MatchAllWithX, router.MatchAnyWithX)
	}
	headers := map[string]string{}
	var retyped []string
	for _, name := range arguments.names() {
		if name == "x-match" || strings.HasPrefix(name, "x-") && !strings.HasSuffix(out.Match, "-with-x") {
			continue
		}
		if len(name) > router.MaxNameBytes {
			return fmt.Errorf("the name of header %.40q is over AMQP's %d bytes", name, router.MaxNameBytes)
		}
		switch value := arguments[name].(type) {
		case string:
			headers[name] = value
		case json.Number, bool:
			headers[name], retyped = fmt.Sprint(value), append(retyped, name)
		case nil:
			return fmt.Errorf("it asks only that header %q be present, and Tarry compares values", name)
		default:
			return fmt.Errorf("header %q is a list or a table, and Tarry compares text", name)
		}
	}
	if len(headers) > router.MaxMatchHeaders {
		return fmt.Errorf("it has %d headers; the most is %d", len(headers), router.MaxMatchHeaders)
	}
	for _, name := range retyped {
		c.note(Changed, subject, "Kafka's headers have no types, so producers must send header %q as the text %q", name, headers[name])
	}
	if len(headers) > 0 {
		out.Headers = headers
	}
	return nil
}
