package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// repeatedPanicWindow is how soon a second panic must follow the first for the engine to stop the controller.
const repeatedPanicWindow = 10 * time.Minute

// controllerState says whether the engine calls a controller.
//
// A panic in Observe or RollBack may leave the controller's indexes half updated, so the engine never calls that
// instance again. It builds a new one, which goes through these states in order.
type controllerState uint8

const (
	// running is the only state in which the controller is called.
	running controllerState = iota
	// draining waits for the old instance's writes to be answered and to appear in the view.
	draining
	// catchingUp waits for the old instance's binds to appear in the view.
	catchingUp
	// stopped lasts as long as the engine.
	stopped
)

// Stopped returns the names of the controllers that the engine has stopped because they kept panicking.
func (e *Engine) Stopped() []string {
	var names []string
	for _, queue := range e.queues {
		if queue.state == stopped {
			names = append(names, queue.controller.Name())
		}
	}
	return names
}

// recoverPanic must be deferred around each call that updates a controller's indexes.
func (e *Engine) recoverPanic(queue *workQueue, key cluster.Ref, now time.Time) {
	value := recover()
	if value == nil {
		return
	}
	fault := Fault{
		Kind:       ControllerRebuilt,
		Controller: queue.controller.Name(),
		Key:        key,
		Err:        fmt.Errorf("panic: %v", value),
		Stack:      debug.Stack(),
	}
	// A panic during the rebuilding is a repeat however long the draining took.
	repeated := queue.state != running || now.Before(queue.lastPanic.Add(repeatedPanicWindow))
	queue.state = draining
	if repeated {
		queue.state = stopped
		fault.Kind = ControllerStopped
	}
	queue.lastPanic = now
	e.output.Faults = append(e.output.Faults, fault)
}

// continueRecovery moves a controller that has panicked on to its next state, if it is ready for that.
func (e *Engine) continueRecovery(queue *workQueue, now time.Time) {
	if queue.state == draining {
		e.abandonCalls(queue, now)
	}
	if queue.state == draining && queue.writing == 0 {
		queue.state = catchingUp
		e.readUnboundPods(queue, now)
	}
	if queue.state == catchingUp && queue.writing == 0 {
		e.rebuild(queue, now)
	}
}

// abandonCalls fails the outside calls that the old instance is waiting for, because one without a timeout could
// delay the recovery for ever. The stages after them do not run.
func (e *Engine) abandonCalls(queue *workQueue, now time.Time) {
	calls := queue.calls
	queue.calls = nil
	for _, r := range calls {
		e.recordOutcome(r, &effect.Failure{Write: r.Write, Err: errors.New("the controller was replaced")}, now)
	}
}

// readUnboundPods makes a scheduler wait until the view shows every bind that has been made. The engine does not
// otherwise wait for binds, because the scheduler assumes them. A new instance has no such assumptions, and would
// give the room of a pod that has just been bound to another pod.
func (e *Engine) readUnboundPods(queue *workQueue, now time.Time) {
	if _, assumes := queue.controller.(controller.Assumer); !assumes {
		return
	}
	var reads []effect.Write
	for _, pod := range e.view.Pods.All() {
		if pod.NodeName == "" {
			reads = append(reads, effect.Read(pod.Ref()))
		}
	}
	var decision effect.Decision
	decision.Then(reads...)
	e.startWrites(&workItem{queue: queue, key: cluster.Ref{Kind: cluster.KindPod}}, &decision, now)
}

// rebuild replaces a controller with a new instance, and shows it every object that it watches.
func (e *Engine) rebuild(queue *workQueue, now time.Time) {
	defer e.recoverPanic(queue, cluster.Ref{}, now)
	// A controller expects its view to start empty and to grow one change at a time. The shared view is full, so
	// the new instance gets a view of its own, which shares the objects.
	queue.ownView = cluster.NewView()
	queue.controller = e.build(queue.ownView)[queue.index]
	for _, kind := range queue.controller.Watches() {
		for _, object := range cluster.SortedByAge(e.view.All(kind)) {
			e.callObserve(queue, cluster.Change{Kind: kind, New: object, At: now, Downtime: e.downtime.totalAt(now)})
		}
	}
	queue.state = running
}
