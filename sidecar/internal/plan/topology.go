package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

func queueName(q router.Queue) string { return q.Name }

func isForQueue(g shard.Group) bool { return g.Kind == "queue" || g.Kind == "target" }

func (p *planner) queues() {
	from, to := byName(p.From.Topology.Definitions().Queues, queueName), byName(p.To.Topology.Definitions().Queues, queueName)
	stated := byName(p.To.Definitions.Queues, queueName)
	for _, name := range namesOf(from, to) {
		a, b := from[name], to[name]
		switch {
		case b == nil:
			p.removeQueue(a, stated)
		case a != nil:
			p.changeQueue(change("queue", name, apitypes.PlanChanged), a, b, stated[name])
		case !slices.ContainsFunc(b.RenamedFrom, func(old string) bool { return from[old] != nil }):
			c := change("queue", name, apitypes.PlanAdded)
			c.Pending = p.countFor(b.Names(), isForQueue)
			p.add(c, would(c.Pending, "go to it"), gateEffect(new(router.Queue), b, nil))
		}
	}
}

func (p *planner) countFor(names []string, test func(shard.Group) bool) (sum int64) {
	for _, name := range names {
		sum += p.count(name, test)
	}
	return sum
}

// lostNames are those that meant a queue, and would mean none.
func (p *planner) lostNames(q *router.Queue) []string {
	return slices.DeleteFunc(slices.Clone(q.Names()), func(name string) bool { return p.To.Topology.Resolve(name) != nil })
}

func (p *planner) removeQueue(q *router.Queue, stated map[string]*router.Queue) {
	if heir := p.To.Topology.Resolve(q.Name); heir != nil {
		c := change("queue", q.Name, apitypes.PlanRenamed)
		c.Text += " to " + heir.Name
		p.changeQueue(c, q, heir, stated[heir.Name])
		return
	}
	c := change("queue", q.Name, apitypes.PlanRemoved)
	c.Stranded = p.countFor(p.lostNames(q), isForQueue)
	c.Pending = c.Stranded
	p.add(c, would(c.Stranded, "wait for it; name it in another queue's renamed_from, or retarget or cancel them"), leftTopics(q, nil))
}

// changeQueue is given b also as the file states it, if it does.
func (p *planner) changeQueue(c apitypes.PlannedChange, a, b, stated *router.Queue) {
	f := differences(a, b)
	if before, after := p.From.Push[a.Name], p.To.Push[b.Name]; before != after {
		f["push"] = [2]string{before, after}
	}
	if (a.PerKey == nil) != (b.PerKey == nil) && !f.has("per_key") { // it has no keys of its own
		if f["per_key"] = [2]string{"", "{}"}; b.PerKey == nil {
			f["per_key"] = [2]string{"{}", ""}
		}
	}
	if stated != nil && stated.Partitions == 0 { // its topics are then left as they are
		delete(f, "partitions")
	}
	names := slices.DeleteFunc(slices.Clone(a.Names()), func(name string) bool { return p.To.Topology.Resolve(name) == nil })
	var moved, affected, retries int64
	if c.Action == apitypes.PlanRenamed {
		for _, key := range []string{"name", "renamed_from", "topic", "group", "dead_letter.topic"} {
			if strings.TrimPrefix(f[key][0], a.Name) == strings.TrimPrefix(f[key][1], b.Name) || key == "renamed_from" {
				delete(f, key)
			}
		}
		moved = p.countFor(names, isForQueue)
	} else if len(f) == 0 {
		return
	} else {
		moved = p.countFor(slices.DeleteFunc(slices.Clone(b.Names()), func(name string) bool { return p.From.Topology.Resolve(name) != nil }), isForQueue)
		if f.has("topic", "group", "delay", "ttl", "max_length", "hold", "lanes", "window", "rate", "dead_letter") || f.has(gateKeys...) {
			affected = p.countFor(names, isForQueue)
		}
	}
	if f.has("retry") {
		retries = p.countFor(names, func(g shard.Group) bool { return isForQueue(g) && g.State == apitypes.StateRetrying })
	}
	lost, partitions := p.lostNames(a), ""
	c.Stranded = p.countFor(lost, isForQueue)
	if c.Action == apitypes.PlanRenamed {
		c.Pending = c.Stranded + moved
	} else {
		c.Pending = c.Stranded + moved + max(affected, retries)
	}
	if f.has("partitions") && b.Partitions > a.Partitions {
		partitions = "its own topics grow, so a key's later messages may go to another partition"
	} else if f.has("partitions") {
		partitions = "its topics keep the partitions that they have"
	}
	p.add(c, f.String(), groupEffect(a, b), gateEffect(a, b, f), of(moved, "pending message goes there", "pending messages go there"), would(affected, "go by that"),
		of(retries, "waiting retry gets the new policy", "waiting retries get the new policy"), partitions,
		would(c.Stranded, "wait for "+strings.Join(lost, " or ")+"; keep that in renamed_from, or retarget or cancel them"), leftTopics(a, b))
}

