package sidecar

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/publish"
	"github.com/tarry/tarry/sidecar/internal/pull"
	"github.com/tarry/tarry/sidecar/internal/push"
)

const (
	maxPolls       = 1024
	pullLinger     = 15 * time.Second
	pushLeaveAfter = 5 * time.Second
	pushGrace      = 10 * time.Second
)

// applications serve those who publish, pull and are pushed to over HTTP.
type applications struct {
	sidecar   *Sidecar
	running   context.Context
	publisher *publish.Publisher
	puller    *pull.Service
	pushing   sync.WaitGroup
}

// startApplications returns what stops taking messages when ctx ends, and must then be closed.
func (s *Sidecar) startApplications(ctx context.Context) (a *applications, err error) {
	with := promauto.With(s.metrics.registry)
	published := with.NewCounter(prometheus.CounterOpts{Name: "tarry_published_messages_total", Help: "Messages published over HTTP."})
	deliveries := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tarry_deliveries_total", Help: "Messages pushed, pulled and settled over HTTP.",
	}, []string{"mode", "queue", "result"})
	s.metrics.registry.MustRegister(queueCounters{deliveries, s.topology})
	down := with.NewGaugeVec(prometheus.GaugeOpts{Name: "tarry_push_urls_down", Help: "Push URLs that are paused: they accept no connections, or are unavailable."}, []string{"queue"})

	a = &applications{sidecar: s, running: ctx}
	if a.publisher, err = publish.New(s.cfg, s.opts, published, s.provisionReplies); err != nil {
		return nil, err
	}
	a.puller, err = pull.New(ctx, pull.Options{
		Deployment: s.cfg.Name, Kafka: s.opts, Log: s.log.Logger, MaxDelay: s.cfg.MaxDelay,
		MaxPolls: maxPolls, Linger: pullLinger, Queue: s.topology.queueNamed,
		Deliveries: deliveries.MustCurryWith(prometheus.Labels{"mode": "pull"}),
	})
	if err != nil {
		a.publisher.Close()
		return nil, err
	}
	a.pushing.Go(func() {
		select {
		case <-s.ready: // the inbox and the queues' topics exist
		case <-ctx.Done():
			return
		}
		push.Run(ctx, push.Options{
			Deployment: s.cfg.Name, Kafka: s.opts, Log: s.log.Logger, MaxDelay: s.cfg.MaxDelay,
			LeaveAfter: pushLeaveAfter, Grace: pushGrace,
			Deliveries: deliveries.MustCurryWith(prometheus.Labels{"mode": "push"}), Down: down,
		}, func() []router.Queue { return s.topology.file.Load().Queues }, s.reloaded)
	})
	return a, nil
}

// close waits for pushes first, since an application may publish while it handles one.
func (a *applications) close() {
	a.pushing.Wait()
	a.puller.Close()
	a.publisher.Close()
}

// Publish implements api.Publisher.
func (a *applications) Publish(ctx context.Context, request apitypes.PublishRequest) (apitypes.Published, error) {
	if a.sidecar.isStarting() {
		return apitypes.Published{}, errNotJoined
	}
	return a.publisher.Publish(ctx, request)
}

// Control implements api.Controller.
func (a *applications) Control(ctx context.Context, op string, request apitypes.RescheduleRequest) (apitypes.Outcome, error) {
	if a.sidecar.isStarting() {
		return apitypes.Outcome{}, errNotJoined
	}
	// A caller is better told that the outcome is unknown than cut off by a stop.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.running, cancel)()
	return a.publisher.Control(ctx, op, request)
}

// queueNamed asks Kafka only about a queue that it does not know, which may just have been declared.
func (t *topology) queueNamed(ctx context.Context, name string) (*router.Queue, error) {
	if t.sidecar.isStarting() {
		return nil, errNotJoined
	}
	v, _ := t.latest() // which has reported it
	if q := v.Topology.Queue(name); q != nil {
		return q, nil
	}
	v, err := t.synced(ctx)
	if err != nil {
		return nil, err
	}
	return v.Topology.Queue(name), nil
}
