package wheel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
)

// damaged marks a failed read. Whatever the cause, the cure is to restore the space.
func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrCorrupt, err)
}

// seal appends a checksum of the key to its value. Without one, two faults would go unseen: Badger gives a
// value that it cannot read as empty, with no error; and if its newest value log is lost, it uses the
// number again, so that old keys lead to the values of new ones.
func seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Grow(value, crc32.Size), crc32.ChecksumIEEE(key))
}

// valueOf copies a value into buffer, and checks and removes its seal.
func valueOf(item *badger.Item, buffer []byte) ([]byte, error) {
	sealed, err := item.ValueCopy(buffer)
	if err != nil {
		return nil, damaged(err)
	}
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != crc32.ChecksumIEEE(item.Key()) {
		return nil, fmt.Errorf("%w: a value is missing from the value log, or is not what was written", ErrCorrupt)
	}
	return sealed[:end], nil
}

// openChecked is badger.Open, with errors for the damage that Badger would panic on, then or later.
func openChecked(opts badger.Options) (db *badger.DB, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // for a bad sector under a mapped file
	defer func() {
		// What Badger panics with can quote keys, so it is not passed on.
		if recover() != nil {
			err = fmt.Errorf("%w: a file in %s is malformed or unreadable", ErrCorrupt, opts.Dir)
		}
	}()
	const discardEntryBytes = 16
	if file, err := os.Stat(filepath.Join(opts.Dir, "DISCARD")); err == nil && file.Size()%discardEntryBytes != 0 {
		return nil, fmt.Errorf("%w: the file DISCARD is cut short", ErrCorrupt)
	}
	if err := checkTables(opts); err != nil {
		return nil, err
	}
	if db, err = badger.Open(opts); err != nil {
		// A crash can leave an empty log file, which fails the first attempt and is mended by it.
		db, err = badger.Open(opts)
	}
	return db, err
}

// checkTables verifies every table that Badger is about to open. Badger would do so in goroutines of its
// own, where nothing can recover from a panic.
func checkTables(opts badger.Options) error {
	file, err := os.Open(filepath.Join(opts.Dir, badger.ManifestFilename))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, opts.ExternalMagicVersion, opts)
	if err != nil {
		return damaged(err)
	}
	for id := range manifest.Tables {
		path := table.NewFilename(id, opts.Dir)
		if err := checkTable(path); err != nil {
			return damaged(fmt.Errorf("%s: %w", path, err))
		}
	}
	return nil
}

func checkTable(path string) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	mapped, err := z.OpenMmapFileUsing(file, 0, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, z.Munmap(mapped.Data)) }()
	// OpenTable would unmap a file after some failures only; given just bytes, it leaves that to us.
	t, err := table.OpenInMemoryTable(mapped.Data, 0, &table.Options{ChkMode: options.OnBlockRead})
	if err != nil {
		return err
	}
	return t.VerifyChecksum()
}
