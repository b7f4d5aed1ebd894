package sidecar

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/sidecar/internal/retention"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

const (
	// unreadSince follows the topic's id in an offset's metadata, and has its format's number. Another format is
	// taken to say nothing, which can only lengthen a delay.
	unreadSince = " unread-since/1="
	// recommitAfterMs is how often a quiet source's offset is committed again, with a later time.
	recommitAfterMs = 5000
)

// A sourceOffset is a shard's checkpoint, and a time after which the rest of its source was written, or 0.
type sourceOffset struct {
	shard.Position
	unreadSinceMs int64
	committedAt   time.Time // zero if the group's offset is yet to be set to it
}

func (o sourceOffset) metadata() string {
	return retention.CheckpointMetadata(o.Topic) + unreadSince + strconv.FormatInt(o.unreadSinceMs, 10)
}

func unreadSinceMs(metadata string) int64 {
	_, number, _ := strings.Cut(metadata, unreadSince)
	ms, _ := strconv.ParseInt(number, 10, 64)
	return ms
}

// noteOffset gives the group a shard's checkpoint. Other shards take that to mean that the cancels before it have
// been passed on.
func (e *engine) noteOffset(s *slot) {
	at := sourceOffset{Position: s.shard.Checkpoint(), unreadSinceMs: s.shard.UnreadSinceMs()}
	sinceMs := at.unreadSinceMs - s.noted.unreadSinceMs
	same := at.Position == s.noted.Position && sinceMs >= 0 && sinceMs < recommitAfterMs
	if !s.reading || same || s.shard.Passing(e.now().UnixMilli()) {
		return
	}
	s.noted = at
	e.group.mu.Lock()
	defer e.group.mu.Unlock()
	if e.group.owned[s.id] { // or it would be renewed over the next owner's
		e.group.sourceOffsets[s.id] = at
	}
}

// commitOffsets shows how far the sources have been read: to shards that wait for the others, to trimming, and to
// tools that watch lag. A shard itself resumes from its checkpoint.
//
// The group subscribes to the journals and not to the sources, so Kafka expires these offsets unless they are renewed.
func (g *group) commitOffsets(ctx context.Context) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = g.cfg.Name
	req.MemberID, req.Generation = g.client.GroupMetadata()
	g.mu.Lock()
	offsets := maps.Clone(g.sourceOffsets)
	g.mu.Unlock()
	maps.DeleteFunc(offsets, func(_ shard.ID, at sourceOffset) bool { return time.Since(at.committedAt) < g.renewEvery })
	if len(offsets) == 0 || req.Generation < 0 {
		return nil
	}
	index := map[string]int{}
	for id, at := range offsets {
		if _, ok := index[id.Source]; !ok {
			index[id.Source] = len(req.Topics)
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: id.Source, TopicID: at.Topic})
		}
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.Metadata = id.Partition, at.Offset, new(at.metadata())
		topic := &req.Topics[index[id.Source]]
		topic.Partitions = append(topic.Partitions, p)
	}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			switch p.ErrorCode {
			case kerr.RebalanceInProgress.Code, kerr.IllegalGeneration.Code, kerr.UnknownMemberID.Code, kerr.RequestTimedOut.Code,
				kerr.CoordinatorLoadInProgress.Code, kerr.CoordinatorNotAvailable.Code, kerr.NotCoordinator.Code:
				return nil // the next round has them too
			}
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, at := range offsets {
		if now, ok := g.sourceOffsets[id]; ok && now == at {
			g.sourceOffsets[id] = sourceOffset{at.Position, at.unreadSinceMs, time.Now()}
		}
	}
	return nil
}
