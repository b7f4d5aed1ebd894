package apitypes

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
)

// A DeadLetterSummary is a dead letter without its value and headers.
type DeadLetterSummary struct {
	Topic     string     `json:"topic"`
	Partition int32      `json:"partition"`
	Offset    int64      `json:"offset"`
	State     dlq.State  `json:"state" enum:"dead,replayed,purged"`
	Format    dlq.Format `json:"format" enum:"tarry,spring,connect,share"`
	Reason    dlq.Reason `json:"reason"`
	Error     string     `json:"error"`
	Deaths    int        `json:"deaths"`
	Time      time.Time  `json:"time"`
	ID        string     `json:"id,omitempty" doc:"The tarry-id that the message had."`
	Origin    string     `json:"origin,omitempty"`
	Target    string     `json:"target,omitempty"`
	Queue     string     `json:"queue,omitempty"`
	Exchange  string     `json:"exchange,omitempty"`

	ShareGroup string   `json:"share_group,omitempty" doc:"The share group for which the broker wrote it."`
	Original   string   `json:"original,omitempty" doc:"The topic/partition/offset of the record that the share group gave up on."`
	Missing    dlq.Part `json:"missing,omitempty" enum:"headers,record" doc:"What the broker did not copy, if the original cannot be read. With record, the key and value are unknown rather than null."`
	WhyMissing string   `json:"why_missing,omitempty"`

	RoutingKey       *string `json:"routing_key,omitempty" nullable:"true"`
	RoutingKeyBase64 []byte  `json:"routing_key_base64,omitzero" doc:"For a routing key that is not UTF-8."`
	Key              *string `json:"key,omitempty" nullable:"true"`
	KeyBase64        []byte  `json:"key_base64,omitzero" doc:"For a key that is not UTF-8."`
	ValueBytes       int     `json:"value_bytes"`
}

// A DeadLetterRecord is a whole dead letter. Its content is spelt as a Message's is.
type DeadLetterRecord struct {
	DeadLetterSummary
	Value       *string         `json:"value,omitempty" nullable:"true"`
	ValueBase64 []byte          `json:"value_base64,omitzero" doc:"For a value that is not UTF-8."`
	Headers     []MessageHeader `json:"headers,omitempty" doc:"In order; names may repeat."`
}

// timeOfDeath is zero for a time that JSON has no form for: one bad header must not fail a page.
func timeOfDeath(at time.Time) time.Time {
	if at = at.UTC(); at.Year() < 0 || at.Year() > 9999 {
		return time.Time{}
	}
	return at
}

// SummaryOf describes a letter for a list.
func SummaryOf(topic string, l dlq.Letter) DeadLetterSummary {
	s := DeadLetterSummary{
		Topic: topic, ID: l.ID(), Partition: l.Partition, Offset: l.Offset, State: l.State, Format: l.Format,
		Reason: l.Reason, Error: l.Error, Deaths: l.Count, Time: timeOfDeath(l.Time), Origin: l.Origin,
		Target: l.Target, Queue: l.Queue, Exchange: l.Exchange, ValueBytes: len(l.Value), ShareGroup: dlq.Clip(l.ShareGroup), Missing: l.Missing,
	}
	if l.Original.Topic != "" {
		s.Original = l.Original.String()
	}
	if l.WhyMissing != nil {
		s.WhyMissing = l.WhyMissing.Error()
	}
	s.RoutingKey, s.RoutingKeyBase64 = textOrBinary(l.RoutingKey)
	s.Key, s.KeyBase64 = textOrBinary(l.Key)
	return s
}

// RecordOf describes a letter in full.
func RecordOf(topic string, l dlq.Letter) DeadLetterRecord {
	m := MessageOf(&kgo.Record{Value: l.Value, Headers: l.Headers})
	return DeadLetterRecord{DeadLetterSummary: SummaryOf(topic, l), Value: m.Value, ValueBase64: m.ValueBase64, Headers: m.Headers}
}

// A DeadLetterTopic says which dead letters are meant. With neither field they are those of <name>.dlq, or an id's wherever they are.
type DeadLetterTopic struct {
	Queue string `query:"queue" json:"queue,omitempty" doc:"Only this queue's letters, wherever its dead_letter leads, and those that the broker wrote for its share group."`
	Topic string `query:"topic" json:"topic,omitempty" doc:"Another topic, such as one written by Spring Kafka or Kafka Connect, or for a share group."`
}

// A DeadLetterFilter selects the letters that meet all of its conditions.
type DeadLetterFilter struct {
	DeadLetterTopic
	Reasons []string  `query:"reason" json:"reason,omitempty" doc:"Any one of these reasons."`
	Since   time.Time `query:"since" json:"since,omitzero" doc:"Died at or after this time."`
	Until   time.Time `query:"until" json:"until,omitzero" doc:"Died before this time."`
	Key     string    `query:"key" json:"key,omitempty" doc:"The whole key."`
	Key64   string    `query:"key_base64" json:"key_base64,omitempty" doc:"The whole key, if it is not UTF-8."`
	ID      string    `query:"id" json:"id,omitempty" doc:"The tarry-id that the message had, or its tarry-origin. Without queue, topic or at, every queue's letters are searched too."`
	Error   string    `query:"error" json:"error,omitempty" doc:"Text in the error, in any letter case."`
	Group   string    `query:"group" json:"group,omitempty" doc:"The id of a group, from /v1/dead-letters/groups."`
	At      []string  `query:"at" json:"at,omitempty" maxItems:"1000" doc:"Only these letters, each as partition/offset."`
}

