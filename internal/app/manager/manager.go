package manager

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/checks"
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
	// Checks says where the queries of checks go.
	Checks checks.Config
	// MutatePod is passed to live.Options.MutatePod, and may be nil.
	MutatePod func(*corev1.Pod)
}

// manager holds the state of one call of Run, which outlasts the restarts of the engine.
type manager struct {
	Options
	config *rest.Config
	// client makes the manager's own requests. The engine has another, whose writes stop at the renew deadline.
	client   *live.Client
	checks   *checks.Runner
	metrics  *metrics
	electors []*leaderElector
	tracker  *writeTracker
	// group has the goroutines that outlast an engine.
	group sync.WaitGroup
	// restart is signalled when a Lease is acquired or lost, a controller is disabled or enabled, or etcd is restored.
	restart chan struct{}
	// starting is true from the start of Run, and from each restart of the engine, until the engine has listed the
	// cluster or the process has become a standby.
	starting atomic.Bool
	// stopped has the names of the controllers that the running engine has stopped, or is nil if there are none.
	stopped atomic.Pointer[[]string]

	// lastVersionWarning is the VersionWarning of the version that was last read.
	lastVersionWarning atomic.Pointer[string]

	// nullTimestamps is that gate of the last engine, or nil before the first.
	nullTimestamps atomic.Pointer[bool]

	// policy is nil until the Rollouts controller has started, and lastTakenOver has the kinds that a takeover ran
	// at its last start.
	policy        atomic.Pointer[policyMonitor]
	lastTakenOver []cluster.Kind

	// mutex guards disabled, which is true for the controllers that disableController has turned off.
	mutex    sync.Mutex
	disabled map[registry.Name]bool
}

// Run takes part in leader election, and runs the controllers whose Leases it holds. It returns nil once ctx has
// ended and the Leases are released. Losing a Lease is not an error: the process becomes a standby for it.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	client, err := live.NewClient(config)
	if err != nil {
		return err
	}
	runner, err := checks.New(options.Checks)
	if err != nil {
		return err
	}
	m := &manager{
		checks:  runner,
		Options: options, config: config, client: client, metrics: newMetrics(), tracker: newWriteTracker(),
		restart: make(chan struct{}, 1), disabled: map[registry.Name]bool{},
	}
	m.starting.Store(true)
	m.electors, err = m.newLeaderElectors()
	if err != nil {
		return err
	}
	defer m.group.Wait()
	// leaseCtx ends only after the engine has returned. If the Leases were released as soon as ctx ended, a standby
	// could list the cluster while this process's last writes were in flight, and act without seeing them.
	leaseCtx, releaseLeases := context.WithCancel(context.WithoutCancel(ctx))
	defer releaseLeases()
	if err := m.startHTTPServer(leaseCtx, &m.group); err != nil {
		return err
	}
	for _, elector := range m.electors {
		m.group.Go(func() { elector.run(leaseCtx) })
	}
	m.group.Go(func() { m.followServerVersion(leaseCtx) })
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

	led, leaders := m.claimLeaders()
	for _, leader := range leaders {
		defer leader.inUse.Unlock()
	}
	workloadKinds := workloadKindsOf(led)
	if len(workloadKinds) == 0 {
		m.forgetRivals()
	}
	m.starting.Store(len(led) > 0)
	if len(led) == 0 {
		m.Log.Info("Standing by")
		<-ctx.Done()
		return nil
	}
	serverVersion := m.awaitServerVersion(ctx)
	if serverVersion == nil {
		return nil
	}
	m.awaitCurrentCache(ctx, leaders)
	engineConfig := configForServer(m.Engine, serverVersion)
	engineConfig.Controllers = m.enabledControllers(led)
	m.nullTimestamps.Store(new(engineConfig.Gates.NullTimestamps))

	restConfig := rest.CopyConfig(m.config)
	restConfig.Wrap(m.metrics.countRequests)
	restConfig.Wrap(enforceRenewDeadline(leaders))
	probeClient, err := live.NewClient(restConfig)
	if err != nil {
		return err
	}
	var probers sync.WaitGroup
	defer probers.Wait()
	defer cancel()

	var policy *policyMonitor
	if slices.Contains(led, registry.Rollouts) {
		// The policy has few requests, and a release must not wait for a rate limiter.
		policyConfig := rest.CopyConfig(restConfig)
		policyConfig.QPS = -1
		policyConfig.WarningHandlerWithContext = rest.NoWarnings{}
		policyClient, err := kubernetes.NewForConfig(policyConfig)
		if err != nil {
			return err
		}
		policy = m.startBeside(ctx, &probers, policyClient, &engineConfig.Beside)
	}

	m.tracker.forgetWorkloads()
	defer m.metrics.resetQueues()
	defer m.metrics.rollouts.reset()
	defer m.stopped.Store(nil)
	err = live.Run(ctx, restConfig, live.Options{
		Build:       m.tracker.alsoWatching(workloadKinds, m.metrics.rollouts.alsoWatching(engineConfig)),
		Log:         m.Log,
		OnObject:    m.tracker.observe,
		OnStep:      m.observeStep,
		MutatePod:   m.MutatePod,
		ProbePolicy: policy.probe,
		Checks:      m.checks,
		OnSynced: func() {
			m.starting.Store(false)
			m.Log.Info("Running", "controllers", registry.Join(engineConfig.Controllers))
			for _, kind := range workloadKinds {
				p := &prober{kind: kind, tracker: m.tracker, send: probeClient.Do, log: m.Log}
				probers.Go(func() { m.watchForRival(ctx, parent, p) })
			}
			if m.OnRunning != nil {
				m.OnRunning()
			}
		},
	})
	if errors.Is(err, live.ErrRestored) {
		m.restartAfterRestore()
		return nil
	}
	return err
}

// claimLeaders returns the electors that hold a Lease, with their inUse locked, and all of their controllers.
func (m *manager) claimLeaders() (controllers []registry.Name, leaders []*leaderElector) {
	for _, elector := range m.electors {
		elector.inUse.Lock()
		if !elector.isLeader.Load() {
			elector.inUse.Unlock()
			continue
		}
		controllers = append(controllers, elector.controllers...)
		leaders = append(leaders, elector)
	}
	return controllers, leaders
}

// workloadKindsOf returns the kinds of workload that the controllers reconcile.
func workloadKindsOf(controllers []registry.Name) []cluster.Kind {
	return slices.DeleteFunc(cluster.AllKinds(), func(kind cluster.Kind) bool {
		return !slices.Contains(controllers, registry.ControllerFor(kind))
	})
}

// observeStep runs on the engine's goroutine after each step.
func (m *manager) observeStep(e *engine.Engine, output engine.Output) {
	m.metrics.observe(e, output)
	if stopped := e.Stopped(); len(stopped) > 0 {
		m.stopped.Store(new(stopped))
	}
}
