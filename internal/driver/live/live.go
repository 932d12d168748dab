// Package live drives the engine against a real API server. All I/O is here:
// reflectors bring changes in, and a bounded pool of writers takes requests out.
package live

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

const (
	writers = 32
	// busyAbove is how many writes may be out before events wait for them.
	busyAbove = 4
	// inboxLength is also the most messages taken in before the engine gets a turn.
	inboxLength = 1024
	coalesce    = 100 * time.Millisecond
	// lingerFor is how long writes that are on their way get to land, so that whoever comes next sees them.
	lingerFor = 3 * time.Second
)

// Options configure Run.
type Options struct {
	// Build makes the controllers.
	Build func(*cluster.View) []controller.Controller
	Log   *slog.Logger
	// OnSynced, if set, is called once, when the engine starts to decide. It must not block.
	OnSynced func()
	// OnObject, if set, sees each object but pods as it arrives, with its managed fields, on its kind's goroutine.
	OnObject func(cluster.APIObject, EventType)
	// MutatePod, if set, may change each pod as it arrives, on the same goroutine each time.
	MutatePod func(*corev1.Pod)
	// OnStep, if set, is called on the engine's goroutine with all that it hands over.
	OnStep func(*engine.Engine, engine.Output)
}

// EventType is how an object arrives.
type EventType uint8

// The kinds of news.
const (
	Listed EventType = iota
	Changed
	Deleted
)

// message is something for the engine's goroutine to do.
type message func(*engine.Engine)

type driver struct {
	options  Options
	client   *Client
	pacer    *pacer
	log      *slog.Logger
	engine   *engine.Engine
	recorder *recorder
	inbox    chan message
	outbox   chan *engine.Request
	group    sync.WaitGroup

	// Only the engine's goroutine uses these.
	backlog  backlog
	inFlight int
}

// Run runs controllers until ctx ends. It rides out an API server that goes away.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	pace := new(pacer)
	config = pace.apply(config)
	config.DisableCompression = true // a watch would be compressed a change at a time
	client, err := NewClient(config)
	if err != nil {
		return err
	}
	d := &driver{
		options: options, client: client, pacer: pace, log: options.Log, recorder: newRecorder(client, options.Log),
		engine: engine.New(options.Build, engine.Options{Seed: rand.Uint64(), Coalesce: coalesce}),
		inbox:  make(chan message, inboxLength), outbox: make(chan *engine.Request, writers),
	}

	group := &d.group
	defer group.Wait()
	ctx, stop := context.WithCancel(logr.NewContextWithSlogLogger(ctx, options.Log))
	defer stop()
	for _, kind := range d.engine.Kinds() {
		compactor := d.engine.NewCompactor()
		group.Go(func() { d.watch(ctx, kind, compactor) })
	}
	sending, abandon := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(lingerFor, abandon) })
	for range writers {
		group.Go(func() { d.write(ctx, sending) })
	}
	group.Go(func() { d.recorder.correlate(ctx) })
	for _, queue := range d.recorder.queues {
		group.Go(func() { d.recorder.run(ctx, queue) })
	}

	for !d.engine.Synced() && ctx.Err() == nil {
		d.receive(ctx, nil)
	}
	if options.OnSynced != nil && ctx.Err() == nil {
		options.OnSynced()
	}
	d.loop(ctx)
	return nil
}

func (d *driver) loop(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		more := d.engine.Step(now)
		d.dispatch(ctx, d.engine.TakeOutput(), now)
		switch next := d.engine.NextTimer(); {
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

// receive waits for a message or the timer, and then takes in whatever else has arrived.
func (d *driver) receive(ctx context.Context, timer <-chan time.Time) {
	select {
	case m := <-d.inbox:
		m(d.engine)
	case <-timer:
	case <-ctx.Done():
	}
	d.drainInbox()
}

func (d *driver) drainInbox() {
	for range len(d.inbox) {
		(<-d.inbox)(d.engine)
	}
}

func (d *driver) post(ctx context.Context, m message) {
	select {
	case d.inbox <- m:
	case <-ctx.Done():
	}
}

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
	for ; d.inFlight < writers && !d.backlog.empty(); d.inFlight++ {
		d.outbox <- d.backlog.pop()
	}
	d.recorder.setBusy(d.inFlight > busyAbove)
	for _, event := range output.Events {
		d.recorder.add(event, now)
	}
	for _, fault := range output.Faults {
		d.logFault(fault)
	}
}

func (d *driver) logFault(fault engine.Fault) {
	log := d.log.With("controller", fault.Controller, "namespace", fault.Key.Namespace, "object", fault.Key.String(), "err", fault.Err)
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

func (d *driver) write(ctx, sending context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case request := <-d.outbox:
			sent := time.Now()
			object, err := d.client.doBriefly(sending, request.Write)
			d.pacer.note(time.Since(sent))
			if d.log.Enabled(ctx, slog.LevelDebug) {
				d.log.Debug("Request", "verb", request.Verb.String(), "namespace", request.Ref.Namespace, "object", request.Ref.String(), "err", err)
			}
			d.post(ctx, func(e *engine.Engine) {
				d.inFlight--
				e.Complete(request, engine.Result{Object: object, Err: err}, time.Now())
			})
		}
	}
}

// startCall makes an outside call on a goroutine of its own. It may be slow, so it must not occupy a writer.
func (d *driver) startCall(ctx context.Context, request *engine.Request) {
	d.group.Go(func() {
		result := makeCall(ctx, request.Call)
		d.post(ctx, func(e *engine.Engine) { e.Complete(request, result, time.Now()) })
	})
}
