package wheel

import (
	"fmt"
	"slices"
	"testing"
)

func TestReadsDuringAFlushSeeWhatTheyWouldOtherwise(t *testing.T) {
	db := openTestDB(t, t.TempDir())
	a, b := db.Space("a"), db.Space("b")
	must(t, b.Apply([]Change{{Key: []byte("k1"), Value: []byte("of b")}}))
	must(t, a.Apply([]Change{{Key: []byte("k1"), Value: []byte("gone")}, {Key: []byte("k2"), Value: make([]byte, 500)}, {Key: []byte("l"), Value: []byte("x")}}))
	must(t, a.Apply([]Change{{Key: []byte("k1")}, {Key: []byte("k3"), Value: []byte("three")}}))
	read := func() (seen []string) {
		for _, key := range []string{"k", "k1", "k2", "k3", "m"} {
			value, err := a.Get([]byte(key))
			seen = append(seen, fmt.Sprint(key, value == nil, len(value), err))
		}
		must(t, a.Scan([]byte("k"), []byte("k1"), true, func(key, value []byte) bool {
			seen = append(seen, fmt.Sprint(string(key), len(value)))
			return true
		}))
		return seen
	}
	want := read()
	db.endReading()

	// As a flush does, but the iterator stays in use after Badger has replaced the tables beneath it.
	snapshot := db.Snapshot()
	defer snapshot.Close()
	must(t, db.flush())
	db.inFlush.set(snapshot.pin)
	if got := read(); !slices.Equal(got, want) || db.reader != nil {
		t.Errorf("read %q, want %q; through a transaction: %v", got, want, db.reader != nil)
	}
}
