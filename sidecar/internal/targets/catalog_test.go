package targets

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

func healthy(partitions int) topics.Info {
	return topics.Info{InSync: slices.Repeat([]int{3}, partitions), MaxBytes: 1000, MinInSync: 2, Operations: math.MinInt32}
}

// A rig answers a catalog's lookups at once.
type rig struct {
	*Step
	cluster map[string]topics.Info
}

func catalogOf(cluster map[string]topics.Info) *rig {
	r := &rig{NewCatalog(time.Minute).Look(), cluster}
	r.BeginStep(time.Now())
	return r
}

func (r *rig) BeginStep(now time.Time) {
	r.End()
	r.SetTime(now)
	r.Step = r.Begin()
}

func (r *rig) Place(record *kgo.Record, partitioner string) (shard.Verdict, string) {
	r.Want(record.Topic)
	names, infos := slices.Concat(r.Lookups()), map[string]topics.Info{}
	for _, name := range names {
		if info, ok := r.cluster[name]; ok {
			infos[name] = info
		} else if name != "unreachable" {
			infos[name] = topics.Info{Err: kerr.UnknownTopicOrPartition}
		}
	}
	r.Learn(names, infos)
	return r.Step.Place(record, partitioner)
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestALimitThatNoSettingShowsIsLearnt(t *testing.T) {
	c, now := catalogOf(map[string]topics.Info{"t": healthy(1)}), time.Now()
	place := func(value []byte, want shard.Verdict) *kgo.Record {
		t.Helper()
		now = now.Add(2 * time.Second)
		c.BeginStep(now)
		record := &kgo.Record{Topic: "t", Value: value}
		if got, why := c.Place(record, "same"); got != want {
			t.Fatalf("%d bytes: verdict %d (%s), want %d", len(value), got, why, want)
		}
		return record
	}
	c.Failed([]kafka.Failure{{Record: place(make([]byte, 800), shard.Go), Err: kerr.MessageTooLarge}})
	place(noise(900), shard.Never)
	gzipped := place(make([]byte, 800), shard.Go)
	if limit := c.Limit("t"); limit >= kafka.BatchSize(gzipped) {
		t.Fatalf("with a limit of %d, it would be sent uncompressed again", limit)
	}
	c.Failed([]kafka.Failure{{Record: gzipped, Err: kerr.MessageTooLarge}})
	place(make([]byte, 800), shard.Never)
	place(noise(500), shard.Go)
}

func TestVerdicts(t *testing.T) {
	compacted, denied, short := healthy(1), healthy(1), healthy(1)
	compacted.CleanupPolicy, denied.Operations, short.InSync[0] = "compact,delete", 0, 1
	c := catalogOf(map[string]topics.Info{"ok": healthy(1), "compacted": compacted, "denied": denied, "short": short})
	for _, tc := range []struct {
		record kgo.Record
		want   shard.Verdict
	}{
		{kgo.Record{Topic: "ok"}, shard.Go},
		{kgo.Record{Topic: "ok", Value: noise(990)}, shard.Never},
		{kgo.Record{Topic: "ok", Value: make([]byte, 99_000)}, shard.Go},
		{kgo.Record{Topic: "compacted"}, shard.Never},
		{kgo.Record{Topic: "compacted", Key: []byte{}}, shard.Go},
		{kgo.Record{Topic: "absent"}, shard.Missing},
		{kgo.Record{Topic: "denied"}, shard.Missing},
		{kgo.Record{Topic: "short"}, shard.Later},
		{kgo.Record{Topic: "unreachable"}, shard.Later},
	} {
		c.BeginStep(time.Now())
		if got, why := c.Place(&tc.record, "murmur2"); got != tc.want {
			t.Errorf("%s: verdict %d (%s), want %d", tc.record.Topic, got, why, tc.want)
		}
	}
}

func TestMissingTopicsDoNotCostAGoodOneItsTurn(t *testing.T) {
	c := catalogOf(map[string]topics.Info{"ok": healthy(1)})
	for i := range 100 {
		c.Place(&kgo.Record{Topic: fmt.Sprint("absent", i)}, "same")
	}
	if got, _ := c.Place(&kgo.Record{Topic: "ok"}, "same"); got != shard.Go {
		t.Errorf("verdict %d", got)
	}
}

// Kafka's own tests give murmur2("foobar") as -790332482; CRC-32("123456789") is that code's check value.
func TestPartitioners(t *testing.T) {
	c := catalogOf(map[string]topics.Info{"t": healthy(100)})
	for _, tc := range []struct {
		partitioner, key string
		want             int32
	}{
		{"murmur2", "foobar", (-790332482 & math.MaxInt32) % 100},
		{"crc32", "123456789", 0xCBF43926 % 100},
		{"same", "foobar", 7},
	} {
		record := &kgo.Record{Topic: "t", Partition: 107, Key: []byte(tc.key)}
		if c.Place(record, tc.partitioner); record.Partition != tc.want {
			t.Errorf("%s chose partition %d, want %d", tc.partitioner, record.Partition, tc.want)
		}
	}
}

func TestAStalledPartitionIsGoneRoundForAWhile(t *testing.T) {
	c, now := catalogOf(map[string]topics.Info{"t": healthy(2)}), time.Now()
	place := func(partition int32) shard.Verdict {
		verdict, _ := c.Place(&kgo.Record{Topic: "t", Partition: partition}, "same")
		return verdict
	}
	place(0)
	c.Failed([]kafka.Failure{{Record: &kgo.Record{Topic: "t"}, Err: ErrStalled}})
	if c.BeginStep(now); place(0) != shard.Later || place(1) != shard.Go {
		t.Error("want only the stalled partition closed")
	}
	if c.BeginStep(now.Add(minStall)); place(0) != shard.Go {
		t.Error("the breaker never closes")
	}
}

func TestARejectedRecordIsSingledOut(t *testing.T) {
	const count, culprit = 1000, "v613"
	c := catalogOf(map[string]topics.Info{"t": healthy(1)})
	var waiting, refused []string
	now := time.Now()
	for i := range count {
		waiting = append(waiting, fmt.Sprint("v", i))
	}
	for steps := 0; len(waiting) > 0; steps++ {
		if steps > 100 {
			t.Fatalf("%d records still wait", len(waiting))
		}
		now = now.Add(100 * time.Millisecond)
		c.BeginStep(now)
		by := map[shard.Verdict][]string{}
		for _, value := range waiting {
			verdict, _ := c.Place(&kgo.Record{Topic: "t", Value: []byte(value)}, "same")
			by[verdict] = append(by[verdict], value)
		}
		if sent := by[shard.Go]; slices.Contains(sent, culprit) {
			c.Failed([]kafka.Failure{{Record: &kgo.Record{Topic: "t", Value: []byte(sent[0])}, Err: kerr.InvalidRecord}})
		} else {
			c.Committed()
			waiting, refused = append(by[shard.Later], by[shard.Missing]...), append(refused, by[shard.Never]...)
		}
	}
	if !slices.Equal(refused, []string{culprit}) {
		t.Errorf("refused %q", refused)
	}
}

func TestAStepTriesOneSuspectTopic(t *testing.T) {
	c := catalogOf(map[string]topics.Info{"old": healthy(1), "a": healthy(1), "b": healthy(1)})
	step := func(wantSuspect string, verdicts ...shard.Verdict) {
		t.Helper()
		for i, want := range verdicts {
			if got, _ := c.Place(&kgo.Record{Topic: []string{"old", "a", "b"}[i]}, "same"); got != want {
				t.Fatalf("topic %d has verdict %d, want %d", i, got, want)
			}
		}
		if suspects, _ := c.End(); len(suspects) != min(len(wantSuspect), 1) || wantSuspect != "" && !suspects[wantSuspect] {
			t.Fatalf("the suspects are %v, want %q", suspects, wantSuspect)
		}
		c.Committed()
		c.BeginStep(time.Now())
	}
	step("old", shard.Go)
	step("a", shard.Go, shard.Go, shard.Later)
	step("b", shard.Go, shard.Go, shard.Go)
	step("", shard.Go, shard.Go, shard.Go)
}
