package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/suggest"
)

const (
	maxLinks    = 100
	maxHops     = 16
	maxPrefetch = 10_000
)

// linkName has no dot, which Kafka confuses with an underscore in the names of topics.
var linkName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func linkPlace(i int, l Link) place { return at("links").item(i, "link", l.Name) }

func (v *validator) clusters() {
	for _, name := range slices.Sorted(maps.Keys(v.c.Clusters)) {
		p, cluster := at("clusters").key(name), v.c.Clusters[name]
		if !linkName.MatchString(name) {
			v.fail(p, "a cluster's name has 1 to 64 letters, digits, '_' and '-'")
		}
		v.brokers(p.key("brokers"), cluster.Brokers)
		v.access(p, cluster.TLS, cluster.SASL)
		if d := cluster.Deployment; d != "" && (header.CheckTopic(d) != nil || len(d) > maxNameLength) {
			v.fail(p.key("deployment"), "%.64q is not a deployment's name", d)
		}
	}
}

func (v *validator) links() {
	if len(v.c.Links) > maxLinks {
		v.fail(at("links"), "there may be at most %d links", maxLinks)
		return
	}
	before, seen := len(v.list), map[string]place{}
	for i, l := range v.c.Links {
		p := linkPlace(i, l)
		if first, ok := seen[l.Name]; ok {
			v.fail(p.key("name"), "is already a link's%s", v.onLine(first))
		} else if seen[l.Name] = p; !linkName.MatchString(l.Name) {
			v.fail(p.key("name"), "must have 1 to 64 letters, digits, '_' and '-'")
		}
		if l.Federate != "" || l.Upstream != "" {
			v.federation(p, l)
		} else {
			v.shovel(p, l)
		}
	}
	if len(v.list) == before {
		v.shovelLoops()
	}
}

// unused refuses the keys, among those given, that are set.
func (v *validator) unused(p place, why string, set map[string]bool) {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if set[key] {
			v.fail(p.key(key), "%s", why)
		}
	}
}

func (v *validator) cluster(p place, name string) {
	if _, ok := v.c.Clusters[name]; ok || name == "" {
		return
	}
	advice := "; add it under clusters"
	if match, ok := suggest.Closest(name, slices.Sorted(maps.Keys(v.c.Clusters))); ok {
		advice = ` (did you mean "` + match + `"?)`
	}
	v.fail(p, "there is no cluster %.64q%s", name, advice)
}

func (v *validator) federation(p place, l Link) {
	c := v.c
	v.unused(p, "is for a shovel; a federation has federate and upstream", map[string]bool{
		"from": l.From.Cluster+l.From.Topic+l.From.Queue != "", "to": l.To != LinkTarget{}, "delay": l.Delay != 0, "start": l.Start != "",
	})
	if l.Federate == "" || l.Upstream == "" {
		v.fail(p, "needs both federate, an exchange or a queue, and upstream, a cluster")
		return
	}
	if v.cluster(p.key("upstream"), l.Upstream); v.site(l.Upstream) == "" && c.At(l.Upstream) != c && c.At(l.Upstream).Name == c.Name {
		v.fail(p.key("upstream"), "is this deployment itself")
	}
	switch isExchange, isQueue := c.hasExchange(l.Federate), c.FileQueue(l.Federate) != nil; {
	case l.Type == "" && isExchange && isQueue:
		v.fail(p, "both an exchange and a queue are named %q; add type: exchange or type: queue", l.Federate)
	case l.Type == "" && !isExchange && !isQueue:
		v.fail(p.key("federate"), "this file has no exchange or queue %.80q", l.Federate)
	case c.Federates(l) == FederateExchange:
		v.intoInbox(p.key("federate"), "exchange", l.Federate, isExchange)
		v.unused(p, "is for a federated queue", map[string]bool{"prefetch": l.Prefetch != 0})
		if l.MaxHops != nil && (*l.MaxHops < 1 || *l.MaxHops > maxHops) {
			v.fail(p.key("max_hops"), "%d is not between 1 and %d", *l.MaxHops, maxHops)
		}
	case c.Federates(l) == FederateQueue:
		v.consumable(p.key("federate"), l.Federate)
		v.unused(p, "is for a federated exchange; a queue's message goes wherever a consumer is idle", map[string]bool{"max_hops": l.MaxHops != nil})
		if l.Prefetch < 0 || l.Prefetch > maxPrefetch {
			v.fail(p.key("prefetch"), "%d is not between 1 and %d", l.Prefetch, maxPrefetch)
		}
	default:
		v.oneOf(p.key("type"), l.Type, FederateExchange, FederateQueue)
	}
}

