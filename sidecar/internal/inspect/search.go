package inspect

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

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
}

// findings hold the first matches, in order.
type findings struct {
	Items []found
	// Through is how far they are complete; nil means to the end.
	Through *ref
	Shards  []shard.ID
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
	if _, known := s.local.Journals()[filter.Source]; !known && filter.Source != "" {
		return page, apitypes.Errorf(http.StatusNotFound, "%q is not a source of this deployment", filter.Source)
	}
	answers, _ := AskAll(ctx, ReadTimeout, s.search, s.Survey(ctx).Holders(filter.Source), q)
	var all findings
	for _, f := range answers {
		all = findings{append(all.Items, f.Items...), earlier(all.Through, f.Through), append(all.Shards, f.Shards...)}
	}
	all.settle(limit)
	page.Items, page.Missing = []apitypes.PendingSummary{}, s.Missing(filter.Source, all.Shards)
	for _, item := range all.Items {
		item.Summary.Ref = item.At.String()
		page.Items = append(page.Items, item.Summary)
	}
	if all.Through != nil {
		page.Next = all.Through.String()
	}
	return page, ctx.Err()
}

func (s *Service) searchHere(ctx context.Context, q search) (f findings, err error) {
	err = s.withView(ctx, func(shards []ShardView) (err error) {
		shards = slices.DeleteFunc(shards, func(v ShardView) bool { return q.Filter.Source != "" && v.ID.Source != q.Filter.Source })
		for i := 0; i < len(shards) && err == nil; i++ {
			if q.Filter.ID != "" {
				err = q.lookUp(shards[i], &f)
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

// consider adds a message to f if it matches.
func (q *search) consider(id shard.ID, stored wheel.Stored, held *shard.Held, nowMs int64, f *findings) error {
	ok, err := held.Read(id, stored)
	if at := (ref{stored.DueMs, id, stored.Seq}); ok && held.Matches(&q.Filter, nowMs) && (q.After == nil || at.compare(*q.After) > 0) {
		f.Items = append(f.Items, found{at, held.Summary(nowMs)})
	}
	return err
}

func (q *search) lookUp(v ShardView, f *findings) error {
	for _, name := range shard.NamesOf(q.Filter.ID) {
		stored, ok, err := wheel.Find(v.Store, name)
		if ok {
			err = q.consider(v.ID, stored, new(shard.Held), time.Now().UnixMilli(), f)
		}
		if err != nil {
			return err
		}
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
	before, nowMs := len(f.Items), time.Now().UnixMilli()
	for scanned := 1; err == nil; scanned++ {
		var stored wheel.Stored
		if stored, err = walk.Next(); err != nil {
			break
		}
		at := ref{stored.DueMs, v.ID, stored.Seq}
		if f.Through != nil && at.compare(*f.Through) > 0 || !until.IsZero() && at.DueMs > until.UnixMilli() {
			break
		}
		if err = q.consider(v.ID, stored, &held, nowMs, f); scanned == most || len(f.Items)-before > q.Limit {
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
		if !ok && (err == nil || errors.Is(err, io.EOF)) {
			return errNotThere
		}
		record = apitypes.PendingRecord{PendingSummary: held.Summary(time.Now().UnixMilli()), Message: held.Content()}
		record.Ref = at.String()
		return err
	})
	return record, err
}
