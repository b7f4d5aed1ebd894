package client

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

// They count against no bound, and one message would keep the room for all of them.
func TestOtherQueuesRecordsTakeNoMemory(t *testing.T) {
	c := &Consumer{cfg: Config{Queue: router.Queue{Name: "ours", Topic: "shared"}, Now: time.Now}}
	theirs := &kgo.Record{Topic: "shared", Value: make([]byte, 1000), Headers: []kgo.RecordHeader{{Key: header.Queue, Value: []byte("theirs")}}}
	records := append(slices.Repeat([]*kgo.Record{theirs}, 50_000), &kgo.Record{Topic: "shared"})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	messages := c.read(records)
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; len(messages) != 1 || bytes > 4<<20 {
		t.Errorf("%d messages took %d bytes", len(messages), bytes)
	}
}
