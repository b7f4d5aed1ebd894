package driver

import (
	"errors"

	"github.com/tarry/tarry/sidecar/internal/engine"
	"github.com/tarry/tarry/wheel"
)

// A watchedStore has its shard restored if a reader finds damage. A search or an export reads messages
// that the engine may not touch for years.
type watchedStore struct {
	store     wheel.Store
	onDamaged func(error)
}

func (d *driver) watched(of engine.Report, store wheel.Store) wheel.Store {
	return watchedStore{store, func(err error) { d.post(func() { d.engine.Damaged(d.Now(), of.ID, of.Shard, err) }) }}
}

func (w watchedStore) Get(key []byte) ([]byte, error) {
	value, err := w.store.Get(key)
	return value, w.note(err)
}

func (w watchedStore) Scan(prefix, from []byte, values bool, visit func(key, value []byte) bool) error {
	return w.note(w.store.Scan(prefix, from, values, visit))
}

func (w watchedStore) note(err error) error {
	if errors.Is(err, wheel.ErrCorrupt) {
		w.onDamaged(err)
	}
	return err
}
