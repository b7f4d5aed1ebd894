package inspect

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

const (
	searchBudgetBytes = 8 << 20
	// One page's search looks at about this many messages on each instance, and at least minScanned in a shard.
	maxScanned = 400_000
	minScanned = 2000
)

type search struct {
	Filter apitypes.PendingFilter
	After  *ref
	Limit  int
	// Homes are searched besides the shards of the filter's source, for what came from there to their gates.
	Homes []shard.ID
	// Leads, if there are any, are all that is to be looked up.
	Leads []lead
	// Unnamed is set once the filter's id has been found to name nothing. A message that has let go of its id is found only by a scan.
	Unnamed bool

	nowMs int64 // of the instance that searches
}

// A lead is where an id's home says that one of its retries or leases is, or its message at a gate. It is under the id's own name there if it has
// no other, or has since been dead-lettered to a queue.
type lead struct {
	Shard shard.ID
	Name  string
}

// findings hold the first matches, in order.
type findings struct {
	Items []found
	// Through is how far they are complete; nil means to the end.
	Through *ref
	Shards  []shard.ID
	Leads   []lead
}

func (f *findings) add(answers map[string]findings) {
	for _, other := range answers {
		f.Items, f.Through = append(f.Items, other.Items...), earlier(f.Through, other.Through)
		f.Shards, f.Leads = append(f.Shards, other.Shards...), append(f.Leads, other.Leads...)
	}
}

type found struct {
	At      ref
	Summary apitypes.PendingSummary
}

// settle drops what lies beyond the limit, or beyond a part that has not been searched.
func (f *findings) settle(limit int) {
	f.Items = slices.DeleteFunc(f.Items, func(item found) bool { return f.Through != nil && item.At.compare(*f.Through) > 0 })
	slices.SortFunc(f.Items, func(a, b found) int { return a.At.compare(b.At) })
	// A shard that is changing hands can be searched twice.
	f.Items = slices.CompactFunc(f.Items, func(a, b found) bool { return a.At == b.At })
	if len(f.Items) > limit {
		f.Items, f.Through = f.Items[:limit], new(f.Items[limit-1].At)
	}
}

// Pending returns a page of the messages that a filter selects.
func (s *Service) Pending(ctx context.Context, filter apitypes.PendingFilter, after string, limit int) (page apitypes.PendingPage, err error) {
	q := search{Filter: filter, Limit: limit}
	if after != "" {
		at, err := parseRef("after", after)
		if err != nil {
			return page, err
		}
		q.After = &at
	}
	if err := s.checkSource(filter.Source); err != nil {
		return page, err
	}
	var all findings
	v := s.Survey(ctx)
	holders := v.Holders(filter.Source)
	if filter.Source != "" && filter.Source != s.cfg.InboxTopic() && filter.ID == "" {
		q.Homes = s.homesFor(v, filter)
	}
	for _, home := range q.Homes {
		if owner, ok := v.Owners[home]; ok && !slices.Contains(holders, owner) {
			holders = append(holders, owner)
		}
	}
	answers, _ := AskAll(ctx, ReadTimeout, s.search, holders, q)
	all.add(answers)
	page.Items, page.Missing = []apitypes.PendingSummary{}, s.Missing(filter.Source, all.Shards)
	for _, home := range q.Homes {
		if !slices.Contains(all.Shards, home) {
			page.Missing = append(page.Missing, home.String())
		}
	}
	for _, name := range s.follow(ctx, v, q, &all) {
		if !slices.Contains(page.Missing, name) {
			page.Missing = append(page.Missing, name)
		}
	}
	if filter.ID != "" && len(all.Items) == 0 && all.Through == nil {
		q.Unnamed, all = true, findings{}
		answers, _ = AskAll(ctx, ReadTimeout, s.search, holders, q)
		all.add(answers)
		for _, name := range s.Missing(filter.Source, all.Shards) {
			if !slices.Contains(page.Missing, name) {
				page.Missing = append(page.Missing, name)
			}
		}
	}
	all.settle(limit)
	for _, item := range all.Items {
		item.Summary.Ref = item.At.String()
		page.Items = append(page.Items, item.Summary)
	}
	if all.Through != nil {
		page.Next = all.Through.String()
	}
	return page, ctx.Err()
}

