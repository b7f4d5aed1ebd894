package metrics

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

func TestABucketEndsWithinAnEighthOfItsValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ms := rapid.Int64Range(0, 1<<62).Draw(t, "ms")
		if top := bucketTop(bucketOf(ms)); top < ms || top-ms > ms/8 {
			t.Fatalf("the bucket of %d ends at %d", ms, top)
		}
	})
}

func TestLatenessCoversTheLastMinute(t *testing.T) {
	const startMs = 1_800_000_000_000
	var counted Totals
	counted.Observe(&shard.Plan{LateFromMs: []int64{startMs - 5000}}, startMs)
	recent := make([]int64, 100)
	for i := range recent {
		recent[i] = startMs + 30_000 - int64(i%10)
	}
	counted.Observe(&shard.Plan{LateFromMs: recent}, startMs+30_000)
	for afterMs, want := range map[int64]apitypes.Lateness{
		31_000: {Count: 101, P50Ms: 5, P99Ms: 9, MaxMs: 5000}, 61_000: {Count: 100, P50Ms: 4, P99Ms: 9, MaxMs: 9}, 91_000: {},
	} {
		if totals, lateness := counted.Read(startMs + afterMs); lateness.Summary() != want || totals.Released != 101 {
			t.Errorf("after %d ms: %+v and %+v, want %+v", afterMs, totals, lateness.Summary(), want)
		}
	}
}
