package wheel

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// MaxNameBytes bounds a message's name.
const MaxNameBytes = 2048

// A named message is stored under its name, as a chunk of one entry. Its slot holds only a reference: an
// entry at the same position whose payload is the name. Removing or replacing the message leaves that
// behind, to be skipped when its time comes, so neither has to find or rewrite a chunk.

// nameOrigin is what the one entry under a name is relative to.
var nameOrigin = position{dueMs: minDueMs}

// A nameChange is what has become of a name since the last step that parked.
type nameChange struct {
	current *entry // nil if the name is free
	// stored is what the store has, if anything: enough to delete it.
	stored storedName
}

type storedName struct {
	header    [chunkHeaderLen]byte
	parts     int // 0 if there is none
	partBytes int
	note      bool
}

func nameKey(name string, part int) []byte {
	key := make([]byte, 0, 3+len(name))
	if part == 0 {
		return append(append(key, kindName), name...)
	}
	return append(binary.BigEndian.AppendUint16(append(key, kindNamePart), uint16(part)), name...)
}

// lookUp returns the state of a name, which is in w.names only if it has changed.
func (w *Wheel) lookUp(name string) (*nameChange, error) {
	if c := w.names[name]; c != nil {
		w.arena.lent = true
		return c, nil
	}
	if w.state.Names == 0 {
		return new(nameChange), nil
	}
	return readName(w.store, name)
}

func readName(store Store, name string) (*nameChange, error) {
	c := new(nameChange)
	value, err := store.Get(nameKey(name, 0))
	if err != nil || value == nil {
		return c, err
	}
	body, parts, err := readChunk(store, value, func(part int) []byte { return nameKey(name, part) })
	if err != nil {
		return nil, err
	}
	e, _, err := decodeEntry(body, nameOrigin)
	if err == nil && (len(e.payload) == 0 || e.kind == entryReference) {
		err = fmt.Errorf("%w: a named message is malformed", ErrCorrupt)
	}
	c.current, c.stored = &e, storedName{[chunkHeaderLen]byte(value), parts, len(value), e.kind == entryNote}
	return c, err
}

func (w *Wheel) changeName(name string, c *nameChange, to *entry) {
	if w.names == nil {
		w.names = map[string]*nameChange{}
	}
	c.current, w.names[name] = to, c
	w.stagedBytes += len(name) + 4*entryOverheadBytes
}

// namedMessage undoes what Put did to the payload, which there starts with the priority.
func namedMessage(name string, e *entry) Message {
	return Message{DueMs: e.dueMs, Priority: e.payload[0], Payload: e.payload[1:], Name: name, Note: e.kind == entryNote}
}

// Put is Add for a message with a Name. It replaces any that has that name.
func (w *Wheel) Put(m Message) error {
	c, err := w.lookUp(m.Name)
	if err != nil {
		return err
	}
	e := &entry{position: position{clampDue(m.DueMs), w.state.NextSeq}, payload: w.keep([]byte{m.Priority}, m.Payload)}
	if m.Note {
		e.kind = entryNote
	}
	w.stage(m, entry{position: e.position, kind: entryReference, payload: []byte(m.Name)})
	w.changeName(m.Name, c, e)
	return nil
}

// Get returns the message of that name, staged or stored.
func (w *Wheel) Get(name string) (m Message, found bool, err error) {
	c, err := w.lookUp(name)
	if err != nil || c.current == nil {
		return m, false, err
	}
	return namedMessage(name, c.current), true, nil
}

// Remove withdraws the message of that name, if there is one. Like Add, it is durable after a step that parks.
func (w *Wheel) Remove(name string) error {
	c, err := w.lookUp(name)
	if err == nil && c.current != nil {
		w.changeName(name, c, nil)
	}
	return err
}

// HasNames reports whether any message, staged or stored, has a name.
func (w *Wheel) HasNames() bool { return w.state.Names > 0 || len(w.names) > 0 }

// held is false once no message has a name: any references that are left then lead nowhere, and the caller
// has no more reason to move namedMs on.
func (w *Wheel) held(t *tier, namedMs int64) bool { return w.HasNames() && t.held(namedMs) }

// follow takes the message that a reference stands for, unless that has been removed or replaced.
func (w *Wheel) follow(reference entry) (m Message, live bool, err error) {
	name := string(reference.payload)
	c, err := w.lookUp(name)
	if err != nil || c.current == nil || c.current.position != reference.position {
		return m, false, err
	}
	m = namedMessage(name, c.current)
	w.changeName(name, c, nil)
	return m, true, nil
}

// parkNames goes in order, so that the same input always gives the same journal.
func (w *Wheel) parkNames() {
	names := make([]string, 0, len(w.names))
	for name := range w.names {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		c := w.names[name]
		var parts [][]byte
		if c.current != nil {
			parts = encodeChunk(nameOrigin, []entry{*c.current})
			w.countName(1, c.current.kind == entryNote)
		}
		if c.stored.parts > 0 {
			w.countName(-1, c.stored.note)
		}
		for i := range max(c.stored.parts, len(parts)) {
			switch key := nameKey(name, i); {
			case i >= len(parts):
				w.delete(key, c.stored.header[:], c.stored.partBytes)
			case i < c.stored.parts:
				w.state.Digest.remove(key, c.stored.header[:])
				w.put(key, parts[i])
				w.changes[len(w.changes)-1].frees = c.stored.partBytes
			default:
				w.put(key, parts[i])
			}
		}
	}
	w.names = nil
}

func (w *Wheel) countName(n int64, note bool) {
	w.state.Names += n
	if !note {
		w.state.Pending += n
	}
}
