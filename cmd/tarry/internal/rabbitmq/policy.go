package rabbitmq

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

type policy struct {
	scoped
	Name       string
	Pattern    string
	ApplyTo    string `json:"apply-to"`
	Priority   json.Number
	Definition table

	// RabbitMQ's patterns are Perl's, and the common ^(?!amq\.) is beyond package regexp.
	re *regexp2.Regexp
}

func (p *policy) priority() float64 {
	n, _ := p.Priority.Float64()
	return n
}

// Kinds of things, as apply-to names them.
const (
	exchanges     = "exchanges"
	classicQueues = "classic_queues"
	quorumQueues  = "quorum_queues"
	streams       = "streams"
)

func (p *policy) covers(kind string) bool {
	return p.ApplyTo == "" || p.ApplyTo == "all" || p.ApplyTo == kind || p.ApplyTo == "queues" && kind != exchanges
}

// compile returns the policies that can be used, highest priority first.
func (c *converter) compile(policies []policy) []*policy {
	var usable []*policy
	for _, p := range policies {
		var err error
		if p.re, err = regexp2.Compile(p.Pattern, regexp2.RE2); err != nil {
			c.note(Skipped, item("policy", p.Name), "its pattern %q is not understood; set what it defines by hand", p.Pattern)
			continue
		}
		p.re.MatchTimeout = time.Second
		usable = append(usable, &p)
	}
	slices.SortStableFunc(usable, func(a, b *policy) int { return cmp.Compare(b.priority(), a.priority()) })
	return usable
}

// parameters returns the operator policies, and notes the rest.
func (c *converter) parameters(parameters []parameter) (operator []policy) {
	for _, parameter := range parameters {
		var fields table
		p := policy{Name: parameter.Name}
		if parameter.Component == "operator_policy" && json.Unmarshal(parameter.Value, &fields) == nil {
			if object, err := json.Marshal(fields); err == nil && json.Unmarshal(object, &p) == nil {
				operator = append(operator, p)
				continue
			}
		}
		why := "Tarry has nothing for component %q"
		if parameter.Component == "shovel" || strings.HasPrefix(parameter.Component, "federation") {
			why = "component %q names RabbitMQ brokers; write a link between Kafka clusters in its place"
		}
		c.note(Skipped, item("parameter", parameter.Name), why, parameter.Component)
	}
	return operator
}

// winner returns the definition of the one policy that applies: RabbitMQ never merges two.
func (c *converter) winner(policies []*policy, kind, name, subject string) table {
	var won *policy
	for _, p := range policies {
		if won != nil && p.priority() < won.priority() {
			break
		}
		if p.re == nil || !p.covers(kind) {
			continue
		}
		switch matches, err := p.re.MatchString(name); {
		case err != nil:
			p.re = nil
			c.note(Skipped, item("policy", p.Name), "its pattern is too slow to match, and was not applied from %s on", subject)
		case matches && won == nil:
			won = p
		case matches:
			c.note(Check, subject, "policies %q and %q have one priority, and RabbitMQ may pick either; the first was used", won.Name, p.Name)
		}
	}
	if won == nil {
		return nil
	}
	return won.Definition
}

// A setting is an argument or a policy's key.
type setting struct {
	value any
	label string // as the user wrote it
}

// settings are keyed as in a policy, without "x-". Each is taken out as it is used, so that what is left
// is what was not carried over.
type settings map[string]setting

// settingsOf follows RabbitMQ: an argument beats a policy, except that of limits the lowest wins.
func (c *converter) settingsOf(r resource, kind, subject string) settings {
	s := settings{}
	add := func(from table, prefix, origin string) {
		for _, name := range from.names() {
			key, prefixed := strings.CutPrefix(name, prefix)
			if !prefixed && name != "alternate-exchange" {
				key = "argument " + name // RabbitMQ does not act on it, so it must not pass for one that counts
			}
			if old, set := s[key]; !set || isLimit(key) && lower(from[name], old.value) {
				s[key] = setting{from[name], origin + quoteOdd(name)}
			}
		}
	}
	add(r.Arguments, "x-", "")
	if kind == exchanges && r.Arguments["alternate-exchange"] == nil {
		if odd, set := s["alternate-exchange"]; set {
			s["argument "+odd.label] = odd
			delete(s, "alternate-exchange")
		}
	}
	for _, policies := range [][]*policy{c.policies, c.operatorPolicies} {
		relevant := table{}
		for key, value := range c.winner(policies, kind, r.Name, subject) {
			// A policy for "all" has keys for both kinds.
			if forExchanges := key == "alternate-exchange"; forExchanges == (kind == exchanges) || strings.HasPrefix(key, "federation-") {
				relevant[key] = value
			}
		}
		add(relevant, "", "the policy's ")
	}
	return s
}

func isLimit(key string) bool { return key == "message-ttl" || key == "max-length" }

func lower(a, b any) bool {
	x, ok := count(a)
	y, also := count(b)
	return ok && (!also || x < y)
}

func count(value any) (int64, bool) {
	number, _ := value.(json.Number)
	f, err := number.Float64()
	return int64(f), err == nil && f >= 0 && f <= 1<<53 && f == math.Trunc(f)
}

func (s settings) takeText(key string) (string, bool) {
	text, ok := s[key].value.(string)
	if ok {
		delete(s, key)
	}
	return text, ok
}

func (s settings) takeCount(key string) (int64, bool) {
	n, ok := count(s[key].value)
	if ok {
		delete(s, key)
	}
	return n, ok
}
