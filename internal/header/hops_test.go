package header

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCountHops(t *testing.T) {
	for value, want := range map[string]int{"": 0, "7": 7, " 7 ": 7, "-1": 0, "many": 0, "33": MaxHops, "99999999999999999999999": MaxHops} {
		if got := CountHops([]kgo.RecordHeader{{Key: Hops, Value: []byte("1")}, {Key: "Tarry-Hops", Value: []byte(value)}}); got != want {
			t.Errorf("%q counts as %d, want %d", value, got, want)
		}
	}
}
