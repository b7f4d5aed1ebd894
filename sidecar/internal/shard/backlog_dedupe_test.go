package shard

import (
	"testing"
	"time"

	"github.com/tarry/tarry/wheel"
)

func TestABacklogIsNotOneDedupeWindow(t *testing.T) {
	for _, watched := range []bool{false, true} {
		w := newWorld(t, "")
		if watched {
			w.take(wheel.NewMemoryStore()).stop(time.Minute)
			w.stamp(-48*time.Hour, "event time", "tarry-delay", "9d")
		}
		for _, value := range []string{"first", "second"} {
			w.stamp(0, value, "tarry-dedupe-id", "x")
			w.nowMs += time.Minute.Milliseconds()
			w.stamp(0, "repeat", "tarry-dedupe-id", "x")
			w.nowMs += time.Hour.Milliseconds()
		}
		w.take(wheel.NewMemoryStore()).runFor(time.Minute)
		w.expect("out", "first", "second")
	}
}

func TestEventTimesDoNotPartARepeatFromItsFirst(t *testing.T) {
	w := newWorld(t, "")
	o := w.take(wheel.NewMemoryStore())
	for _, off := range []time.Duration{-48 * time.Hour, -time.Hour, 0, time.Hour} {
		w.stamp(off, "a", "tarry-dedupe-id", "x")
		o.runFor(time.Second)
	}
	w.expect("out", "a")
}

func TestARepeatOfAnEventFromBeforeTheFirstLookIsDropped(t *testing.T) {
	w := newWorld(t, "")
	w.stamp(-48*time.Hour, "a", "tarry-dedupe-id", "x")
	o := w.take(wheel.NewMemoryStore())
	w.stamp(-48*time.Hour, "a", "tarry-dedupe-id", "x")
	o.runFor(time.Second)
	w.expect("out", "a")
}
