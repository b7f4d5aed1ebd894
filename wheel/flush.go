package wheel

import (
	"bytes"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// flushKey belongs to no space, since a space's name is never empty.
const flushKey = "\x00flush"

// flush makes Badger compact its memtable. Only a compaction tells it which values are dead, and keys
// alone would take gigabytes of values to fill a memtable. Dropping a prefix is the one way to ask.
func (db *DB) flush() error {
	db.flushing.Lock()
	defer db.flushing.Unlock()
	if err := db.badger.Update(func(txn *badger.Txn) error { return txn.Set([]byte(flushKey), nil) }); err != nil {
		return err
	}
	snapshot := db.Snapshot()
	defer snapshot.Close()
	db.inFlush.set(snapshot.pin)
	defer db.inFlush.set(nil)
	return db.badger.DropPrefix([]byte(flushKey))
}

// A flushReader serves reads during a flush, which can take half a second. Badger then starts no read, but an iterator
// that is open goes on working, and is up to date since nothing is written meanwhile.
type flushReader struct {
	mu sync.Mutex
	it *badger.Iterator // nil between flushes
}

func (r *flushReader) set(it *badger.Iterator) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.it = it
}

// use reports false, and does not call read, if there is no flush or another read has the iterator.
func (r *flushReader) use(read func(*badger.Iterator)) bool {
	if !r.mu.TryLock() {
		return false
	}
	defer r.mu.Unlock()
	if r.it != nil {
		read(r.it)
	}
	return r.it != nil
}

func (s *Space) getInFlush(key []byte) (value []byte, done bool, err error) {
	done = s.db.inFlush.use(func(it *badger.Iterator) {
		whole := slices.Concat(s.prefix, key)
		if it.Seek(whole); it.Valid() && bytes.Equal(it.Item().Key(), whole) {
			value, err = valueOf(it.Item(), nil)
		}
	})
	return value, done, err
}
