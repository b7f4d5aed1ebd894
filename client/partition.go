package client

// Bounds on each partition, in bytes of records. Memory holds each twice, for the receiver and as the original.
const (
	recordOverhead = 256
	pauseBytes     = 4 << 20  // fetched and not yet taken: stop fetching
	pinBytes       = 4 << 20  // taken since a message that still runs: lease it
	windowBytes    = 16 << 20 // taken since one that cannot be passed: stop taking
)

type partitionID struct {
	topic  string
	number int32
}

// A partition is one period of owning a Kafka partition. Its messages move from queue to window in order.
type partition struct {
	partitionID
	consumer *Consumer
	lane     *lane

	queue       fifo
	queuedBytes int
	fetchedTo   int64 // past the last record read, transaction markers and other queues' records included
	paused      bool

	window     fifo // starts with a message that is not passable
	takenBytes int64
	// keys has an entry for each key with an unsettled first attempt: those that wait behind it.
	keys map[string][]*Message

	claim
	awaitedTo int64 // someone waits for the commit to reach this
	leaving   bool  // hands out no more
	gone      bool  // commits no more
}

// position is the offset that may be committed.
func (p *partition) position() int64 {
	if p.window.len() > 0 {
		return p.window.at(0).original.Offset
	}
	return p.ahead(0)
}

// ahead is the offset of the message that will be taken after n others, or a guess if it is not fetched yet.
func (p *partition) ahead(n int) int64 {
	if n < p.queue.len() {
		return p.queue.at(n).original.Offset
	}
	return p.fetchedTo + int64(n-p.queue.len())
}

func (p *partition) trim() {
	for p.window.len() > 0 && p.window.at(0).passable() {
		p.window.pop()
	}
}

// stuck reports that the position cannot move until another message is handed out, or until one that cannot be
// leased is done with.
func (p *partition) stuck() bool {
	if p.window.len() == 0 {
		return false
	}
	m := p.window.at(0)
	return m.state == waiting && !m.leasing() || m.oversize() && (m.state == out || m.notice.resendAt > 0)
}

// outgrown reports that more than limit bytes were taken after m. Large messages get room for a few
// rounds of Prefetch, or they would all be leased.
func (p *partition) outgrown(m *Message, limit int64) bool {
	return p.takenBytes-m.mark > limit && p.window.len() > 2*p.consumer.cfg.Prefetch
}

// claimKey reports whether m is first in line for its key, and otherwise puts it in that line.
func (p *partition) claimKey(m *Message) bool {
	if line, busy := p.keys[string(m.original.Key)]; busy {
		p.keys[string(m.original.Key)] = append(line, m)
		return false
	}
	p.keys[string(m.original.Key)], m.ownsKey = nil, true
	return true
}

func (c *Consumer) releaseKey(m *Message) {
	if !m.ownsKey {
		return
	}
	m.ownsKey = false
	p := m.from
	line := p.keys[string(m.original.Key)]
	if len(line) == 0 || p.leaving {
		delete(p.keys, string(m.original.Key))
		return
	}
	next := line[0]
	if !c.cfg.OrderByKey && !next.suspect() { // the repeats are over, and the gate keeps what order there is to be
		delete(p.keys, string(m.original.Key))
		p.lane.front = append(p.lane.front, line...)
		return
	}
	line[0], next.ownsKey = nil, true
	p.keys[string(m.original.Key)] = line[1:]
	p.lane.front = append(p.lane.front, next)
}

// A fifo reuses its array, so that a steady flow allocates nothing.
type fifo struct {
	items []*Message
	head  int
}

func (f *fifo) len() int          { return len(f.items) - f.head }
func (f *fifo) at(i int) *Message { return f.items[f.head+i] }

func (f *fifo) push(m *Message) {
	if len(f.items) == cap(f.items) && f.head > len(f.items)/2 {
		n := copy(f.items, f.items[f.head:])
		clear(f.items[n:])
		f.items, f.head = f.items[:n], 0
	}
	f.items = append(f.items, m)
}

func (f *fifo) pop() *Message {
	m := f.items[f.head]
	f.items[f.head] = nil
	if f.head++; f.head == len(f.items) {
		f.items, f.head = f.items[:0], 0
	}
	return m
}
