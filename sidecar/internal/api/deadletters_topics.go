package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
)

const topicsReadAtOnce = 8

// A letterSelection is what a filter selects, in all the topics that may have any of it.
type letterSelection struct {
	filter dlq.Filter
	apitypes.DeadLetterPlaces
}

func selectLetters(ctx context.Context, d DeadLetters, in apitypes.DeadLetterFilter) (s letterSelection, err error) {
	if s.filter, err = parseLetterFilter(in); err == nil {
		s.DeadLetterPlaces, err = d.Find(ctx, in)
	}
	return s, err
}

// selectTopics is for what takes a position, or changes letters. An exchange may have copied a letter to several topics, and
// each copy would be replayed, so it refuses to choose among them. Letters that were replayed count, or a repeat would choose the next.
// It returns one topic, and without positions also those that have such letters from the broker.
func selectTopics(ctx context.Context, d DeadLetters, in apitypes.DeadLetterFilter) (topics []dlq.Topic, _ dlq.Filter, err error) {
	s, err := selectLetters(ctx, d, in)
	if err != nil || len(s.Topics) == 1 {
		return s.Topics, s.filter, err
	}
	pages, err := readEach(ctx, s.Topics, func(ctx context.Context, t dlq.Topic) (dlq.Page, error) {
		return t.List(ctx, dlq.Query{Filter: s.filter, All: true, Limit: 1})
	})
	var rivals []string
	for i, page := range pages {
		if len(page.Letters) == 0 {
			continue
		}
		if topics = append(topics, s.Topics[i]); i >= s.OfShareGroups || len(in.At) > 0 {
			rivals = append(rivals, s.Topics[i].Name)
		}
	}
	if err == nil && len(rivals) > 1 {
		doubt := ", and may be copies of each other"
		if len(in.At) > 0 && s.Forwarding == nil {
			doubt = ""
		}
		err = apitypes.Errorf(http.StatusConflict, "such letters are in the topics %s%s; give one of these as the topic (--topic)", strings.Join(rivals, ", "), doubt)
	}
	if len(topics) == 0 {
		topics = s.Topics[len(s.Topics)-1:]
	}
	return topics, s.filter, err
}

// readEach takes a topic that does not exist for an empty one, unless it is the last: a binding may name a topic before it is made.
func readEach[T any](ctx context.Context, topics []dlq.Topic, read func(context.Context, dlq.Topic) (T, error)) ([]T, error) {
	found := make([]T, len(topics))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(topicsReadAtOnce)
	for i, topic := range topics {
		readers.Go(func() (err error) {
			if found[i], err = read(ctx, topic); errors.Is(err, dlq.ErrNotFound) && i < len(topics)-1 {
				return nil
			}
			return err
		})
	}
	return found, readers.Wait()
}

// page's cursor is a position, which with several topics follows a topic and a colon.
func (s letterSelection) page(ctx context.Context, all bool, after string, limit int) (page apitypes.DeadLetterPage, err error) {
	topics, from := s.Topics, dlq.Position{}
	if name, position, ok := strings.Cut(after, ":"); ok {
		i := slices.IndexFunc(topics, func(t dlq.Topic) bool { return t.Name == name })
		if i < 0 {
			return page, badLetterRequest("after: topic %.80q has none of these letters; start again from the first page", name)
		}
		topics, after = topics[i:], position
	}
	if after != "" {
		if from, err = dlq.ParsePosition(after); err != nil {
			return page, badLetterRequest("after: %s", err)
		}
	}
	found, err := readEach(ctx, topics, func(ctx context.Context, t dlq.Topic) (dlq.Page, error) {
		query := dlq.Query{Filter: s.filter, All: all, Limit: limit}
		if t.Name == topics[0].Name {
			query.From = from
		}
		return t.List(ctx, query)
	})
	page.Items, page.Forwarding = []apitypes.DeadLetterSummary{}, s.Forwarding
	for i, part := range found {
		if room := limit - len(page.Items); len(part.Letters) > room {
			part.Letters, part.Next = part.Letters[:room], &part.Letters[room].Position
		}
		for _, l := range part.Letters {
			page.Items = append(page.Items, apitypes.SummaryOf(topics[i].Name, l))
		}
		if part.Next != nil {
			if page.Next = part.Next.String(); len(s.Topics) > 1 {
				page.Next = topics[i].Name + ":" + page.Next
			}
			break
		}
	}
	return page, err
}

func (s letterSelection) counts(ctx context.Context, all bool) (apitypes.DeadLetterCounts, error) {
	found, err := readEach(ctx, s.Topics, func(ctx context.Context, t dlq.Topic) (map[dlq.Reason]int, error) {
		return t.Count(ctx, dlq.Query{Filter: s.filter, All: all})
	})
	counts := apitypes.DeadLetterCounts{Reasons: map[dlq.Reason]int{}, Forwarding: s.Forwarding}
	for _, reasons := range found {
		for reason, n := range reasons {
			counts.Reasons[reason] += n
			counts.Total += n
		}
	}
	return counts, err
}

func (s letterSelection) groups(ctx context.Context, all bool) (apitypes.DeadLetterGroups, error) {
	found, err := readEach(ctx, s.Topics, func(ctx context.Context, t dlq.Topic) (dlq.Grouping, error) {
		return t.Groups(ctx, dlq.Query{Filter: s.filter, All: all})
	})
	sum := found[0]
	for _, part := range found[1:] {
		sum.Total, sum.Truncated = sum.Total+part.Total, sum.Truncated || part.Truncated
		for _, g := range part.Groups {
			i := slices.IndexFunc(sum.Groups, func(other dlq.Group) bool { return other.ID == g.ID })
			if i < 0 {
				sum.Groups = append(sum.Groups, g)
				continue
			}
			same := &sum.Groups[i]
			same.Common = commonWords(same.Common, g.Common)
			if same.Count += g.Count; g.Last.After(same.Last) {
				same.Last, same.Error = g.Last, g.Error
			}
			if g.First.Before(same.First) {
				same.First = g.First
			}
		}
	}
	slices.SortStableFunc(sum.Groups, func(a, b dlq.Group) int { return cmp.Compare(b.Count, a.Count) })
	groups := apitypes.GroupsOf(sum)
	groups.Forwarding = s.Forwarding
	return groups, err
}

// commonWords puts "…" for each word in which two texts of one group differ. They have the same number of words.
func commonWords(a, b string) string {
	words, others := strings.Split(a, " "), strings.Split(b, " ")
	for i := range min(len(words), len(others)) {
		if words[i] != others[i] {
			words[i] = "…"
		}
	}
	return strings.Join(words, " ")
}
