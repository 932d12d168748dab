package engine

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// workQueue is one controller and its keys.
type workQueue struct {
	controller controller.Controller
	// index is the controller's place in the result of the engine's BuildFunc.
	index int
	state controllerState
	// lastPanic is when the controller last panicked in Observe or RollBack.
	lastPanic time.Time
	// ownView is the view of a controller that has been rebuilt. It is nil while it reads the engine's.
	ownView *cluster.View

	// items has every key that is queued, or has pending writes, a background call or a timer.
	items map[cluster.Ref]*workItem
	// ready has the queued items.
	ready *readyQueue
	// writing counts the keys whose writes are unanswered, or not yet in the view.
	writing int
	// calls are the outside calls whose results the keys are waiting for.
	calls []*Request
	// spare has items that have been dropped. Most keys have one only for a moment, so they are reused.
	spare []*workItem
}

func newWorkQueue(c controller.Controller, index int) *workQueue {
	return &workQueue{controller: c, index: index, items: map[cluster.Ref]*workItem{}, ready: newReadyQueue()}
}

const maxSpareItems = 64

func (q *workQueue) newItem(key cluster.Ref) (item *workItem) {
	if last := len(q.spare) - 1; last >= 0 {
		item = q.spare[last]
		q.spare = q.spare[:last]
	} else {
		item = new(workItem)
	}
	*item = workItem{queue: q, key: key}
	q.items[key] = item
	return item
}

func (q *workQueue) dropItem(item *workItem) {
	delete(q.items, item.key)
	// The driver may still hold a request that refers to the item.
	if !item.hasSent && len(q.spare) < maxSpareItems {
		q.spare = append(q.spare, item)
	}
}

func (q *workQueue) busy() bool { return q.writing > 0 || q.state != stopped && q.ready.length > 0 }

type itemState uint8

const (
	// idle items wait for a timer, if they have one.
	idle itemState = iota
	// queued items wait for their turn.
	queued
	// writing items wait for their writes to be answered and to appear in the view.
	writing
	// coalescing items let changes collect until coalesceUntil.
	coalescing
)

// workItem is what the engine knows of a key. A key with nothing pending has none.
type workItem struct {
	queue *workQueue
	key   cluster.Ref
	state itemState
	// dirty is set if the key was enqueued while it was writing or coalescing. It is queued when that ends.
	dirty    bool
	priority int32
	sequence uint64

	writes pendingWrites
	// hasSent is set once the item has made a request.
	hasSent bool
	// The next four describe the last decision, for the next one's controller.Input.
	lastFailure   *effect.Failure
	lastFailures  []*effect.Failure
	callResults   []effect.CallResult
	wroteLastTime bool
	// inBackground are the background calls that are under way, and backgroundResults has the last result of each name.
	inBackground      []effect.BackgroundID
	backgroundResults []effect.BackgroundResult
	// failures counts the consecutive reconciles that failed.
	failures int
	// consecutiveCreates counts the consecutive reconciles that created objects.
	consecutiveCreates int

	// requeueAt is the earliest of the decision's two times and the backoff after a failure. periodic is set if there
	// is only the decision's RepeatAt.
	requeueAt time.Time
	periodic  bool
	// onlyRetrying is set if a failure is the only reason for requeueAt.
	onlyRetrying  bool
	coalesceUntil time.Time

	// timerDue is when the item's timer fires, or zero if it has none.
	timerDue time.Time
	// queueIndex and timerIndex are the item's places in the two heaps.
	queueIndex, timerIndex int
}

// hasPeriodicTimer is false while an item is coalescing, because a change may then be waiting for its timer.
func (item *workItem) hasPeriodicTimer() bool { return item.periodic && item.state != coalescing }

// Enqueue has a controller reconcile a key, although nothing that it watches has changed.
func (e *Engine) Enqueue(c controller.Controller, key cluster.Ref) {
	i := slices.IndexFunc(e.queues, func(queue *workQueue) bool { return queue.controller == c })
	e.enqueueKeys(e.queues[i], effect.Queue{{Key: key}})
}

// enqueueKeys queues the keys that a controller has named. A key that is already queued keeps its place, unless
// the new priority is higher.
func (e *Engine) enqueueKeys(queue *workQueue, keys effect.Queue) {
	for _, entry := range keys {
		item := queue.items[entry.Key]
		if item == nil {
			item = queue.newItem(entry.Key)
		}
		switch {
		case item.state != queued:
			item.priority = entry.Priority
			e.enqueue(item)
		case entry.Priority > item.priority:
			queue.ready.raise(item, entry.Priority)
		}
	}
}

func (e *Engine) enqueue(item *workItem) {
	if item.state != idle {
		item.dirty = true
		return
	}
	e.timers.cancel(item)
	item.state = queued
	item.sequence = e.nextSequence()
	item.queue.ready.push(item)
}

// release moves an item to its next state, once its writes are complete or it has finished coalescing.
func (e *Engine) release(item *workItem, now time.Time) {
	item.state = idle
	switch {
	case item.coalesceUntil.After(now):
		item.state = coalescing
		e.setTimer(item, item.coalesceUntil)
	case item.dirty:
		e.enqueue(item)
	default:
		e.waitOrForget(item)
	}
}

// waitOrForget sets the timer of an idle item, or drops the item if it needs none.
func (e *Engine) waitOrForget(item *workItem) {
	switch {
	case !item.requeueAt.IsZero():
		e.setTimer(item, item.requeueAt)
	case len(item.inBackground) == 0:
		item.queue.dropItem(item)
	}
}

func (e *Engine) setTimer(item *workItem, due time.Time) {
	item.sequence = e.nextSequence()
	e.timers.set(item, due)
}

func (e *Engine) nextSequence() uint64 {
	e.sequence++
	return e.sequence
}

func (e *Engine) fireTimers(now time.Time) {
	for item := e.timers.popDue(now); item != nil; item = e.timers.popDue(now) {
		if item.state == coalescing {
			e.release(item, now)
		} else {
			e.enqueue(item)
		}
	}
	for len(e.delayedReads) > 0 && !e.delayedReads[0].due.After(now) {
		e.send(e.delayedReads[0].request)
		e.delayedReads = e.delayedReads[1:]
	}
}
