// Package controller is the contract between the engine and the deciders.
// Each controller is a package below it.
package controller

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Controller decides about a set of keys. It reads the view that it was made with
// and the values that it is handed, and nothing else: no client, clock or global.
// Whatever else it holds can be rebuilt from the view, or lost without harm.
type Controller interface {
	// Name is the source of the controller's events.
	Name() string
	// Watches lists the kinds that the controller reads.
	Watches() []cluster.Kind
	// Observe is told of each change to those kinds, just after the view is, and
	// marks the keys that it bears on. Kinds arrive in any order.
	Observe(change cluster.Change, marks *effect.Queue)
	// Decide is called only when the view shows every write that the key made before.
	Decide(key cluster.Ref, in Input) effect.Decision
}

// Input is what a decision depends on, besides the view.
type Input struct {
	Now  time.Time
	Rand *rand.Rand
	// Failure is the first write that failed in the stages of the key's last decision.
	Failure *effect.Failure
	// CallResults are the outcomes of the calls in the key's last decision, in the order in which they ended.
	CallResults []effect.CallResult
	// Downtime is how long, in all, the API server has been out of reach.
	Downtime time.Duration
	// WroteLastTime is set if the key's last decision had stages too.
	WroteLastTime bool
}

// Refusal returns the last failure, if the server refused a write of that verb.
func (in Input) Refusal(verb effect.Verb) *effect.Failure {
	if in.Failure != nil && in.Failure.Refused && in.Failure.Write.Verb == verb {
		return in.Failure
	}
	return nil
}

// Assumer is a Controller that counts on its writes before they land.
type Assumer interface {
	// RollBack is called as soon as the stages of the key's decision have failed.
	RollBack(key cluster.Ref, marks *effect.Queue)
}

// WholePodReader is a Controller that may need more of pods than their usual shapes keep.
type WholePodReader interface {
	WantsWholePods() bool
}

// Backoff is the delay after a number of failures in a row: first after one,
// doubling with each further one, and never more than limit.
func Backoff(first, limit time.Duration, failures int) time.Duration {
	delay := first
	for ; failures > 1 && delay < limit; failures-- {
		delay *= 2
	}
	return min(delay, limit)
}

// CatchPanic calls code from outside, and turns its panic into an error, so that work
// which is half done can be given up on in good order.
func CatchPanic(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	return call()
}

// Replay shows a new controller the objects that it watches, as the engine would, and returns the keys
// that it marks. Own is the empty view that it was made with.
func Replay(c Controller, own, source *cluster.View, now time.Time) (marks effect.Queue) {
	for _, kind := range c.Watches() {
		for _, object := range source.All(kind) {
			change := cluster.Change{Kind: kind, New: object, At: now}
			own.Apply(change)
			c.Observe(change, &marks)
		}
	}
	return marks
}