// follow adds what the leads of a first search lead to, and names the shards that could not be asked.
func (s *Service) follow(ctx context.Context, v Survey, q search, all *findings) (missing []string) {
	var owners []string
	for _, l := range all.Leads {
		if owner, ok := v.Owners[l.Shard]; ok && !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	}
	q.Leads, all.Shards = all.Leads, nil
	answers, _ := AskAll(ctx, ReadTimeout, s.search, owners, q)
	all.add(answers)
	for _, l := range q.Leads {
		if !slices.Contains(all.Shards, l.Shard) {
			missing = append(missing, l.Shard.String())
		}
	}
	return missing
}

func (s *Service) searchHere(ctx context.Context, q search) (f findings, err error) {
	q.nowMs = s.local.Topology.Now().UnixMilli()
	s.complete(&q.Filter)
	err = s.withView(ctx, func(shards []ShardView) (err error) {
		names := q.names(shards)
		shards = slices.DeleteFunc(shards, func(v ShardView) bool { return names[v.ID] == nil })
		for i := 0; i < len(shards) && err == nil; i++ {
			if q.Filter.ID != "" && !q.Unnamed {
				err = q.lookUp(shards[i], names[shards[i].ID], &f)
			} else {
				err = q.scan(shards[i], max(maxScanned/len(shards), minScanned), &f)
			}
			f.Shards = append(f.Shards, shards[i].ID)
			f.settle(q.Limit)
			err = errors.Join(err, ctx.Err())
		}
		return err
	})
	return f, err
}

// complete lets a filter select what was parked before its queue was renamed, and what came from its source to a gate.
func (s *Service) complete(f *apitypes.PendingFilter) {
	f.Sources = slices.Collect(maps.Keys(s.local.Journals()))
	name := cmp.Or(f.Queue, f.Target)
	if q := s.local.Topology.Current().Topology.Queue(name); q != nil && name == cmp.Or(f.Target, f.Queue) {
		f.EarlierNames = q.RenamedFrom
	}
}

// names has the shards that are to be searched, each with the names under which it may have the filter's id.
func (q *search) names(shards []ShardView) map[shard.ID][]string {
	names, own := map[shard.ID][]string{}, shard.NamesOf(q.Filter.ID)
	for _, v := range shards {
		if len(q.Leads) == 0 && (q.Filter.Source == "" || q.Filter.Source == v.ID.Source || slices.Contains(q.Homes, v.ID)) {
			names[v.ID] = own
		}
	}
	for _, l := range q.Leads {
		if names[l.Shard] == nil {
			names[l.Shard] = slices.Clone(own)
		}
		if l.Name != "" {
			names[l.Shard] = append(names[l.Shard], l.Name)
		}
	}
	return names
}

// consider adds a message to f if it matches. It reports whether there is one.
func (q *search) consider(in shard.ID, names *wheel.Finder, stored wheel.Stored, held *shard.Held, f *findings) (bool, error) {
	if ok, err := held.Read(in, stored); !ok {
		return false, err
	}
	at := ref{stored.DueMs, in, stored.Seq}
	if !held.Matches(&q.Filter, q.nowMs) || q.After != nil && at.compare(*q.After) <= 0 {
		return true, nil
	}
	if q.Filter.ID != "" && q.Filter.Source != "" && q.Filter.Source != cmp.Or(held.IDSource(), held.SentTo(), in.Source) {
		return true, nil
	}
	if held.IsOccurrence() {
		if _, pending, err := held.Series(names); !pending {
			return true, err
		}
	}
	f.Items = append(f.Items, found{at, held.Summary(q.nowMs)})
	return true, nil
}

