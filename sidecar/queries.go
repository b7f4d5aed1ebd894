package sidecar

import (
	"context"
	"sync"
	"time"

	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/api"
	"github.com/tarry/tarry/sidecar/internal/calls"
	"github.com/tarry/tarry/sidecar/internal/inspect"
)

func (s *Sidecar) queriesSpec() topicSpec {
	// An export passes through it, so it is bounded by size as well.
	return topicSpec{s.cfg.Name + ".queries", 1, map[string]string{
		"cleanup.policy": "delete", "retention.ms": "600000", "segment.ms": "600000",
		"retention.bytes": "268435456", "segment.bytes": "67108864", "max.message.bytes": "1048588",
	}, readAndWrite}
}

// serveQueries answers the API and the other instances until ctx ends. No message depends on it, so its trouble
// ends nothing.
func (s *Sidecar) serveQueries(ctx context.Context, local inspected, chores *sync.WaitGroup) {
	board := calls.NewBoard(s.instance, s.queriesSpec().name)
	service := inspect.New(s.instance, s.cfg, local, s.admin, board)
	s.inspector.Store(service)
	chores.Go(func() {
		s.listen(ctx, board)
		s.inspector.Store(nil)
		service.Close()
	})
}

func (s *Sidecar) listen(ctx context.Context, board *calls.Board) {
	spec := s.queriesSpec()
	for failures := 1; ctx.Err() == nil; failures++ {
		began := time.Now()
		brief, cancel := context.WithTimeout(ctx, requestTimeout)
		_, err := s.provision(brief, spec, false)
		if cancel(); err == nil {
			err = board.Run(ctx, s.opts)
		}
		if time.Since(began) > time.Minute {
			failures = 1
		}
		if ctx.Err() == nil && s.log.Due("queries") {
			s.log.Warn("cannot hear from other instances; meanwhile status and lists leave them out", "topic", spec.name, "error", err)
		}
		sleep.For(ctx, sleep.Backoff(failures))
	}
}

func (s *Sidecar) joinedInspector() (api.Inspector, error) {
	if service := s.inspector.Load(); service != nil {
		return service, nil
	}
	return nil, errNotJoined
}
