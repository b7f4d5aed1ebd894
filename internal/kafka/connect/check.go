package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/config"
)

const (
	checkTimeout = 20 * time.Second
	// hangUps is how often in a row a broker must close the connection before
	// that is taken for an answer, not for a restart.
	hangUps = 3
	// slowHandshake is when to start doubting that the port speaks TLS.
	slowHandshake = time.Second
)

var errPlaintext = errors.New("the broker answers only in plaintext")

// Check connects, logs in and asks for metadata, within twenty seconds. It passes
// if one seed answers and one of the brokers that it advertises can be reached.
// The error is already explained.
func Check(ctx context.Context, k config.Kafka) error {
	if len(k.Brokers) == 0 {
		return refusal(errors.New("kafka.brokers is empty; list at least one host:port"))
	}
	opts, err := Options(k)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err = anyOf(limited, k.Brokers, func(ctx context.Context, seed string) error {
		if err := checkSeed(ctx, k, opts, seed); err != nil {
			return fmt.Errorf("connecting to Kafka at %s: %w", seed, err)
		}
		return nil
	})
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return err
}

// anyOf tries all items at once, so that a silent one does not use up the time
// of the rest. If none succeeds it returns the most telling error.
func anyOf[T any](ctx context.Context, items []T, try func(context.Context, T) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error)
	for _, item := range items {
		go func() { results <- try(ctx, item) }()
	}
	var worst error
	for passed, left := false, len(items); left > 0; left-- {
		switch err := <-results; {
		case err == nil:
			passed, worst = true, nil
			cancel()
		case !passed && (worst == nil || Refused(err) && !Refused(worst)):
			worst = err
		}
	}
	return worst
}

func checkSeed(ctx context.Context, k config.Kafka, opts []kgo.Opt, seed string) error {
	ctx, stop := context.WithCancelCause(ctx)
	var probe sync.WaitGroup
	defer probe.Wait()
	defer stop(nil)
	if k.TLS.On() {
		// A plaintext broker may read the TLS greeting as the size of a request,
		// and wait for the rest without a word.
		probe.Go(func() {
			select {
			case <-ctx.Done():
			case <-time.After(slowHandshake):
				if speaksPlaintext(ctx, seed) {
					stop(errPlaintext)
				}
			}
		})
	}

	var reads lastRead
	cl, err := kgo.NewClient(append(opts, kgo.SeedBrokers(seed), kgo.WithContext(ctx), kgo.WithHooks(&reads))...)
	if err != nil {
		return refusal(err)
	}
	defer cl.Close()

	for range hangUps {
		reads.reset()
		if err = cl.Ping(ctx); !closedOnUs(err) {
			break
		}
	}
	if _, explained := errors.AsType[*fault](err); explained {
		return err
	}
	switch {
	case err == nil:
		return checkAdvertised(ctx, k, cl)
	case errors.Is(context.Cause(ctx), errPlaintext):
		return lacksTLS.about(errPlaintext)
	case ctx.Err() != nil:
		return &fault{err: ctx.Err(), text: "no answer in time; check the address, firewalls, and that kafka.tls is what this port expects"}
	case closedOnUs(err):
		closed := &fault{err: err, text: "the broker closed the connection"}
		return whyClosed(ctx, k, seed, reads.load()).about(closed)
	}
	return Explain(k, err)
}

// checkAdvertised catches the broker, often one in a container, that answers at
// the seed's address and then sends its clients to one that they cannot reach.
func checkAdvertised(ctx context.Context, k config.Kafka, cl *kgo.Client) error {
	err := anyOf(ctx, cl.DiscoveredBrokers(), func(ctx context.Context, b *kgo.Broker) error {
		_, err := b.Request(ctx, kmsg.NewPtrApiVersionsRequest())
		return err
	})
	if err == nil || Refused(err) {
		return Explain(k, err)
	}
	return advice{text: "the seed answers, but no broker that it advertises does: check the brokers' advertised.listeners"}.about(err)
}

// lastRead notes the last kind of request that got an answer.
type lastRead struct{ keyPlusOne atomic.Int32 }

const noAnswer kmsg.Key = -1

func (r *lastRead) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if err == nil {
		r.keyPlusOne.Store(int32(key) + 1)
	}
}

func (r *lastRead) reset() { r.keyPlusOne.Store(0) }

func (r *lastRead) load() kmsg.Key { return kmsg.Key(r.keyPlusOne.Load() - 1) }

// whyClosed works out why a broker hangs up, from how far the conversation got.
func whyClosed(ctx context.Context, k config.Kafka, seed string, answered kmsg.Key) advice {
	switch {
	case answered == kmsg.SASLHandshake || answered == kmsg.SASLAuthenticate:
		return badCredentials(k.SASL)
	case answered == kmsg.ApiVersions && k.SASL.Mechanism == "":
		return needsSASL
	case answered == noAnswer && !k.TLS.On() && speaksTLS(ctx, seed):
		return needsTLS
	case answered == noAnswer && k.TLS.On() && speaksPlaintext(ctx, seed):
		return lacksTLS
	}
	return advice{text: "unless it is still starting, check the port, kafka.tls (it may want a client certificate) and kafka.sasl"}
}

// speaksTLS reports whether a handshake gets as far as the server's certificate.
func speaksTLS(ctx context.Context, seed string) bool {
	if _, _, err := net.SplitHostPort(seed); err != nil {
		seed += ":9092"
	}
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", seed)
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return untrusted
	}
	_ = conn.Close()
	return true
}

// speaksPlaintext asks for the broker's versions, which needs no credentials, so
// none leave without TLS.
func speaksPlaintext(ctx context.Context, seed string) bool {
	cl, err := kgo.NewClient(kgo.SeedBrokers(seed), kgo.WithContext(ctx))
	if err != nil {
		return false
	}
	defer cl.Close()
	_, err = cl.SeedBrokers()[0].Request(ctx, kmsg.NewPtrApiVersionsRequest())
	return err == nil
}
