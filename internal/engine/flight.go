package engine

import (
	"fmt"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// flight is a decision being carried out.
type flight struct {
	stages [][]effect.Write // those not yet started
	// open counts the unanswered writes of the running stage.
	open       int
	statusOpen bool
	// unseen counts answers that the view has yet to catch up with.
	unseen       int
	failure      *effect.Failure
	statusFailed bool
	again        bool
	// interimSince is when an interim decision was made.
	interimSince time.Time
}

func (f *flight) answered() bool { return f.open == 0 && !f.statusOpen }

// Request is a write for the driver to send.
type Request struct {
	*effect.Write

	job      *job
	isStatus bool
	attempts int
	// doubt is set on a read that settles what became of another request.
	doubt *doubt
}

// Sender identifies the key that made a request, so that a driver can be fair among keys.
type Sender struct{ job *job }

// Sender returns the key that made the request.
func (r *Request) Sender() Sender { return Sender{r.job} }

// Controller is the one whose key it is.
func (s Sender) Controller() controller.Controller { return s.job.lane.controller }

// Key is the key itself.
func (s Sender) Key() cluster.Ref { return s.job.key }

// Result is the API server's answer to a Request.
type Result struct {
	// Object is the object that it sent back, if any. After a change, only its resourceVersion is read.
	Object cluster.APIObject
	Err    error
}

func (e *Engine) launch(j *job, decision *effect.Decision, now time.Time) {
	j.state, j.flight = inFlight, flight{stages: decision.Stages, again: decision.RequeueAfterWrites}
	if decision.Coalesce {
		j.flight.interimSince = now
	}
	j.lane.unanswered++
	j.lane.unsettled++
	if decision.Status != nil {
		j.flight.statusOpen = true
		e.output.Requests = append(e.output.Requests, &Request{Write: decision.Status, job: j, isStatus: true})
	}
	e.advance(j, now)
}

// advance starts the next stage if the last is answered, and lands the flight after all of them.
func (e *Engine) advance(j *job, now time.Time) {
	f := &j.flight
	for f.open == 0 && f.failure == nil && len(f.stages) > 0 {
		stage := f.stages[0]
		f.stages, f.open = f.stages[1:], len(stage)
		for i := range stage {
			e.output.Requests = append(e.output.Requests, &Request{Write: &stage[i], job: j})
		}
	}
	if !f.answered() {
		return
	}
	j.lane.unanswered--
	if assumer, ok := j.lane.controller.(controller.Assumer); ok && f.failure != nil {
		var marks effect.Queue
		assumer.RollBack(j.key, &marks)
		e.mark(j.lane, marks)
	}
	if f.unseen == 0 {
		e.land(j, now)
	}
}

// conclude records the final outcome of a request; failure is nil if it landed.
func (e *Engine) conclude(r *Request, failure *effect.Failure, now time.Time) {
	j, f := r.job, &r.job.flight
	switch {
	case failure == nil && r.OnSuccess != nil:
		e.record(j, r.OnSuccess)
	case failure != nil && failure.Refused:
		e.output.Faults = append(e.output.Faults, Fault{j.lane.controller.Name(), j.key, fmt.Errorf("%s: %w", r.Write, failure.Err), nil})
		if r.OnRefusal != nil {
			event := *r.OnRefusal
			event.Message += failure.Err.Error()
			e.record(j, &event)
		}
	}
	if r.isStatus {
		f.statusOpen, f.statusFailed = false, failure != nil
	} else {
		f.open--
		if f.failure == nil {
			f.failure = failure
		}
	}
	e.advance(j, now)
}

func (e *Engine) seen(j *job, now time.Time) {
	j.flight.unseen--
	if j.flight.unseen == 0 && j.flight.answered() {
		e.land(j, now)
	}
}

// land ends a flight whose writes are all answered and seen. A first failure is
// decided again at once, so that it can be reported; later ones back off.
func (e *Engine) land(j *job, now time.Time) {
	j.lane.unsettled--
	j.failure = j.flight.failure
	if j.failure == nil && !j.flight.statusFailed {
		j.failures = 0
		j.dirty = j.dirty || j.flight.again
	} else if j.failures++; j.failures == 1 {
		j.dirty = true
	} else {
		j.retrying = j.wakeAt.IsZero() || j.routine
		j.wakeAt, j.routine = effect.Earliest(j.wakeAt, now.Add(controller.Backoff(firstRetry, lastRetry, j.failures-1))), false
	}
	if since := j.flight.interimSince; !since.IsZero() && e.options.Coalesce > 0 {
		j.restUntil = since.Add(max(min(slowServerFactor*now.Sub(since), longestRest), e.options.Coalesce))
	}
	j.flight = flight{}
	e.release(j, now)
}
