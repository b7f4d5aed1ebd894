package cluster

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/sidecar/internal/retention"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// unreadSince follows the topic's id in an offset's metadata, and has its format's number. Another format is
// taken to say nothing, which can only lengthen a delay.
const unreadSince = " unread-since/1="

// eagerFor is how long after a rebalance offsets are committed as they come: shards that have moved are waiting for them.
const eagerFor = 2 * time.Second

// A sourceOffset is a shard's checkpoint, and when the group's offset was last set to it; zero if it is yet to be.
type sourceOffset struct {
	engine.NoteOffset
	committedAt time.Time
}

func (o sourceOffset) metadata() string {
	return retention.CheckpointMetadata(o.Topic) + unreadSince + strconv.FormatInt(o.UnreadSinceMs, 10)
}

// NoteOffset implements driver.Group.
func (g *Group) NoteOffset(at engine.NoteOffset) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.owned[at.ID] { // or it would be renewed over the next owner's
		g.sourceOffsets[at.ID] = sourceOffset{NoteOffset: at}
	}
	if time.Since(g.rebalancedAt) < eagerFor {
		select {
		case g.commitSoon <- struct{}{}:
		default:
		}
	}
}

// CommitSoon signals that CommitOffsets should not wait for its usual time.
func (g *Group) CommitSoon() <-chan struct{} { return g.commitSoon }

// forgetOffsets drops those of the shards that have gone.
func (g *Group) forgetOffsets() {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.sourceOffsets, func(id shard.ID, _ sourceOffset) bool { return !g.owned[id] })
}

// Offsets implements driver.Group.
func (g *Group) Offsets(ctx context.Context) (map[shard.ID]engine.NoteOffset, error) {
	fetched, err := kadm.NewClient(g.Admin).FetchOffsets(ctx, g.Config.Name)
	if err != nil {
		return nil, fmt.Errorf("fetching the offsets of group %s: %w", g.Config.Name, err)
	}
	offsets := map[shard.ID]engine.NoteOffset{}
	fetched.Each(func(o kadm.OffsetResponse) {
		at := engine.NoteOffset{ID: shard.ID{Source: o.Topic, Partition: o.Partition}, Position: shard.Position{Offset: o.At}}
		_, sinceMs, _ := strings.Cut(o.Metadata, unreadSince)
		at.UnreadSinceMs, _ = strconv.ParseInt(sinceMs, 10, 64)
		offsets[at.ID] = at
	})
	return offsets, nil
}

// CommitOffsets shows how far the sources have been read: to shards that wait for the others, to trimming, and to
// tools that watch lag. A shard itself resumes from its checkpoint.
//
// The group subscribes to the journals and not to the sources, so Kafka expires these offsets unless they are renewed.
func (g *Group) CommitOffsets(ctx context.Context) error { return g.commit(ctx, g.client) }

func (g *Group) commit(ctx context.Context, client *kgo.Client) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = g.Config.Name
	req.MemberID, req.Generation = client.GroupMetadata()
	g.mu.Lock()
	offsets := maps.Clone(g.sourceOffsets)
	g.mu.Unlock()
	maps.DeleteFunc(offsets, func(_ shard.ID, at sourceOffset) bool { return time.Since(at.committedAt) < g.RenewEvery })
	if len(offsets) == 0 || req.Generation < 0 {
		return nil
	}
	for id, at := range offsets {
		kafka.AddOffset(req, id.Source, at.Topic, id.Partition, at.Offset, new(at.metadata()))
	}
	resp, err := req.RequestWith(ctx, client)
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
			g.sourceOffsets[id] = sourceOffset{at.NoteOffset, time.Now()}
		}
	}
	return nil
}
