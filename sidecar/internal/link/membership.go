package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/backlog"
)

const (
	defaultPrefetch = 500
	// linger is how long a federated queue keeps upstream's partitions without taking anything. It outlasts the five
	// seconds between a Java consumer's commits, in which the local queue does not yet look empty.
	linger = 6 * time.Second
	// memberSession is within what brokers allow by default.
	memberSession = 10 * time.Second
)

// A membership makes a transfer one of a queue's consumers. It stays in the group only while it can take messages,
// so that it never keeps partitions from the others. A nil one is that of a topic, and does nothing.
type membership struct {
	*transfer
	queue     *router.Queue
	federated bool

	group    *group
	assigned map[string][]int32 // and not yet read
	behind   bool               // the group's offsets are behind the committed position
	usedAt   time.Time

	unblockedAt, awayUntil time.Time

	there, here backlog.Surveyor
	// The source's lag at the last two looks.
	lag, lagBefore int64
}

func survey(ctx context.Context, s *backlog.Surveyor, c *cluster, q *router.Queue) (apitypes.Backlog, error) {
	found, err := s.Survey(ctx, c.admin, []router.Queue{*q})
	if err != nil {
		return apitypes.Backlog{}, err
	}
	if found[0].Problem != "" {
		err = errors.New(found[0].Problem)
	}
	return found[0], err
}

func (m *membership) measure(ctx context.Context) error {
	b, err := survey(ctx, &m.there, m.from, m.queue)
	if err == nil {
		m.lag, m.lagBefore = b.Lag, m.lag
		m.state.setLag(b.Lag)
	}
	return err
}

// hungry reports whether the local queue has consumers with nothing to do.
func (m *membership) hungry(ctx context.Context) (bool, error) {
	b, err := survey(ctx, &m.here, m.home, m.queue)
	return b.Lag == 0 && b.Consumers > 0 && !m.Topology().Paused[m.queue.Name], m.home.blame(err)
}

// decide joins or leaves the group. A federated queue joins only for a backlog that has lasted, since each
// joining makes upstream's consumers rebalance.
func (m *membership) decide(ctx context.Context) (err error) {
	if m == nil {
		return nil
	}
	if m.blocked == nil {
		m.unblockedAt = time.Now()
	} else if time.Since(m.unblockedAt) > linger {
		m.awayUntil = time.Now().Add(5 * linger) // only a member can find out whether it is still blocked
	}
	m.working.Lock()
	usedAt := m.usedAt
	m.working.Unlock()
	wanted := m.unwell == nil && time.Now().After(m.awayUntil)
	if m.federated && m.group != nil {
		wanted = wanted && time.Since(usedAt) < linger
	} else if m.federated {
		if wanted = wanted && m.lag > 0 && m.lagBefore > 0; wanted {
			wanted, err = m.hungry(ctx)
		}
	}
	switch {
	case err != nil:
	case !wanted:
		m.leave()
	case m.group == nil:
		m.working.Lock()
		defer m.working.Unlock()
		// Joining can take as long as the slowest member does to notice.
		m.usedAt = time.Now().Add(memberSession)
		if m.group, err = joinGroup(m.from.opts, m.queue.Group, m.names, memberSession, m.change); err != nil {
			m.group = nil
		}
	default:
		if err = m.group.trouble(); err != nil {
			err = m.from.blame(fmt.Errorf("group %s: %w", m.queue.Group, err))
		}
	}
	return err
}

func (m *membership) leave() {
	if m != nil && m.group != nil {
		m.group.leave()
		m.working.Lock()
		defer m.working.Unlock()
		m.group, m.assigned = nil, nil
		for len(m.reader.partitions) > 0 {
			m.reader.remove(m.reader.partitions[0])
		}
	}
}

// change is called by the group's goroutine.
func (m *membership) change(topics map[string][]int32, own bool) {
	m.working.Lock()
	defer m.working.Unlock()
	if !own && m.behind {
		ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
		defer cancel()
		_ = m.commit(ctx, false) // or else the next owner repeats a step
	}
	if m.assigned == nil {
		m.assigned = map[string][]int32{}
	}
	for topic, numbers := range topics {
		m.assigned[topic] = slices.DeleteFunc(m.assigned[topic], func(n int32) bool { return slices.Contains(numbers, n) })
		for _, number := range numbers {
			if p := m.reader.find(topic, number); p != nil {
				m.reader.remove(p)
			}
		}
		if own {
			m.assigned[topic], m.usedAt = append(m.assigned[topic], numbers...), time.Now()
		}
	}
}

// adopt starts to read the partitions that have been assigned.
func (m *membership) adopt(ctx context.Context) error {
	if m == nil || len(m.assigned) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	committed, err := kadm.NewClient(m.from.admin).FetchOffsets(ctx, m.queue.Group)
	if err = errors.Join(err, committed.Error()); err != nil {
		return m.from.blame(fmt.Errorf("fetching the offsets of group %s: %w", m.queue.Group, err))
	}
	assigned := m.assigned
	// The group may have missed the last step of the link's earlier owner.
	m.assigned, m.pending.moved = nil, true
	return m.read(ctx, assigned, committed)
}

// room is how many messages a step may take.
func (m *membership) room(ctx context.Context) (int, error) {
	if m == nil || !m.federated {
		return math.MaxInt, nil
	}
	if !slices.ContainsFunc(m.reader.partitions, func(p *partition) bool { return len(p.waiting) > 0 }) {
		return 0, nil
	}
	if hungry, err := m.hungry(ctx); !hungry {
		return 0, err
	}
	return cmp.Or(m.link.Prefetch, defaultPrefetch), nil
}

// commit tells the group the position, unless that has moved since it was committed.
func (m *membership) commit(ctx context.Context, used bool) (err error) {
	if used {
		m.usedAt = time.Now()
	}
	if m.behind = len(m.reader.partitions) > 0 && !m.pending.moved; !m.behind {
		return nil
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = m.queue.Group
	req.MemberID, req.Generation = m.group.client.GroupMetadata()
	for _, p := range m.reader.partitions {
		kafka.AddOffset(req, p.topic, p.topicID, p.number, *p.next, nil)
	}
	err = kafka.CommitError(req.RequestWith(ctx, m.from.admin))
	if m.behind = err != nil; err == nil || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
		return nil // the next step, or the giving up of the partitions, tries again
	}
	return m.from.blame(fmt.Errorf("committing to group %s: %w", m.queue.Group, err))
}
