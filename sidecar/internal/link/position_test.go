package link

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/fixture"
	"github.com/tarry/tarry/sidecar/internal/topics"
	"github.com/tarry/tarry/wheel"
)

var orders = topics.Info{Name: "orders", ID: [16]byte{1}, InSync: make([]int, 2)}

func TestFixturesStillOpen(t *testing.T) {
	fixture.Each(t, func(t *testing.T, set fixture.Set) {
		p, _ := parsePosition(nil)
		at, _ := p.of(orders)
		at.Offsets[1] = 7
		set.SaveRecords("link", []*kgo.Record{p.record(""), seenTwice(t).record("")})
	}, func(t *testing.T, set fixture.Set) {
		p, err := parsePosition(set.Records("link")[0].Value)
		if at, known := p.of(orders); err != nil || !known || !slices.Equal(at.Offsets, []int64{-1, 7}) {
			t.Errorf("got %+v, %v, %v", at, known, err)
		}
		if records := set.Records("link"); len(records) > 1 {
			if e, err := parseEnds(records[1].Value, source); err != nil || !reflect.DeepEqual(e, seenTwice(t)) {
				t.Errorf("the ends are %+v, %v", e, err)
			}
		}
		again := orders
		again.ID[0]++
		if at, known := p.of(again); !known || !slices.Equal(at.Offsets, []int64{-1, -1}) {
			t.Errorf("in a topic that was created again: got %+v, %v", at, known)
		}
	})
}

func TestANewerPositionIsRefused(t *testing.T) {
	if _, err := parsePosition([]byte(`{"format": 2, "topics": []}`)); !errors.Is(err, wheel.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}
