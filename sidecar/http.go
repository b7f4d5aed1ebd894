package sidecar

import (
	"fmt"
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tarry/tarry/sidecar/internal/api"
	"github.com/tarry/tarry/sidecar/internal/console"
	"github.com/tarry/tarry/sidecar/internal/control"
	"github.com/tarry/tarry/sidecar/internal/delivery"
)

// URL is where the instance serves HTTP.
func (s *Sidecar) URL() string {
	if s.cfg.HTTP.TLS.CertFile != "" {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

func (s *Sidecar) routes(apps *delivery.Service) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.isReady() {
			http.Error(w, "joining the deployment and restoring shards", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.Registry, promhttp.HandlerOpts{}))
	services := api.Services{
		Topology: s.topology, DeadLetters: s.topology, Backlogs: &control.Backlogs{Topology: s.topology},
		Publisher: apps, Controller: apps, Puller: apps.Puller, Inspector: s.joinedInspector, History: s.history,
	}
	if s.advancer != nil {
		services.Clock = s.advancer
	}
	api.Mount(mux, api.Guard(s.cfg.HTTP.Token, s.cfg.HTTP.ReadToken), services)
	console.Mount(mux)
	if s.cfg.HTTP.Pprof {
		guard := api.Guard(s.cfg.HTTP.Token, "")
		mux.Handle("GET /debug/pprof/", guard(http.HandlerFunc(pprof.Index)))
		mux.Handle("GET /debug/pprof/profile", guard(http.HandlerFunc(pprof.Profile)))
		mux.Handle("GET /debug/pprof/trace", guard(http.HandlerFunc(pprof.Trace)))
	}
	return mux
}
