package dlq

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

// FirstKept returns, by partition, an offset before which every letter has been replayed or purged. With
// onlyLetters it passes over records that are not dead letters, and otherwise stops at one. If ctx's deadline comes
// while it reads, it returns as far as it has got.
func (t Topic) FirstKept(ctx context.Context, onlyLetters bool) (map[int32]int64, error) {
	v, err := t.look(ctx)
	if err != nil {
		return nil, err
	}
	first := map[int32]int64{}
	for _, s := range v.spans {
		first[s.Partition] = s.Start
		err := kafka.Scan(ctx, v.Kafka, v.name(), s, func(r *kgo.Record) error {
			first[s.Partition] = r.Offset
			if l, ok := v.letter(r); ok && l.State == Dead || !ok && !onlyLetters {
				return errEnough
			}
			return nil
		})
		switch {
		case err == nil:
			first[s.Partition] = s.End
		case errors.Is(err, context.DeadlineExceeded) && first[s.Partition] > s.Start:
			return first, nil
		case !errors.Is(err, errEnough):
			return nil, err
		}
	}
	return first, nil
}
