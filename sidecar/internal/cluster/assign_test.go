package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tarry/tarry/sidecar/internal/driver"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// parseMember reads words that are a letter and a partition of source "a": it is owned (o), was in an earlier
// generation (e), or has a copy that is warm (w), followed (f), long (l) or short (s). "full" is a low disk.
func parseMember(text string) candidate {
	c := candidate{sources: map[string]bool{"a": true}, owned: map[shard.ID]bool{}, generation: 2, copies: map[shard.ID]driver.Copy{}}
	kinds := map[byte]driver.Copy{'w': {Next: 5, Followed: true, Warm: true}, 'f': {Next: 2, Followed: true}, 'l': {Next: 9}, 's': {Next: 1}}
	for word := range strings.FieldsSeq(text) {
		switch id := (shard.ID{Source: "a", Partition: int32(word[1] - '0')}); {
		case word == "full":
			c.diskLow = true
		case word[0] == 'o':
			c.owned[id] = true
		case word[0] == 'e':
			c.owned[id], c.generation = true, 1
		default:
			c.copies[id] = kinds[word[0]]
		}
	}
	return c
}

// String has what is owned (o), and what is followed as the successor (n) or as a standby (b).
func (s share) String() string {
	var words []string
	for _, id := range s.owned {
		words = append(words, fmt.Sprint("o", id.Partition))
	}
	for _, id := range slices.SortedFunc(maps.Keys(s.follows), shard.ID.Compare) {
		words = append(words, fmt.Sprint(map[driver.Role]string{driver.Successor: "n", driver.Standby: "b"}[s.follows[id]], id.Partition))
	}
	return strings.Join(words, " ")
}

func TestAssign(t *testing.T) {
	for name, c := range map[string]struct {
		members, want string
		standbys      int
		again         bool
	}{
		"nobody has anything":            {members: "|", want: "o0|o1"},
		"a newcomer only follows":        {members: "o0 o1|", want: "o0 o1|n1"},
		"it keeps to what it has begun":  {members: "o0 o1|f0 l1", want: "o0 o1|n0"},
		"a long copy is not a warm one":  {members: "o0 o1|l0", want: "o0 o1|n0"},
		"the owner lets go first":        {members: "o0 o1|w0", want: "o1|b0", again: true},
		"and the warm copy gets it":      {members: "l0 o1|w0", want: "o1|o0"},
		"no owner: the longest copy":     {members: "s0 s1|l0 l1", want: "n1|o0 o1"},
		"no owner: not a full disk":      {members: "full|", want: "n1|o0 o1"},
		"no owner: warm copies share":    {members: "w0 w1|w0 w1", want: "o0|o1"},
		"the later of two owners":        {members: "e0 e1|o0", want: "o1|o0"},
		"standbys":                       {members: "o0|o1", standbys: 1, want: "o0 b1|o1 b0"},
		"no more standbys than members":  {members: "o0|o1", standbys: 5, want: "o0 b1|o1 b0"},
		"a standby stays where it is":    {members: "o0|o1|w0 w1", standbys: 1, want: "o0|o1|b0 b1"},
		"a standby takes over":           {members: "o1|w0", standbys: 1, want: "o1 b0|o0 b1"},
		"the last owner becomes standby": {members: "o0 o1|w0 w1", standbys: 1, want: "o0 b1|b0 b1", again: true},
	} {
		var members []candidate
		for text := range strings.SplitSeq(c.members, "|") {
			members = append(members, parseMember(text))
		}
		shares, again := assign(members, map[string]int32{"a": 2}, c.standbys)
		var got []string
		for _, s := range shares {
			got = append(got, s.String())
		}
		if strings.Join(got, "|") != c.want || again != c.again {
			t.Errorf("%s: got %q and again %v, want %q and %v", name, strings.Join(got, "|"), again, c.want, c.again)
		}
	}
}

