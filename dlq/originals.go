package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
	"github.com/tarry/tarry/internal/sleep"
)

const (
	fetchBytes       = 256 << 10 // or one batch, if that is larger
	fetchMemoryBytes = 16 << 20
	// maxAheadBytes bounds the originals that are kept for letters whose turn has not come.
	maxAheadBytes = 16 << 20
	maxRemembered = 1000

	fetchAttempts  = 4
	requestTimeout = 5 * time.Second
)

// originals completes the broker's letters. It asks a partition's leader itself rather than consume, since a consumer
// moves on to the next record that there is, or waits for one.
type originals struct {
	Topic
	client *kgo.Client // nil until it is needed
	logs   map[string]*originalLog
	groups map[string]groupTopics
}

// An originalLog is what is known of a topic that letters name.
type originalLog struct {
	id      [16]byte
	leaders map[int32]int32
	spans   []kafka.Span
	// undecided has the offsets from which a transaction was found open.
	undecided map[int32]int64
	// err stands for all of its records, so that a topic in trouble is waited for once.
	err error
}

type groupTopics struct {
	names []string
	err   error
}

func (o *originals) close() {
	if o.client != nil {
		o.client.Close()
	}
}

// completeFirst completes letters[0], and those of the others that the same fetches bring.
func (o *originals) completeFirst(ctx context.Context, letters []Letter) (err error) {
	if o.client == nil {
		if o.client, err = kgo.NewClient(o.Kafka...); err != nil {
			return err
		}
		o.logs, o.groups = map[string]*originalLog{}, map[string]groupTopics{}
	}
	first := &letters[0]
	if refusal := o.refusal(ctx, first); refusal != nil {
		first.complete(nil, refusal)
		return ctx.Err()
	}
	topic := first.Original.Topic
	for failures := 0; first.partial && ctx.Err() == nil; {
		log, err := o.describe(ctx, topic)
		if err == nil {
			err = o.fetch(ctx, log, letters)
		}
		if err == nil {
			continue
		}
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			err, failures = errors.New("an ACL is missing: grant Read on the topic"), fetchAttempts
		} else if errors.Is(err, context.DeadlineExceeded) {
			failures++
		}
		if failures++; failures < fetchAttempts {
			delete(o.logs, topic)
			sleep.For(ctx, sleep.Backoff(failures))
		} else {
			o.logs[topic] = &originalLog{err: err}
		}
	}
	return ctx.Err()
}

// refusal keeps a letter, which anyone who can produce may have written, from showing records that are none of its business.
func (o *originals) refusal(ctx context.Context, l *Letter) error {
	switch topic := l.Original.Topic; {
	case topic == "":
		return lost("its headers do not say where its original is")
	case l.queue != nil:
		return nil
	case strings.HasPrefix(topic, "__"), o.MayRead == nil && strings.HasPrefix(topic, o.deployment()+"."), o.MayRead != nil && !o.MayRead(topic):
		return lost("the topic is one of Kafka's or Tarry's own, or is not in the inbox's allow list")
	}
	group, known := o.groups[l.ShareGroup]
	if !known {
		if group = o.describeGroup(ctx, l.ShareGroup); len(o.groups) >= maxRemembered {
			clear(o.groups)
		}
		o.groups[l.ShareGroup] = group
	}
	if group.err == nil && !slices.Contains(group.names, l.Original.Topic) {
		return lost("share group %.64q does not read that topic, or one of them was deleted", l.ShareGroup)
	}
	return group.err
}

