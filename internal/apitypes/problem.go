package apitypes

// The kinds of problem. Scripts go by them, so none changes its meaning.
const (
	ProblemOpenTransaction   = "open_transaction"
	ProblemThrottled         = "throttled"
	ProblemSourceUnread      = "source_unread"
	ProblemSourceBehind      = "source_behind"
	ProblemSourceNotStarted  = "source_not_started"
	ProblemNamedWaiting      = "named_messages_waiting"
	ProblemOverdue           = "overdue"
	ProblemBlocked           = "blocked"
	ProblemQueuePaused       = "queue_paused"
	ProblemQueueRate         = "queue_rate"
	ProblemNoConsumers       = "no_consumers"
	ProblemGroupRebalancing  = "group_rebalancing"
	ProblemNoCommits         = "no_commits"
	ProblemNoAnswers         = "no_answers"
	ProblemKeyHeld           = "key_held"
	ProblemCannotJoin        = "cannot_join"
	ProblemAnswersUnwritten  = "answers_unwritten"
	ProblemPushPaused        = "push_paused"
	ProblemTopicLeft         = "topic_left"
	ProblemPartitionsMissing = "partitions_missing"
	ProblemShareGroup        = "share_group"
	ProblemHistory           = "history"
	ProblemLink              = "link"
	ProblemShardsUnowned     = "shards_unowned"
	ProblemShardsRestoring   = "shards_restoring"
	ProblemFailing           = "failing"
	ProblemDiskLow           = "disk_low"
	ProblemClockSkew         = "clock_skew"
	ProblemConfigDiffers     = "configuration_differs"
	ProblemWaitingForUpgrade = "waiting_for_upgrade"
	ProblemIncomplete        = "incomplete"
)

// A Problem is one thing that is wrong with a deployment.
type Problem struct {
	Kind   string `json:"kind" doc:"A stable name, such as open_transaction. The manual lists them, and later releases may add more."`
	Text   string `json:"text" doc:"What is wrong and why, as in problems."`
	Remedy string `json:"remedy"`

	Instance        string   `json:"instance,omitempty" doc:"Set if the problem is one instance's."`
	Queue           string   `json:"queue,omitempty"`
	Topic           string   `json:"topic,omitempty" doc:"A target that is no queue's."`
	Partitions      []string `json:"partitions,omitempty" doc:"Each as topic/number."`
	TransactionalID string   `json:"transactional_id,omitempty"`
	Count           int64    `json:"count,omitempty" doc:"How many messages wait, where that is known."`
	AgeMs           int64    `json:"age_ms,omitempty" doc:"How long it has lasted at least, where that is known."`
}
