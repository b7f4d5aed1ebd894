package store

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tarry/tarry/wheel"
)

func content(s wheel.Store, prefix, from string, limit int) (all []string) {
	_ = s.Scan([]byte(prefix), []byte(from), true, func(key, value []byte) bool {
		got, _ := s.Get(key)
		all = append(all, fmt.Sprintf("%s=%s=%s", key, value, got))
		return len(all) < limit
	})
	return all
}

func TestAnOverlayIsItsBaseWithEveryStepApplied(t *testing.T) {
	key := rapid.StringMatching(`[ab][0-4]`)
	rapid.Check(t, func(t *rapid.T) {
		base := wheel.NewMemoryStore()
		o := New(base)
		var steps [][]wheel.Change
		applied, begun := 0, false
		t.Repeat(map[string]func(*rapid.T){
			"plan": func(t *rapid.T) {
				var changes []wheel.Change
				for _, k := range rapid.SliceOfN(key, 1, 5).Draw(t, "keys") {
					value := rapid.SampledFrom([][]byte{nil, fmt.Append(nil, len(steps))}).Draw(t, "value")
					changes = append(changes, wheel.Change{Key: []byte(k), Value: value})
				}
				steps = append(steps, changes)
				o.Add(changes)
			},
			"apply": func(t *rapid.T) {
				if applied == len(steps) {
					t.Skip()
				}
				n := rapid.IntRange(0, len(steps[applied])).Draw(t, "changes")
				_ = base.Apply(steps[applied][:n])
				if begun = n < len(steps[applied]); !begun {
					o.Applied()
					applied++
				}
			},
			"undo": func(t *rapid.T) {
				if most := len(steps) - applied; most > 1 || most == 1 && !begun {
					o.Undo(1)
					steps = steps[:len(steps)-1]
				}
			},
			"": func(t *rapid.T) {
				want := wheel.NewMemoryStore()
				_ = want.Apply(slices.Concat(steps...))
				from, limit := key.Draw(t, "from"), rapid.IntRange(1, 6).Draw(t, "limit")
				if got, want := content(o, from[:1], from, limit), content(want, from[:1], from, limit); !slices.Equal(got, want) {
					t.Fatalf("from %s: %v, want %v", from, got, want)
				}
			},
		})
	})
}
