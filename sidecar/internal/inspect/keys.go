package inspect

import (
	"context"
	"net/http"
	"slices"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/shard"
)

// A keysQuestion asks a gate's home for its first keys, or with no Limit for the one of a shard.ShortKey.
type keysQuestion struct {
	Queue   string
	Limit   int
	Deepest bool
	Short   []byte
}

type keysAnswer struct {
	Keys  apitypes.GateKeys
	Skips []shard.Skip
}

// Keys lists the first of a gated queue's keys, by apitypes.KeysByWait or apitypes.KeysByDepth.
func (s *Service) Keys(ctx context.Context, queue, by string, limit int) (apitypes.GateKeys, error) {
	q, err := s.queueWithKeys(ctx, queue)
	if err != nil {
		return apitypes.GateKeys{}, err
	}
	a, err := s.askHome(ctx, q, keysQuestion{Limit: limit, Deepest: by == apitypes.KeysByDepth})
	return a.Keys, err
}

// Key looks one up, which is quick however many there are.
func (s *Service) Key(ctx context.Context, queue string, name apitypes.KeyName) (keys apitypes.GateKeys, err error) {
	kind, short, err := shortKey(name)
	if err != nil {
		return keys, err
	}
	q, err := s.queueWithKeys(ctx, queue)
	if err != nil {
		return keys, err
	}
	a, err := s.askHome(ctx, q, keysQuestion{Short: short})
	keys = a.Keys
	keys.Items = slices.DeleteFunc(keys.Items, func(k apitypes.GateKey) bool { return kind != "" && k.Kind != kind })
	keys.Total = int64(len(keys.Items))
	return keys, err
}

// shortKey gives a kind only for a ref.
func shortKey(name apitypes.KeyName) (kind string, short []byte, err error) {
	given, err := (&apitypes.Message{Key: name.Key, KeyBase64: name.KeyBase64}).Record()
	if err != nil || (given.Key == nil) == (name.Ref == "") {
		return "", nil, invalid("give the key as just one of key, key_base64 and ref")
	} else if name.Ref == "" {
		return "", shard.ShortKey(given.Key), nil
	}
	kind, short, ok := shard.ParseKeyRef(name.Ref)
	if !ok {
		return "", nil, invalid("ref is not one that a list of keys gave")
	}
	return kind, short, nil
}

func (s *Service) queueNamed(ctx context.Context, name string) (*router.Queue, error) {
	q, err := s.local.Topology.QueueNamed(ctx, name)
	if err == nil && q == nil {
		err = apitypes.Errorf(http.StatusNotFound, "there is no queue %.80q", name)
	}
	return q, err
}

func (s *Service) queueWithKeys(ctx context.Context, name string) (*router.Queue, error) {
	s.local.Topology.AwaitFresh(ctx)
	q, err := s.queueNamed(ctx, name)
	if err == nil && q.Order != router.OrderKey && q.PerKey == nil {
		err = invalid("queue %q has no keys to wait for, since it has neither order: key nor per_key", q.Name)
	}
	return q, err
}

func (s *Service) askHome(ctx context.Context, q *router.Queue, question keysQuestion) (keysAnswer, error) {
	home := s.homeOf(q)
	owner, ok := s.settledSurvey(ctx).Owners[home]
	if !ok {
		return keysAnswer{}, ErrUnavailable(home.String())
	}
	question.Queue = q.Name
	return Ask(ctx, ReadTimeout, s.keys, owner, question)
}

func (s *Service) keysHere(ctx context.Context, question keysQuestion) (a keysAnswer, err error) {
	q, err := s.queueNamed(ctx, question.Queue)
	if err != nil {
		return a, err
	}
	home, keys := s.homeOf(q), &a.Keys
	err = s.withView(ctx, func(shards []ShardView) error {
		i := slices.IndexFunc(shards, func(v ShardView) bool { return v.ID == home })
		if i < 0 {
			return ErrUnavailable(home.String())
		}
		keys.Queue, keys.Time = q.Name, s.local.Topology.Now().UTC()
		gate, err := shard.ReadGate(home, shards[i].Store, q, s.local.Topology.Current().Paused[q.Name], keys.Time.UnixMilli())
		switch {
		case err != nil:
		case question.Limit > 0:
			keys.Items, keys.Total, err = gate.First(ctx, question.Deepest, question.Limit)
		default:
			a.Skips = gate.Skips()
			keys.Items, err = gate.Named(question.Short)
		}
		return err
	})
	if keys.Items == nil {
		keys.Items = []apitypes.GateKey{}
	}
	return a, err
}
