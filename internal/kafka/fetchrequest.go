package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoRecords is for a fetch that should have brought some.
var ErrNoRecords = errors.New("the broker returned no records")

// A FetchFrom is where a FetchRequest reads one partition.
type FetchFrom struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Offset    int64
}

// FetchRequest asks a leader for committed records, without waiting and with no session. A broker that runs out of room
// favours the first. ProcessFetch reads the answer.
func FetchRequest(bytesEach, bytesInAll int32, partitions ...FetchFrom) *kmsg.FetchRequest {
	const readCommitted, noSession = 1, -1
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxBytes, req.SessionEpoch = readCommitted, bytesInAll, noSession
	for _, from := range partitions {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = from.Partition, from.Offset, bytesEach
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: from.Topic, TopicID: from.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}})
	}
	return req
}
