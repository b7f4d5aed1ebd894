package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/sidecar/internal/topics"
)

const grows = "what has been read is not deleted, so the topic grows"

func (r *round) trim(ctx context.Context) error {
	states := slices.DeleteFunc(r.with(managed), func(s *state) bool { return s.IDs })
	if len(states) == 0 {
		return nil
	}
	groups, err := r.readGroups(ctx, states)
	if err != nil {
		return fmt.Errorf("messages that have been read are not deleted, so topics grow: %w", err)
	}
	// A partition that does not answer is missing from these, and holds up only its topic.
	admin := kadm.NewClient(r.Client)
	starts, startErr := admin.ListStartOffsets(ctx, namesOf(states)...)
	ends, endErr := admin.ListEndOffsets(ctx, namesOf(states)...)
	for _, s := range states {
		first, end := offsetsOf(starts, s.info), offsetsOf(ends, s.info)
		if first == nil || end == nil {
			r.trimming.add(s.Name, cmp.Or(startErr, endErr, errors.New("a partition does not answer")))
		} else if !slices.Equal(first, end) {
			r.trimming.add(s.Name, r.trimTopic(ctx, s, groups[s.Name], first, end))
		}
	}
	return nil
}

// offsetsOf returns nil unless it has every partition's.
func offsetsOf(listed kadm.ListedOffsets, topic topics.Info) (offsets []int64) {
	for p := range int32(len(topic.InSync)) {
		o, ok := listed.Lookup(topic.Name, p)
		if !ok || o.Err != nil {
			return nil
		}
		offsets = append(offsets, o.Offset)
	}
	return offsets
}

func (r *round) trimTopic(ctx context.Context, s *state, groups map[string]progress, starts, ends []int64) error {
	readers, err := r.readers(ctx, s, groups)
	if err != nil {
		return err
	}
	read := make([]int64, len(ends))
	for p, end := range ends {
		read[p] = slowest(readers, int32(p), end)
	}
	needed, err := r.firstOriginals(ctx, s, groups, starts)
	if err != nil {
		return err
	}
	for p, offset := range needed {
		read[p] = min(read[p], offset)
	}
	if len(s.entry.Marks) == 0 && slices.Max(read) == 0 {
		return nil
	}
	marks, before := advance(s.entry.Marks, read, r.Now(), r.TrimAfter)
	if !slices.EqualFunc(marks, s.entry.Marks, mark.equal) {
		s.entry.Marks = marks
		if err := s.entry.put(ctx, r.Registry, s.Name); err != nil {
			return err
		}
	}
	var offsets kadm.Offsets
	for p, offset := range before {
		if offset > starts[p] {
			offsets.AddOffset(s.Name, int32(p), offset, -1)
		}
	}
	return deleteRead(ctx, r.Client, s.Name, s.info.ID, offsets)
}

// deleteRead deletes the records before some offsets of one topic.
func deleteRead(ctx context.Context, client *kgo.Client, name string, id [16]byte, offsets kadm.Offsets) error {
	if len(offsets) == 0 {
		return nil
	}
	// Kafka deletes by name, and these offsets would be unread in a new topic of that name.
	if now, err := topics.Describe(ctx, client, name); err != nil || now[name].ID != id {
		return err
	}
	return deleteRecords(ctx, client, offsets)
}

func deleteRecords(ctx context.Context, client *kgo.Client, before kadm.Offsets) error {
	deleted, err := kadm.NewClient(client).DeleteRecords(ctx, before)
	deleted.Each(func(d kadm.DeleteRecordsResponse) {
		if !errors.Is(d.Err, kerr.OffsetOutOfRange) { // a purge was first
			err = cmp.Or(err, d.Err)
		}
	})
	if errors.Is(err, kerr.PolicyViolation) {
		err = fmt.Errorf("set a retention.ms on it, since the cluster refuses DeleteRecords: %w", err)
	}
	if err != nil {
		return explain(err, grows, "Delete")
	}
	return nil
}
