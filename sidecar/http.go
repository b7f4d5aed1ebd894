package sidecar

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/sidecar/internal/api"
	"github.com/tarry/tarry/sidecar/internal/console"
)

const maxHeaderBytes = 64 << 10

func listen(cfg config.HTTP) (net.Listener, error) {
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w; choose another address with --http", err)
	}
	if cfg.TLS.CertFile == "" {
		return listener, nil
	}
	pair, err := connect.KeyPair("http.tls", cfg.TLS.CertFile, cfg.TLS.KeyFile)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair(), nil },
	}), nil
}

// URL is where the instance serves HTTP.
func (s *Sidecar) URL() string {
	if s.cfg.HTTP.TLS.CertFile != "" {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

func (s *Sidecar) routes(apps *applications) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.isReady() {
			http.Error(w, "joining the deployment and restoring shards", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	api.Mount(mux, api.Guard(s.cfg.HTTP.Token, s.cfg.HTTP.ReadToken), api.Services{
		Topology: s.topology, DeadLetters: deadLetters{s}, Backlogs: &backlogs{Sidecar: s},
		Publisher: apps, Controller: apps, Puller: apps.puller, Inspector: s.joinedInspector,
	})
	console.Mount(mux)
	if s.cfg.HTTP.Pprof {
		guard := api.Guard(s.cfg.HTTP.Token, "")
		mux.Handle("GET /debug/pprof/", guard(http.HandlerFunc(pprof.Index)))
		mux.Handle("GET /debug/pprof/profile", guard(http.HandlerFunc(pprof.Profile)))
		mux.Handle("GET /debug/pprof/trace", guard(http.HandlerFunc(pprof.Trace)))
	}
	return mux
}

func (s *Sidecar) serveHTTP(apps *applications) (stop func()) {
	server := &http.Server{
		Handler: s.routes(apps), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the HTTP server has stopped", "error", err)
		}
	}()
	return func() {
		// An answer that is being written may hold leased messages.
		brief, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(brief)
		_ = server.Close()
		<-done
	}
}
