package header

import (
	"bytes"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxHops is how often a record may be passed from one source or shovel to the next. One that has made so many
// hops is taken to be in a loop, and becomes a dead letter instead of making another.
const MaxHops = 32

// CountHops returns a record's tarry-hops, from 0 to MaxHops. One that is absent or no count is 0.
func CountHops(hs []kgo.RecordHeader) int {
	value, ok := Last(hs, Hops)
	if !ok {
		return 0
	}
	n, _ := strconv.ParseUint(string(bytes.TrimSpace(value)), 10, 64) // on overflow the largest
	return int(min(n, MaxHops))
}
