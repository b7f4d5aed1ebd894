package apitypes

// A Backlog is what a queue's group has yet to read.
type Backlog struct {
	Queue      string         `json:"queue"`
	Group      string         `json:"group"`
	ShareGroup bool           `json:"share_group,omitempty" doc:"Kafka has the group as a share group."`
	Consumers  int            `json:"consumers" doc:"Members of the group."`
	Lag        int64          `json:"lag" doc:"That of its topics, and at_gate."`
	AtGate     int64          `json:"at_gate,omitempty" doc:"Due messages that wait at a gated queue's gate."`
	Estimated  bool           `json:"estimated,omitempty" doc:"The backlog is too long to count, so the lag is worked out from its first part."`
	Topics     []TopicBacklog `json:"topics" nullable:"false" doc:"One for each lane, and one for retries where they have their own."`
	Problem    string         `json:"problem,omitempty" doc:"Why the lag is not known."`
}

// A TopicBacklog is the part of a Backlog that is in one topic.
type TopicBacklog struct {
	Lane  string `json:"lane,omitempty"`
	Topic string `json:"topic"`
	Lag   int64  `json:"lag"`
}
