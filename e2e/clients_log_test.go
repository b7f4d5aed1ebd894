//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
)

// topicLog has all that has been read from the topics of a clientRig.
type topicLog struct {
	topics []string

	mu         sync.Mutex
	records    []*loggedRecord
	deliveries map[string]*loggedRecord // by each text that is a receipt for one
	readTo     map[string]int64         // by topic/partition
}

// readTopics reads sources with their aborted records, and results without.
func readTopics(t *testing.T, sources, results []string) *topicLog {
	t.Helper()
	l := &topicLog{topics: slices.Concat(sources, results), deliveries: map[string]*loggedRecord{}, readTo: map[string]int64{}}
	read := func(topics []string, level kgo.IsolationLevel) {
		kafka, err := shared.Client(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords(),
			kgo.FetchMaxWait(250*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond))
		must(t, err)
		var reading sync.WaitGroup
		reading.Go(func() {
			for t.Context().Err() == nil {
				kafka.PollFetches(t.Context()).EachRecord(func(r *kgo.Record) { l.add(r, slices.Contains(sources, r.Topic)) })
			}
		})
		t.Cleanup(func() {
			reading.Wait()
			kafka.Close()
		})
	}
	read(sources, kgo.ReadUncommitted())
	read(results, kgo.ReadCommitted())
	return l
}

func (l *topicLog) add(record *kgo.Record, inSource bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readTo[fmt.Sprint(record.Topic, "/", record.Partition)] = record.Offset + 1; record.Attrs.IsControl() {
		return
	}
	r := &loggedRecord{Record: record, inSource: inSource}
	r.message, r.op = r.text("case"), r.text("tarry-op")
	l.records = append(l.records, r)
	if !inSource && r.text("tarry-death-reason") == "" {
		l.deliveries[receipt(record)] = r
		if gate := r.text("tarry-gate"); gate != "" {
			l.deliveries[gate] = r
		}
	}
}

func (l *topicLog) all() []*loggedRecord {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.records)
}

// deliveryFor gives the record that an answer names by a receipt, or nil.
func (l *topicLog) deliveryFor(answer *loggedRecord) *loggedRecord {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.deliveries[answer.text("tarry-receipt")]; r != nil {
		return r
	}
	return l.deliveries[answer.text("tarry-gate")]
}

func (l *topicLog) catchUp(t *testing.T) {
	t.Helper()
	ends, err := shared.Admin.ListEndOffsets(t.Context(), l.topics...)
	must(t, errors.Join(err, ends.Error()))
	await.Until(t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for topic, partitions := range ends {
			for partition, end := range partitions {
				if name := fmt.Sprint(topic, "/", partition); l.readTo[name] < end.Offset {
					return fmt.Errorf("%s is read to %d of %d", name, l.readTo[name], end.Offset)
				}
			}
		}
		return nil
	})
}

// A loggedRecord reads its headers without Tarry's code, which is under test.
type loggedRecord struct {
	*kgo.Record
	inSource    bool
	message, op string // its headers "case" and "tarry-op"
}

func (r *loggedRecord) values(name string) (values []string) {
	for _, h := range r.Headers {
		if strings.EqualFold(h.Key, name) {
			values = append(values, string(h.Value))
		}
	}
	return values
}

func (r *loggedRecord) text(name string) string {
	if values := r.values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (r *loggedRecord) attempt() int {
	n, _ := strconv.Atoi(r.text("tarry-attempt")) // junk is the first
	return max(n, 1)
}

func (r *loggedRecord) isControl() bool {
	return r.inSource && (r.op == "cancel" || r.op == "reschedule" || r.op == "fire")
}

func (r *loggedRecord) isAnswer() bool { return r.inSource && r.op != "" && !r.isControl() }

func (r *loggedRecord) String() string { return receipt(r.Record) + " " + spell(r.Record) }

func (r *loggedRecord) match(patterns headerPatterns) error {
	for name, pattern := range patterns {
		switch present := len(r.values(name)) > 0; {
		case pattern == nil && present:
			return fmt.Errorf("want no %s in %v", name, r)
		case pattern == nil:
		case !present || !regexp.MustCompile(`(?s)^`+strings.ReplaceAll(regexp.QuoteMeta(string(*pattern)), `\*`, `.*`)+`$`).MatchString(r.text(name)):
			return fmt.Errorf("want %s=%.80q in %v", name, *pattern, r)
		}
	}
	return nil
}

// carries checks the key, the value and the user's own headers.
func (r *loggedRecord) carries(sent *kgo.Record) error {
	own := func(r *kgo.Record) []kgo.RecordHeader { return slices.DeleteFunc(slices.Clone(r.Headers), isTarrys) }
	same := func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && identical(a.Value, b.Value) }
	if !identical(r.Key, sent.Key) || !identical(r.Value, sent.Value) || !slices.EqualFunc(own(r.Record), own(sent), same) {
		return fmt.Errorf("the bytes differ:\n got %v\nsent %s", r, spell(sent))
	}
	return nil
}

func isTarrys(h kgo.RecordHeader) bool {
	name := strings.ToLower(h.Key)
	return strings.HasPrefix(name, "tarry-") || strings.HasPrefix(name, "tarry_") || name == "x-delay"
}

func identical(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func spell(r *kgo.Record) string {
	quote := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%.100q", b)
	}
	parts := []string{"key=" + quote(r.Key), "value=" + quote(r.Value)}
	for _, h := range r.Headers {
		parts = append(parts, h.Key+"="+quote(h.Value))
	}
	return "{" + strings.Join(parts, " ") + "}"
}
