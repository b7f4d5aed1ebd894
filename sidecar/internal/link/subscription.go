package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/sleep"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

const (
	// renewEvery mends an entry that was deleted, or overwritten by a former owner of the link.
	renewEvery    = time.Minute
	maxEntryBytes = 900 << 10
)

// A subscription keeps the upstream deployment told of what the local exchange wants. That deployment routes it to
// a topic, from which the link shovels it.
type subscription struct {
	*runner
	self, upstream string // sites
	id, topic      string

	topology  *declared.State // what entry was made from
	entry     []byte
	writtenAt time.Time
}

func (t *transfer) subscribe(ctx context.Context) (s *subscription, err error) {
	s = &subscription{runner: t.runner}
	var siteID string
	if s.self, siteID, err = t.home.site(ctx); err != nil {
		return nil, err
	}
	if s.upstream, _, err = t.from.site(ctx); err != nil {
		return nil, err
	}
	if s.self == s.upstream {
		return nil, t.from.blame(errors.New("the upstream is this deployment itself"))
	}
	s.id = t.link.Name + "-" + siteID
	s.topic = t.from.cfg.FederationPrefix() + s.id
	return s, s.renew(ctx)
}

// awaitTopic gives upstream a moment to create the link's topic, so that a first start is not a failure.
func (s *subscription) awaitTopic(ctx context.Context) (map[string]topics.Info, error) {
	for began := time.Now(); ; {
		infos, err := s.from.describe(ctx, kadm.OpRead, s.topic)
		if !errors.Is(err, errAbsent) {
			return infos, err
		}
		if time.Since(began) > askTimeout/2 || !sleep.For(ctx, fetchWait) {
			return nil, fmt.Errorf("deployment %s has not yet created topic %s; it does so within seconds if it is running, and has an exchange %q of the same type",
				s.from.cfg.Name, s.topic, s.link.Federate)
		}
	}
}

func (s *subscription) renew(ctx context.Context) error {
	topology, stale := s.Topology(), time.Since(s.writtenAt) > renewEvery
	if topology == s.topology && !stale {
		return nil
	}
	name, hops := s.link.Federate, 1
	exchange := topology.Topology.Exchange(name)
	if exchange == nil {
		return fmt.Errorf("there is no longer an exchange %q", name)
	}
	if s.link.MaxHops != nil {
		hops = *s.link.MaxHops
	}
	wants := topology.Topology.Wants(name, s.self, s.upstream, hops)
	key, entry := declared.Downstream{Site: s.self, Link: s.link.Name, Exchange: name, Type: exchange.Type, Wants: wants}.Entry(s.id)
	if len(entry) > maxEntryBytes {
		return fmt.Errorf("the %d bindings of exchange %q take more than %d KiB, which is too much to tell upstream", len(wants), name, maxEntryBytes>>10)
	}
	if stale || !bytes.Equal(entry, s.entry) {
		if err := s.from.putEntry(ctx, key, entry); err != nil {
			s.writtenAt = time.Time{}
			return err
		}
		s.entry, s.writtenAt = entry, time.Now()
	}
	s.topology = topology
	return nil
}
