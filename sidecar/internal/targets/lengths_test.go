package targets

import (
	"testing"
	"time"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

func TestASlowReadingRefusesOnlyWhatWasDueWhenItWasAskedFor(t *testing.T) {
	lengths, asked := NewLengths(), time.UnixMilli(1_800_000_000_000)
	q := &router.Queue{Name: "jobs", MaxLength: new(int64(5))}
	if verdict := lengths.Begin(asked).Admit(q, asked.UnixMilli()); verdict != shard.Later {
		t.Fatalf("with no reading the verdict is %d", verdict)
	}
	due, _ := lengths.Measurements(asked)
	answered := asked.Add(time.Second)
	lengths.Measured(answered, due[0], &Reading{AtLeast: 5, AtMost: 5, Ends: map[Partition]int64{}})
	step := lengths.Begin(answered)
	if early, late := step.Admit(q, asked.UnixMilli()), step.Admit(q, answered.UnixMilli()); early != shard.Never || late != shard.Later {
		t.Errorf("the verdicts are %d and %d", early, late)
	}
}