// Members come and go and copies warm up at random, and then the group must come to rest.
func TestShardsMoveOnlyToWarmCopiesAndEndEvenlyShared(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		partitions, standbys := map[string]int32{"a": 1 + rng.Int32N(12), "b": 1 + rng.Int32N(6)}, rng.IntN(3)
		var (
			members []candidate
			shares  []share
			again   bool
			letGo   map[shard.ID]bool
		)
		const unsettled, rounds = 12, 30
		for round := range rounds {
			switch {
			case again || round >= unsettled:
			case len(members) == 0 || rng.IntN(2) == 0:
				members = slices.Insert(members, rng.IntN(len(members)+1), candidate{sources: map[string]bool{"a": true, "b": true}})
			case len(members) > 1 && rng.IntN(2) == 0:
				members = members[1:]
			}
			shares, again = assign(members, partitions, standbys)
			owners, followers, revoked := map[shard.ID]int{}, map[shard.ID]int{}, map[shard.ID]bool{}
			for m, s := range shares {
				for _, id := range s.owned {
					taken := !members[m].owned[id] && slices.ContainsFunc(members, func(c candidate) bool { return c.owned[id] })
					if owners[id]++; owners[id] > 1 || taken || letGo[id] && !members[m].copies[id].Warm || s.follows[id] != 0 {
						t.Fatalf("seed %d, round %d: member %d may not have %s", seed, round, m, id)
					}
				}
				for id := range s.follows {
					followers[id]++
				}
			}
			for source, count := range partitions {
				for p := range count {
					id := shard.ID{Source: source, Partition: p}
					warm := slices.ContainsFunc(members, func(c candidate) bool { return c.copies[id].Warm })
					owned := slices.ContainsFunc(members, func(c candidate) bool { return c.owned[id] })
					if revoked[id] = owners[id] == 0; revoked[id] && (!again || !warm || !owned) {
						t.Fatalf("seed %d, round %d: %s has no owner", seed, round, id)
					}
					if want := min(standbys, len(members)-1); followers[id] < want || round == rounds-1 && followers[id] != want {
						t.Fatalf("seed %d, round %d: %s has %d copies, want %d", seed, round, id, followers[id], want)
					}
				}
			}
			letGo = revoked
			for m, s := range shares {
				c := candidate{sources: members[m].sources, owned: map[shard.ID]bool{}, copies: map[shard.ID]driver.Copy{}}
				for id := range members[m].owned {
					c.copies[id] = driver.Copy{Next: int64(round)}
				}
				for id, was := range members[m].copies {
					c.copies[id] = driver.Copy{Next: was.Next}
				}
				for _, id := range slices.SortedFunc(maps.Keys(s.follows), shard.ID.Compare) {
					warm := members[m].copies[id].Warm || !again && (round >= unsettled || rng.IntN(2) == 0)
					c.copies[id] = driver.Copy{Next: int64(round), Followed: true, Warm: warm}
				}
				for _, id := range s.owned {
					c.owned[id] = true
					delete(c.copies, id)
				}
				members[m] = c
			}
		}
		byCount := func(a, b share) int { return len(a.owned) - len(b.owned) }
		if again || byCount(slices.MaxFunc(shares, byCount), slices.MinFunc(shares, byCount)) > 1 {
			t.Fatalf("seed %d ends with %v", seed, shares)
		}
	}
}

func TestAMemberIsGivenOnlyJournalsThatItKnows(t *testing.T) {
	knowing := candidate{sources: map[string]bool{"a": true}}
	shares, _ := assign([]candidate{{}, knowing}, map[string]int32{"a": 2, "unknown": 1}, 1)
	if got := fmt.Sprint(shares); got != "[ o0 o1]" {
		t.Errorf("got %s", got)
	}
}

func TestFormat1OfTheMembersMetadata(t *testing.T) {
	const offered = `{"format":1,"copies":{"a":{"0":5,"1":2,"2":9}},"followed":{"a":[1]},"warm":{"a":[0]},"disk_low":true}`
	want := parseMember("w0 f1 l2").copies
	if copies, low := decodeOffer([]byte(offered)); !maps.Equal(copies, want) || !low || string(encodeOffer(want, true)) != offered {
		t.Errorf("read %v, wrote %s", copies, encodeOffer(want, true))
	}
	const ordered = `{"format":1,"standby":{"a":[0]},"successor":{"b":[0]},"again":true}`
	roles := map[shard.ID]driver.Role{{Source: "a"}: driver.Standby, {Source: "b"}: driver.Successor}
	if follows, again := decodeOrders([]byte(ordered)); !maps.Equal(follows, roles) || !again || string(encodeOrders(roles, true)) != ordered {
		t.Errorf("read %v, wrote %s", follows, encodeOrders(roles, true))
	}
	for _, data := range []string{"", "{", strings.Replace(offered, "1", "2", 1), strings.Replace(ordered, "1", "2", 1)} {
		copies, _ := decodeOffer([]byte(data))
		if follows, _ := decodeOrders([]byte(data)); copies != nil || follows != nil {
			t.Errorf("%q was read", data)
		}
	}
}
