package link

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/sleep"
)

// A runner keeps one link going, through one transfer after another.
type runner struct {
	*Links
	link  config.Link
	state *state
	stop  func()

	// home is the local cluster. Any two of these can be the same.
	home, from, to *cluster
	limiter        *rate.Limiter // of link.Rate, if there is one
	shrink         int           // how often the size of a step is halved
	// reported outlasts a transfer, or each new one would write a report between its claim and its first step.
	reported report
}

// errChanged ends a transfer whose topics are no longer as it found them. It is no failure.
var errChanged = errors.New("a topic has changed")

func (ls *Links) start(ctx context.Context, l config.Link) *runner {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	r := &runner{Links: ls, link: l, state: ls.newState(l), stop: func() { cancel(); <-done }}
	r.limiter = rate.NewLimiter(rate.Limit(l.Rate), int(min(max(l.Rate/4, 1), math.MaxInt32))) // it saves up a quarter of a second
	go func() {
		defer close(done)
		defer r.state.withdraw()
		if err := r.run(ctx); err != nil {
			r.state.set(err)
			<-ctx.Done()
		}
	}()
	return r
}

func (r *runner) run(ctx context.Context) error {
	clusters, source := map[string]*cluster{}, cmp.Or(r.link.Upstream, r.link.From.Cluster)
	for _, name := range []string{"", source, r.link.To.Cluster} {
		if clusters[name] != nil {
			continue
		}
		admin, err := kgo.NewClient(r.clusters[name]...)
		if err != nil {
			return err
		}
		defer admin.Close()
		clusters[name] = &cluster{name, r.Config.At(name), r.clusters[name], admin, newCatalog(admin, r.Config.Kafka.DiscoveryInterval)}
	}
	r.home, r.from, r.to = clusters[""], clusters[source], clusters[r.link.To.Cluster]

	for failures := 0; sleep.For(ctx, sleep.Doubling(failures, minBackoff, maxBackoff)); failures++ {
		t := &transfer{runner: r}
		err := t.run(ctx)
		if !errors.Is(err, errChanged) && ctx.Err() == nil {
			r.state.set(err)
		}
		t.close()
		if t.progressed || t.writer.learnt || t.farWriter.learnt {
			failures = 0
		}
	}
	return nil
}

// rateWait is how long it is until the link's rate lets a message go.
func (r *runner) rateWait(now time.Time) time.Duration {
	missing := 1 - r.limiter.TokensAt(now)
	if r.link.Rate == 0 || missing <= 0 {
		return 0
	}
	return time.Duration(min(missing/float64(r.link.Rate), 3600)*float64(time.Second)) + time.Millisecond
}