// lookUp searches the whole shard if it has a recurring message with the id, since no name leads to its occurrences.
func (q *search) lookUp(v ShardView, names []string, f *findings) error {
	finder, recurs := wheel.NewFinder(v.Store), false
	var held shard.Held
	for _, name := range names {
		all, err := finder.All(name)
		for i := 0; i < len(all) && err == nil; i++ {
			if holder, other, ok := shard.OtherName(v.ID, all[i]); ok && len(q.Leads) == 0 && other+q.Filter.Source != "" { // or all shards have been asked
				f.Leads = append(f.Leads, lead{holder, other})
			}
			var isMessage bool
			isMessage, err = q.consider(v.ID, finder, all[i], &held, f)
			recurs = recurs || isMessage && held.Recurs()
		}
		if err != nil {
			return err
		}
	}
	if recurs && len(q.Leads) == 0 {
		return q.scan(v, maxScanned, f)
	}
	return nil
}

func (q *search) scan(v ShardView, most int, f *findings) error {
	from, until := ref{DueMs: math.MinInt64, Shard: v.ID}, q.Filter.Until
	if !q.Filter.From.IsZero() {
		from.DueMs = q.Filter.From.UnixMilli()
	}
	if q.After != nil && q.After.next(v.ID).compare(from) > 0 {
		from = q.After.next(v.ID)
	}
	walk, err := wheel.NewWalk(v.Store, from.DueMs, from.Seq, searchBudgetBytes)
	var held shard.Held
	names, before := wheel.NewFinder(v.Store), len(f.Items)
	for scanned := 1; err == nil; scanned++ {
		var stored wheel.Stored
		if stored, err = walk.Next(); err != nil {
			break
		}
		at := ref{stored.DueMs, v.ID, stored.Seq}
		if f.Through != nil && at.compare(*f.Through) > 0 || !until.IsZero() && at.DueMs > until.UnixMilli() {
			break
		}
		if _, err = q.consider(v.ID, names, stored, &held, f); scanned == most || len(f.Items)-before > q.Limit {
			f.Through = &at
			break
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Message returns the whole of a message that a page has listed.
func (s *Service) Message(ctx context.Context, text string) (record apitypes.PendingRecord, err error) {
	at, err := parseRef("ref", text)
	if err != nil {
		return record, err
	}
	if !slices.Contains(s.Shards(at.Shard.Source), at.Shard) {
		return record, errNotThere
	}
	owner, ok := s.Survey(ctx).Owners[at.Shard]
	if !ok {
		return record, ErrUnavailable(at.Shard.String())
	}
	return Ask(ctx, ReadTimeout, s.fetch, owner, at)
}

var errNotThere = apitypes.Errorf(http.StatusNotFound, "no message is pending there: it has been released, cancelled or moved")

// ErrUnavailable refuses a request that needs a shard which nobody can read.
func ErrUnavailable(shard string) error {
	return apitypes.Errorf(http.StatusServiceUnavailable, "shard %s is being restored, or its instance did not answer; see tarry status, and try again", shard)
}

func (s *Service) fetchHere(ctx context.Context, at ref) (record apitypes.PendingRecord, err error) {
	err = s.withView(ctx, func(shards []ShardView) error {
		i := slices.IndexFunc(shards, func(v ShardView) bool { return v.ID == at.Shard })
		if i < 0 {
			return ErrUnavailable(at.Shard.String())
		}
		walk, err := wheel.NewWalk(shards[i].Store, at.DueMs, at.Seq, searchBudgetBytes)
		if err != nil {
			return err
		}
		stored, err := walk.Next()
		var held shard.Held
		ok := err == nil && stored.DueMs == at.DueMs && stored.Seq == at.Seq
		if ok {
			ok, err = held.Read(at.Shard, stored)
		}
		if ok && held.IsOccurrence() {
			_, ok, err = held.Series(wheel.NewFinder(shards[i].Store))
		}
		if !ok && (err == nil || errors.Is(err, io.EOF)) {
			return errNotThere
		}
		record = apitypes.PendingRecord{PendingSummary: held.Summary(s.local.Topology.Now().UnixMilli()), Message: held.Content()}
		record.Ref = at.String()
		return err
	})
	return record, err
}
