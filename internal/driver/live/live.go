// Package live drives the engine against a real API server. Reflectors bring watch events in, and a bounded pool of
// writers takes requests out. Its [Client] also serves the commands that read or write a cluster without an engine.
//
// Start with [Run]. Only one goroutine touches the engine, and all others post messages to it.
package live

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/checks"
	"github.com/muster-k8s/muster/internal/engine"
)

const (
	// busyAbove is how many requests may be in flight before Kubernetes events wait for them. Slow ones do not count.
	busyAbove = 4
	// inboxLength is also the most messages that are handled between two steps of the engine.
	inboxLength = 1024
	// coalesce is engine.Options.Coalesce.
	coalesce = 100 * time.Millisecond
	// shutdownGrace is how long the requests in flight may take once Run is told to stop. A write that was abandoned
	// could reach the server after the next leader had listed the cluster, and that leader would repeat it.
	shutdownGrace = 3 * time.Second
)

// Options configure Run. Build and Log are required.
type Options struct {
	// Build makes the controllers.
	Build engine.BuildFunc
	Log   *slog.Logger
	// OnSynced is called once, when every kind has been listed. It must not block.
	OnSynced func()
	// OnObject is called with each watched object other than a pod. Only a node or a Lease may lack its managedFields.
	// Each kind calls it from a goroutine of its own. The engine sees any change that it makes to the object.
	OnObject func(cluster.APIObject, EventType)
	// MutatePod may change each pod before the engine sees it. The pod may lack the fields that the engine does not read.
	// It is always called from the same goroutine.
	MutatePod func(*corev1.Pod)
	// ProbePolicy answers the calls of that name, each on a goroutine of its own. It must return when ctx ends.
	ProbePolicy func(context.Context, effect.ProbePolicy) effect.Enforcement
	// Checks makes the calls of checks. It is required if a controller runs rollouts.
	Checks *checks.Runner
	// OnStep is called on the engine's goroutine after each step, with that step's output.
	OnStep func(*engine.Engine, engine.Output)
}

// message is work for the engine's goroutine.
type message func(*engine.Engine)

type driver struct {
	options  Options
	client   *Client
	jobs     batchclient.BatchV1Interface
	pacer    *pacer
	limiter  *rateLimiter
	log      *slog.Logger
	recorder *recorder
	// scopedPods is nil if the controllers need every pod.
	scopedPods *scopedPods
	// inbox leads to the engine's goroutine.
	inbox chan message
	// idleWriters has no buffer, so a send succeeds only if a writer is waiting.
	idleWriters chan *flight
	group       sync.WaitGroup
	// requestCtx is for the engine's requests. It ends shutdownGrace after Run is told to stop.
	requestCtx context.Context
	// stop ends Run, for the given cause.
	stop context.CancelCauseFunc

	// Only the engine's goroutine uses these.
	engine  *engine.Engine
	backlog *backlog
	token   tokenState
}

// Run runs controllers until ctx ends. It keeps trying while the API server is unreachable. It may also end
// with [ErrRestored].
func Run(ctx context.Context, config *rest.Config, options Options) error {
	pacer := new(pacer)
	config = pacer.apply(config)
	// The server would compress a watch one event at a time, which costs CPU and saves little.
	config.DisableCompression = true
	limiter := newRateLimiter(config)
	config = limiter.apply(config)
	driven := engine.New(options.Build, engine.Options{Seed: rand.Uint64(), Coalesce: coalesce})
	unread := unreadFields(driven.NewCompactor().WholePods)
	client, err := newClient(config, newSkippingCodecs(scheme.Codecs.WithoutConversion(), unread))
	if err != nil {
		return err
	}
	jobsConfig := rest.CopyConfig(config)
	jobsConfig.Timeout = 0 // Each call has a timeout of its own.
	jobs, err := batchclient.NewForConfig(jobsConfig)
	if err != nil {
		return err
	}
	d := &driver{
		jobs:        jobs,
		options:     options,
		client:      client,
		pacer:       pacer,
		limiter:     limiter,
		log:         options.Log,
		recorder:    newRecorder(client, limiter, pacer, options.Log),
		inbox:       make(chan message, inboxLength),
		backlog:     newBacklog(),
		engine:      driven,
		idleWriters: make(chan *flight),
	}

	defer d.group.Wait()
	ctx, d.stop = context.WithCancelCause(logr.NewContextWithSlogLogger(ctx, options.Log))
	defer d.stop(nil)
	d.startWorkers(ctx)
	for !d.engine.Synced() && ctx.Err() == nil {
		d.receive(ctx, nil)
	}
	if options.OnSynced != nil && ctx.Err() == nil {
		options.OnSynced()
	}
	d.loop(ctx)
	if errors.Is(context.Cause(ctx), ErrRestored) {
		return ErrRestored
	}
	return nil
}

