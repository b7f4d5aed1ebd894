package dlq

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka"
)

// ErrSuperseded means that a later replay or purge of the same topic took over. Nothing was lost or
// doubled, and running again does what is left.
var ErrSuperseded = errors.New("another replay or purge of this topic has taken over; run again to do what is left")

// A Report says how far a replay or purge has come.
type Report struct {
	// Done counts the letters that were replayed or purged, or in a dry run would have been. If the run
	// failed, its last batch may have gone through uncounted.
	Done    int
	Reasons map[Reason]int
	// Skipped counts selected letters that could not be replayed, and stay dead. Skips has the first few.
	Skipped int
	Skips   []Skip
	// WithoutHeaders counts those of Done that had only the key and value which the broker had copied.
	WithoutHeaders int
	// Deleted counts the offsets that a purge removed from Kafka.
	Deleted int64
	// Scanned of the topic's Total offsets have been looked at.
	Scanned, Total int64
}

// A Skip is a letter that was not replayed.
type Skip struct {
	At  Position
	Why string
}

const (
	maxSkips = 20
	// An open transaction holds up the inbox, so a batch is gathered first and then written at once.
	maxBatchLetters = 1000
	maxBatchBytes   = 4 << 20
	progressOffsets = 10_000
)

// A run is one replay or purge. It ends at its first failure, since a client that recovered its producer id
// would go on with marks that are out of date.
type run struct {
	*view
	client   *kafka.Producer
	dry      bool
	progress func(Report)
	// inboxBytes is the largest batch that the inbox takes.
	inboxBytes int

	report   Report
	reported int64 // Scanned, when progress was last called

	// The batch that is being gathered.
	staged []staged
	bytes  int
}

// A staged letter is purged, or replayed if it has a record.
type staged struct {
	at      Position
	reason  Reason
	record  *kgo.Record
	missing Part
}

func (t Topic) inboxTopic() string { return t.deployment() + ".inbox" }

// begin fences whichever run came before, and only then reads the marks, which that run can no longer change.
func (t Topic) begin(ctx context.Context, dry bool, progress func(Report)) (*run, error) {
	client, err := kgo.NewClient(t.Kafka...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	r := &run{dry: dry, progress: progress, report: Report{Reasons: map[Reason]int{}}}
	if r.view, err = t.measure(ctx, admin); err != nil {
		return nil, err
	}
	for _, s := range r.spans {
		r.report.Total += max(s.End-s.Start, 0)
	}
	r.inboxBytes = batchLimit(ctx, admin, t.inboxTopic())
	if !dry {
		err = r.fence(ctx)
	}
	if err == nil {
		err = r.readMarks(ctx, admin)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	r.tell()
	return r, nil
}

// batchLimit leaves it to the broker to refuse a letter where it may not ask.
func batchLimit(ctx context.Context, admin *kadm.Client, topic string) int {
	described, _ := admin.DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, c := range resource.Configs {
			if n, err := strconv.Atoi(c.MaybeValue()); c.Key == "max.message.bytes" && err == nil {
				return min(n, kafka.MaxBatchBytes)
			}
		}
	}
	return kafka.MaxBatchBytes
}

func (r *run) fence(ctx context.Context) (err error) {
	hash := sha256.Sum256([]byte(r.name()))
	id := fmt.Sprintf("%s.replay.%x", r.deployment(), hash[:8])
	if r.client, err = kafka.NewTransactional(id, r.Kafka...); err != nil {
		return err
	}
	return superseded(r.client.Fence(ctx))
}

func (r *run) close() {
	if r.client != nil {
		r.client.Close()
	}
}

// walk visits every record of the view, and keeps track of how far it is.
func (r *run) walk(ctx context.Context, visit func(*kgo.Record) error) error {
	before := make([]int64, len(r.spans)+1)
	for i, s := range r.spans {
		before[i+1] = before[i] + max(s.End-s.Start, 0)
	}
	return r.records(ctx, Position{}, func(record *kgo.Record) error {
		r.report.Scanned = before[record.Partition] + record.Offset - r.spans[record.Partition].Start + 1
		if r.report.Scanned-r.reported >= progressOffsets {
			r.tell()
		}
		return visit(record)
	})
}

func (r *run) tell() {
	if r.reported = r.report.Scanned; r.progress != nil {
		r.progress(r.report)
	}
}

func (r *run) stage(l *Letter, record *kgo.Record) {
	r.staged = append(r.staged, staged{l.Position, l.Reason, record, l.Missing})
}

func (r *run) skip(at Position, why error) {
	if r.report.Skipped++; len(r.report.Skips) < maxSkips {
		r.report.Skips = append(r.report.Skips, Skip{at, why.Error()})
	}
}

func (r *run) tooLarge(record *kgo.Record) error {
	return fmt.Errorf("it has %d bytes, more than topic %s takes even with gzip; raise its max.message.bytes", kafka.BatchSize(record), record.Topic)
}

// commit writes the batch and its marks in one transaction.
func (r *run) commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil || len(r.staged) == 0 {
		return err
	}
	if !r.dry {
		// A batch that has begun is finished, so that an interruption leaves no transaction open.
		if err := r.transact(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	for _, s := range r.staged {
		if countReason(r.report.Reasons, s.reason); s.record != nil && s.missing != "" {
			r.report.WithoutHeaders++
		}
	}
	r.report.Done += len(r.staged)
	r.staged, r.bytes = nil, 0
	r.tell()
	return nil
}

func (r *run) transact(ctx context.Context) error {
	// Closing is the only way to fail records that are in flight to a broker that does not answer.
	defer time.AfterFunc(kafka.TransactionTimeout, r.client.Close).Stop()
	if err := r.client.TransactOrAbort(ctx, func() error { return r.write(ctx) }); !errors.Is(err, errAllSkipped) {
		return superseded(err)
	}
	return nil
}

var errAllSkipped = errors.New("nothing is left to commit")

// write skips the letters that the inbox refuses for their size, which would otherwise end every run, and marks
// the rest.
func (r *run) write(ctx context.Context) error {
	var records []*kgo.Record
	for _, s := range r.staged {
		if s.record != nil {
			records = append(records, s.record)
		}
	}
	failed := r.client.Write(ctx, records...)
	written := r.staged[:0]
	for _, s := range r.staged {
		switch err := failed[s.record]; {
		case kafka.TooLarge(err):
			r.skip(s.at, r.tooLarge(s.record))
			continue
		case err != nil:
			return fmt.Errorf("writing to topic %s: %w", s.record.Topic, err)
		case s.record == nil:
			r.marks.set(s.at, Purged)
		default:
			r.marks.set(s.at, Replayed)
		}
		written = append(written, s)
	}
	if r.staged = written; len(written) == 0 {
		return errAllSkipped
	}
	if err := r.client.WriteAll(ctx, r.marks.changes(r.marksTopic())...); err != nil {
		return fmt.Errorf("writing to topic %s: %w", r.marksTopic(), err)
	}
	return nil
}

func superseded(err error) error {
	if kafka.Fenced(err) {
		return ErrSuperseded
	}
	return err
}
