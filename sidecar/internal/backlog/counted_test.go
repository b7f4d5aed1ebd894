package backlog

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCountedAgreesWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got counted
		var want []int64
		for range 50 {
			for _, gap := range rapid.SliceOf(rapid.Int64Range(0, 70)).Draw(t, "gaps") {
				offset := got.to + gap
				got.add(offset)
				got.to, want = offset+1, append(want, offset)
			}
			from := rapid.Int64Range(got.from, got.to+1).Draw(t, "from")
			got.narrow(from, max(from, got.to))
			want = slices.DeleteFunc(want, func(offset int64) bool { return offset < from })
			if got.count != int64(len(want)) || len(got.words) > len(want) {
				t.Fatalf("from %d: counted %d in %d words, want %d", from, got.count, len(got.words), len(want))
			}
		}
	})
}
