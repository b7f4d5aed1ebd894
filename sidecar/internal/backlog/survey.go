package backlog

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/router"
)

const (
	countUpTo = 10_000 // messages of one partition
	// fairSample is how many offsets must have been read before they say anything about the rest.
	fairSample   = 100
	roundBytes   = 2 << 20 // from each broker
	keepCountFor = 5 * time.Minute
)

// rounds are the bytes asked of each partition. The first has room for every idle partition's last marker.
var rounds = []int32{4 << 10, 64 << 10, 1 << 20, 1 << 20}

// A Surveyor measures many queues at once, for people to look at. It remembers what it has counted, so
// looking again reads only what is new. The zero value is ready, and safe for concurrent use.
type Surveyor struct {
	mu   sync.Mutex
	logs knownLogs
}

// Survey returns a backlog for each queue, which must have its defaults.
func (s *Surveyor) Survey(ctx context.Context, client *kgo.Client, queues []router.Queue) ([]apitypes.Backlog, error) {
	c, err := takeCensus(ctx, client, withMembers, queues...)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs == nil {
		s.logs = knownLogs{}
	}
	s.logs.forget(time.Now().Add(-keepCountFor))

	logs, problems := make([][]*partitionLog, len(queues)), make([]error, len(queues))
	for i, q := range queues {
		logs[i], problems[i] = s.logs.locate(c, &q)
	}
	countAll(ctx, client, slices.Concat(logs...), countUpTo)
	backlogs := make([]apitypes.Backlog, len(queues))
	for i, q := range queues {
		backlogs[i] = sum(&q, logs[i], problems[i])
		backlogs[i].Consumers, backlogs[i].ShareGroup = c.groups[q.Group].Members, c.groups[q.Group].Share
	}
	return backlogs, nil
}

func countAll(ctx context.Context, client *kgo.Client, logs []*partitionLog, upTo int64) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// The shortest go first: they cost least, and are where an estimate would be furthest out.
	slices.SortStableFunc(logs, func(a, b *partitionLog) int { return cmp.Compare(a.end-a.to, b.end-b.to) })
	byLeader := map[int32][]*partitionLog{}
	for _, l := range logs {
		byLeader[l.leader] = append(byLeader[l.leader], l)
	}
	var counting sync.WaitGroup
	for leader, logs := range byLeader {
		counting.Go(func() {
			for _, bytesEach := range rounds {
				logs = slices.DeleteFunc(logs, func(l *partitionLog) bool { return l.to >= l.end || l.count >= upTo || l.err != nil })
				if len(logs) > 0 {
					countRound(ctx, client.Broker(int(leader)), logs, bytesEach)
				}
			}
		})
	}
	counting.Wait()
}

func countRound(ctx context.Context, broker *kgo.Broker, logs []*partitionLog, bytesEach int32) {
	// A fetch names a partition once. Groups that share one are served together if they stand at the same
	// offset, as idle ones do, and otherwise wait for a later round.
	var wanted []*partitionLog
	asked := map[partition][]*partitionLog{}
	names := map[[16]byte]string{}
	for _, l := range logs {
		others := asked[l.partition]
		if others == nil {
			names[l.topicID], wanted = l.Topic, append(wanted, l)
		}
		if others == nil || others[0].to == l.to {
			asked[l.partition] = append(others, l)
		}
	}
	resp, err := fetchRequest(wanted, bytesEach, roundBytes).RequestWith(ctx, broker)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		for _, l := range logs {
			l.err = err
		}
		return
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			for _, l := range asked[partition{Topic: cmp.Or(t.Topic, names[t.TopicID]), Number: p.Partition}] {
				if err := l.extend(&p); !errors.Is(err, kafka.ErrNoRecords) { // which means that its batch did not fit
					l.err = err
				}
			}
		}
	}
}

// lag takes the offsets that were not read to hold as large a share of messages as those that were.
func (l *partitionLog) lag() int64 {
	if l.unfinished && l.count == 0 && l.to >= l.end {
		return 1 // it lies further back
	}
	share := 1.0
	if read := l.to - l.from; read >= fairSample {
		share = float64(l.count) / float64(read)
	}
	return l.count + int64(math.Ceil(share*float64(l.end-l.to)))
}

func sum(q *router.Queue, logs []*partitionLog, problem error) apitypes.Backlog {
	b := apitypes.Backlog{Queue: q.Name, Group: q.Group, Topics: []apitypes.TopicBacklog{}}
	byTopic := map[string]int64{}
	for _, l := range logs {
		byTopic[l.Topic] += l.lag()
		b.Estimated = b.Estimated || l.to < l.end
		if l.err != nil && problem == nil {
			problem = topicTrouble(l.Topic, l.err)
		}
	}
	if problem != nil {
		b.Problem, b.Estimated, byTopic = problem.Error(), false, nil
	}
	for i, topic := range q.Topics() {
		part := apitypes.TopicBacklog{Topic: topic, Lag: byTopic[topic]}
		if i < len(q.Lanes) {
			part.Lane = q.Lanes[i].Name
		}
		b.Topics, b.Lag = append(b.Topics, part), b.Lag+part.Lag
	}
	return b
}
