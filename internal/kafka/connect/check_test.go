package connect

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/config"
)

const secret = "hunter2"

func broker(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, config.Kafka) {
	t.Helper()
	c, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	must(t, err)
	t.Cleanup(c.Close)
	return c, config.Kafka{Brokers: c.ListenAddrs()}
}

// server runs something that is not a broker, and returns its address.
func server(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				handle(conn)
				_ = conn.Close()
			}()
		}
	}()
	return l.Addr().String()
}

func silence(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func wantFault(t *testing.T, err error, refused bool, text string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want: %s", text)
	}
	t.Log(err)
	if got := err.Error(); !strings.Contains(got, text) || strings.Contains(got, "\n") || strings.Contains(got, secret) {
		t.Errorf("want one line, with no secret, that says: %s", text)
	}
	if Refused(err) != refused {
		t.Errorf("Refused = %v", !refused)
	}
}

func TestAddresses(t *testing.T) {
	check := func(ctx context.Context, addrs ...string) error { return Check(ctx, config.Kafka{Brokers: addrs}) }
	c, k := broker(t)
	silent := server(t, silence)
	must(t, check(t.Context(), silent, k.Brokers[0]))

	soon, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	start := time.Now()
	wantFault(t, check(soon, silent), false, "no answer in time")
	if took := time.Since(start); took > checkTimeout {
		t.Errorf("took %v", took)
	}

	web := server(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		silence(conn)
	})
	wantFault(t, check(t.Context(), web), true, "an HTTP server")

	// A port forwarder does this while its broker starts.
	hangsUp := server(t, func(net.Conn) {})
	wantFault(t, check(t.Context(), hangsUp), false, "still starting")
	wantFault(t, Check(t.Context(), config.Kafka{Brokers: []string{hangsUp}, TLS: config.TLS{Enabled: true}}), false, "still starting")

	c.Close()
	wantFault(t, Check(t.Context(), k), false, "check that Kafka is running")
}

func TestWrongAdvertisedAddress(t *testing.T) {
	c, k := broker(t)
	elsewhere, err := net.ResolveTCPAddr("tcp", server(t, func(net.Conn) {}))
	must(t, err)
	c.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := kmsg.NewPtrMetadataResponse()
		resp.Version = req.GetVersion()
		resp.Brokers = []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: int32(elsewhere.Port)}}
		return resp, nil, true
	})
	wantFault(t, Check(t.Context(), k), false, "no broker that it advertises")
}

func TestTLS(t *testing.T) {
	id, other, expired := newIdentity(t, time.Hour), newIdentity(t, time.Hour), newIdentity(t, -time.Hour)
	_, plain := broker(t)
	_, secure := broker(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{id.pair}}))
	_, stale := broker(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{expired.pair}}))
	_, mutual := broker(t, kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{id.pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: other.pool,
	}))
	for name, c := range map[string]struct {
		broker config.Kafka
		tls    config.TLS
		want   string
	}{
		"trusted":          {secure, config.TLS{CAFile: id.certFile}, ""},
		"unverified":       {secure, config.TLS{InsecureSkipVerify: true}, ""},
		"mutual":           {mutual, config.TLS{CAFile: id.certFile, CertFile: other.certFile, KeyFile: other.keyFile}, ""},
		"missing":          {secure, config.TLS{}, "requires TLS"},
		"unwanted":         {plain, config.TLS{Enabled: true}, "does not speak TLS"},
		"untrusted":        {secure, config.TLS{CAFile: other.certFile}, "set kafka.tls.ca_file"},
		"another name":     {secure, config.TLS{CAFile: id.certFile, ServerName: "kafka"}, "for another name"},
		"expired":          {stale, config.TLS{CAFile: expired.certFile}, "out of date"},
		"no client cert":   {mutual, config.TLS{CAFile: id.certFile}, "set kafka.tls.cert_file"},
		"bad client cert":  {mutual, config.TLS{CAFile: id.certFile, CertFile: id.certFile, KeyFile: id.keyFile}, "refused the client certificate"},
		"no CA file":       {secure, config.TLS{CAFile: id.certFile + ".gone"}, "kafka.tls.ca_file: open"},
		"not a CA file":    {secure, config.TLS{CAFile: id.keyFile}, "holds no PEM certificate"},
		"a mismatched key": {mutual, config.TLS{CertFile: id.certFile, KeyFile: other.keyFile}, "cert_file and key_file"},
	} {
		t.Run(name, func(t *testing.T) {
			c.broker.TLS = c.tls
			if err := Check(t.Context(), c.broker); c.want == "" {
				must(t, err)
			} else {
				wantFault(t, err, true, c.want)
			}
		})
	}
}

func ping(ctx context.Context, opts []kgo.Opt) error {
	cl, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer cl.Close()
	return cl.Ping(ctx)
}

func TestClientCertificateRotates(t *testing.T) {
	id, old, fresh := newIdentity(t, time.Hour), newIdentity(t, time.Hour), newIdentity(t, time.Hour)
	seen := make(chan string, 8)
	_, k := broker(t, kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{id.pair}, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(s tls.ConnectionState) error {
			seen <- s.PeerCertificates[0].Subject.CommonName
			return nil
		},
	}))
	k.TLS = config.TLS{CAFile: id.certFile, CertFile: old.certFile, KeyFile: old.keyFile}
	opts, err := Options(k)
	must(t, err)
	presents := func(want identity) {
		t.Helper()
		must(t, ping(t.Context(), opts))
		for len(seen) > 0 {
			if <-seen != want.pair.Leaf.Subject.CommonName {
				t.Error("the other certificate was presented")
			}
		}
	}
	must(t, os.Rename(fresh.certFile, old.certFile))
	presents(old)
	must(t, os.Rename(fresh.keyFile, old.keyFile))
	presents(fresh)
}
