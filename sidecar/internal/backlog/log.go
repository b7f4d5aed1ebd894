package backlog

import (
	"cmp"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/targets"
)

// fetchLimitBytes bounds a fetch once it is decompressed.
const fetchLimitBytes = 32 << 20

type partition = targets.Partition

// A partitionLog is what one group has left to read of a partition.
type partitionLog struct {
	partition
	topicID kadm.TopicID
	leader  int32
	end     int64 // as a read_committed consumer sees it
	counted
	// seeks, if set, picks the only record to count: the first that it wants. The count then ends there.
	seeks func(*kgo.Record) bool

	// These are for a share group: its last start offset, and whether its members have yet to finish with something.
	shareStart int64
	unfinished bool

	seenAt time.Time
	err    error // of a survey's counting since then
}

type groupPartition struct {
	group string
	partition
}

// knownLogs keeps what has been counted, so that looking again reads only what is new.
type knownLogs map[groupPartition]*partitionLog

// locate returns a queue's logs, narrowed to the offsets that its group has left.
func (known knownLogs) locate(c *census, q *router.Queue) (logs []*partitionLog, err error) {
	for _, name := range q.Topics() {
		topic := c.topics[name]
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return nil, topicTrouble(name, err)
		}
		for _, p := range topic.Partitions {
			at := groupPartition{q.Group, partition{Topic: name, Number: p.Partition}}
			from, end, err := c.unread(q.Group, at.partition)
			if err != nil {
				return nil, err
			}
			l := known[at]
			if l == nil || l.topicID != topic.TopicID {
				l = &partitionLog{partition: at.partition, topicID: topic.TopicID}
				known[at] = l
			}
			from = l.followShareGroup(c.shared[q.Group].At(name, p.Partition), c.groups[q.Group], from, end)
			l.leader, l.end, l.seenAt, l.err = p.Leader, end, time.Now(), nil
			l.narrow(from, end)
			logs = append(logs, l)
		}
	}
	return logs, nil
}

// forget drops the logs that have not been located since a time.
func (known knownLogs) forget(since time.Time) {
	maps.DeleteFunc(known, func(_ groupPartition, l *partitionLog) bool { return l.seenAt.Before(since) })
}

// fetchRequest asks for what follows each count.
func fetchRequest(logs []*partitionLog, bytesEach, bytesInAll int32) *kmsg.FetchRequest {
	var partitions []kafka.FetchFrom
	for _, l := range logs {
		partitions = append(partitions, kafka.FetchFrom{Topic: l.Topic, TopicID: l.topicID, Partition: l.Number, Offset: l.to})
	}
	return kafka.FetchRequest(bytesEach, bytesInAll, partitions...)
}

func (l *partitionLog) extend(answer *kmsg.FetchResponseTopicPartition) error {
	opts := kgo.ProcessFetchPartitionOpts{Offset: l.to, IsolationLevel: kgo.ReadCommitted(), Topic: l.Topic, Partition: l.Number}
	fetched, next := kafka.ProcessFetch(opts, answer, fetchLimitBytes)
	if fetched.Err != nil || next <= l.to {
		return cmp.Or(fetched.Err, kafka.ErrNoRecords)
	}
	for _, record := range fetched.Records {
		switch {
		case record.Offset >= l.end:
		case l.seeks == nil:
			l.add(record.Offset)
		case l.seeks(record):
			l.add(record.Offset)
			l.to = record.Offset + 1
			return nil
		}
	}
	l.to = min(next, l.end)
	return nil
}
