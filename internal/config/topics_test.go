package config

import (
	"testing"
	"time"
)

func TestOwnTopics(t *testing.T) {
	c := Default()
	for topic, want := range map[string]bool{
		"__consumer_offsets": true, c.InboxTopic(): true, c.DLQTopic(): true, c.JournalTopic("a"): true,
		"tarry.topology": true, "tarry.replayed": true, "tarry": false, "tarry.orders": false, "tarry2.dlq": false, "_schemas": false,
	} {
		if c.Internal(topic) != want {
			t.Errorf("Internal(%q) = %v", topic, !want)
		}
	}
	for topic, want := range map[string]string{c.JournalTopic("a.journal.b"): "a.journal.b", "tarry.journal.": "", "a": ""} {
		if got, ok := c.JournalSource(topic); got != want || ok != (want != "") {
			t.Errorf("JournalSource(%q) = %q, %v", topic, got, ok)
		}
	}
}

func TestSourceFor(t *testing.T) {
	c := Default()
	c.Partitioner = PartitionerCRC32
	c.Inbox.Target = "from-inbox"
	c.Sources = []Source{
		{Pattern: `^(.*)\.delay$`, Target: "$1"},
		{Pattern: `^(.+)\.(delay|later)$`, Target: "$1_${2}0"},
		{Pattern: `^(self.*)$`, Target: "$1"},
		{Topic: "named.delay", Target: "by-name"},
	}
	for topic, target := range map[string]string{
		"tarry.inbox": "from-inbox", "named.delay": "by-name", "a.delay": "a", "a.later": "a_later0",
		"self": "", "tarry.dlq.delay": "", ".delay": "",
	} {
		got, ok := c.SourceFor(topic)
		got.Pattern, got.Start = "", ""
		equal(t, ok, true)
		equal(t, got, Source{Topic: topic, Target: target, Allow: []string{}, DelayFrom: FromSending, Partitioner: PartitionerCRC32, DedupeWindow: 10 * time.Minute})
	}
	for _, topic := range []string{"", "a", "__a.delay", c.JournalTopic("a.delay")} {
		if _, ok := c.SourceFor(topic); ok {
			t.Errorf("%q is a source", topic)
		}
	}
}
