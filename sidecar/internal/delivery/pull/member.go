package pull

import (
	"net/http"
	"reflect"
	"time"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
)

// prefetch only has to cover the messages that are on their way to a lease.
const prefetch = 4096

var errStopping = apitypes.Errorf(http.StatusServiceUnavailable, "this instance is stopping; try again")

// A member is the instance's place in one queue's group, which all its pollers share. It lasts only while
// there are pollers, since nobody else can read the partitions that it is given.
type member struct {
	queue    *router.Queue
	consumer *client.Consumer

	// Guarded by the service's lock.
	polls    int
	joinedAt time.Time   // when a receive first found it in the group
	idle     *time.Timer // set while there are no polls
}

// enter opens a poll, which exit must end.
func (s *Service) enter(q *router.Queue) (*member, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Err() != nil {
		return nil, errStopping
	}
	if s.polls >= s.MaxPolls {
		return nil, apitypes.Errorf(http.StatusTooManyRequests, "this instance has %d receives open; use fewer, with a larger max", s.polls)
	}
	if r := s.refused[q.Name]; r.stands() && r.group == q.Group {
		s.Joined(q, r.cause)
		return nil, r.answer(q.Name)
	}
	m := s.members[q.Name]
	if m != nil && m.queue != q && !reflect.DeepEqual(m.queue, q) {
		s.leave(m)
		m = nil
	}
	if m == nil {
		consumer, err := client.NewConsumer(client.Config{Deployment: s.Deployment, Queue: *q, Prefetch: prefetch, Logger: s.Log, Now: s.Now}, s.Kafka...)
		if err != nil {
			return nil, err
		}
		m = &member{queue: q, consumer: consumer}
		s.members[q.Name] = m
	}
	m.stopIdling()
	m.polls++
	s.polls++
	s.busy.Add(1)
	return m, nil
}

func (s *Service) exit(m *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.busy.Done()
	s.polls--
	if m.polls--; m.polls > 0 || s.members[m.queue.Name] != m {
		return
	}
	if s.running.Err() != nil {
		s.leave(m)
		return
	}
	var idle *time.Timer
	idle = time.AfterFunc(s.Linger, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if m.idle == idle {
			s.leave(m)
		}
	})
	m.idle = idle
}

func (m *member) stopIdling() {
	if m.idle != nil {
		m.idle.Stop()
		m.idle = nil
	}
}

// leave needs the lock.
func (s *Service) leave(m *member) {
	m.stopIdling()
	delete(s.members, m.queue.Name)
	s.busy.Go(func() {
		if err := m.consumer.Close(); err != nil {
			s.Log.Warn("left a queue's group uncleanly; some messages may be delivered again", "queue", m.queue.Name, "error", err)
		}
	})
}

// Close ends the polls and leaves every group.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	for _, m := range s.members {
		// The others leave with their last poll, which may have messages to put back first.
		if m.polls == 0 {
			s.leave(m)
		}
	}
	s.mu.Unlock()
	s.busy.Wait()
	s.receipts.Close()
}
