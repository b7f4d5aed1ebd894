package wheel

import (
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// A Snapshot is a DB as it was at one moment. It is safe for concurrent use. Until it is closed, which must be
// before the DB is, no disk space is given back.
type Snapshot struct {
	txn *badger.Txn
	// Badger keeps the files of values that it has moved for as long as an iterator is open.
	pin *badger.Iterator
}

// Snapshot shows whole steps only if it is not called during an Apply.
func (db *DB) Snapshot() *Snapshot {
	txn := db.badger.NewTransaction(false)
	return &Snapshot{txn: txn, pin: txn.NewIterator(badger.IteratorOptions{})}
}

// Close must follow the last read.
func (s *Snapshot) Close() {
	s.pin.Close()
	s.txn.Discard()
}

// Space is DB.Space, for reading.
func (s *Snapshot) Space(name string) Store { return frozenSpace{s.txn, append([]byte(name), 0)} }

// A frozenSpace reads a space through one transaction.
type frozenSpace struct {
	txn    *badger.Txn
	prefix []byte
}

func (s frozenSpace) Get(key []byte) ([]byte, error) {
	item, err := s.txn.Get(slices.Concat(s.prefix, key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, damaged(err)
	}
	return valueOf(item, nil)
}

func (s frozenSpace) Scan(prefix, from []byte, values bool, visit func(key, value []byte) bool) error {
	it := s.txn.NewIterator(badger.IteratorOptions{Prefix: slices.Concat(s.prefix, prefix)})
	defer it.Close()
	return scan(it, s.prefix, prefix, from, values, visit)
}

func scan(it *badger.Iterator, space, prefix, from []byte, values bool, visit func(key, value []byte) bool) (err error) {
	var value []byte
	prefix = slices.Concat(space, prefix)
	for it.Seek(slices.Concat(space, from)); it.ValidForPrefix(prefix); it.Next() {
		if values {
			if value, err = valueOf(it.Item(), value); err != nil {
				return err
			}
		}
		if !visit(it.Item().Key()[len(space):], value) {
			break
		}
	}
	return nil
}
