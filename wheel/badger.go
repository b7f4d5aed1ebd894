package wheel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const valueLogFileBytes = 64 << 20

// A DB is a Badger database that holds any number of wheels, each in a Space. It does not sync its
// writes, so after a power cut it may be stale or damaged: keep the changes somewhere safe as well, and
// check a space with DigestOf before trusting it.
type DB struct {
	badger *badger.DB
	// flushing is held by Tidy while Badger would refuse writes.
	flushing  sync.RWMutex
	inFlush   flushReader
	deadBytes atomic.Int64 // about, since the last Tidy that did its work
	// reader serves all reads between two writes: starting a transaction costs a fifth of a lookup.
	// Any number of reads share it at once.
	reading sync.RWMutex
	reader  *Snapshot
}

// OpenDB opens or creates the database in dir.
func OpenDB(dir string) (*DB, error) {
	// Chunks are compressed already and read once: they go to the value log, and nothing caches them.
	opts := badger.DefaultOptions(dir).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithValueThreshold(128).
		WithValueLogFileSize(valueLogFileBytes).
		WithVerifyValueChecksum(true).
		WithMemTableSize(8 << 20).
		WithNumMemtables(3).
		WithNumCompactors(2).
		WithCompression(options.None).
		WithBlockCacheSize(0)
	db, err := openChecked(opts)
	if err != nil {
		return nil, err
	}
	return &DB{badger: db}, nil
}

// Close writes out what is in memory.
func (db *DB) Close() error {
	db.endReading()
	return db.badger.Close()
}

// Tidy gives back the disk space of deleted chunks. Call it every few seconds; it does nothing unless
// enough has changed. It returns early once stop is closed.
func (db *DB) Tidy(stop <-chan struct{}) error {
	// Writes wait while the memtable is flushed, so it is done only when a file's worth has died.
	if db.deadBytes.Load() < valueLogFileBytes {
		return nil
	}
	return db.TidyNow(stop)
}

// TidyNow is Tidy however little has changed, for when space is short.
func (db *DB) TidyNow(stop <-chan struct{}) error {
	db.deadBytes.Store(0)
	db.endReading()
	if err := db.flush(); err != nil {
		return err
	}
	for {
		select {
		case <-stop:
			return nil
		default:
		}
		if err := db.badger.RunValueLogGC(0.5); errors.Is(err, badger.ErrNoRewrite) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// A Space is the part of a DB that holds one wheel. It is a Store.
type Space struct {
	db     *DB
	prefix []byte
}

// Space returns the space of that name, which must not be empty or contain a zero byte.
func (db *DB) Space(name string) *Space {
	return &Space{db: db, prefix: append([]byte(name), 0)}
}

// Spaces lists the names of the spaces that hold any key.
func (db *DB) Spaces() (names []string, err error) {
	err = db.badger.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Seek([]byte{1}); it.Valid(); {
			key := it.Item().Key()
			name := string(key[:max(slices.Index(key, 0), 0)])
			if name == "" {
				return fmt.Errorf("%w: key %x is in no space", ErrCorrupt, key)
			}
			names = append(names, name)
			it.Seek([]byte(name + "\x01"))
		}
		return nil
	})
	return names, err
}

func (s *Space) key(key []byte) []byte { return slices.Concat(s.prefix, key) }

// Get implements Store.
func (s *Space) Get(key []byte) ([]byte, error) {
	if value, done, err := s.getInFlush(key); done {
		return value, err
	}
	db := s.db
	for db.reading.RLock(); db.reader == nil; db.reading.RLock() {
		db.reading.RUnlock()
		db.beginReading()
	}
	defer db.reading.RUnlock()
	return frozenSpace{db.reader.txn, s.prefix}.Get(key)
}

func (db *DB) beginReading() {
	db.reading.Lock()
	defer db.reading.Unlock()
	if db.reader == nil {
		db.reader = db.Snapshot()
	}
}

// endReading must follow each write, which the reader would not see.
func (db *DB) endReading() {
	db.reading.Lock()
	defer db.reading.Unlock()
	if db.reader != nil {
		db.reader.Close()
		db.reader = nil
	}
}

// Scan implements Store.
func (s *Space) Scan(prefix, from []byte, values bool, visit func(key, value []byte) bool) (err error) {
	if s.db.inFlush.use(func(it *badger.Iterator) { err = scan(it, s.prefix, prefix, from, values, visit) }) {
		return err
	}
	return s.db.badger.View(func(txn *badger.Txn) error {
		return frozenSpace{txn, s.prefix}.Scan(prefix, from, values, visit)
	})
}

// Apply makes the changes, in order. A crash can leave only the first of them made, so put whatever
// marks them as done last.
func (s *Space) Apply(changes []Change) error {
	s.db.flushing.RLock()
	defer s.db.flushing.RUnlock()
	defer s.db.endReading()
	for len(changes) > 0 {
		err := s.db.badger.Update(func(txn *badger.Txn) error {
			for i := 0; len(changes) > 0; i++ {
				if err := s.write(txn, changes[0]); errors.Is(err, badger.ErrTxnTooBig) && i > 0 {
					break
				} else if err != nil {
					return err
				}
				changes = changes[1:]
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Space) write(txn *badger.Txn, c Change) error {
	key := s.key(c.Key)
	if c.Value == nil {
		s.db.deadBytes.Add(int64(cmp.Or(c.frees, chunkBytes/8)))
		return txn.Delete(key)
	}
	s.db.deadBytes.Add(int64(c.frees))
	if !c.roomy {
		c.Value = slices.Clip(c.Value)
	}
	return txn.Set(key, seal(key, c.Value))
}

// Clear deletes every key, in key order.
func (s *Space) Clear() error {
	const batch = 10_000
	for from := []byte(nil); ; {
		var deletes []Change
		err := s.Scan(nil, from, false, func(key, _ []byte) bool {
			deletes = append(deletes, Change{Key: slices.Clone(key)})
			return len(deletes) < batch
		})
		if err != nil || len(deletes) == 0 {
			return err
		}
		if err := s.Apply(deletes); err != nil {
			return err
		}
		from = deletes[len(deletes)-1].Key
	}
}
