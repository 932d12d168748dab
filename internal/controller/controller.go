// Package controller is the contract between the engine and the controllers, which are the packages below it. Start
// with [Controller]; the package replicaset is its shortest implementation.
//
// Controllers are also called deciders, because they only decide: they return writes as values, and the engine
// carries those out. That is what lets the same code run on a real cluster, in "plan" and in "why".
package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Controller reconciles a set of keys. It reads only the view that it was made with and its arguments: no client,
// clock or global variable. Any state of its own must be rebuildable from the view, or harmless to lose.
// The engine calls its methods from one goroutine.
type Controller interface {
	// Name is the source component of the controller's events.
	Name() string
	// Watches lists every kind that the controller reads or writes. The list never changes.
	Watches() []cluster.Kind
	// Observe is the controller's event handler. It is called for each change to those kinds, just after the view
	// has applied it, and enqueues the keys that the change affects. The changes of one kind arrive in order, but
	// a pod may arrive before its owner or its node.
	Observe(change cluster.Change, queue *effect.Queue)
	// Decide reconciles one key, whose object may no longer exist. It is called only once the view shows all the
	// writes of the key's last decision, so a controller needs no expectations.
	Decide(key cluster.Ref, in Input) effect.Decision
}

// Input is what a decision depends on, besides the view.
type Input struct {
	Now time.Time
	// Rand is the only source of randomness that a controller may use.
	Rand *rand.Rand
	// Failure is the first write that failed in the stages of the key's last decision, or nil.
	Failure *effect.Failure
	// Failures are all the writes that failed in those stages, starting with Failure.
	Failures []*effect.Failure
	// CallResults are the outcomes of the calls in the key's last decision, in the order in which they ended.
	CallResults []effect.CallResult
	// Background has the last result of each name among the key's background calls. They are passed to every reconcile
	// until the key has nothing pending, so a result is not lost if the write that stores it fails.
	Background []effect.BackgroundResult
	// Downtime is the total time for which the API server has been unreachable since the engine started.
	Downtime time.Duration
	// ConnectedSince is when the engine first reached the API server, or last reached it again after an outage.
	// During an outage it is Now.
	ConnectedSince time.Time
	// WroteLastTime is set if the key's last decision had stages. Like Failure, it is lost if the key had nothing
	// pending in between.
	WroteLastTime bool
}

// Refusal returns the first of the Failures that is the server's refusal of a write with that verb, or nil.
func (in Input) Refusal(verb effect.Verb) *effect.Failure {
	for _, failure := range in.Failures {
		if failure.Refused && failure.Write.Verb == verb {
			return failure
		}
	}
	return nil
}

// Assumer is a Controller that updates its own state as if its writes had succeeded, as a scheduler assumes a pod.
type Assumer interface {
	// RollBack is called as soon as a stage of the key's decision has failed. It must undo the assumption.
	RollBack(key cluster.Ref, queue *effect.Queue)
}

// Heir is a Controller that can go on from where another instance stands, instead of observing every object. That lets a
// plan load a cluster once, and run many simulations on it.
type Heir interface {
	// Inherit is called first, if at all, when the controller's view is a fork of the original's. The original is of the
	// same type and configuration, and has no request under way. Other heirs may be reading it, so neither this call nor
	// a later one may change it. The call should copy nothing for each pod: see package overlay.
	Inherit(original Controller)
}

// WholePodReader is a Controller that may need more of each pod than a pod shape usually keeps.
type WholePodReader interface {
	// WantsWholePods is asked once, before any pod is watched. See cluster.Compactor.WholePods.
	WantsWholePods() bool
}

// OptionalWatcher is a Controller that needs some of the kinds that it watches only for a feature. If it may not list
// one of those, it starts all the same, and sees no objects of that kind.
type OptionalWatcher interface {
	OptionalKinds() []cluster.Kind
}

// PodChooser is a Controller that needs only some of the pods, and asks for them with effect.WatchPods. Unless another
// controller watches pods too, the view may then lack all others.
type PodChooser interface {
	// ChoosesPods marks the type.
	ChoosesPods()
}

// Backoff is the delay after a number of consecutive failures. It is initial after the first, doubles with each
// further one, and never exceeds limit.
func Backoff(initial, limit time.Duration, failures int) time.Duration {
	delay := initial
	for ; failures > 1 && delay < limit; failures-- {
		delay *= 2
	}
	return min(delay, limit)
}

// CatchPanic calls a user's code, such as a scheduler plugin, and returns its panic as an error. The caller can then
// undo its unfinished work as after any other error.
func CatchPanic(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	return call()
}

// Replay shows a new controller the objects of source that it watches, as the engine would, and returns the keys
// that it enqueues. own is the empty view that the controller was made with.
func Replay(c Controller, own, source *cluster.View, now time.Time) effect.Queue {
	var queue effect.Queue
	for _, kind := range c.Watches() {
		for _, object := range source.All(kind) {
			change := cluster.Change{Kind: kind, New: object, At: now}
			own.Apply(change)
			c.Observe(change, &queue)
		}
	}
	return queue
}

// Introduce is Replay for a controller that was made with a full view, and whose keys do not matter. It is quicker, since
// it leaves out the pods that have a node. The controllers of workloads read those from the view when they first need
// them, and the scheduler when it observes their node.
func Introduce(c Controller, view *cluster.View, now time.Time) {
	var ignored effect.Queue
	for _, kind := range c.Watches() {
		for _, object := range objectsToIntroduce(view, kind) {
			ignored = ignored[:0]
			c.Observe(cluster.Change{Kind: kind, New: object, At: now}, &ignored)
		}
	}
}

func objectsToIntroduce(view *cluster.View, kind cluster.Kind) (objects []cluster.Object) {
	if kind != cluster.KindPod {
		return view.All(kind)
	}
	for pod := range view.Pods.Values() {
		if pod.NodeName == "" {
			objects = append(objects, pod)
		}
	}
	slices.SortFunc(objects, cluster.ByName)
	return objects
}
