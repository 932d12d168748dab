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

// leadershipDebounce is how long the manager waits for the Leases that it lacks before it starts the engine.
// Every change of leadership restarts the engine, and several Leases are often acquired together, as at
// startup.
const leadershipDebounce = 200 * time.Millisecond

// Options configure Run.
type Options struct {
	// Engine names the controllers to run, and configures them.
	Engine registry.Config
	// Election must start from DefaultElection or NoElection, because zero durations are invalid.
	Election Election
	// Address is the TCP address on which to serve health checks and metrics. If it is empty, they are not served.
	Address string
	// Profiling also serves /debug/pprof on Address.
	Profiling bool
	// Log must not be nil.
	Log *slog.Logger
	// OnRunning, if not nil, is called each time the engine has listed the cluster and starts to reconcile. That
	// happens again after every change of leadership. It must not block.
	OnRunning func()
	// MutatePod is passed to live.Options.MutatePod, and may be nil.
	MutatePod func(*corev1.Pod)
}

// manager holds the state of one call of Run, which outlasts the restarts of the engine.
type manager struct {
	Options
	config *rest.Config
	// client makes the manager's own requests. The engine has another, whose writes stop at the renew deadline.
	client   *live.Client
	metrics  *metrics
	electors []*leaderElector
	// restart is signalled when the set of controllers to run changes, because a Lease was acquired or lost or a
	// controller was disabled.
	restart chan struct{}
	// starting is true from the start of Run, and from each restart of the engine, until the engine has listed the
	// cluster or the process has become a standby.
	starting atomic.Bool
	// stopped has the names of the controllers that the running engine has stopped, or is nil if there are none.
	stopped atomic.Pointer[[]string]

	// mutex guards disabled, which lists the controllers that disableController has turned off.
	mutex    sync.Mutex
	disabled []registry.Name
}

// Run takes part in leader election, and runs the controllers whose Leases it holds. It returns nil once ctx has
// ended and the Leases are released. Losing a Lease is not an error: the process becomes a standby for it.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	client, err := live.NewClient(config)
	if err != nil {
		return err
	}
	m := &manager{Options: options, config: config, client: client, metrics: newMetrics(), restart: make(chan struct{}, 1)}
	m.starting.Store(true)
	m.electors, err = m.newLeaderElectors()
	if err != nil {
		return err
	}
	var group sync.WaitGroup
	defer group.Wait()
	// leaseCtx ends only after the engine has returned. If the Leases were released as soon as ctx ended, a standby
	// could list the cluster while this process's last writes were in flight, and act without seeing them.
	leaseCtx, releaseLeases := context.WithCancel(context.WithoutCancel(ctx))
	defer releaseLeases()
	if err := m.startHTTPServer(leaseCtx, &group); err != nil {
		return err
	}
	for _, elector := range m.electors {
		group.Go(func() { elector.run(leaseCtx) })
	}
	for ctx.Err() == nil {
		m.waitForOtherLeases(ctx)
		if err := m.runEngine(ctx); err != nil {
			return err
		}
	}
	return nil
}

// waitForOtherLeases returns when this process holds every Lease, or after leadershipDebounce.
func (m *manager) waitForOtherLeases(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leadershipDebounce)
	defer cancel()
	isStandby := func(elector *leaderElector) bool { return !elector.isLeader.Load() }
	for ctx.Err() == nil && slices.ContainsFunc(m.electors, isStandby) {
		select {
		case <-m.restart:
		case <-ctx.Done():
		}
	}
}

// requestRestart makes runEngine return, so that Run calls it again. It never blocks. Change the state before
// calling it, or the next engine could start from the old state with no restart pending.
func (m *manager) requestRestart() {
	select {
	case m.restart <- struct{}{}:
	default:
	}
}

// untilRestart returns a context that ends at the next requestRestart. It discards any earlier request, so
// read the leadership state only after calling it. A change between an earlier read and this call would be
// lost.
func (m *manager) untilRestart(parent context.Context) (context.Context, context.CancelFunc) {
	select {
	case <-m.restart:
	default:
	}
	ctx, cancel := context.WithCancel(parent)
	go func() {
		select {
		case <-m.restart:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// runEngine runs the controllers that this process leads, until that set changes or parent ends. Each call
// starts a new engine from fresh lists, which include everything that an earlier leader wrote.
func (m *manager) runEngine(parent context.Context) error {
	ctx, cancel := m.untilRestart(parent)
	defer cancel()

	controllers, leaders := m.controllersToRun()
	m.starting.Store(len(controllers) > 0)
	if len(controllers) == 0 {
		m.Log.Info("Standing by")
		<-ctx.Done()
		return nil
	}
	engineConfig := m.Engine
	engineConfig.Controllers = controllers
	// Revisions must be written in the same form as by the stock controllers of the cluster's version.
	engineConfig.Gates.NullTimestamps = m.isServerOlderThan(ctx, version.MajorMinor(1, 34))

	restConfig := rest.CopyConfig(m.config)
	restConfig.Wrap(m.metrics.countRequests)
	restConfig.Wrap(enforceRenewDeadline(leaders))

	managedBy := engineConfig.ManagedBy()
	conflicts := newConflictDetector(managedBy, func(kind cluster.Kind, seenOn cluster.Ref) {
		// Disabling a controller ends ctx, so the warning events must be sent under parent.
		m.disableController(parent, managedBy, kind, seenOn)
	})
	defer m.metrics.queueDepth.Reset()
	defer m.stopped.Store(nil)
	return live.Run(ctx, restConfig, live.Options{
		Build:     engineConfig.Build,
		Log:       m.Log,
		OnObject:  conflicts.observe,
		OnStep:    m.observeStep,
		MutatePod: m.MutatePod,
		OnSynced: func() {
			m.starting.Store(false)
			m.Log.Info("Running", "controllers", registry.Join(controllers))
			if m.OnRunning != nil {
				m.OnRunning()
			}
		},
	})
}

// controllersToRun returns the enabled controllers whose Leases this process holds, and the electors that hold a
// Lease.
func (m *manager) controllersToRun() (controllers []registry.Name, leaders []*leaderElector) {
	for _, elector := range m.electors {
		if elector.isLeader.Load() {
			controllers = append(controllers, m.enabledControllers(elector.controllers)...)
			leaders = append(leaders, elector)
		}
	}
	return controllers, leaders
}

// enabledControllers returns a copy of names without the controllers that have been disabled.
func (m *manager) enabledControllers(names []registry.Name) []registry.Name {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(names), func(name registry.Name) bool { return slices.Contains(m.disabled, name) })
}

// observeStep runs on the engine's goroutine after each step.
func (m *manager) observeStep(e *engine.Engine, output engine.Output) {
	m.metrics.observe(e, output)
	if stopped := e.Stopped(); len(stopped) > 0 {
		m.stopped.Store(new(stopped))
	}
}

// isServerOlderThan compares the API server's version with a release. It retries until the server responds, and
// returns false if ctx ends first.
func (m *manager) isServerOlderThan(ctx context.Context, release *version.Version) (older bool) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (done bool, _ error) {
		serverVersion, err := m.client.ServerVersion(ctx)
		if err == nil {
			older = serverVersion.LessThan(release)
		} else if ctx.Err() == nil {
			m.Log.Warn("Cannot read the API server's version", "err", err)
		}
		return err == nil, nil
	})
	return older
}
