// Package mustertest gives a Go test a Kubernetes cluster in which workloads get pods, and pods become ready.
// Its nodes are simulated, and run no containers. Call [Start] for a whole cluster, or [Attach] to add
// controllers, a scheduler and nodes to an API server that you already have.
//
// The cluster stops when the test ends. The functions and methods return no errors. They fail the test with
// t.Fatal instead, so call them from the test's goroutine.
package mustertest

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/app/localcluster"
	"github.com/muster-k8s/muster/internal/app/manager"
	"github.com/muster-k8s/muster/internal/app/nodepool"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Cluster is a running cluster.
type Cluster struct {
	// Config connects a client to the cluster. After Start it has an administrator's permissions, and no client-side
	// rate limit. After Attach it is the config that was passed in.
	Config *rest.Config

	t        testing.TB
	client   *live.Client
	outcomes outcomeRules
}

// Option configures the cluster that Start or Attach creates.
type Option func(*settings)

type settings struct {
	nodes, zones  int
	apiserverArgs []string
	engine        registry.Config
}

// WithNodes sets the number of nodes, and the number of zones that they are spread over. The default is 3
// nodes in 3 zones. There may be no nodes, but there must be at least one zone.
func WithNodes(nodes, zones int) Option {
	return func(s *settings) {
		s.nodes = nodes
		s.zones = zones
	}
}

// WithNodeTimers shortens the wait for a node failure to take effect. Grace is how long a failed node stays
// Ready, like kube-controller-manager's --node-monitor-grace-period, and is 50s by default. Toleration caps
// the tolerationSeconds for which a pod then stays on the node, which is 300s for most pods. A value below one
// second is raised to one second.
func WithNodeTimers(grace, toleration time.Duration) Option {
	return func(s *settings) {
		s.engine.NodeGracePeriod = max(grace, time.Second)
		s.engine.MaxToleration = max(toleration, time.Second)
	}
}

// WithAPIServerArgs passes flags to kube-apiserver, each as name=value. Passing it to Attach fails the test.
func WithAPIServerArgs(args ...string) Option {
	return func(s *settings) { s.apiserverArgs = append(s.apiserverArgs, args...) }
}

func settingsOf(t testing.TB, options []Option) settings {
	t.Helper()
	s := settings{nodes: 3, zones: 3, engine: registry.Config{Controllers: registry.All(), Seed: rand.Uint64()}}
	s.engine.Gates, _ = registry.ParseGates("")
	for _, option := range options {
		option(&s)
	}
	if s.nodes < 0 || s.zones < 1 {
		t.Fatalf("mustertest: there cannot be %d nodes in %d zones", s.nodes, s.zones)
	}
	return s
}

// Start starts a whole cluster in a temporary directory, as "muster up" does, and returns when it can run
// pods. The controllers run in the test's process. The API server is the program muster-apiserver, which Start
// looks for at $MUSTER_APISERVER, next to the test's executable, and then on PATH.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	s := settingsOf(t, options)
	folder := localcluster.Folder(t.TempDir())
	runUntilCleanup(t, func(ctx context.Context, ready func()) error {
		bare := localcluster.Options{Folder: folder, Bare: true, Settings: localcluster.Settings{APIServerArgs: s.apiserverArgs}}
		return localcluster.Up(ctx, bare, func(context.Context, localcluster.Summary) error {
			ready()
			return nil
		})
	})
	config, err := folder.RESTConfig()
	must(t, err)
	config.QPS = -1
	return attach(t, config, s)
}

// Attach adds controllers, a scheduler and nodes to an API server that has none, such as envtest's. It fails
// the test if the cluster has a real node.
//
// Attach does not run a garbage collector, so deleting a Deployment leaves its ReplicaSets and pods. Nor does
// it run kube-controller-manager's other controllers: Jobs get no pods, Services get no EndpointSlices, and
// PersistentVolumeClaims are not bound.
func Attach(t testing.TB, config *rest.Config, options ...Option) *Cluster {
	t.Helper()
	s := settingsOf(t, options)
	if s.apiserverArgs != nil {
		t.Fatal("mustertest: WithAPIServerArgs is for Start, since Attach starts no API server")
	}
	return attach(t, config, s)
}

func attach(t testing.TB, config *rest.Config, s settings) *Cluster {
	t.Helper()
	engineConfig := rest.CopyConfig(config)
	engineConfig.QPS = -1
	engineConfig.RateLimiter = nil
	client, err := live.NewClient(engineConfig)
	must(t, err)
	nodes, err := nodepool.Read(t.Context(), client)
	must(t, err)
	must(t, nodes.RequireNoRealNodes())

	c := &Cluster{Config: config, t: t, client: client}
	runUntilCleanup(t, func(ctx context.Context, ready func()) error {
		return manager.Run(ctx, engineConfig, manager.Options{
			Engine:    s.engine,
			Election:  manager.NoElection(),
			OnRunning: ready,
			MutatePod: c.outcomes.annotate,
			Log:       slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		})
	})
	_, err = nodepool.EnsureNodes(t.Context(), client, nodepool.InitialNodes{StorageClass: true, Nodes: s.nodes, Zones: s.zones})
	must(t, err)
	return c
}

// runUntilCleanup calls run on a new goroutine, and returns once run has called ready. A cleanup of the test
// cancels the context, and waits for run to return.
func runUntilCleanup(t testing.TB, run func(ctx context.Context, ready func()) error) {
	t.Helper()
	// The test's context ends before its cleanups run, and they may still need the cluster.
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	ready := make(chan struct{})
	signalReady := sync.OnceFunc(func() { close(ready) })
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, signalReady) }()
	select {
	case err := <-ended:
		stop()
		t.Fatalf("mustertest: %v", err)
	case <-ready:
	}
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Errorf("mustertest: %v", err)
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("mustertest: %v", err)
	}
}
