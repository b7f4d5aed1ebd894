package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/tarry/tarry/wheel"
)

const (
	dataDirFormat = 1
	// minOpenBytes is room for Badger to open and close in.
	minOpenBytes = 16 << 20
	closeTimeout = 10 * time.Second
)

// A DataDir holds the local copies of journals. All of it can be restored from Kafka.
type DataDir struct {
	path string
	lock *flock.Flock
	DB   *wheel.DB
	// Users are the goroutines that Close waits for.
	Users sync.WaitGroup
	// Predecessor is the instance that last ran here. As we hold the lock, it is dead.
	Predecessor string
}

type dataDirLabel struct {
	Format   int    `json:"format"`
	Instance string `json:"instance"`
}

// OpenDataDir creates and locks it. It discards a copy that is damaged.
func OpenDataDir(path string, log *slog.Logger) (*DataDir, error) {
	d := &DataDir{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	err := os.MkdirAll(path, 0o700)
	if err == nil {
		var locked bool
		if locked, err = d.lock.TryLock(); err == nil && !locked {
			return nil, fmt.Errorf("another Tarry is using the data directory %s; give each instance its own with --data-dir", path)
		}
	}
	if err == nil {
		err = d.open(log)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use the data directory %s: %w", path, err), d.lock.Close())
	}
	return d, nil
}

func (d *DataDir) labelPath() string { return filepath.Join(d.path, "tarry.json") }

func (d *DataDir) open(log *slog.Logger) (err error) {
	// A label that a crash has spoilt is no worse than none: each space is checked before it is used.
	var label dataDirLabel
	if data, err := os.ReadFile(d.labelPath()); err == nil {
		_ = json.Unmarshal(data, &label)
	}
	if label.Format > dataDirFormat {
		return fmt.Errorf("format %d: %w", label.Format, wheel.ErrNewerFormat)
	}
	d.Predecessor = label.Instance

	if free, err := Free(d.path); err == nil && free < minOpenBytes {
		return fmt.Errorf("its disk has only %d bytes free; make room, or empty the directory, since the journal has every message", free)
	}
	dbPath := filepath.Join(d.path, "wheel.badger")
	if d.DB, err = wheel.OpenDB(dbPath); err == nil || errors.Is(err, os.ErrPermission) {
		return err
	}
	log.Warn("the local copy is damaged, and will be restored from the journal", "error", err)
	if err := os.RemoveAll(dbPath); err != nil {
		return err
	}
	d.DB, err = wheel.OpenDB(dbPath)
	return err
}

// Sign makes this instance the next one's predecessor.
func (d *DataDir) Sign(instance string) error {
	data, err := json.Marshal(dataDirLabel{Format: dataDirFormat, Instance: instance})
	if err != nil {
		return err
	}
	return os.WriteFile(d.labelPath(), data, 0o600)
}

// Close does not wait for ever, as Badger would if it could not write. Nothing is lost by that.
func (d *DataDir) Close() error {
	closed := make(chan error, 1)
	go func() {
		d.Users.Wait()
		closed <- errors.Join(d.DB.Close(), d.lock.Close())
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("cannot finish writing to the data directory %s; is it full, or gone? The journal has every message", d.path)
	}
}
