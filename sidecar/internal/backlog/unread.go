package backlog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/sharegroups"
)

const (
	// seekFor bounds one look for deliveries, as behind an open transaction. The next goes on from there.
	seekFor     = 250 * time.Millisecond
	markersWait = 25 * time.Millisecond
	// restFor is how long an answer stands while the group commits nothing. Retention may remove a delivery meanwhile.
	restFor = 5 * time.Second
)

// An UnreadFinder finds the first delivery from one gate's home that a queue's group has yet to read on each partition. It
// remembers what it has read. The zero value is ready.
type UnreadFinder struct {
	logs    knownLogs
	serials map[*partitionLog]*int64 // of the one record that a log has counted

	// The last census, if every partition was known by it.
	census   *census
	censusAt time.Time
}

// Find returns their serials. A partition that has none is left out, and one of which that is not known has 0. With an
// error it may still return what it knows.
func (f *UnreadFinder) Find(ctx context.Context, client *kgo.Client, q *router.Queue, home int32) (map[partition]int64, error) {
	began := time.Now()
	if f.census = nil; f.logs == nil {
		f.logs, f.serials = knownLogs{}, map[*partitionLog]*int64{}
	}
	// A transaction that has committed may lack its markers, so the last stable offset can lie before a delivery.
	c, err := takeCensus(ctx, client, withOpenTransactions, *q)
	if err != nil {
		return nil, err
	}
	logs, err := f.logs.locate(c, q)
	if err != nil {
		return nil, err
	}
	f.logs.forget(began)
	maps.DeleteFunc(f.serials, func(l *partitionLog, _ *int64) bool { return l.seenAt.Before(began) })
	byLeader := map[int32][]*partitionLog{}
	for _, l := range logs {
		if f.serials[l] == nil {
			f.serials[l] = new(int64)
		}
		l.seeks, byLeader[l.leader] = isDelivery(q, home, f.serials[l]), append(byLeader[l.leader], l)
	}
	var seeking sync.WaitGroup
	for leader, logs := range byLeader {
		seeking.Go(func() { seek(ctx, client.Broker(int(leader)), logs) })
	}
	seeking.Wait()

	first, known := map[partition]int64{}, true
	for _, l := range logs {
		switch {
		case l.count > 0:
			first[l.partition] = *f.serials[l]
		case l.to < l.end:
			first[l.partition], known = 0, false
		}
		if l.err != nil && !kerr.IsRetriable(l.err) && l.err != kerr.OffsetOutOfRange { //nolint:errorlint // trimmed since the census
			err = cmp.Or(err, topicTrouble(l.Topic, l.err))
		}
	}
	if known {
		f.census, f.censusAt = c, began
	}
	return first, err
}

// Stands reports, by one request, whether the last answer still holds for the deliveries that had been made by then.
func (f *UnreadFinder) Stands(ctx context.Context, client *kgo.Client, group string) bool {
	if f.census == nil || time.Since(f.censusAt) > restFor {
		return false
	}
	if was, shared := f.census.shared[group]; shared {
		is := sharegroups.PositionsOf(ctx, client, group)[group]
		return is.Err == nil && maps.EqualFunc(was.ByTopic, is.ByTopic, maps.Equal)
	}
	was, is := f.census.committed[group], kadm.NewClient(client).FetchManyOffsets(ctx, group)[group]
	return is.Err == was.Err && maps.EqualFunc(was.Fetched, is.Fetched, func(a, b map[int32]kadm.OffsetResponse) bool { //nolint:errorlint // both may say that there is no group
		return maps.EqualFunc(a, b, func(a, b kadm.OffsetResponse) bool { return a.At == b.At })
	})
}

// isDelivery notes the serial of a record that it accepts. Serials of different homes have nothing to do with each other.
func isDelivery(q *router.Queue, home int32, serial *int64) func(*kgo.Record) bool {
	return func(r *kgo.Record) bool {
		var receipt header.GateReceipt
		var ours bool
		for _, h := range r.Headers {
			switch h.Key {
			case header.Gate:
				receipt, _ = header.ParseGateReceipt(string(h.Value))
			case header.Queue:
				ours = string(h.Value) == q.Name || slices.Contains(q.RenamedFrom, string(h.Value))
			}
		}
		*serial = receipt.Serial
		return ours && receipt.Serial != 0 && receipt.Home == home
	}
}

// seek reads one broker's logs until each has what it seeks, or has ended.
func seek(ctx context.Context, broker *kgo.Broker, logs []*partitionLog) {
	left := func() (offsets int64) {
		logs = slices.DeleteFunc(logs, func(l *partitionLog) bool { return l.count > 0 || l.to >= l.end || l.err != nil })
		for _, l := range logs {
			offsets += l.end - l.to
		}
		return offsets
	}
	for round, began := 0, time.Now(); time.Since(began) < seekFor && ctx.Err() == nil; round++ {
		before := left()
		if before == 0 {
			return
		}
		if countRound(ctx, broker, logs, rounds[min(round, len(rounds)-1)]); left() == before {
			sleep.For(ctx, markersWait)
		}
	}
}
