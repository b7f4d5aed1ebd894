package client

import "github.com/twmb/franz-go/pkg/kgo"

// A copier copies records with all their bytes, in two allocations for as many as it was made for.
type copier struct {
	bytes   []byte
	headers []kgo.RecordHeader
}

func copierFor(records ...*kgo.Record) copier {
	var bytes, headers int
	for _, r := range records {
		bytes, headers = bytes+len(r.Key)+len(r.Value), headers+len(r.Headers)
		for _, h := range r.Headers {
			bytes += len(h.Value)
		}
	}
	return copier{make([]byte, 0, bytes), make([]kgo.RecordHeader, 0, headers)}
}

func (c *copier) copy(to, from *kgo.Record) {
	*to = *from
	to.Key, to.Value = c.clone(from.Key), c.clone(from.Value)
	start := len(c.headers)
	for _, h := range from.Headers {
		c.headers = append(c.headers, kgo.RecordHeader{Key: h.Key, Value: c.clone(h.Value)})
	}
	to.Headers = c.headers[start:len(c.headers):len(c.headers)]
}

// clone keeps null and empty apart.
func (c *copier) clone(b []byte) []byte {
	if b == nil {
		return nil
	}
	start := len(c.bytes)
	c.bytes = append(c.bytes, b...)
	return c.bytes[start:len(c.bytes):len(c.bytes)]
}

// restore undoes what the last holder of a message has done to its Record.
func (m *Message) restore() {
	copies := copierFor(&m.original)
	m.Record = new(kgo.Record)
	copies.copy(m.Record, &m.original)
}