// groupEffect says what becomes of a group whose type is stated otherwise.
func groupEffect(a, b *router.Queue) string {
	switch {
	case a.Group != b.Group || a.ShareGroup == b.ShareGroup:
		return ""
	case b.ShareGroup:
		return "once its consumer group has no members, that becomes a share group, which goes on from the same offsets"
	}
	return "its group stays a share group for as long as Kafka has it"
}

var gateKeys = []string{"order", "on_dead", "in_flight", "per_key"}

// gateEffect says what a change to a queue's gate asks of its consumers and operators.
func gateEffect(a, b *router.Queue, f fields) string {
	var effects []string
	switch {
	case !a.Gated() && b.Gated():
		effects = append(effects, "it gets a gate, so its consumers must answer each message from now on, or it comes again after ack_timeout")
	case a.Gated() && !b.Gated():
		effects = append(effects, "it loses its gate, so what waits there is released; consumers must still answer what has a tarry-gate header")
	case a.Gated() && f.has(gateKeys...):
		effects = append(effects, "messages that are out stay out, and count against the new limits")
	}
	if a.OnDead == router.OnDeadHold && b.OnDead != router.OnDeadHold {
		effects = append(effects, "keys that dead letters hold go on")
	}
	return strings.Join(effects, "; ")
}

// leftTopics tells of those that a queue has and its successor, which may be nil, has not.
func leftTopics(a, b *router.Queue) string {
	left := slices.DeleteFunc(a.Topics(), func(topic string) bool { return b != nil && !b.Hold && slices.Contains(b.Topics(), topic) })
	if a.Hold || len(left) == 0 {
		return ""
	}
	return fmt.Sprintf("what was released to topic %s stays there, for group %s to read", strings.Join(left, " and "), a.Group)
}

// exchanges also lists one that is itself as it was, if its messages go elsewhere.
func (p *planner) exchanges() {
	before, after := p.From.Topology.Definitions(), p.To.Topology.Definitions()
	name := func(e router.Exchange) string { return e.Name }
	from, to := byName(before.Exchanges, name), byName(after.Exchanges, name)
	lost, gained := bindingsOnlyIn(before, after), bindingsOnlyIn(after, before)
	for _, name := range namesOf(from, to) {
		fares := func(how shard.Reroute) int64 {
			return p.count(name, func(g shard.Group) bool { return g.Reroute == how })
		}
		c, rerouted := change("exchange", name, apitypes.PlanChanged), fares(shard.Rerouted)
		var what []string
		switch a, b := from[name], to[name]; {
		case a == nil:
			c = change("exchange", name, apitypes.PlanAdded)
		case b == nil:
			c = change("exchange", name, apitypes.PlanRemoved)
		default:
			what = []string{
				differences(a, b).String(),
				of(lost[name], "binding is removed", "bindings are removed"), of(gained[name], "binding is added", "bindings are added"),
			}
			if strings.Join(what, "") == "" {
				if c.Text = "leads to what is changed"; rerouted+fares(shard.Unroutable) == 0 {
					continue
				}
			}
		}
		c.Stranded = fares(shard.Unroutable)
		c.Pending = c.Stranded + rerouted
		p.add(c, append(what, would(rerouted, "go to other queues or topics than before"),
			would(c.Stranded, "be unroutable; keep a binding for them, or retarget or cancel them"))...)
	}
}

// bindingsOnlyIn counts them by exchange.
func bindingsOnlyIn(d, other router.Definitions) map[string]int64 {
	seen, counts := map[string]bool{}, map[string]int64{}
	for _, b := range other.Bindings {
		seen[apitypes.BindingID(b)] = true
	}
	for _, b := range d.Bindings {
		if id := apitypes.BindingID(b); !seen[id] {
			seen[id] = true
			counts[b.Exchange]++
		}
	}
	return counts
}
