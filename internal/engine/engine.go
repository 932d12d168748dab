package engine

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// keysPerStep is how many keys one Step reconciles before it returns to the driver.
const keysPerStep = 128

// Options tune an engine.
type Options struct {
	// Seed decides pod names and everything else that is random.
	Seed uint64
	// Coalesce is the shortest time between a decision that sets Decision.Coalesce and the key's next reconcile.
	// Zero turns coalescing off.
	Coalesce time.Duration
}

// Engine owns the view, the work queues and the timers.
type Engine struct {
	view    *cluster.View
	build   BuildFunc
	options Options
	rand    *rand.Rand

	// queues has one work queue for each controller, and nextQueue is the index of the one whose turn it is.
	queues    []*workQueue
	nextQueue int
	// watches is nil for a kind that no controller watches. unlisted counts the others that have had no list.
	watches  [cluster.MaxKinds]*watch
	unlisted int

	timers       timers
	downtime     downtimeTracker
	delayedReads []delayedRequest
	// sequence numbers the items as they enter a queue or get a timer, so that ties go to the earlier one.
	sequence uint64
	// enqueued is reused for every call of a controller's Observe, to save an allocation for each watch event.
	enqueued effect.Queue
	output   Output
}

// Output is the work that an engine hands to its driver.
type Output struct {
	// Requests must each be passed to Engine.Complete exactly once, in any order.
	Requests []*Request
	// Events may be dropped.
	Events []*effect.Event
	// Faults are for the log and for metrics. The engine has already dealt with them.
	Faults []Fault
}

// Fault is a refused write or a panic.
type Fault struct {
	Kind FaultKind
	// Controller is the controller's name.
	Controller string
	// Key is the key or the object that the controller was handling. It is zero if it was being rebuilt.
	Key cluster.Ref
	Err error
	// Stack is set only for a panic.
	Stack []byte
}

// FaultKind says what went wrong, and what the engine does about it.
type FaultKind uint8

// The kinds of fault.
const (
	// WriteRefused is a write or a call that failed. Its key is retried with backoff.
	WriteRefused FaultKind = iota
	// DecidePanicked is a panic in Decide. Its key is retried with backoff.
	DecidePanicked
	// ControllerRebuilt is a panic in Observe or RollBack. The controller is replaced with a new instance.
	ControllerRebuilt
	// ControllerStopped is a second such panic soon after the first. The controller is not called again.
	ControllerStopped
)

// BuildFunc makes new controllers that read the given view, which is empty except in Engine.Fork. Every call must return the same
// controllers in the same order.
type BuildFunc func(*cluster.View) []controller.Controller

// New returns an engine with an empty view. It calls build now, and again whenever it has to replace a controller.
func New(build BuildFunc, options Options) *Engine { return newOn(cluster.NewView(), build, options) }

func newOn(view *cluster.View, build BuildFunc, options Options) *Engine {
	e := &Engine{
		view:    view,
		build:   build,
		options: options,
		rand:    rand.New(rand.NewPCG(options.Seed, 0)),
		timers:  newTimers(),
	}
	for index, c := range build(e.view) {
		queue := newWorkQueue(c, index)
		e.queues = append(e.queues, queue)
		for _, kind := range c.Watches() {
			if e.watches[kind] == nil {
				e.watches[kind] = newWatch()
				e.unlisted++
			}
			e.watches[kind].queues = append(e.watches[kind].queues, queue)
		}
	}
	return e
}

// View returns the engine's view, which the caller must not change.
func (e *Engine) View() *cluster.View { return e.view }

// Kinds lists what the driver must list and watch.
func (e *Engine) Kinds() []cluster.Kind {
	return slices.DeleteFunc(cluster.AllKinds(), func(kind cluster.Kind) bool { return e.watches[kind] == nil })
}

// Requires reports whether a controller watches a kind, and cannot do without it.
func (e *Engine) Requires(kind cluster.Kind) bool {
	requires := func(queue *workQueue) bool {
		watcher, ok := queue.controller.(controller.OptionalWatcher)
		return !ok || !slices.Contains(watcher.OptionalKinds(), kind)
	}
	return e.watches[kind] != nil && slices.ContainsFunc(e.watches[kind].queues, requires)
}

// NewCompactor returns a compactor that suits the controllers. The driver passes each watched object through one.
func (e *Engine) NewCompactor() *cluster.Compactor {
	wantsWholePods := func(queue *workQueue) bool {
		reader, ok := queue.controller.(controller.WholePodReader)
		return ok && reader.WantsWholePods()
	}
	return &cluster.Compactor{WholePods: slices.ContainsFunc(e.queues, wantsWholePods)}
}

// NeedsAllPods reports whether a controller watches pods and is no controller.PodChooser.
func (e *Engine) NeedsAllPods() bool {
	needsAll := func(queue *workQueue) bool {
		_, chooses := queue.controller.(controller.PodChooser)
		return !chooses
	}
	pods := e.watches[cluster.KindPod]
	return pods != nil && slices.ContainsFunc(pods.queues, needsAll)
}

// Synced reports whether every kind has been listed. Nothing is reconciled before that, because a controller that
// had seen a ReplicaSet but not yet its pods would create them all again.
func (e *Engine) Synced() bool { return e.unlisted == 0 }

// Step fires the timers that are due and reconciles a bounded number of keys, taking the controllers in turn.
// It reports whether more keys may be ready.
func (e *Engine) Step(now time.Time) (more bool) {
	if !e.Synced() {
		return false
	}
	e.fireTimers(now)
	for _, queue := range e.queues {
		e.continueRecovery(queue, now)
	}
	for range keysPerStep {
		item := e.nextItem()
		if item == nil {
			return false
		}
		e.reconcile(item, now)
	}
	return true
}

func (e *Engine) nextItem() *workItem {
	for range e.queues {
		queue := e.queues[e.nextQueue]
		e.nextQueue = (e.nextQueue + 1) % len(e.queues)
		if queue.state == running && queue.ready.canPop() {
			return queue.ready.pop()
		}
	}
	return nil
}

// TakeOutput returns the work that has collected since the last call.
func (e *Engine) TakeOutput() Output {
	output := e.output
	e.output = Output{}
	return output
}

// NextTimer is when Step has work to do even if nothing else happens. It is zero if no timer is set.
func (e *Engine) NextTimer() time.Time {
	if !e.Synced() {
		return time.Time{}
	}
	next := e.timers.next()
	if len(e.delayedReads) > 0 {
		next = effect.Earliest(next, e.delayedReads[0].due)
	}
	return next
}

// Queued yields each controller's name and the depth of its work queue.
func (e *Engine) Queued() iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for _, queue := range e.queues {
			if !yield(queue.controller.Name(), queue.ready.length) {
				return
			}
		}
	}
}

// Idle reports whether no key is queued, has pending writes, or has a timer other than a periodic one.
func (e *Engine) Idle() bool {
	return e.Synced() && !e.busy() && e.timers.nonPeriodic == 0
}

// OnlyRetrying is like Idle, but also ignores the keys whose timer is only there to retry a failed write.
func (e *Engine) OnlyRetrying() bool {
	hasOtherWork := func(item *workItem) bool { return (!item.periodic || item.dirty) && !item.onlyRetrying }
	return !e.busy() && !slices.ContainsFunc(e.timers.heap.items, hasOtherWork)
}

func (e *Engine) busy() bool { return slices.ContainsFunc(e.queues, (*workQueue).busy) }
