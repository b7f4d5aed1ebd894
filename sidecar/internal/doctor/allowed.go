package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/sidecar/internal/topics"
)

// tryMending only validates. The other checks then judge each topic as an instance would leave it.
func (e *exam) tryMending(ctx context.Context, mender *topics.Mender) (err error) {
	for _, t := range e.topics {
		if t.spec == nil || t.origins == nil || len(t.lacks()) == 0 {
			continue
		}
		if t.allowed, err = mender.Allowed(ctx, t.spec.Settings); err != nil {
			return err
		}
		if !t.is(Own) && !topics.NamedForDeadLetters(t.name) {
			continue
		}
		if t.mends, err = mender.Mend(ctx, t.name, t.origins, t.spec.Settings, topics.Mendable(t.origins, t.spec.Settings)); err != nil {
			return err
		}
		for _, m := range t.mends {
			if m.Refusal == nil {
				t.settings[m.Key] = m.Value
			}
		}
	}
	return nil
}

// lacks lists the settings that fall short of the spec, or that Kafka does not tell.
func (t *topic) lacks() (keys []string) {
	for key, wanted := range t.spec.Settings {
		if value, known := t.settings[key]; !known || topics.FallsShort(key, value, wanted) {
			keys = append(keys, key)
		}
	}
	return keys
}

// checkAllowed says what Tarry gives up for the sake of the cluster's policy.
func (e *exam) checkAllowed() {
	for _, t := range e.topics {
		if t.allowed == nil || t.refusal != nil {
			continue
		}
		for _, key := range t.lacks() {
			wanted, refused := t.spec.Settings[key], false
			for _, m := range t.mends {
				refused = refused || m.Key == key && (topics.Disallowed(m.Refusal) || m.Refusal == nil && m.Value != wanted)
			}
			if key == "cleanup.policy" || t.allowed[key] == wanted && !refused {
				continue
			}
			instead := "the cluster's default"
			if value, known := t.settings[key]; known {
				instead = value
			}
			level, cost := t.costOf(key)
			e.find(Topics, level, fmt.Sprintf("The cluster does not allow %s=%s, so Tarry gives that up for %s. %s", key, wanted, instead, cost),
				"If that matters, have the cluster allow it, and set it on these topics.", t.name)
		}
	}
}

// costOf says what it means that a topic does without the value that Tarry wants.
func (t *topic) costOf(key string) (Level, string) {
	switch {
	case t.spec.Settings[key] == "-1":
		return Warning, "Beyond it, Kafka deletes records that nobody has read."
	case key == "max.message.bytes" && t.is(DeadLetters):
		return Note, "A dead letter that is larger stays pending in Tarry."
	case key == "max.message.bytes":
		return Note, "Larger records are refused."
	case key == "message.timestamp.type":
		return Note, "Records carry their producers' time."
	case key == "delete.retention.ms":
		return Note, "A broker must not come back with data that is older than that."
	case t.spec.Settings["cleanup.policy"] == "compact":
		return Note, "Compaction comes later, so there is more to read at a start."
	}
	return Note, "Old records take up room for longer."
}

func (e *exam) checkMends() {
	for _, t := range e.topics {
		for _, m := range t.mends {
			switch {
			case m.Refusal == nil:
				e.find(Topics, Note, fmt.Sprintf("%s has the broker's default, and Tarry will set it to %s.", m.Key, m.Value),
					"To have another value, set that on the topic.", t.name)
			case errors.Is(m.Refusal, topics.ErrLostRecords):
				e.find(Topics, Failure, "A topic that must be compacted is not, and Kafka has already deleted some of its records.",
					"To go on with what is left, set cleanup.policy=compact.", t.name)
			case errors.Is(m.Refusal, kerr.TopicAuthorizationFailed):
				e.find(ACLs, Note, "AlterConfigs is missing. Tarry needs it only to replace the defaults of topics that it did not create.",
					e.grant("AlterConfigs on these topics"), t.name)
			}
		}
	}
}
