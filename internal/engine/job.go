package engine

import (
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// lane is one controller and its keys.
type lane struct {
	controller controller.Controller
	jobs       map[cluster.Ref]*job
	queue      jobHeap
	// unanswered counts keys with requests out; unsettled also those whose writes
	// the view has yet to show.
	unanswered, unsettled int
}

func newLane(c controller.Controller) *lane {
	return &lane{controller: c, jobs: map[cluster.Ref]*job{}, queue: jobHeap{
		before: func(a, b *job) bool {
			return a.priority > b.priority || a.priority == b.priority && a.sequence < b.sequence
		},
		place: func(j *job) *int { return &j.queuePlace },
	}}
}

func (l *lane) busy() bool { return l.queue.Len() > 0 || l.unsettled > 0 }

type jobState uint8

const (
	idle     jobState = iota // perhaps with a wake-up
	queued                   // waiting for its turn
	inFlight                 // its writes are not yet answered and seen
	resting                  // letting changes gather until restUntil
)

// job is what the engine knows of a key. A key with nothing pending has none.
type job struct {
	lane  *lane
	key   cluster.Ref
	state jobState
	// dirty is set if the key was marked while it could not be queued.
	dirty    bool
	priority int32
	sequence uint64

	flight     flight
	failure    *effect.Failure
	failures   int
	continuing bool
	// creating counts the decisions in a row that have created objects.
	creating int

	wakeAt, restUntil time.Time
	routine           bool
	// retrying is set if a failure is the only reason for the wake-up.
	retrying bool

	due                    time.Time // when its timer fires; zero if it has none
	queuePlace, timerPlace int
}

func (e *Engine) mark(l *lane, marks effect.Queue) {
	for _, m := range marks {
		j := l.jobs[m.Key]
		if j == nil {
			j = &job{lane: l, key: m.Key}
			l.jobs[m.Key] = j
		}
		switch {
		case j.state != queued:
			j.priority = m.Priority
			e.enqueue(j)
		case m.Priority > j.priority:
			j.priority = m.Priority
			l.queue.fix(j)
		}
	}
}

func (e *Engine) enqueue(j *job) {
	if j.state != idle {
		j.dirty = true
		return
	}
	e.timers.cancel(j)
	e.sequence++
	j.state, j.sequence = queued, e.sequence
	j.lane.queue.push(j)
}

// release moves on a job whose last decision is over and done with.
func (e *Engine) release(j *job, now time.Time) {
	j.state = idle
	switch {
	case j.restUntil.After(now):
		j.state = resting
		e.setTimer(j, j.restUntil)
	case j.dirty:
		e.enqueue(j)
	default:
		e.park(j)
	}
}

func (e *Engine) park(j *job) {
	if j.wakeAt.IsZero() {
		delete(j.lane.jobs, j.key)
		return
	}
	e.setTimer(j, j.wakeAt)
}

func (e *Engine) setTimer(j *job, due time.Time) {
	e.sequence++
	j.sequence = e.sequence
	e.timers.set(j, due)
}

func (e *Engine) fireTimers(now time.Time) {
	for j := e.timers.popDue(now); j != nil; j = e.timers.popDue(now) {
		if j.state == resting {
			e.release(j, now)
		} else {
			e.enqueue(j)
		}
	}
	for len(e.retries) > 0 && !e.retries[0].at.After(now) {
		e.output.Requests = append(e.output.Requests, e.retries[0].request)
		e.retries = e.retries[1:]
	}
}
