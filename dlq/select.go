package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A selection visits, in their order, the letters that a query selects. One that needs its original waits, with those
// behind it, until there is a batch of them, so that one fetch serves many.
type selection struct {
	*view
	query Query
	// whole is for a visit that looks at the message, and not only at its death.
	whole bool
	// visit's letter is valid only until it returns.
	visit func(*Letter) error
	// pass, if set, is told in any order of the records that are left: those that are no letters, and dead ones that are not selected.
	pass func(Position)

	originals    originals
	waiting      []Letter
	waitingBytes int
}

// letters visits what a query selects of the view.
func (v *view) letters(ctx context.Context, q Query, whole bool, visit func(*Letter) error) error {
	s := selection{view: v, query: q, whole: whole, visit: visit}
	return s.of(ctx, func(ctx context.Context, take func(*kgo.Record) error) error { return v.records(ctx, q.From, take) })
}

// of selects among the records that scan gives.
func (s *selection) of(ctx context.Context, scan func(context.Context, func(*kgo.Record) error) error) error {
	s.originals.Topic = s.Topic
	defer s.originals.close()
	err := scan(ctx, func(r *kgo.Record) error { return s.take(ctx, r) })
	if err == nil {
		err = s.flush(ctx)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (s *selection) take(ctx context.Context, r *kgo.Record) error {
	l, ok := s.letter(r)
	switch {
	case ok && l.State != Dead && !s.query.All:
		return nil
	case !ok || !s.holds(&l) || !s.query.matchesDeath(&l) || l.copied() && !s.query.matchesKey(&l):
		s.passOver(Position{r.Partition, r.Offset})
		return nil
	}
	if l.partial = l.partial && (s.whole || s.dependsOnOriginal(&l)); !l.partial && len(s.waiting) == 0 {
		return s.decide(&l)
	}
	s.waiting, s.waitingBytes = append(s.waiting, l.detached()), s.waitingBytes+size(l.Key, l.Value, l.Headers)
	if len(s.waiting) >= maxBatchLetters || s.waitingBytes >= maxBatchBytes {
		return s.flush(ctx)
	}
	return nil
}

func (s *selection) dependsOnOriginal(l *Letter) bool {
	return s.query.ID != "" || s.query.Key != nil && !l.copied()
}

func (s *selection) flush(ctx context.Context) error {
	letters := s.waiting
	s.waiting, s.waitingBytes = nil, 0
	for ; len(letters) > 0; letters = letters[1:] {
		if letters[0].partial {
			if err := s.originals.completeFirst(ctx, letters); err != nil {
				return err
			}
		}
		l := letters[0]
		letters[0] = Letter{} // or the batch would come to hold every original
		if err := s.decide(&l); err != nil {
			return err
		}
	}
	return nil
}

func (s *selection) decide(l *Letter) error {
	switch {
	case s.query.matchesKey(l) && s.query.matchesID(l):
		return s.visit(l)
	case l.Missing != "" && !isLost(l.WhyMissing) && s.dependsOnOriginal(l):
		return fmt.Errorf("dead letter %s of topic %s may be one of those asked for, but %w", l.Position, s.name(), l.WhyMissing)
	}
	s.passOver(l.Position)
	return nil
}

func (s *selection) passOver(at Position) {
	if s.pass != nil {
		s.pass(at)
	}
}
