package apitypes

import "time"

// A Status describes a whole deployment. Its sums leave out the instances that did not answer.
type Status struct {
	Name      string    `json:"name"`
	Time      time.Time `json:"time" doc:"By the clock of the instance that was asked."`
	Pending   int64     `json:"pending"`
	OverdueMs int64     `json:"overdue_ms" doc:"How long the longest overdue message has been due."`
	Lag       int64     `json:"lag" doc:"Offsets in the sources that Tarry has yet to read."`
	Lateness  Lateness  `json:"lateness"`
	Totals    Totals    `json:"totals"`

	ClockAheadMs int64 `json:"clock_ahead_ms,omitempty" doc:"How far the test clock of tarry dev has been advanced."`

	Incomplete    string `json:"incomplete,omitempty" doc:"Why part of the deployment is left out. With it, pending, overdue_ms, held and gates are lower bounds, and 0 means unknown."`
	LagIncomplete bool   `json:"lag_incomplete,omitempty" doc:"Some shard's lag is unknown, so lag is a lower bound."`
	// InstancesIncomplete implies Incomplete.
	InstancesIncomplete bool `json:"instances_incomplete,omitempty" doc:"An instance did not answer, or Kafka did not list them, so totals and lateness may leave some out."`

	Held      []Hold     `json:"held" nullable:"false" doc:"The due messages that are held now. They are pending, and not overdue."`
	HeldTimes []HeldTime `json:"held_times" nullable:"false" doc:"The time that lateness leaves out."`
	Gates     []Gate     `json:"gates,omitempty" doc:"One for each queue that has anything at its gate."`

	Instances []InstanceStatus `json:"instances" nullable:"false"`
	Shards    []ShardStatus    `json:"shards" nullable:"false"`
	Links     []LinkStatus     `json:"links" nullable:"false"`
	Problems  []string         `json:"problems" nullable:"false" doc:"A sentence for each thing that is wrong. Empty if all is well."`

	ProblemDetails []Problem `json:"problem_details" nullable:"false" doc:"The same problems in the same order, each with its kind and remedy."`
}

// Lateness is the time from due to committed, less any for which a message was held, over the last minute.
type Lateness struct {
	Count int64 `json:"count" doc:"Messages released in that minute."`
	P50Ms int64 `json:"p50_ms"`
	P99Ms int64 `json:"p99_ms"`
	MaxMs int64 `json:"max_ms"`
}

// Totals count from an instance's start. A rate is the difference between two, instance by instance.
type Totals struct {
	Read        int64 `json:"read"`
	Released    int64 `json:"released"`
	DeadLetters int64 `json:"dead_letters"`
	Dropped     int64 `json:"dropped"`
}

// Add adds another's counts.
func (t *Totals) Add(other Totals) {
	t.Read += other.Read
	t.Released += other.Released
	t.DeadLetters += other.DeadLetters
	t.Dropped += other.Dropped
}

// The states of an instance.
const (
	InstanceReady    = "ready"
	InstanceStarting = "starting"
	InstanceSilent   = "silent"
)

// An InstanceStatus has only ID, Host and State if the instance did not answer.
type InstanceStatus struct {
	ID            string    `json:"id"`
	Host          string    `json:"host"`
	State         string    `json:"state" enum:"ready,starting,silent" doc:"Silent: it is in the group, but did not answer."`
	Version       string    `json:"version,omitempty"`
	Started       time.Time `json:"started,omitzero"`
	Shards        int       `json:"shards"`
	Warming       int       `json:"warming,omitempty" doc:"Other instances' shards whose journals it is catching up on."`
	Standby       int       `json:"standby,omitempty" doc:"Other instances' shards that it has current copies of."`
	Pending       int64     `json:"pending"`
	Totals        Totals    `json:"totals"`
	DiskFreeBytes int64     `json:"disk_free_bytes"`
	ClockSkewMs   int64     `json:"clock_skew_ms" doc:"How far its clock is ahead of the broker's."`
}

// The states of a shard.
const (
	ShardActive    = "active"
	ShardRestoring = "restoring"
	ShardUnknown   = "unknown"
)

// A ShardStatus describes one partition of a source.
type ShardStatus struct {
	Source    string    `json:"source"`
	Partition int32     `json:"partition"`
	State     string    `json:"state" enum:"active,restoring,unknown" doc:"Unknown: no instance that answered has it."`
	Instance  string    `json:"instance,omitempty"`
	Pending   int64     `json:"pending"`
	NextDue   time.Time `json:"next_due,omitzero" doc:"Nothing of the shard is due before this."`
	Lag       int64     `json:"lag"`
	Restored  float64   `json:"restored" doc:"How much of its journal has been read, from 0 to 1."`

	LagUnknown bool `json:"lag_unknown,omitempty" doc:"The shard is not active, or its lag could not be measured."`
}
