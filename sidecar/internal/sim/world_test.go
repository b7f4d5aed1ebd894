package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/wheel"
)

const (
	source     = "orders"
	partitions = 3
	instances  = 3
	attempts   = 3
	leaseMs    = 3000

	stormTicks = 400
	calmTicks  = 3000
)

const configuration = `
sources: [{topic: orders, target: out, allow: ['*']}]
queues:
  - {name: jobs, ack_timeout: 3s, retry: {attempts: 3, initial: 500ms}}
  - {name: slow, rate: 5/s}
`

// A bug is planted to show that the checker would notice it.
type bug int

const (
	noBug bug = iota
	noFencing
	writesFirst // the disk is written before the commit
	roundsDown
)

// A world is one seed's history.
type world struct {
	rng    *rand.Rand
	cfg    *config.Config
	router *router.Router
	bug    bug
	calm   bool

	nowMs         int64
	latestClockMs int64 // the furthest that any instance's clock has been

	sources      [partitions][]*kgo.Record
	journals     [partitions]*journal
	transactions []*transaction // that are open or unmarked
	instances    [instances]*instance
	owners       [partitions]int

	ledger
	counts     map[string]int
	violations []string
}

func (w *world) count(what string) { w.counts[what]++ }

func (w *world) violate(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

// chance is true one time in n, until the calm.
func (w *world) chance(n int) bool { return !w.calm && w.rng.IntN(n) == 0 }

func simulate(seed uint64, cfg *config.Config, topology *router.Topology, planted bug) *world {
	w := &world{
		rng: rand.New(rand.NewPCG(seed, 0)), cfg: cfg, router: topology.NewRouter(), bug: planted,
		nowMs: 1_800_000_000_000, counts: map[string]int{}, ledger: ledger{byOrigin: map[string]*sent{}},
	}
	w.nowMs += w.rng.Int64N(1 << 30)
	for p := range w.journals {
		w.journals[p] = new(journal)
	}
	for i := range w.instances {
		in := &instance{world: w, budget: wheel.NewBudget([]int64{0, 4 << 10, 1 << 20}[w.rng.IntN(3)])}
		for p := range in.slots {
			in.slots[p].disk = &disk{wheel.NewMemoryStore(), func(changes int) (int, bool) { return w.rng.IntN(changes + 1), w.chance(60) }}
		}
		w.instances[i] = in
	}

	wildClocks := w.rng.IntN(3) == 0
	for range stormTicks {
		w.nowMs += 1 + w.rng.Int64N(80)
		w.act()
		w.fault(wildClocks)
		w.tick()
	}

	w.calm = true
	w.stopRecurring()
	for _, in := range w.instances {
		in.skewMs, in.resumeMs = 0, 0
	}
	for tick := 0; tick < calmTicks && (tick%10 != 0 || !w.drained()); tick++ {
		w.nowMs += 1 + int64(tick*tick/50) // ever faster, to get through the long delays
		w.tick()
	}
	if !w.drained() {
		w.violate("the backlog did not drain")
	}
	w.audit()
	return w
}

func (w *world) tick() {
	for _, in := range w.instances {
		// An instance hears of a move some time after it has happened.
		for p := range in.slots {
			if !w.chance(2) && w.nowMs >= in.resumeMs && (w.calm || w.chance(3)) {
				in.slots[p].owned = w.instances[w.owners[p]] == in
			}
		}
		for range 1 + w.rng.IntN(4) {
			in.move()
			w.coordinate()
		}
	}
	w.consume()
}

// coordinate is Kafka's part: it times transactions out, and writes markers.
func (w *world) coordinate() {
	w.transactions = slices.DeleteFunc(w.transactions, func(txn *transaction) bool {
		abandoned := !slices.ContainsFunc(w.instances[:], func(in *instance) bool { return in.last == txn })
		if txn.fate == open && (w.chance(150) || abandoned && (w.calm || w.chance(10))) {
			txn.fate = aborted
		}
		for txn.fate != open && len(txn.unmarked) > 0 && !w.chance(4) {
			txn.mark()
		}
		return txn.fate != open && len(txn.unmarked) == 0
	})
}

func (w *world) fault(wildClocks bool) {
	in, p := w.instances[w.rng.IntN(instances)], w.rng.IntN(partitions)
	s := &in.slots[p]
	kinds := []struct {
		name string
		do   func()
	}{
		{"crashes", in.crash},
		{"handovers", func() { w.owners[p] = w.rng.IntN(instances) }},
		{"pauses", func() { in.resumeMs, w.owners[p] = w.nowMs+w.rng.Int64N(3000), w.rng.IntN(instances) }},
		{"compactions", func() { w.journals[p].compact(1 + w.rng.IntN(5)) }},
		{"snapshots", func() { s.snapshot = s.disk.content() }},
		{"stale or empty disks", func() { in.crash(); s.disk.replace(s.snapshot) }},
		{"damaged disks", func() {
			in.crash()
			if content := s.disk.content(); len(content) > 0 {
				i := w.rng.IntN(len(content))
				s.disk.replace(slices.Delete(content, i, i+1))
			}
		}},
		{"clock steps", func() {
			if in.skewMs = w.rng.Int64N(200) - 100; wildClocks {
				in.skewMs = []int64{0, 0, 2000, -2000, 60_000, -60_000}[w.rng.IntN(6)]
			}
		}},
	}
	if w.chance(8) {
		kind := kinds[w.rng.IntN(len(kinds))]
		w.count(kind.name)
		kind.do()
	}
}

func (w *world) drained() bool {
	for p, owner := range w.owners {
		in := w.instances[owner]
		s := &in.slots[p]
		if in.step != nil || s.shard == nil || !s.shard.Claimed() || s.shard.Pending() > 0 || s.shard.Checkpoint().Offset < int64(len(w.sources[p])) {
			return false
		}
	}
	return len(w.inHand) == 0
}
