package dlq

import (
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/fixture"
)

func TestFixturesStillRead(t *testing.T) {
	id := kadm.TopicID{7}
	states := map[Position]State{{0, 0}: Replayed, {0, 3}: Purged, {0, 1023}: Replayed, {2, 1024}: Purged}
	death := Death{
		Reason: Expired, Error: "its TTL ran out", Count: 2, Time: time.UnixMilli(1_800_000_000_000),
		Queue: "billing", RoutingKey: []byte("order.\xff"), Trail: []string{"wait", "billing"},
	}
	fixture.Each(t, func(_ *testing.T, set fixture.Set) {
		m := newMarks("tarry.dlq", id)
		for at, state := range states {
			m.set(at, state)
		}
		set.SaveRecords("replayed", m.changes("tarry.replayed"))
		set.SaveRecords("dlq", []*kgo.Record{{Key: []byte("key"), Value: []byte("value"), Headers: death.Mark(headers("tarry-origin", "orders/1/42"))}})
	}, func(t *testing.T, set fixture.Set) {
		m := newMarks("tarry.dlq", id)
		for _, r := range set.Records("replayed") {
			must(t, m.apply(r))
		}
		for partition := range int32(3) {
			for offset := range int64(2 * blockOffsets) {
				at := Position{partition, offset}
				if want, marked := states[at]; marked && m.state(at) != want || !marked && m.state(at) != Dead {
					t.Errorf("%s is %s", at, m.state(at))
				}
			}
		}
		l, ok := Topic{}.letterOf(set.Records("dlq")[0])
		if !ok || !reflect.DeepEqual(l.Death, death) || l.Origin != "orders/1/42" || string(l.Key) != "key" || string(l.Value) != "value" {
			t.Errorf("got %+v", l)
		}
	})
}
