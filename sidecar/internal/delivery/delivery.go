// Package delivery serves the applications that publish, pull and are pushed to over HTTP.
package delivery

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/cluster"
	"github.com/tarry/tarry/sidecar/internal/control"
	"github.com/tarry/tarry/sidecar/internal/delivery/publish"
	"github.com/tarry/tarry/sidecar/internal/delivery/pull"
	"github.com/tarry/tarry/sidecar/internal/delivery/push"
)

const (
	maxPolls       = 1024
	pullLinger     = 15 * time.Second
	pushLeaveAfter = 5 * time.Second
	pushGrace      = 10 * time.Second
)

// A Service is an instance's.
type Service struct {
	topology  *control.Topology
	member    atomic.Pointer[member] // nil until the group is being joined
	running   context.Context
	publisher *publish.Publisher
	Puller    *pull.Service
	pushing   sync.WaitGroup
	down      *prometheus.GaugeVec
	answers   *answers
}

// Start returns what stops taking messages when ctx ends, and must then be closed.
func Start(ctx context.Context, t *control.Topology, registry prometheus.Registerer, ready <-chan struct{}) (s *Service, err error) {
	with := promauto.With(registry)
	published := with.NewCounter(prometheus.CounterOpts{Name: "tarry_published_messages_total", Help: "Messages published over HTTP."})
	deliveries := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tarry_deliveries_total", Help: "Messages pushed, pulled and settled over HTTP.",
	}, []string{"mode", "queue", "result"})
	registry.MustRegister(queueCounters{deliveries, t})
	down := with.NewGaugeVec(prometheus.GaugeOpts{Name: "tarry_push_urls_down", Help: "Push URLs that are paused: they accept no connections, or are unavailable."}, []string{"queue"})

	s = &Service{topology: t, running: ctx, down: down, answers: &answers{log: t.Log, inbox: t.Config.InboxTopic()}}
	answering := slices.Concat(t.Kafka, []kgo.Opt{kgo.WithHooks(s.answers)})
	provisionReplies := func(ctx context.Context) error {
		_, err := t.Provision(ctx, control.RepliesSpec(t.Config), false)
		return err
	}
	if s.publisher, err = publish.New(t.Config, t.Now, t.Kafka, published, provisionReplies); err != nil {
		return nil, err
	}
	s.Puller, err = pull.New(ctx, pull.Options{
		Deployment: t.Config.Name, Kafka: answering, Log: t.Log.Logger, MaxDelay: t.Config.MaxDelay, Now: t.Now,
		MaxPolls: maxPolls, Linger: pullLinger, Queue: t.QueueNamed, HasShareGroup: t.HasShareGroup, Joined: t.Log.Joined,
		Gone:       func(name string) bool { return t.Current().Topology.Gone(name) },
		Deliveries: deliveries.MustCurryWith(prometheus.Labels{"mode": "pull"}),
	})
	if err != nil {
		s.publisher.Close()
		return nil, err
	}
	s.pushing.Go(func() {
		select {
		case <-ready: // the inbox and the queues' topics exist
		case <-ctx.Done():
			return
		}
		push.Run(ctx, push.Options{
			Deployment: t.Config.Name, Kafka: answering, Log: t.Log.Logger, MaxDelay: t.Config.MaxDelay, Now: t.Now,
			LeaveAfter: pushLeaveAfter, Grace: pushGrace, Member: t.Log.Member,
			Deliveries: deliveries.MustCurryWith(prometheus.Labels{"mode": "push"}), Down: down,
		}, func() []router.Queue { return t.File().Queues }, t.Reloaded())
	})
	return s, nil
}

// A member is what an instance knows of its sources, and of who has their shards.
type member struct {
	discovery *control.Discovery
	group     *cluster.Group
}

// Joining lets cancels, reschedules and fires be sent.
func (s *Service) Joining(d *control.Discovery, g *cluster.Group) { s.member.Store(&member{d, g}) }

// Close waits for pushes first, since an application may publish while it handles one.
func (s *Service) Close() {
	s.pushing.Wait()
	s.Puller.Close()
	s.publisher.Close()
}

// Problems has one for answers that Kafka does not take, and for each queue with a push URL that is paused. Its messages
// spend no attempts meanwhile, so no dead letter would show it.
func (s *Service) Problems(stuckAfter time.Duration) []apitypes.Problem {
	problems := s.answers.unwritten(stuckAfter)
	for _, q := range s.topology.File().Queues {
		var paused dto.Metric
		if q.Push != nil && s.down.WithLabelValues(q.Name).Write(&paused) == nil && paused.GetGauge().GetValue() > 0 {
			problems = append(problems, apitypes.Problem{
				Kind: apitypes.ProblemPushPaused, Queue: q.Name, Remedy: "Start the application, or correct push.url. Pushing resumes by itself.",
				Text: fmt.Sprintf("%.0f of the %d push URLs of queue %q are paused, as the application takes no messages there",
					paused.GetGauge().GetValue(), len(q.Push.URLs), q.Name),
			})
		}
	}
	return problems
}

// Publish implements api.Publisher.
func (s *Service) Publish(ctx context.Context, request apitypes.PublishRequest) (apitypes.Published, error) {
	if s.topology.Starting() {
		return apitypes.Published{}, control.ErrNotJoined
	}
	result, records, err := s.publisher.Publish(ctx, request)
	if err == nil && request.Explain {
		s.topology.AwaitFresh(ctx)
		result.Routes = s.topology.Foresee(ctx, records...)
	}
	return result, err
}

// Control implements api.Controller.
func (s *Service) Control(ctx context.Context, op string, request apitypes.ControlRequest) (apitypes.Outcome, error) {
	m, inbox := s.member.Load(), s.topology.Config.InboxTopic()
	switch {
	case m == nil || s.topology.Starting():
		return apitypes.Outcome{}, control.ErrNotJoined
	case m.group.Joined(), cmp.Or(request.Source, inbox) == inbox && request.Remember == "": // which every release reads
	case m.group.Waiting():
		return apitypes.Outcome{}, apitypes.Errorf(http.StatusServiceUnavailable,
			"nothing was sent, since %s; until then, send the %s to one of them", cluster.WaitingCause, op)
	default:
		return apitypes.Outcome{}, control.ErrNotJoined
	}
	// A caller is better told that the outcome is unknown than cut off by a stop.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	return s.publisher.Control(ctx, m.discovery, op, request)
}