// startWorkers starts the reflectors and the event recorder.
func (d *driver) startWorkers(ctx context.Context) {
	if !d.engine.NeedsAllPods() {
		list := func(scope effect.PodScope) ([]*corev1.Pod, string, error) { return d.client.listScope(ctx, scope) }
		d.scopedPods = newScopedPods(list, func(m message) { d.post(ctx, m) }, d.engine.NewCompactor())
	}
	for _, kind := range d.engine.Kinds() {
		compactor := d.engine.NewCompactor()
		required := d.engine.Requires(kind)
		d.group.Go(func() { d.watch(ctx, kind, compactor, required) })
	}
	requestCtx, abandonRequests := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, abandonRequests) })
	d.requestCtx = requestCtx
	d.group.Go(func() { d.recorder.correlate(ctx) })
	for _, queue := range d.recorder.queues {
		d.group.Go(func() { d.recorder.runWriter(ctx, queue) })
	}
}

// loop is the engine's goroutine.
func (d *driver) loop(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		more := d.engine.Step(now)
		d.dispatch(ctx, d.engine.TakeOutput(), now)
		next := effect.Earliest(d.engine.NextTimer(), d.backlog.nextOverdue())
		switch {
		case more:
			d.drainInbox()
		case next.IsZero():
			d.receive(ctx, nil)
		default:
			timer.Reset(time.Until(next))
			d.receive(ctx, timer.C)
		}
	}
}

// receive waits for a message or the timer, and then handles every message that has arrived.
func (d *driver) receive(ctx context.Context, timer <-chan time.Time) {
	select {
	case handle := <-d.inbox:
		handle(d.engine)
	case <-timer:
	case <-ctx.Done():
	}
	d.drainInbox()
}

func (d *driver) drainInbox() {
	for range len(d.inbox) {
		handle := <-d.inbox
		handle(d.engine)
	}
}

// post sends a message to the engine's goroutine. It blocks while the inbox is full, which slows the watches down.
func (d *driver) post(ctx context.Context, m message) {
	select {
	case d.inbox <- m:
	case <-ctx.Done():
	}
}

// dispatch hands the output of a step to the workers.
func (d *driver) dispatch(ctx context.Context, output engine.Output, now time.Time) {
	if d.options.OnStep != nil {
		d.options.OnStep(d.engine, output)
	}
	for _, request := range output.Requests {
		if request.Verb == effect.VerbCall {
			d.startCall(ctx, request)
		} else {
			d.backlog.push(request)
		}
	}
	d.startWrites(ctx, now)
	d.recorder.setBusy(d.backlog.inUse[promptPool] > busyAbove || d.token == tokenAwaited)
	for _, event := range output.Events {
		d.recorder.add(event, now)
	}
	for _, fault := range output.Faults {
		d.logFault(fault)
	}
}

func (d *driver) logFault(fault engine.Fault) {
	key := fault.Key
	log := d.log.With("controller", fault.Controller, "namespace", key.Namespace, "object", key.String(), "err", fault.Err)
	switch fault.Kind {
	case engine.WriteRefused:
		log.Warn("A write was refused")
	case engine.DecidePanicked:
		log.Error("A decision failed, and will be tried again", "stack", string(fault.Stack))
	case engine.ControllerRebuilt:
		log.Error("A controller panicked, and will be rebuilt", "stack", string(fault.Stack))
	case engine.ControllerStopped:
		log.Error("A controller panicked again, and has been stopped", "stack", string(fault.Stack))
	}
}

// startCall makes an outside call on a goroutine of its own. It may be slow, so it must not occupy a writer.
func (d *driver) startCall(ctx context.Context, request *engine.Request) {
	d.group.Go(func() {
		result := d.makeCall(ctx, request.Call)
		d.post(ctx, func(e *engine.Engine) { e.Complete(request, result, time.Now()) })
	})
}
