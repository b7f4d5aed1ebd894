// Package store lets a shard plan ahead of its local copy.
package store

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tarry/tarry/wheel"
)

// An Overlay is a wheel.Store that shows steps which its base does not have yet. A step is added when it is planned,
// and leaves when the base has it or it is undone. The base may be written meanwhile, with those steps in order:
// whatever that touches is hidden until it is complete.
type Overlay struct {
	base   wheel.Store
	steps  [][]wheel.Change // oldest first
	first  int              // the number of steps[0]
	latest map[string]change
}

type change struct {
	value []byte // nil if the key is deleted
	step  int
}

// New returns an overlay with no steps.
func New(base wheel.Store) *Overlay { return &Overlay{base: base} }

// Add puts a step on top.
func (o *Overlay) Add(changes []wheel.Change) {
	if o.latest == nil {
		o.latest = make(map[string]change, len(changes))
	}
	for _, c := range changes {
		o.latest[string(c.Key)] = change{c.Value, o.first + len(o.steps)}
	}
	o.steps = append(o.steps, changes)
}

// Applied forgets the oldest step, which the base now has.
func (o *Overlay) Applied() {
	if len(o.steps) == 1 {
		o.latest = nil
	}
	for i := 0; i < len(o.steps[0]) && o.latest != nil; i++ {
		if key := o.steps[0][i].Key; o.latest[string(key)].step == o.first {
			delete(o.latest, string(key))
		}
	}
	o.steps, o.first = slices.Delete(o.steps, 0, 1), o.first+1
}

// Undo takes back the newest steps.
func (o *Overlay) Undo(count int) {
	kept := o.steps[:len(o.steps)-count]
	o.steps, o.latest = nil, nil
	for _, changes := range kept {
		o.Add(changes)
	}
}

// Get implements wheel.Store.
func (o *Overlay) Get(key []byte) ([]byte, error) {
	if c, ok := o.latest[string(key)]; ok {
		return bytes.Clone(c.value), nil
	}
	return o.base.Get(key)
}

// Scan implements wheel.Store.
func (o *Overlay) Scan(prefix, from []byte, values bool, visit func(key, value []byte) bool) error {
	var added []string
	for key, c := range o.latest {
		if c.value != nil && strings.HasPrefix(key, string(prefix)) && key >= string(from) {
			added = append(added, key)
		}
	}
	slices.Sort(added)
	more := true
	visitAdded := func() {
		more, added = visit([]byte(added[0]), o.latest[added[0]].value), added[1:]
	}
	err := o.base.Scan(prefix, from, values, func(key, value []byte) bool {
		for more && len(added) > 0 && added[0] <= string(key) {
			visitAdded()
		}
		if _, hidden := o.latest[string(key)]; more && !hidden {
			more = visit(key, value)
		}
		return more
	})
	for err == nil && more && len(added) > 0 {
		visitAdded()
	}
	return err
}
