package manager

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// startHTTPServer serves health and metrics until ctx ends.
func (s *manager) startHTTPServer(ctx context.Context, group *sync.WaitGroup) error {
	if s.Address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Address)
	if err != nil {
		return fmt.Errorf("serving health and metrics: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", s.serveLiveness)
	routes.HandleFunc("GET /readyz", s.serveReadiness)
	if s.Profiling {
		routes.HandleFunc("/debug/pprof/", pprof.Index)
		routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	web := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	group.Go(func() { _ = web.Serve(listener) })
	s.Log.Info("Serving health and metrics", "address", listener.Addr().String())
	return nil
}

// serveLiveness fails once the engine has stopped a controller. The kubelet then restarts the process, which also
// lets a standby take over.
func (s *manager) serveLiveness(w http.ResponseWriter, _ *http.Request) {
	if stopped := s.stopped.Load(); stopped != nil {
		http.Error(w, "stopped after repeated panics: "+strings.Join(*stopped, ", "), http.StatusInternalServerError)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// serveReadiness passes on a standby too, because an update of Muster's own Deployment could otherwise never finish.
func (s *manager) serveReadiness(w http.ResponseWriter, request *http.Request) {
	if s.starting.Load() {
		http.Error(w, "still reading the cluster", http.StatusServiceUnavailable)
		return
	}
	s.serveLiveness(w, request)
}