func (o *originals) describeGroup(ctx context.Context, name string) (found groupTopics) {
	const maxNameBytes = 1<<15 - 1
	if name == "" || len(name) > maxNameBytes {
		return found
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	described, err := kadm.NewClient(o.client).DescribeShareGroupOffsets(ctx, name)
	if err = cmp.Or(err, described[name].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		found.err = fmt.Errorf("describing share group %.64q: %w", name, err)
	}
	for topic := range described[name].Offsets {
		found.names = append(found.names, topic)
	}
	return found
}

func (o *originals) describe(ctx context.Context, topic string) (*originalLog, error) {
	if log := o.logs[topic]; log != nil {
		return log, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest() // kadm would answer from its cache, with the leader that has just failed
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, o.client)
	if err != nil {
		return nil, err
	}
	log := &originalLog{leaders: map[int32]int32{}, undecided: map[int32]int64{}}
	for _, t := range resp.Topics {
		log.id, err = t.TopicID, kerr.ErrorForCode(t.ErrorCode)
		for _, p := range t.Partitions {
			log.leaders[p.Partition] = p.Leader
		}
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		log.err, err = lost("the topic was deleted"), nil
	} else if err == nil {
		log.spans, err = kafka.Spans(ctx, kadm.NewClient(o.client), topic, (*kadm.Client).ListEndOffsets)
	}
	if err != nil {
		return nil, err
	}
	if len(o.logs) >= maxRemembered {
		clear(o.logs)
	}
	o.logs[topic] = log
	return log, nil
}

// lacks says why there is no use in fetching a record.
func (log *originalLog) lacks(at Position) error {
	switch from, open := log.undecided[at.Partition]; {
	case log.err != nil:
		return log.err
	case int(at.Partition) >= len(log.spans), at.Offset >= log.spans[at.Partition].End:
		return lost("the topic has no such offset, so it was created again")
	case at.Offset < log.spans[at.Partition].Start:
		return lost("Kafka has deleted it")
	case open && at.Offset >= from:
		return errors.New("a transaction is still open there; try again")
	}
	return nil
}

// fetch brings letters[0] nearer to being complete, or fails.
func (o *originals) fetch(ctx context.Context, log *originalLog, letters []Letter) error {
	first := &letters[0]
	if cause := log.lacks(first.Original.Position); cause != nil {
		first.complete(nil, cause)
		return nil
	}
	wanted, room := log.wantedWith(letters)
	from := wanted[0].Original
	answer, err := o.request(ctx, log, from)
	if err != nil {
		return err
	}
	opts := kgo.ProcessFetchPartitionOpts{Topic: from.Topic, Partition: from.Partition, Offset: from.Offset, IsolationLevel: kgo.ReadCommitted()}
	committed, next := kafka.ProcessFetch(opts, answer, fetchMemoryBytes)
	switch {
	case next > from.Offset:
	case committed.Err != nil:
		wanted[0].complete(nil, committed.Err)
		return nil //nolint:nilerr // a damaged batch is its letters' trouble, and not the topic's
	case answer.LastStableOffset >= 0 && answer.LastStableOffset <= from.Offset:
		log.undecided[from.Partition] = answer.LastStableOffset
		return nil
	default:
		return kafka.ErrNoRecords
	}
	var written kgo.FetchPartition
	if len(answer.AbortedTransactions) > 0 {
		var end int64
		opts.IsolationLevel = kgo.ReadUncommitted()
		written, end = kafka.ProcessFetch(opts, answer, fetchMemoryBytes)
		next = max(min(next, end), from.Offset+1)
	}
	for _, l := range wanted {
		switch record := recordAt(committed.Records, l.Original.Offset); {
		case l.Original.Offset >= next, room <= 0 && l != first:
		case record != nil:
			l.complete(record, nil)
			room -= size(l.Key, l.Value, l.Headers)
		case recordAt(written.Records, l.Original.Offset) != nil:
			l.complete(nil, errAborted)
		default:
			l.complete(nil, lost("it was compacted away, or is no record"))
		}
	}
	return nil
}

// wantedWith returns by offset the letters to fetch along with the first, and how many bytes of originals may still be kept for them.
func (log *originalLog) wantedWith(letters []Letter) (wanted []*Letter, room int) {
	first, room := &letters[0], maxAheadBytes
	for i := range letters {
		switch l := &letters[i]; {
		case !l.partial:
			room -= size(l.Key, l.Value, l.Headers)
		case l == first, l.Original.Topic == first.Original.Topic && l.Original.Partition == first.Original.Partition &&
			l.ShareGroup == first.ShareGroup && log.lacks(l.Original.Position) == nil:
			wanted = append(wanted, l)
		}
	}
	if room <= 0 {
		return wanted[:1], 0
	}
	slices.SortStableFunc(wanted, func(a, b *Letter) int { return cmp.Compare(a.Original.Offset, b.Original.Offset) })
	return wanted, room
}

func (o *originals) request(ctx context.Context, log *originalLog, from Original) (*kmsg.FetchResponseTopicPartition, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req := kafka.FetchRequest(fetchBytes, fetchBytes, kafka.FetchFrom{Topic: from.Topic, TopicID: log.id, Partition: from.Partition, Offset: from.Offset})
	resp, err := req.RequestWith(ctx, o.client.Broker(int(log.leaders[from.Partition])))
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 { // as when a quota is spent
		return nil, cmp.Or(kerr.ErrorForCode(resp.ErrorCode), kafka.ErrNoRecords)
	}
	answer := &resp.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

func recordAt(records []*kgo.Record, offset int64) *kgo.Record {
	if i, found := slices.BinarySearchFunc(records, offset, func(r *kgo.Record, at int64) int { return cmp.Compare(r.Offset, at) }); found {
		return records[i]
	}
	return nil
}
