package localcluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-k8s/muster/internal/app/manager"
	"github.com/muster-k8s/muster/internal/app/nodepool"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Options describe a local cluster.
type Options struct {
	Folder Folder
	// Bare leaves out the engine and the nodes.
	Bare   bool
	Engine registry.Config
	// A new cluster gets Nodes simulated nodes, spread over Zones. With TopUp, so does
	// a resumed one that has fewer.
	Nodes, Zones int
	TopUp        bool
	Settings
	// UseLog is handed the engine's log once that is open.
	UseLog func(*slog.Logger)
	// CatchCrashes sends a crash of this process to that log, for want of a terminal.
	CatchCrashes bool
}

// Summary describes a cluster that is ready.
type Summary struct {
	Server  string `json:"server"`
	Version string `json:"version"`
	Nodes   int    `json:"nodes"`
	Resumed bool   `json:"resumed"`
}

// RESTConfig returns the administrator's connection to the folder's cluster.
func (f Folder) RESTConfig() (*rest.Config, error) {
	return clientcmd.BuildConfigFromFlags("", f.Kubeconfig())
}

// Up runs a cluster until ctx ends, and calls ready once it can run pods. If ready
// fails, so does Up. Nothing is left running when it returns.
func Up(ctx context.Context, options Options, ready func(context.Context, Summary) error) error {
	return options.Folder.explainIfDiskFull(up(ctx, options, ready))
}

func up(parent context.Context, options Options, ready func(context.Context, Summary) error) error {
	folder := options.Folder
	program, err := FindAPIServer()
	if err != nil {
		return err
	}
	if err := folder.prepare(); err != nil {
		return err
	}
	lock, err := folder.lockForUp()
	if err != nil {
		return err
	}
	defer lock.Close()
	state, err := folder.readState()
	if err != nil {
		return err
	}
	if state, err = state.with(options.Settings, folder); err != nil {
		return err
	}
	if err := checkEtcdReachable(parent, state.EtcdServers); err != nil {
		return ignoreIfCanceled(parent, err)
	}
	server, err := startAPIServer(parent, program, folder, state.args())
	if err != nil {
		return ignoreIfCanceled(parent, err)
	}
	defer server.stop()
	// Only settings that work are kept, and those before anything is stored under them.
	if err := folder.writeState(state); err != nil {
		return err
	}

	var group sync.WaitGroup
	defer group.Wait()
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	group.Go(func() {
		select {
		case <-server.exited:
			fail(server.exitErr)
		case <-ctx.Done():
		}
	})
	summary := Summary{Server: server.Server, Version: server.Version, Resumed: state.Initialized}
	if !options.Bare {
		running := make(chan struct{})
		group.Go(func() { fail(runEngine(ctx, options, running)) })
		summary.Nodes, err = ensureNodes(ctx, options, state.Initialized)
		state.Initialized = true
		if err = cmp.Or(context.Cause(ctx), err); err == nil {
			select {
			case <-running:
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
	}
	if err == nil {
		err = folder.writeState(state)
	}
	if err == nil {
		err = ready(ctx, summary)
	}
	if err != nil {
		fail(err)
	}
	<-ctx.Done()
	return ignoreIfCanceled(parent, context.Cause(ctx))
}

// ignoreIfCanceled drops an error that only says that the user asked for a stop.
func ignoreIfCanceled(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil // the stop was asked for
}

// runEngine closes running once the engine has said on its Lease what it serves.
func runEngine(ctx context.Context, options Options, running chan<- struct{}) error {
	file, logErr := options.Folder.openLog("muster.log")
	config, configErr := options.Folder.engineConfig(ctx, options.Engine)
	if err := errors.Join(logErr, configErr); err != nil {
		return err
	}
	defer file.Close()
	log := slog.New(slog.NewTextHandler(file, nil))
	if options.CatchCrashes {
		_ = debug.SetCrashOutput(file, debug.CrashOptions{})
	}
	if options.UseLog != nil {
		options.UseLog(log)
	}
	// The folder's lock has settled who leads.
	return manager.Run(ctx, config, manager.Options{Engine: options.Engine, Election: manager.NoElection(), Log: log, OnRunning: sync.OnceFunc(func() { close(running) })})
}

func ensureNodes(ctx context.Context, options Options, furnished bool) (int, error) {
	config, err := options.Folder.RESTConfig()
	if err != nil {
		return 0, err
	}
	client, err := live.NewClient(config)
	if err != nil {
		return 0, err
	}
	wanted := nodepool.InitialNodes{StorageClass: !furnished, Zones: options.Zones}
	if !furnished || options.TopUp {
		wanted.Nodes = options.Nodes
	}
	return nodepool.EnsureNodes(ctx, client, wanted)
}
