package topics

import (
	"slices"
	"strconv"
)

// The settings that Tarry gives its topics.
const (
	cleanupPolicy   = "cleanup.policy"
	timestampType   = "message.timestamp.type"
	maxMessageBytes = "max.message.bytes"
	retentionMs     = "retention.ms"
	retentionBytes  = "retention.bytes"
	deleteRetention = "delete.retention.ms"
	segmentBytes    = "segment.bytes"
	segmentMs       = "segment.ms"
)

var knownSettings = []string{cleanupPolicy, timestampType, maxMessageBytes, retentionMs, retentionBytes, deleteRetention, segmentBytes, segmentMs}

const (
	mib    int64 = 1 << 20
	hourMs int64 = 3_600_000
	dayMs        = 24 * hourMs

	unlimited = "-1"

	// deathHeaderBytes is room for the headers that a dead letter gains.
	deathHeaderBytes = 64 << 10
)

// A Setting is one of a topic's.
type Setting struct {
	Value string
	// Default says that nobody chose it for this topic: it comes from the broker.
	Default bool
}

// choices lists the values to ask a cluster for, best first: the one that is wanted, and then usual limits.
func choices(key, wanted string) []string {
	n, _ := strconv.ParseInt(wanted, 10, 64)
	var limits []int64
	switch {
	case key == maxMessageBytes:
		// Only dead-letter topics want more than all of these. Others stay a little under a limit, so that
		// whatever they take can still become a dead letter.
		limits = []int64{32 * mib, 20 * mib, 16 * mib, 10 * mib, 8 * mib, 4 * mib, 2 * mib}
		deadLetters := n > limits[0]
		limits = slices.DeleteFunc(limits, func(limit int64) bool { return limit >= n })
		for i := 0; i < len(limits) && !deadLetters; i++ {
			limits[i] -= deathHeaderBytes
		}
	case key == retentionMs && wanted == unlimited:
		limits = []int64{3650 * dayMs, 365 * dayMs, 90 * dayMs, 30 * dayMs, 14 * dayMs}
	case key == retentionMs, key == segmentMs:
		limits = slices.DeleteFunc([]int64{hourMs, 4 * hourMs, dayMs}, func(limit int64) bool { return limit <= n })
	case key == segmentBytes && n < 64*mib:
		limits = []int64{64 * mib}
	}
	values := []string{wanted}
	for _, limit := range limits {
		values = append(values, strconv.FormatInt(limit, 10))
	}
	return values
}

// FallsShort reports whether a setting would serve Tarry better with the value that is wanted.
func FallsShort(key, value, wanted string) bool {
	have, _ := strconv.ParseInt(value, 10, 64)
	want, err := strconv.ParseInt(wanted, 10, 64)
	switch {
	case err != nil, wanted == unlimited:
		return value != wanted
	case key == maxMessageBytes, key == deleteRetention:
		return have < want
	}
	return have > want || value == unlimited // the rest bound what is kept
}

// Mendable lists the settings that have the broker's default and fall short, cleanup.policy first. It leaves out
// keeping records for ever, which is only safe together with trimming them.
func Mendable(has map[string]Setting, wanted map[string]string) (keys []string) {
	for _, key := range knownSettings {
		want, ok := wanted[key]
		if !ok || want == unlimited || !has[key].Default || !FallsShort(key, has[key].Value, want) {
			continue
		}
		// Compaction may be all that keeps retention from deleting what nobody has read.
		expires := has[retentionMs].Value != unlimited || has[retentionBytes].Value != unlimited
		if key == cleanupPolicy && wanted[retentionMs] == unlimited && expires {
			continue
		}
		keys = append(keys, key)
	}
	return keys
}
