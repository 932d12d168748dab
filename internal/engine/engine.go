// Package engine runs controllers against a view of a cluster. It does no I/O and
// reads no clock: a driver feeds it changes and answers, and carries out the
// requests that it hands back. One goroutine does all of that, so nothing is locked.
package engine

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	// sliceSize is how many keys one Step decides before the driver gets its turn.
	sliceSize = 128
	// maxFlights is how many keys of one controller may have unanswered writes. It keeps
	// a backlog in the queue, where priorities apply, and out of other controllers' way.
	maxFlights = 128

	// confirmAfter is how many decisions in a row may create objects before their key is read again.
	confirmAfter = 4

	// An interim decision is followed by a rest, which grows with the time that its write took. So the busier
	// the API server is, the fewer statuses it gets.
	slowServerFactor = 10
	longestRest      = time.Second

	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Minute
)

// Options tune an engine.
type Options struct {
	// Seed decides pod names and whatever else is random.
	Seed uint64
	// Coalesce is how long, at least, changes gather after an interim decision. Zero is not at all.
	Coalesce time.Duration
}

// Engine owns the view, the queues of dirty keys and the timers.
type Engine struct {
	view     *cluster.View
	options  Options
	rand     *rand.Rand
	lanes    []*lane
	nextLane int
	feeds    [cluster.MaxKinds]*feed
	unlisted int
	timers   timers
	contact  contact
	retries  []delayedRequest
	sequence uint64
	marks    effect.Queue
	output   Output
}

// Output is the work that an engine hands to its driver.
type Output struct {
	// Requests must each be answered, once.
	Requests []*Request
	Events   []*effect.Event
	Faults   []Fault
}

// Fault is a refused write or a panic. The key is tried again with back-off.
type Fault struct {
	Controller string
	Key        cluster.Ref
	Err        error
	// Stack is set for a panic.
	Stack []byte
}

// New returns an engine for controllers that were made with the given, empty, view.
func New(view *cluster.View, controllers []controller.Controller, options Options) *Engine {
	e := &Engine{view: view, options: options, rand: rand.New(rand.NewPCG(options.Seed, 0)), timers: newTimers()}
	for _, c := range controllers {
		l := newLane(c)
		e.lanes = append(e.lanes, l)
		for _, kind := range c.Watches() {
			if e.feeds[kind] == nil {
				e.feeds[kind] = newFeed()
				e.unlisted++
			}
			e.feeds[kind].lanes = append(e.feeds[kind].lanes, l)
		}
	}
	return e
}

// Kinds lists what the driver must list and watch.
func (e *Engine) Kinds() []cluster.Kind {
	var watched []cluster.Kind
	for kind, f := range e.feeds {
		if f != nil {
			watched = append(watched, cluster.Kind(kind))
		}
	}
	return watched
}

// NewCompactor returns what the driver must pass objects through, on any one goroutine.
func (e *Engine) NewCompactor() *cluster.Compactor {
	return &cluster.Compactor{WholePods: slices.ContainsFunc(e.lanes, func(l *lane) bool {
		reader, ok := l.controller.(controller.WholePodReader)
		return ok && reader.WantsWholePods()
	})}
}

// Synced reports whether every kind has been listed. Nothing is decided before that.
func (e *Engine) Synced() bool { return e.unlisted == 0 }

// Step fires the timers that are due and decides a bounded number of keys, taking
// the controllers in turn. It reports whether more keys could be decided at once.
func (e *Engine) Step(now time.Time) (more bool) {
	if !e.Synced() {
		return false
	}
	e.fireTimers(now)
	for range sliceSize {
		j := e.nextJob()
		if j == nil {
			return false
		}
		e.decide(j, now)
	}
	return true
}

// TakeOutput returns the work that has piled up since the last call.
func (e *Engine) TakeOutput() Output {
	output := e.output
	e.output = Output{}
	return output
}

// NextTimer is when Step has something to do even if nothing happens, or zero for never.
func (e *Engine) NextTimer() time.Time {
	if !e.Synced() {
		return time.Time{}
	}
	next := e.timers.next()
	if len(e.retries) > 0 {
		next = effect.Earliest(next, e.retries[0].at)
	}
	return next
}

// Queued yields each controller's name, and how many of its keys wait to be decided.
func (e *Engine) Queued() iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for _, l := range e.lanes {
			if !yield(l.controller.Name(), l.queue.Len()) {
				return
			}
		}
	}
}

// Idle reports whether no key is queued, in flight or waiting for a wake-up that
// is not routine.
func (e *Engine) Idle() bool {
	return !slices.ContainsFunc(e.lanes, (*lane).busy) && e.Synced() && e.timers.special == 0
}

// OnlyRetrying is Idle but for keys that wait for nothing else than to try a failed write again.
func (e *Engine) OnlyRetrying() bool {
	return !slices.ContainsFunc(e.lanes, (*lane).busy) && !slices.ContainsFunc(e.timers.heap.jobs, func(j *job) bool { return !j.routine && !j.retrying })
}

func (e *Engine) nextJob() *job {
	for range e.lanes {
		l := e.lanes[e.nextLane]
		e.nextLane = (e.nextLane + 1) % len(e.lanes)
		if l.queue.Len() > 0 && l.unanswered < maxFlights {
			return l.queue.pop()
		}
	}
	return nil
}

func (e *Engine) decide(j *job, now time.Time) {
	j.state, j.dirty, j.retrying = idle, false, false
	e.timers.cancel(j)
	decision, fault := j.decide(controller.Input{Now: now, Rand: e.rand, Failure: j.failure, WroteLastTime: j.continuing, Downtime: e.contact.downtimeAt(now)})
	if fault != nil {
		e.output.Faults = append(e.output.Faults, *fault)
		j.failures++
		j.wakeAt, j.routine = now.Add(controller.Backoff(firstRetry, lastRetry, j.failures)), false
		e.park(j)
		return
	}
	j.wakeAt, j.routine, j.continuing = decision.RequeueAt, decision.Periodic, len(decision.Stages) > 0
	for _, event := range decision.Events {
		e.record(j, event)
	}
	e.confirmNowAndThen(j, &decision)
	e.launch(j, &decision, now)
	e.mark(j.lane, decision.Enqueue)
}

// confirmNowAndThen has a key that keeps creating objects check that it still exists. If its deletion
// has yet to be heard of, the garbage collector removes each one as soon as it is made.
func (e *Engine) confirmNowAndThen(j *job, decision *effect.Decision) {
	creates := func(stage []effect.Write) bool { return stage[0].Verb == effect.VerbCreate }
	if !slices.ContainsFunc(decision.Stages, creates) {
		j.creating = 0
	} else if j.creating++; j.creating >= confirmAfter && e.view.Get(j.key) != nil {
		decision.Stages = slices.Insert(decision.Stages, 0, []effect.Write{effect.Confirm(e.view.Get(j.key))})
	}
}

// decide confines a panic to the one key.
func (j *job) decide(in controller.Input) (decision effect.Decision, fault *Fault) {
	defer func() {
		if value := recover(); value != nil {
			fault = &Fault{j.lane.controller.Name(), j.key, fmt.Errorf("panic: %v", value), debug.Stack()}
		}
	}()
	return j.lane.controller.Decide(j.key, in), nil
}

func (e *Engine) record(j *job, event *effect.Event) {
	for ; event != nil; event = event.Next {
		if event.Source == "" {
			event.Source = j.lane.controller.Name()
		}
		e.output.Events = append(e.output.Events, event)
	}
}
