package link

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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
	bucket         bucket
	shrink         int // how often the size of a step is halved
	// reported outlasts a transfer, or each new one would write a report between its claim and its first step.
	reported report
}

// errChanged ends a transfer whose topics are no longer as it found them. It is no failure.
var errChanged = errors.New("a topic has changed")

func (ls *Links) start(ctx context.Context, l config.Link) *runner {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	r := &runner{Links: ls, link: l, state: ls.newState(l), bucket: bucket{perSecond: float64(l.Rate)}, stop: func() { cancel(); <-done }}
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

// A bucket spreads a rate evenly. It saves up a quarter of a second at most.
type bucket struct {
	perSecond float64 // 0 is no limit
	tokens    float64
	filledAt  time.Time
}

func (b *bucket) fill(now time.Time) {
	b.tokens, b.filledAt = min(b.tokens+b.perSecond*now.Sub(b.filledAt).Seconds(), max(b.perSecond/4, 1)), now
}

// wait is how long after the last fill a message may go.
func (b *bucket) wait() time.Duration {
	if b.perSecond == 0 || b.tokens >= 1 {
		return 0
	}
	return time.Duration(min((1-b.tokens)/b.perSecond, 3600)*float64(time.Second)) + time.Millisecond
}
