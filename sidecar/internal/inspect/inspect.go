// Package inspect answers for a whole deployment from any one instance: its status, its pending messages, and their
// export and import. Each instance reads its own shards from a snapshot, beside the engine and not through it.
package inspect

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/calls"
	"github.com/tarry/tarry/sidecar/internal/shard"
	"github.com/tarry/tarry/wheel"
)

const (
	// surveyTimeout is how long an instance has to say what it holds, and readTimeout to read or import.
	surveyTimeout = 2 * time.Second
	readTimeout   = 30 * time.Second
	// maxReaders bounds the searches that an instance runs at once, and so their memory.
	maxReaders = 2
)

// A Journal is that of one source.
type Journal struct {
	ID         string
	Partitions int
}

// A View is an instance's active shards at one moment.
type View struct {
	Shards []ShardView // in the order of their ids
	Close  func()
}

// A ShardView is one of them.
type ShardView struct {
	ID      shard.ID
	Pending int64
	Store   wheel.Store
}

// A Service implements api.Inspector.
type Service struct {
	self  string
	cfg   *config.Config
	local *Local
	admin *kgo.Client

	readers   *semaphore.Weighted
	forecasts forecastCache
	exports   exports

	report      calls.Method[struct{}, Report]
	search      calls.Method[search, findings]
	fetch       calls.Method[ref, apitypes.PendingRecord]
	forecast    calls.Method[struct{}, estimate]
	openExport  calls.Method[struct{}, exportOpened]
	readExport  calls.Method[exportRead, exportPage]
	closeExport calls.Method[string, struct{}]
	importBatch calls.Method[batch, apitypes.Imported]
}

// New registers its methods on the board.
func New(self string, cfg *config.Config, local *Local, admin *kgo.Client, board *calls.Board) *Service {
	s := &Service{self: self, cfg: cfg, local: local, admin: admin, readers: semaphore.NewWeighted(maxReaders)}
	s.exports.open = map[string]*export{}
	s.report = calls.Register(board, "report", func(context.Context, struct{}) (Report, error) { return local.Report(), nil })
	s.search = calls.Register(board, "search", s.searchHere)
	s.fetch = calls.Register(board, "fetch", s.fetchHere)
	s.forecast = calls.Register(board, "forecast", s.forecastHere)
	s.openExport = calls.Register(board, "open-export", s.openExportHere)
	s.readExport = calls.Register(board, "read-export", s.exports.read)
	s.closeExport = calls.Register(board, "close-export", s.exports.close)
	s.importBatch = calls.Register(board, "import", s.importHere)
	return s
}

// Close ends the exports that are under way.
func (s *Service) Close() { s.exports.closeAll() }

// withView runs a read of this instance's shards.
func (s *Service) withView(ctx context.Context, read func([]ShardView) error) error {
	if err := s.readers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.readers.Release(1)
	view, err := s.local.View(ctx)
	if err != nil {
		return err
	}
	defer view.Close()
	return read(view.Shards)
}

// A survey is who is in the deployment, and what they hold.
type survey struct {
	hosts   map[string]string
	reports map[string]Report // of those that answered
	silent  map[string]error
	err     error // why only this instance is known
	owners  map[shard.ID]string
}

func (s *Service) survey(ctx context.Context) survey {
	brief, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	v := survey{hosts: map[string]string{s.self: ""}, owners: map[shard.ID]string{}}
	members, err := s.local.Group.Hosts(brief)
	maps.Copy(v.hosts, members)
	v.err = err
	v.reports, v.silent = askAll(ctx, surveyTimeout, s.report, slices.Collect(maps.Keys(v.hosts)), struct{}{})
	for instance, report := range v.reports {
		for _, held := range report.Shards {
			if held.Active {
				v.owners[held.ID] = instance
			}
		}
	}
	return v
}

// holders lists the instances that have active shards of a source, or of any.
func (v survey) holders(source string) []string {
	var instances []string
	for id, instance := range v.owners {
		if source == "" || id.Source == source {
			instances = append(instances, instance)
		}
	}
	slices.Sort(instances)
	return slices.Compact(instances)
}

func askAll[Q, A any](ctx context.Context, timeout time.Duration, ask calls.Method[Q, A], instances []string, question Q) (map[string]A, map[string]error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, failures := map[string]A{}, map[string]error{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, instance := range instances {
		asking.Go(func() {
			answer, err := ask(ctx, instance, question)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[instance] = err
			} else {
				answers[instance] = answer
			}
		})
	}
	asking.Wait()
	return answers, failures
}

// shards lists, in order, those that the deployment has of a source, or of all.
func (s *Service) shards(source string) (ids []shard.ID) {
	for name, journal := range s.local.Journals() {
		for p := 0; p < journal.Partitions && (source == "" || source == name); p++ {
			ids = append(ids, shard.ID{Source: name, Partition: int32(p)})
		}
	}
	slices.SortFunc(ids, shard.ID.Compare)
	return ids
}

// missing names the shards of a source, or of all, that are not among those covered.
func (s *Service) missing(source string, covered []shard.ID) (names []string) {
	slices.SortFunc(covered, shard.ID.Compare)
	for _, id := range s.shards(source) {
		if _, ok := slices.BinarySearchFunc(covered, id, shard.ID.Compare); !ok {
			names = append(names, id.String())
		}
	}
	return names
}
