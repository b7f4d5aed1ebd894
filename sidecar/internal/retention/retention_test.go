package retention

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/fixture"
)

func TestWhoseARetentionIs(t *testing.T) {
	type set = map[string]string
	var (
		own, shared = Topic{Own: true}, Topic{}
		week        = set{byTime: "604800000", "max.message.bytes": "9"}
		earlier     = Topic{Own: true, Unrecorded: week}
		forever     = set{byTime: unlimited, bySize: unlimited}
		recorded    = entry{TopicID: "this"}
		released    = entry{TopicID: "this", Released: true}
	)
	for name, c := range map[string]struct {
		topic       Topic
		entry       entry
		own, broker set
		want        verdict
	}{
		"the default":                     {topic: own, want: toMend},
		"a shared topic's default":        {topic: shared, want: users},
		"a broker that keeps everything":  {topic: own, broker: forever, want: users},
		"the user's -1":                   {topic: own, own: forever, want: users},
		"the user's size":                 {topic: own, own: set{bySize: "5"}, want: users},
		"compacted":                       {topic: own, own: set{"cleanup.policy": "compact,delete"}, want: users},
		"just created":                    {topic: shared, entry: entry{Claimed: true}, own: forever, want: managed},
		"claimed, but made by the user":   {topic: own, entry: entry{Claimed: true}, own: week, want: users},
		"recorded":                        {topic: shared, entry: recorded, own: forever, want: managed},
		"made again by the user":          {topic: own, entry: entry{TopicID: "other"}, own: forever, want: users},
		"made again by Tarry":             {topic: Topic{Recreated: true}, entry: entry{TopicID: "other"}, own: forever, want: managed},
		"changed since":                   {topic: own, entry: recorded, own: week, want: users},
		"changed, and then to -1":         {topic: own, entry: released, own: forever, want: users},
		"changed, and then taken off":     {topic: shared, entry: released, want: toMend},
		"a broker's limit on size":        {topic: own, entry: recorded, own: set{byTime: unlimited}, broker: set{bySize: "5"}, want: toMend},
		"as an earlier Tarry made it":     {topic: earlier, own: week, want: toMend},
		"that, with the user's size":      {topic: earlier, own: set{byTime: "604800000", "max.message.bytes": "9", bySize: "5"}, want: users},
		"set to what an earlier one made": {topic: earlier, entry: recorded, own: week, want: users},
	} {
		s := settings{own: c.own, inForce: set{byTime: "604800000", bySize: unlimited}}
		maps.Copy(s.inForce, c.broker)
		maps.Copy(s.inForce, c.own)
		if got := judge(c.topic, c.entry, "this", s, true); got != c.want {
			t.Errorf("%s: got verdict %d, want %d", name, got, c.want)
		}
	}
}

func TestTheSlowestReader(t *testing.T) {
	for name, c := range map[string]struct {
		readers []progress
		want    int64
	}{
		"nobody":                        {nil, 0},
		"two":                           {[]progress{{0: 7}, {0: 4}}, 4},
		"one that has read nothing":     {[]progress{{0: 7}, nil}, 0},
		"one only on another partition": {[]progress{{0: 7}, {1: 9}}, 0},
		"one beyond the end":            {[]progress{{0: 7}, {0: 11}}, 0},
		"a link that has not started":   {[]progress{{0: -1}}, 0},
	} {
		if got := slowest(c.readers, 0, 10); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestRecordsStayForTheGracePeriodAfterTheyWereLastUnread(t *testing.T) {
	const grace, every = 24, 3 // hours
	// The reader takes one record an hour, and once goes back.
	readAt := func(hour int) int64 {
		if hour >= 90 {
			return int64(hour - 15)
		}
		return int64(hour)
	}
	var marks []mark
	for hour := 0; hour < 200; hour += every {
		var before []int64
		marks, before = advance(marks, []int64{readAt(hour)}, time.Unix(int64(hour)*3600, 0), grace*time.Hour)
		trimmed := slices.Max(append(slices.Clone(before), 0))
		for then := max(hour-grace, 0); then <= hour; then += every {
			if trimmed > readAt(then) {
				t.Fatalf("at hour %d it trims to %d, which was unread at hour %d", hour, trimmed, then)
			}
		}
		if len(marks) > marksPerGrace+2 || trimmed < int64(hour-15-grace*5/4) {
			t.Fatalf("at hour %d it has %d marks, and trims only to %d", hour, len(marks), trimmed)
		}
	}
}

func TestFixturesStillOpen(t *testing.T) {
	id := [16]byte{1}
	write := func(_ *testing.T, set fixture.Set) {
		key, value := LinkPosition("pull", "jobs", id, []int64{3, -1})
		e := entry{TopicID: idOf(id), Released: true, Claimed: true, Marks: []mark{{1000, []int64{2, 0}}}}
		set.SaveRecords("topology", []*kgo.Record{{Key: []byte(entryPrefix + "jobs"), Value: e.encode()}, {Key: []byte(key), Value: value}})
	}
	fixture.Each(t, write, func(t *testing.T, set fixture.Set) {
		stored := map[string][]byte{}
		for _, r := range set.Records("topology") {
			stored[string(r.Key)] = r.Value
		}
		e, err := parseEntry(stored[entryPrefix+"jobs"])
		if err != nil || e.TopicID != idOf(id) || !e.Released || !e.Claimed || !slices.EqualFunc(e.Marks, []mark{{1000, []int64{2, 0}}}, mark.equal) {
			t.Errorf("entry %+v: %v", e, err)
		}
		var at position
		if err := decode(stored[positionPrefix+"jobs/pull"], &at); err != nil || at.TopicID != idOf(id) || !slices.Equal(at.Offsets, []int64{3, -1}) {
			t.Errorf("position %+v: %v", at, err)
		}
	})
}

func TestANewerEntryIsRefused(t *testing.T) {
	if _, err := parseEntry([]byte(`{"format": 2, "marks": "of another shape"}`)); err == nil || !strings.Contains(err.Error(), "newer Tarry") {
		t.Errorf("got %v", err)
	}
}
