package client

import (
	"github.com/tarry/tarry/router"
)

// turnLength is how many messages a partition gives before the next in its lane has a turn.
const turnLength = 8

// A lane is the partitions of one priority. A queue without lanes has one for all its topics.
type lane struct {
	index      int
	weight     int // 0 in every lane, or in none
	credit     int
	front      []*Message // put back, or next in line for their key
	partitions []*partition
	turn       int
}

func newLanes(q *router.Queue) []*lane {
	lanes := make([]*lane, max(len(q.Lanes), 1))
	weighted := false
	for _, l := range q.Lanes {
		weighted = weighted || l.Weight > 0
	}
	for i := range lanes {
		if lanes[i] = (&lane{index: i}); weighted {
			lanes[i].weight = max(q.Lanes[i].Weight, 1)
		}
	}
	return lanes
}

// take hands out the next message, or returns nil if none may go now.
func (c *Consumer) take() *Message {
	for c.out < c.cfg.Prefetch && c.group.joined && !c.closed {
		m, fresh := c.choose()
		switch {
		case m == nil:
			return nil
		case m.state != waiting: // given back to its gate
			c.releaseKey(m)
		case m.expiresMs != never && c.cfg.Now().UnixMilli() >= m.expiresMs:
			c.settle(m, expired)
		case fresh && c.takesKey(m) && !m.from.claimKey(m):
		default:
			if m.putBack {
				m.restore()
			}
			m.state, m.sinceAt = out, c.now
			c.out++
			c.hold(m)
			if m.suspect() {
				c.alone = m
			}
			return m
		}
	}
	return nil
}

// choose picks among the lanes that have messages: the highest, or by smooth weighted round robin.
func (c *Consumer) choose() (m *Message, fresh bool) {
	var (
		best   *lane
		source *partition
		total  int
	)
	for _, l := range c.lanes {
		p, ok := c.offer(l)
		if !ok {
			continue
		}
		if p != nil && !p.claimed() {
			// The claim is one commit away, and a lower lane must not slip in meanwhile.
			signal(c.commitNow)
			return nil, false
		}
		if best == nil || l.credit+l.weight > best.credit+best.weight {
			best, source = l, p
		}
		if total += l.weight; total == 0 {
			break
		}
	}
	if best == nil {
		c.starved = true
		signal(c.room)
		return nil, false
	}
	if total > 0 {
		for _, l := range c.lanes {
			if _, ok := c.offer(l); ok {
				l.credit += l.weight
			}
		}
		best.credit -= total
	}
	if source == nil {
		m, best.front[0] = best.front[0], nil
		best.front = best.front[1:]
		return m, false
	}
	best.turn++
	return c.admit(source), true
}

// offer reports whether a lane has a message, and on which partition; nil stands for the lane's front.
func (c *Consumer) offer(l *lane) (source *partition, ok bool) {
	if len(l.front) > 0 && c.mayRun(l.front[0]) {
		return nil, true
	}
	for i := range l.partitions {
		p := l.partitions[(l.turn/turnLength+i)%len(l.partitions)]
		if p.queue.len() == 0 || !c.offers(p) {
			continue
		}
		if source = p; p.claimed() {
			break
		}
	}
	return source, source != nil
}

func (c *Consumer) mayRun(m *Message) bool { return c.alone == nil || !m.suspect() }

// admit moves a partition's next message into its window.
func (c *Consumer) admit(p *partition) *Message {
	m := p.queue.pop()
	p.window.push(m)
	m.mark = p.takenBytes
	p.takenBytes += int64(m.cost)
	p.taken++
	if m.original.Offset >= p.renewAt {
		p.renewAt = never
		signal(c.commitNow)
	}
	p.queuedBytes -= int(m.cost)
	if p.paused && p.queuedBytes < pauseBytes/2 {
		c.resume(p)
	}
	if c.queuedBytes -= int(m.cost); c.queuedBytes <= pollBytes && c.queuedBytes+int(m.cost) > pollBytes {
		signal(c.room)
	}
	return m
}