// DeadLetterPlaces are the topics that may have a filter's letters.
type DeadLetterPlaces struct {
	Topics []dlq.Topic
	// OfShareGroups is how many of them, at the front, are there for the letters that the broker writes. Those are no copies of others.
	OfShareGroups int
	Forwarding    *Forwarding
}

// Forwarding says where the letters go of a queue whose dead_letter is an exchange or a queue.
type Forwarding struct {
	Exchange string   `json:"exchange,omitempty"`
	Queues   []string `json:"queues,omitempty" doc:"Those that they can go on to, where they may still be pending, or have died again."`
	Topics   []string `json:"topics" doc:"Those that were searched. The last is the deployment's, which has the letters that could not go on."`
}

// A DeadLetterPage is ordered by topic, partition and offset.
type DeadLetterPage struct {
	Items      []DeadLetterSummary `json:"items" nullable:"false"`
	Next       string              `json:"next,omitempty" doc:"Pass it as after for the next page."`
	Forwarding *Forwarding         `json:"forwarding,omitempty"`
}

// DeadLetterCounts say how many letters a filter selects.
type DeadLetterCounts struct {
	Total      int                `json:"total"`
	Reasons    map[dlq.Reason]int `json:"reasons"`
	Forwarding *Forwarding        `json:"forwarding,omitempty"`
}

// DeadLetterGroups sort the letters that a filter selects by why they died.
type DeadLetterGroups struct {
	Total      int               `json:"total" doc:"Letters selected, in these groups or not."`
	Truncated  bool              `json:"truncated" doc:"There are more groups. None that is left out has over 0.2% of the letters."`
	Groups     []DeadLetterGroup `json:"groups" nullable:"false" doc:"Largest first."`
	Forwarding *Forwarding       `json:"forwarding,omitempty"`
}

// A DeadLetterGroup is the letters of one reason whose errors differ only in numbers and ids.
type DeadLetterGroup struct {
	ID     string     `json:"id" doc:"Selects these letters, as a filter's group."`
	Reason dlq.Reason `json:"reason"`
	Error  string     `json:"error" doc:"That of the latest letter."`
	Common string     `json:"common" doc:"What all the letters' errors say, with … where they differ."`
	Count  int        `json:"count"`
	First  time.Time  `json:"first" doc:"The earliest death."`
	Last   time.Time  `json:"last" doc:"The latest death."`
}

// GroupsOf describes a grouping.
func GroupsOf(found dlq.Grouping) DeadLetterGroups {
	groups := make([]DeadLetterGroup, len(found.Groups))
	for i, g := range found.Groups {
		groups[i] = DeadLetterGroup{g.ID, g.Reason, g.Error, g.Common, g.Count, timeOfDeath(g.First), timeOfDeath(g.Last)}
	}
	return DeadLetterGroups{Total: found.Total, Truncated: found.Truncated, Groups: groups}
}

// A PurgeRequest must have DryRun or Yes.
type PurgeRequest struct {
	DeadLetterFilter
	DryRun bool `json:"dry_run,omitempty" doc:"Report what would happen, and change nothing."`
	Yes    bool `json:"yes,omitempty" doc:"Needed unless dry_run is set."`
}

// A ReplayRequest must have DryRun or Yes.
type ReplayRequest struct {
	PurgeRequest
	To            string  `json:"to,omitempty" doc:"A queue or topic to use instead of where each letter was going."`
	IgnoreBadTime bool    `json:"ignore_bad_time,omitempty" doc:"Also replay letters whose requested time cannot be read."`
	Rate          float64 `json:"rate,omitempty" minimum:"0" doc:"The most letters a second."`
	Limit         int     `json:"limit,omitempty" minimum:"0" doc:"The most letters to replay."`
}

// DeadLetterProgress is one line of the answer to a replay or purge. The last has Finished or Error.
type DeadLetterProgress struct {
	Finished bool               `json:"finished"`
	Error    string             `json:"error,omitempty"`
	DryRun   bool               `json:"dry_run"`
	Done     int                `json:"done" doc:"Letters replayed or purged."`
	Reasons  map[dlq.Reason]int `json:"reasons"`
	Skipped  int                `json:"skipped"`
	Skips    []DeadLetterSkip   `json:"skips,omitempty" doc:"The first 20, on the last line."`
	Warnings []string           `json:"warnings,omitempty" doc:"For a replay, on the last line: letters that would not arrive, and queues in which they would wait."`
	Deleted  int64              `json:"deleted" doc:"Offsets that a purge removed from Kafka."`
	Scanned  int64              `json:"scanned"`
	Total    int64              `json:"total" doc:"Offsets to scan."`
}

// A DeadLetterSkip is a letter that could not be replayed.
type DeadLetterSkip struct {
	Topic string `json:"topic,omitempty" doc:"If the run went through several."`
	At    string `json:"at"`
	Why   string `json:"why"`
}
