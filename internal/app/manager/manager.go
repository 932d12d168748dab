// Package manager runs the engine as one of a real cluster's control plane: it takes part in
// elections, gives way to stock's controllers, and reports on itself.
package manager

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
	"github.com/muster-k8s/muster/internal/engine"
)

// leadershipDebounce is how long a change of leadership waits for others, as at the start, since each restarts the engine.
const leadershipDebounce = 200 * time.Millisecond

// Options configure Run.
type Options struct {
	Engine   registry.Config
	Election Election
	// Address is where to serve health and metrics, if anywhere, and Profiling adds pprof.
	Address   string
	Profiling bool
	Log       *slog.Logger
	// OnRunning, if set, is called whenever the engine starts to decide. It must not block.
	OnRunning func()
	// MutatePod is as in live.Options.
	MutatePod func(*corev1.Pod)
}

type manager struct {
	Options
	config   *rest.Config
	client   *live.Client
	metrics  *metrics
	electors []*leaderElector
	// restart is told when an office is won or lost, or a controller gives way.
	restart chan struct{}
	// starting is set while the engine is to run and has yet to read the cluster.
	starting atomic.Bool
	// stopped has the names of the controllers that the running engine has stopped, or is nil if there are none.
	stopped atomic.Pointer[[]string]

	mutex    sync.Mutex
	disabled []registry.Name
}

// Run serves until ctx ends.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	s := &manager{Options: options, config: config, metrics: newMetrics(), restart: make(chan struct{}, 1)}
	s.starting.Store(true)
	var err error
	if s.client, err = live.NewClient(config); err != nil {
		return err
	}
	if s.electors, err = s.newLeaderElectors(); err != nil {
		return err
	}
	var group sync.WaitGroup
	defer group.Wait()
	// The Leases outlast the engine, so that they are given up only after its last write.
	leaseCtx, releaseLeases := context.WithCancel(context.WithoutCancel(ctx))
	defer releaseLeases()
	if err := s.startHTTPServer(leaseCtx, &group); err != nil {
		return err
	}
	for _, o := range s.electors {
		group.Go(func() { o.run(leaseCtx) })
	}
	for ctx.Err() == nil {
		s.waitForOtherLeases(ctx)
		if err := s.runEngine(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *manager) waitForOtherLeases(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leadershipDebounce)
	defer cancel()
	for ctx.Err() == nil && slices.ContainsFunc(s.electors, func(o *leaderElector) bool { return !o.isLeader.Load() }) {
		select {
		case <-s.restart:
		case <-ctx.Done():
		}
	}
}

func (s *manager) requestRestart() {
	select {
	case s.restart <- struct{}{}:
	default:
	}
}

// enabledControllers returns those of the controllers that have not given way.
func (s *manager) enabledControllers(names []registry.Name) []registry.Name {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(names), func(name registry.Name) bool { return slices.Contains(s.disabled, name) })
}

// runEngine runs the controllers that this process leads, until that changes. Each term starts
// from fresh lists, which have all that an earlier leader wrote.
func (s *manager) runEngine(parent context.Context) error {
	select {
	case <-s.restart:
	default:
	}
	ctx, end := context.WithCancel(parent)
	defer end()
	go func() {
		select {
		case <-s.restart:
			end()
		case <-ctx.Done():
		}
	}()

	engine := s.Engine
	engine.Controllers = nil
	var held []*leaderElector
	for _, o := range s.electors {
		if o.isLeader.Load() {
			engine.Controllers, held = append(engine.Controllers, s.enabledControllers(o.controllers)...), append(held, o)
		}
	}
	if s.starting.Store(len(engine.Controllers) > 0); len(engine.Controllers) == 0 {
		s.Log.Info("Standing by")
		<-ctx.Done()
		return nil
	}
	engine.Gates.NullTimestamps = s.isServerOlderThan(ctx, version.MajorMinor(1, 34))
	config := rest.CopyConfig(s.config)
	config.Wrap(s.metrics.countRequests)
	config.Wrap(enforceRenewDeadline(held))
	managedBy := engine.ManagedBy()
	conflicts := newConflictDetector(managedBy, func(kind cluster.Kind, seenOn cluster.Ref) { s.disableController(parent, managedBy, kind, seenOn) })
	defer s.metrics.queueDepth.Reset()
	defer s.stopped.Store(nil)
	return live.Run(ctx, config, live.Options{
		Build: engine.Build, Log: s.Log, OnObject: conflicts.observe, OnStep: s.observeStep, MutatePod: s.MutatePod,
		OnSynced: func() {
			s.starting.Store(false)
			if s.Log.Info("Running", "controllers", registry.Join(engine.Controllers)); s.OnRunning != nil {
				s.OnRunning()
			}
		},
	})
}

// observeStep runs on the engine's goroutine after each step.
func (s *manager) observeStep(e *engine.Engine, output engine.Output) {
	s.metrics.observe(e, output)
	if stopped := e.Stopped(); len(stopped) > 0 {
		s.stopped.Store(new(stopped))
	}
}

// isServerOlderThan asks the API server for its release, until it answers.
func (s *manager) isServerOlderThan(ctx context.Context, release *version.Version) (older bool) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		own, err := s.client.ServerVersion(ctx)
		if older = err == nil && own.LessThan(release); err != nil && ctx.Err() == nil {
			s.Log.Warn("Cannot read the API server's version", "err", err)
		}
		return err == nil, nil
	})
	return older
}
