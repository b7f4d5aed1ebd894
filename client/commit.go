package client

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/sleep"
)

const (
	commitInterval = 100 * time.Millisecond

	minAllowance = 32
	maxAllowance = 16 << 10

	runningPrefix = "tarry:running:"
	cleanMark     = "tarry:clean"
)

// A claim makes a message that kills the process use up its attempts, at no cost to the others.
//
// Each commit's metadata names an offset, and nothing from there on is handed out until another commit moves
// it. A graceful release withdraws the claim. So an owner that finds one knows which records may have been
// running when the last owner died, and leases each of these suspects before handing it out. A claim
// covers about two commit intervals' work, which keeps them few.
type claim struct {
	committed int64
	metadata  string
	limit     int64 // never more than what Kafka has
	renewAt   int64 // taking this offset asks for the next claim, so that it comes in time
	allowance int   // how many messages to claim
	taken     int   // in this commit interval
	suspectTo int64
}

func (p *partition) claimed() bool { return p.queue.at(0).original.Offset < p.limit }

func (m *Message) suspect() bool { return m.original.Offset < m.from.suspectTo }

func claimedTo(metadata *string) int64 {
	if metadata != nil {
		if digits, ok := strings.CutPrefix(*metadata, runningPrefix); ok {
			offset, _ := strconv.ParseInt(digits, 10, 64)
			return offset
		}
	}
	return 0
}

type commit struct {
	p                      *partition
	offset, limit, renewAt int64
	metadata               string
}

func (p *partition) plan() commit {
	next := commit{p: p, offset: p.position(), metadata: cleanMark}
	if !p.leaving && p.consumer.group.joined {
		next.limit, next.renewAt = p.ahead(p.allowance), p.ahead(p.allowance/2)
	}
	if to := max(next.limit, p.suspectTo); to > next.offset {
		next.metadata = runningPrefix + strconv.FormatInt(to, 10)
	}
	// A smaller claim binds from the moment that Kafka may have it.
	p.limit = min(p.limit, next.limit)
	return next
}

func (c *Consumer) keepCommitting(ctx context.Context) {
	ticker := time.NewTicker(commitInterval)
	defer ticker.Stop()
	for {
		timed := false
		select {
		case <-ctx.Done():
			return
		case <-c.commitNow:
		case <-ticker.C:
			timed = true
		}
		err := c.commit(ctx, func() (active []*partition) {
			for _, p := range c.partitions {
				if !p.leaving && !c.closed {
					p.adjustAllowance(timed)
					active = append(active, p)
				}
			}
			return active
		})
		if err != nil && ctx.Err() == nil {
			c.warn("cannot commit; still trying", "error", err)
			sleep.For(ctx, commitInterval)
		}
	}
}

func (p *partition) adjustAllowance(intervalEnded bool) {
	want := min(max(2*p.taken, minAllowance), maxAllowance)
	if intervalEnded {
		p.allowance, p.taken = want, 0
	}
	p.allowance = max(p.allowance, want)
}

// commit sends what has changed among some partitions, which it asks for under the lock.
func (c *Consumer) commit(ctx context.Context, partitions func() []*partition) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	commits := map[partitionID]commit{}
	c.mu.Lock()
	for _, p := range partitions() {
		if next := p.plan(); next.offset != p.committed || next.metadata != p.metadata {
			commits[p.partitionID] = next
		} else {
			p.limit, p.renewAt = next.limit, next.renewAt
		}
	}
	c.mu.Unlock()

	err := c.sendCommits(ctx, commits)

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, sent := range commits {
		if p := sent.p; err == nil {
			p.committed, p.metadata, p.limit, p.renewAt = sent.offset, sent.metadata, sent.limit, sent.renewAt
		} else {
			p.metadata = "" // Kafka may have either
		}
	}
	c.announce()
	return err
}

func (c *Consumer) sendCommits(ctx context.Context, commits map[partitionID]commit) (err error) {
	if len(commits) == 0 {
		return nil
	}
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for id, next := range commits {
		if offsets[id.topic] == nil {
			offsets[id.topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[id.topic][id.number] = kgo.EpochOffset{Epoch: -1, Offset: next.offset}
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.StopTimeout)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(req *kmsg.OffsetCommitRequest) error {
		for _, t := range req.Topics {
			for i := range t.Partitions {
				t.Partitions[i].Metadata = new(commits[partitionID{t.Topic, t.Partitions[i].Partition}].metadata)
			}
		}
		return nil
	})
	c.kafka.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, failed error) {
		err = kafka.CommitError(resp, failed)
	})
	return err
}
