package sharegroups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/router"
)

// needed are the group's settings, each with what follows from Kafka's default.
var needed = []struct{ key, value, otherwise string }{
	{"share.isolation.level", "read_committed", "gets the releases that Tarry aborted, and so some messages twice"},
	{"share.auto.offset.reset", "earliest", "can skip the messages that wait on a new topic or partition"},
}

// A Keeper replaces those of Kafka's defaults that would break a promise. It leaves what an operator has set, and reports it.
type Keeper struct {
	Client *kgo.Client
	// MayAlter is create_topics.
	MayAlter bool
	// DryRun has Kafka check each change without making it.
	DryRun bool
	// CreateLetters creates a dead-letter topic that has the setting TakesLetters.
	CreateLetters func(ctx context.Context, topic string) error
}

// An Outcome is what Keep did and met.
type Outcome struct {
	// Changed has the new settings, as key=value pairs, by group.
	Changed  map[string]string
	Problems []Problem
	// Discarding has the groups for which this Kafka cannot write dead letters.
	Discarding []string
}

// Keep sees to the settings of the groups that a survey found, whether or not they exist yet.
func (k *Keeper) Keep(ctx context.Context, s Survey) (Outcome, error) {
	out := Outcome{Changed: map[string]string{}}
	if s.Version == Off || len(s.Queues) == 0 {
		return out, nil
	}
	var names, letters []string
	for _, q := range s.Queues {
		names = append(names, q.Group)
	}
	groups, err := describe(ctx, k.Client, kmsg.ConfigResourceTypeGroupConfig, names...)
	if err != nil {
		return out, fmt.Errorf("reading the share groups' settings: %w", err)
	}
	for _, g := range groups {
		if name := g.values[lettersKey]; name != "" {
			letters = append(letters, name)
		}
	}
	topics, err := describe(ctx, k.Client, kmsg.ConfigResourceTypeTopic, letters...)
	if err != nil {
		return out, fmt.Errorf("reading the settings of the share groups' dead-letter topics: %w", err)
	}
	for _, q := range s.Queues {
		g := group{Keeper: k, queue: &q, settings: groups[q.Group], out: &out, wanted: map[string]string{}}
		if err := g.keep(ctx, s.Version, topics); err != nil {
			return out, fmt.Errorf("share group %q: %w", q.Group, err)
		}
	}
	return out, nil
}

// A group is one queue's, while its settings are seen to.
type group struct {
	*Keeper
	queue *router.Queue
	settings
	out *Outcome

	wanted  map[string]string
	effects []string // of being without those
}

func (g *group) report(text, remedy string) {
	g.out.Problems = append(g.out.Problems, Problem{Queue: g.queue.Name, Text: fmt.Sprintf("share group %q %s", g.queue.Group, text), Remedy: remedy})
}

func (g *group) keep(ctx context.Context, version Version, topics map[string]settings) error {
	if errors.Is(g.err, kerr.GroupAuthorizationFailed) {
		for _, n := range needed {
			g.wanted[n.key] = n.value
		}
		g.report("may skip, repeat or discard messages: an ACL hides its settings",
			"Grant Tarry AlterConfigs on the group. Or grant DescribeConfigs, and run: "+alterCommand("groups", g.queue.Group, g.wanted))
		return nil
	} else if g.err != nil {
		return g.err
	}
	for _, n := range needed {
		switch is := g.values[n.key]; {
		case strings.EqualFold(is, n.value):
		case g.stated[n.key]:
			g.report(fmt.Sprintf("has been given %s=%s, so it %s", n.key, is, n.otherwise),
				"Run: "+alterCommand("groups", g.queue.Group, map[string]string{n.key: n.value}))
		default:
			g.wanted[n.key], g.effects = n.value, append(g.effects, n.otherwise)
		}
	}
	var lettersErr error
	if _, known := g.values[lettersKey]; known && version >= withDeadLetters {
		lettersErr = g.keepLetters(ctx, topics)
	} else {
		g.out.Discarding = append(g.out.Discarding, g.queue.Group)
	}
	return cmp.Or(g.alter(ctx), lettersErr)
}

// alter returns only the errors that may pass.
func (g *group) alter(ctx context.Context) error {
	if len(g.wanted) == 0 {
		return nil
	}
	text, run := strings.Join(g.effects, "; it "), alterCommand("groups", g.queue.Group, g.wanted)
	if !g.MayAlter {
		g.report(text, "Turn create_topics on, or run: "+run)
		return nil
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.queue.Group}
	for key, value := range g.wanted {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.ValidateOnly, req.Resources = g.DryRun, append(req.Resources, resource)
	resp, err := req.RequestWith(ctx, g.Client)
	if err != nil {
		return err
	}
	for _, answer := range resp.Resources {
		switch err := kerr.ErrorForCode(answer.ErrorCode); {
		case err == nil:
			g.out.Changed[g.queue.Group] = pairs(g.wanted)
		case kerr.IsRetriable(err):
			return err
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			g.report(text, "Grant Tarry AlterConfigs on the group, or run: "+run)
		default:
			g.report(fmt.Sprintf("%s; Kafka did not let Tarry change that: %v", text, err), "Run: "+run)
		}
	}
	return nil
}

// settings are those of a group, a topic or a broker.
type settings struct {
	values map[string]string
	stated map[string]bool // as against being a default
	err    error
}

// describe has an entry for each name. kadm has no call for groups.
func describe(ctx context.Context, client *kgo.Client, kind kmsg.ConfigResourceType, names ...string) (map[string]settings, error) {
	found, req := map[string]settings{}, kmsg.NewPtrDescribeConfigsRequest()
	if len(names) == 0 {
		return found, nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		found[name] = settings{err: kerr.BrokerNotAvailable}
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name})
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, r := range resp.Resources {
		s := settings{map[string]string{}, map[string]bool{}, kerr.ErrorForCode(r.ErrorCode)}
		for _, c := range r.Configs {
			s.values[c.Name], s.stated[c.Name] = *cmp.Or(c.Value, new("")), c.Source == kmsg.ConfigSourceGroupConfig
		}
		found[r.ResourceName] = s
	}
	return found, nil
}

func pairs(settings map[string]string) string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		all = append(all, key+"="+settings[key])
	}
	return strings.Join(all, ",")
}

func alterCommand(entityType, name string, settings map[string]string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server BROKER --alter --entity-type %s --entity-name %s --add-config %s",
		entityType, quote(name), quote(pairs(settings)))
}

var plainWord = regexp.MustCompile(`^[\w.,=-]+$`)

// quote makes one word for a shell of a group's name, which may be any text.
func quote(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
