// Package rabbitmq turns a RabbitMQ definitions export into a Tarry configuration, and says what differs.
package rabbitmq

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

// Options say what an export cannot.
type Options struct {
	// Vhost may be empty if only one has any topology.
	Vhost string
	// Hold names the queues that have no consumer, as RabbitMQ does; * is any text.
	Hold []string
	// Exchanges gives the types of exchanges that the export lacks, as it does internal ones.
	Exchanges map[string]string
}

// A Result is a converted export.
type Result struct {
	Vhost string `json:"vhost,omitempty"`
	// Config is YAML that has passed config.Parse and Validate.
	Config string `json:"config"`
	Notes  []Note `json:"notes"`

	Definitions router.Definitions `json:"-"`
}

type converter struct {
	deployment                 *config.Config
	hold                       []string
	policies, operatorPolicies []*policy

	exchangeTypes   map[string]string // empty for one that is listed but was skipped
	queueNames      map[string]string // from RabbitMQ's to Tarry's
	topics          map[string]bool   // by the form in which Kafka compares names
	defaultExchange string            // the name that it has here, once a queue needs it

	out   router.Definitions
	notes []Note
}

// Convert reads an export, as "rabbitmqctl export_definitions" and the management UI write it.
func Convert(r io.Reader, options Options) (*Result, error) {
	e, err := readExport(r)
	if err != nil {
		return nil, err
	}
	vhost, err := e.narrow(options.Vhost)
	if err != nil {
		return nil, err
	}
	for _, pattern := range options.Hold {
		if !slices.ContainsFunc(e.Queues, func(q queue) bool { return router.AllowList{pattern}.Allows(q.Name) }) {
			return nil, fmt.Errorf("--hold %q matches no queue; write a queue's name, with * for any text", pattern)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(options.Exchanges)) {
		kind := options.Exchanges[name]
		if !slices.Contains(exchangeTypes, kind) {
			return nil, fmt.Errorf("--exchange %q: the type %q is none of %q", name, kind, exchangeTypes)
		}
		e.Exchanges = append(e.Exchanges, exchange{resource: resource{Name: name, Type: kind}})
	}
	c := converter{
		deployment: config.Default(), hold: append([]string{}, options.Hold...),
		exchangeTypes: map[string]string{}, queueNames: map[string]string{}, topics: map[string]bool{},
	}
	c.policies, c.operatorPolicies = c.compile(e.Policies), c.compile(c.parameters(e.Parameters))
	c.exchanges(e.Exchanges)
	c.queues(e.Queues)
	c.bindings(e.Bindings)
	c.addDefaultExchange(e.Bindings)
	if len(c.out.Exchanges) > 0 {
		c.note(Changed, "all exchanges", "an unroutable message becomes a dead letter; set unroutable: drop to discard it as RabbitMQ does")
	}
	result := &Result{Vhost: vhost, Notes: merge(c.notes), Definitions: c.out}
	if result.Config, err = render(result); err != nil {
		return nil, fmt.Errorf("the configuration that it gives cannot be used: %w", err)
	}
	return result, nil
}

// predeclared are the exchanges that every vhost has and no export lists.
var predeclared = map[string]string{
	"amq.direct": router.Direct, "amq.fanout": router.Fanout, "amq.topic": router.Topic,
	"amq.headers": router.Headers, "amq.match": router.Headers,
}

var exchangeTypes = []string{router.Direct, router.Fanout, router.Topic, router.Headers}

const delayedType = "x-delayed-message"

// exchanges learns all the names first, since an alternate may be listed later.
func (c *converter) exchanges(all []exchange) {
	var accepted []exchange
	for _, x := range all {
		subject, kind := item("exchange", x.Name), x.Type
		if kind == delayedType {
			kind, _ = x.Arguments["x-delayed-type"].(string)
		}
		switch err := header.CheckExchange(x.Name); {
		case x.Name == "": // the default exchange, which is tarry-target
		case err != nil:
			c.note(Skipped, subject, "that %v", err)
		case c.exchangeTypes[x.Name] != "":
			c.note(Skipped, subject, "it is listed twice; the first was used")
		case !slices.Contains(exchangeTypes, kind):
			c.exchangeTypes[x.Name] = ""
			c.note(Skipped, subject, "Tarry has no exchange of type %q", kind)
		default:
			c.exchangeTypes[x.Name] = kind
			accepted = append(accepted, x)
		}
	}
	for _, x := range accepted {
		c.exchange(x)
	}
}

func (c *converter) exchange(x exchange) {
	subject := item("exchange", x.Name)
	s := c.settingsOf(x.resource, exchanges, subject)
	out := router.Exchange{Name: x.Name, Type: c.exchangeTypes[x.Name]}
	if x.Type == delayedType {
		s.takeText("delayed-type")
		c.note(Changed, subject, "is a plain %s exchange, since x-delay works with every exchange", out.Type)
	}
	if alternate, ok := s.takeText("alternate-exchange"); ok && c.useExchange(alternate) {
		out.Alternate = alternate
	} else if ok {
		c.note(Skipped, subject, "its alternate %v", c.missing(alternate))
	}
	if x.Internal {
		c.note(Skipped, subject, "internal: to keep producers from it, leave it out of their source's allow list")
	}
	if x.AutoDelete {
		c.note(Skipped, subject, "auto_delete: it stays until you remove it")
	}
	c.leftovers(s, subject)
	c.out.Exchanges = append(c.out.Exchanges, out)
}

// useExchange reports whether an exchange can be referred to. It adds a predeclared one on first use.
func (c *converter) useExchange(name string) bool {
	if kind := predeclared[name]; kind != "" && c.exchangeTypes[name] == "" {
		c.exchangeTypes[name] = kind
		c.exchange(exchange{resource: resource{Name: name, Type: kind}})
	}
	return c.exchangeTypes[name] != ""
}

// missing says why useExchange refused a name.
func (c *converter) missing(name string) error {
	if _, listed := c.exchangeTypes[name]; listed || header.CheckExchange(name) != nil {
		return fmt.Errorf("exchange %q was skipped", name)
	}
	return fmt.Errorf("exchange %q is not in the export; if it is internal, which RabbitMQ leaves out, add --exchange %q", name, name+"=TYPE")
}
