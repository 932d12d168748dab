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

// startHTTPServer starts to serve health checks and metrics on Address, if that is set. The server runs in
// group until ctx ends.
func (m *manager) startHTTPServer(ctx context.Context, group *sync.WaitGroup) error {
	if m.Address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.Address)
	if err != nil {
		return fmt.Errorf("serving health and metrics: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.metrics.registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", m.serveLiveness)
	routes.HandleFunc("GET /readyz", m.serveReadiness)
	if m.Profiling {
		routes.HandleFunc("/debug/pprof/", pprof.Index)
		routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	group.Go(func() { _ = server.Serve(listener) })
	m.Log.Info("Serving health and metrics", "address", listener.Addr().String())
	return nil
}

// serveLiveness fails once the engine has stopped a controller. The kubelet then restarts the process, which also
// lets a standby take over.
func (m *manager) serveLiveness(w http.ResponseWriter, _ *http.Request) {
	if stopped := m.stopped.Load(); stopped != nil {
		http.Error(w, "stopped after repeated panics: "+strings.Join(*stopped, ", "), http.StatusInternalServerError)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// serveReadiness passes on a standby too, because an update of Muster's own Deployment could otherwise never
// finish.
func (m *manager) serveReadiness(w http.ResponseWriter, request *http.Request) {
	if m.starting.Load() {
		http.Error(w, "still reading the cluster", http.StatusServiceUnavailable)
		return
	}
	m.serveLiveness(w, request)
}
