package config

import (
	"regexp/syntax"
	"slices"
	"strings"
)

// hasOneMeaning reports whether a pattern that compiles has an anchor, or can match only whole names. Any other means
// one thing to Kafka's Java client, which matches the whole name, and another to Go, which matches any part.
func hasOneMeaning(pattern string) bool {
	if strings.HasPrefix(pattern, "^") || strings.HasSuffix(pattern, "$") {
		return true
	}
	re, err := syntax.Parse(pattern, syntax.Perl)
	return err == nil && reaches(re, syntax.OpBeginText) && reaches(re, syntax.OpEndText)
}

// reaches reports whether every match of re extends to that end of the name, by an anchor or a greedy wildcard.
func reaches(re *syntax.Regexp, end syntax.Op) bool {
	switch re.Op {
	case syntax.OpCapture, syntax.OpAlternate:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !reaches(sub, end) })
	case syntax.OpConcat:
		if end == syntax.OpBeginText {
			return reaches(re.Sub[0], end)
		}
		return reaches(re.Sub[len(re.Sub)-1], end)
	case syntax.OpStar, syntax.OpPlus:
		return re.Flags&syntax.NonGreedy == 0 && (re.Sub[0].Op == syntax.OpAnyChar || re.Sub[0].Op == syntax.OpAnyCharNotNL)
	}
	return re.Op == end
}

// Finds reports whether a topic is to become a source, on a cluster that has these topics. It is SourceFor, except that
// no pattern takes up another deployment's own topics, which are known by that deployment's topology topic.
func Finds[T any](c *Config, topic string, cluster map[string]T) bool {
	source, ok := c.SourceFor(topic)
	if !ok || source.Pattern == "" {
		return ok
	}
	for end := strings.LastIndexByte(topic, '.'); end > 0; end = strings.LastIndexByte(topic[:end], '.') {
		other := Config{Name: topic[:end]}
		if _, deployed := cluster[other.TopologyTopic()]; deployed && other.Internal(topic) {
			return false
		}
	}
	return true
}
