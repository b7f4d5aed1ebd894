package topics

import (
	"slices"
	"testing"
)

func TestMendable(t *testing.T) {
	deadLetters := map[string]string{cleanupPolicy: "delete", retentionMs: "-1", retentionBytes: "-1", maxMessageBytes: "2000"}
	journal := map[string]string{cleanupPolicy: "compact", segmentMs: "100", deleteRetention: "100"}
	byDefault := func(value string) Setting { return Setting{value, true} }
	for name, c := range map[string]struct {
		wanted map[string]string
		has    map[string]Setting
		want   []string
	}{
		"settings that cannot be read": {journal, nil, nil},
		"defaults that fall short": {
			journal, map[string]Setting{segmentMs: byDefault("101"), deleteRetention: byDefault("99"), cleanupPolicy: byDefault("compact,delete")},
			[]string{cleanupPolicy, deleteRetention, segmentMs},
		},
		"defaults that are better":     {journal, map[string]Setting{segmentMs: byDefault("99"), deleteRetention: byDefault("101")}, nil},
		"a larger limit":               {deadLetters, map[string]Setting{maxMessageBytes: byDefault("3000")}, nil},
		"a user's limit":               {deadLetters, map[string]Setting{maxMessageBytes: {Value: "10"}}, nil},
		"the retention of unread work": {deadLetters, map[string]Setting{retentionMs: byDefault("5")}, nil},
		"compaction, without which records would expire": {
			deadLetters, map[string]Setting{cleanupPolicy: byDefault("compact"), retentionMs: byDefault("5"), retentionBytes: byDefault("-1")}, nil,
		},
		"compaction, once they would not": {
			deadLetters, map[string]Setting{cleanupPolicy: byDefault("compact"), retentionMs: {Value: "-1"}, retentionBytes: byDefault("-1")},
			[]string{cleanupPolicy},
		},
	} {
		if got := Mendable(c.has, c.wanted); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