func (v *validator) consumable(p place, name string) {
	if q := v.c.FileQueue(name); q == nil {
		v.fail(p, "this file has no queue %.80q", name)
	} else if q.Hold {
		v.fail(p, "queue %q only holds messages, and cannot be consumed", name)
	} else if q.ShareGroup {
		v.fail(p, "queue %q has a share group, and a link can only join a consumer group", name)
	}
}

// intoInbox checks a local queue or exchange, which a link reaches through the inbox.
func (v *validator) intoInbox(p place, noun, name string, exists bool) {
	switch in := v.c.Inbox; {
	case !exists:
		v.fail(p, "this file has no %s %.80q", noun, name)
	case name != in.Target && name != in.Exchange && !in.source().Reach().Allows(name):
		v.fail(p, "inbox.allow leaves this %s out, so the link's messages would be forbidden; add it there", noun)
	}
}

func (v *validator) shovel(p place, l Link) {
	v.unused(p, "is for a federation; a shovel has from and to", map[string]bool{"type": l.Type != "", "max_hops": l.MaxHops != nil, "prefetch": l.Prefetch != 0})
	v.shovelSource(p.key("from"), l.From)
	v.shovelTarget(p.key("to"), l.To)
	if v.atLeast(p.key("delay"), l.Delay, 0); l.Delay > v.c.MaxDelay {
		v.fail(p.key("delay"), "is longer than max_delay (%s)", header.FormatDuration(v.c.MaxDelay))
	}
	v.oneOf(p.key("start"), cmp.Or(l.Start, StartEarliest), StartEarliest, StartLatest)
	v.unused(p, "is for a topic; a queue is taken from where its group stands", map[string]bool{"start": l.Start != "" && l.From.Queue != ""})
}

func (v *validator) linkTopic(p place, name string, internal bool) {
	if err := header.CheckTopic(name); name != "" && err != nil {
		v.fail(p, "%.64q %v", name, err)
	} else if internal {
		v.fail(p, "%q is one of Kafka's or Tarry's own topics", name)
	}
}

func (v *validator) shovelSource(p place, from LinkSource) {
	there := v.c.At(from.Cluster)
	v.cluster(p.key("cluster"), from.Cluster)
	// Other deployments' dead letters may be gathered. The link's own would come back to it.
	gathers := from.Topic == there.DLQTopic() && (v.site(from.Cluster) != "" || there.Name != v.c.Name)
	v.linkTopic(p.key("topic"), from.Topic, there.Internal(from.Topic) && !gathers)
	v.linkTopic(p.key("queue"), from.Queue, there.Internal(from.Queue))
	for _, lane := range from.Lanes {
		v.linkTopic(p.key("lanes"), from.Queue+"."+lane, there.Internal(from.Queue+"."+lane))
	}
	described := map[string]bool{"group": from.Group != "", "lanes": from.Lanes != nil}
	switch {
	case from.Topic+from.Queue == "":
		v.fail(p, "needs a topic or a queue")
	case from.Queue == "":
		v.unused(p, "is for a queue", described)
	case from.Cluster == "":
		described["topic"] = from.Topic != ""
		v.unused(p, "is only for another cluster's queue, whose definition is not in this file", described)
		v.consumable(p.key("queue"), from.Queue)
	}
}

func (v *validator) shovelTarget(p place, to LinkTarget) {
	there := v.c.At(to.Cluster)
	v.cluster(p.key("cluster"), to.Cluster)
	v.linkTopic(p.key("topic"), to.Topic, there.Internal(to.Topic))
	v.linkTopic(p.key("queue"), to.Queue, there.Internal(to.Queue))
	v.unused(p, "is for an exchange", map[string]bool{"routing_key": to.RoutingKey != nil && to.Exchange == ""})
	switch named := slices.DeleteFunc([]string{to.Topic, to.Queue, to.Exchange}, func(s string) bool { return s == "" }); {
	case len(named) != 1:
		v.fail(p, "needs just one of topic, queue and exchange")
	case to.Exchange != "" && header.CheckExchange(to.Exchange) != nil:
		v.fail(p.key("exchange"), "%.64q %v", to.Exchange, header.CheckExchange(to.Exchange))
	case to.Cluster == "" && to.Exchange != "":
		v.intoInbox(p.key("exchange"), "exchange", to.Exchange, v.c.hasExchange(to.Exchange))
	case to.Cluster == "" && to.Queue != "":
		v.intoInbox(p.key("queue"), "queue", to.Queue, v.c.FileQueue(to.Queue) != nil)
	}
}
