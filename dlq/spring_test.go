package dlq

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

func TestARefusedRecordFromSpringIsFoundByItsIDAndKeepsItsDelay(t *testing.T) {
	l := &Letter{Format: Tarry, Death: Death{Reason: Forbidden, Time: time.UnixMilli(1_800_000_000_000)}, Headers: []kgo.RecordHeader{
		{Key: header.Delay, Value: []byte("1800.000000000")},
		{Key: header.ID, Value: []byte(`"a"`)},
		{Key: header.Target, Value: []byte(`"orders"`)},
		{Key: "spring_json_header_types", Value: []byte(`{"tarry-delay":"java.time.Duration","tarry-id":"java.util.UUID","tarry-target":"shop.Topic"}`)},
	}}
	if !(&Filter{ID: "a"}).matchesID(l) {
		t.Error("its id does not find it")
	}
	hs, err := Topic{}.revive(l, &ReplayOptions{})
	at, _ := header.Last(hs, header.At)
	if target, _ := header.Last(hs, header.Target); err != nil || string(at) != "1800001800000" || string(target) != "orders" {
		t.Errorf("due at %s on %s: %v", at, target, err)
	}
}
