package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// A key coalesces for coalesceFactor times as long as its writes took, up to maxCoalesce. So a busy API server
// gets fewer status writes.
const (
	coalesceFactor = 10
	maxCoalesce    = time.Second
)

// pendingWrites is a decision that is being carried out.
type pendingWrites struct {
	// stages are the stages that have not started.
	stages [][]effect.Write
	// unanswered counts the requests of the running stage that have no final outcome.
	unanswered       int
	statusUnanswered bool
	// unobserved counts the answered writes that the view does not show yet.
	unobserved int

	// failure is the first write of a stage that failed.
	failure *effect.Failure
	// failures are all the writes that failed. stopped is set if one of them cancels the later stages.
	failures     []*effect.Failure
	stopped      bool
	statusFailed bool
	// requeue is the decision's RequeueAfterWrites.
	requeue bool
	// coalesceFrom is the time of the decision if it set Coalesce, and otherwise zero.
	coalesceFrom time.Time
}

func (p *pendingWrites) answered() bool { return p.unanswered == 0 && !p.statusUnanswered }

// Request is a write for the driver to send.
type Request struct {
	*effect.Write

	item *workItem
	// isStatus is set for the decision's Status, which is outside the stages.
	isStatus bool
	// background is set for a background call, which is outside the stages too.
	background *effect.BackgroundID
	// resends counts how often the write has been sent again.
	resends int
	// confirms is set on a read that finds out what became of another request.
	confirms *unconfirmedWrite
}

// IsBackground reports whether the request is an effect.BackgroundCall.
func (r *Request) IsBackground() bool { return r.background != nil }

// Sender identifies the controller and key that made a request. It is comparable, so that a driver can be fair
// among keys.
type Sender struct{ item *workItem }

// Sender returns the controller and key that made the request.
func (r *Request) Sender() Sender { return Sender{r.item} }

// ControllerIndex returns the place of the controller in the result of the engine's BuildFunc.
func (s Sender) ControllerIndex() int { return s.item.queue.index }

// Key returns the key that was being reconciled.
func (s Sender) Key() cluster.Ref { return s.item.key }

func (e *Engine) send(r *Request) {
	r.item.hasSent = true
	if r.Verb == effect.VerbCall {
		r.item.queue.calls = append(r.item.queue.calls, r)
	}
	e.output.Requests = append(e.output.Requests, r)
}

// startWrites sends a decision's status write and its first stage.
func (e *Engine) startWrites(item *workItem, decision *effect.Decision, now time.Time) {
	item.state = writing
	item.writes = pendingWrites{stages: decision.Stages, requeue: decision.RequeueAfterWrites}
	if decision.Coalesce {
		item.writes.coalesceFrom = now
	}
	item.queue.writing++
	if decision.Status == nil && len(decision.Stages) == 0 {
		e.finishWrites(item, now)
		return
	}
	item.queue.ready.addSending(item.key.Namespace, 1)
	if decision.Status != nil {
		item.writes.statusUnanswered = true
		e.send(&Request{Write: decision.Status, item: item, isStatus: true})
	}
	e.continueWrites(item, now)
}

// continueWrites starts the next stage once the running one has succeeded, and finishes after the last.
func (e *Engine) continueWrites(item *workItem, now time.Time) {
	writes := &item.writes
	for writes.unanswered == 0 && !writes.stopped && len(writes.stages) > 0 {
		stage := writes.stages[0]
		writes.stages = writes.stages[1:]
		writes.unanswered = len(stage)
		for i := range stage {
			e.send(&Request{Write: &stage[i], item: item})
		}
	}
	if !writes.answered() {
		return
	}
	item.queue.ready.addSending(item.key.Namespace, -1)
	if writes.failure != nil {
		e.rollBack(item, now)
	}
	if writes.unobserved == 0 {
		e.finishWrites(item, now)
	}
}

// rollBack tells a controller that assumes the outcome of its writes that they have failed.
func (e *Engine) rollBack(item *workItem, now time.Time) {
	assumer, ok := item.queue.controller.(controller.Assumer)
	if !ok || item.queue.state != running {
		return
	}
	defer e.recoverPanic(item.queue, item.key, now)
	var keys effect.Queue
	assumer.RollBack(item.key, &keys)
	e.enqueueKeys(item.queue, keys)
}

// recordOutcome takes the final outcome of a request. The failure is nil if the write was applied.
func (e *Engine) recordOutcome(r *Request, failure *effect.Failure, now time.Time) {
	switch {
	case failure == nil:
		e.recordEvent(r.item, r.OnSuccess)
	case failure.Refused:
		e.reportRefusal(r, failure.Err)
	}
	writes := &r.item.writes
	if r.isStatus {
		writes.statusUnanswered = false
		writes.statusFailed = failure != nil
	} else {
		writes.unanswered--
		if failure != nil {
			writes.failure = cmp.Or(writes.failure, failure)
			writes.failures = append(writes.failures, failure)
			writes.stopped = writes.stopped || !r.Independent
		}
	}
	e.continueWrites(r.item, now)
}

func (e *Engine) reportRefusal(r *Request, err error) {
	e.output.Faults = append(e.output.Faults, Fault{
		Kind:       WriteRefused,
		Controller: r.item.queue.controller.Name(),
		Key:        r.item.key,
		Err:        fmt.Errorf("%s: %w", r.Write, err),
	})
	if r.OnRefusal != nil {
		event := *r.OnRefusal
		event.Message += err.Error()
		e.recordEvent(r.item, &event)
	}
}

// writeObserved records that the view now shows one of an item's writes.
func (e *Engine) writeObserved(item *workItem, now time.Time) {
	item.writes.unobserved--
	if item.writes.unobserved == 0 && item.writes.answered() {
		e.finishWrites(item, now)
	}
}

// finishWrites ends a decision whose writes are all answered and in the view.
func (e *Engine) finishWrites(item *workItem, now time.Time) {
	writes := item.writes
	item.writes = pendingWrites{}
	item.queue.writing--
	item.lastFailure = writes.failure
	item.lastFailures = writes.failures
	if writes.failure != nil || writes.statusFailed {
		item.scheduleRetry(now)
	} else {
		item.failures = 0
		item.dirty = item.dirty || writes.requeue
	}
	if !writes.coalesceFrom.IsZero() && e.options.Coalesce > 0 {
		delay := min(coalesceFactor*now.Sub(writes.coalesceFrom), maxCoalesce)
		item.coalesceUntil = writes.coalesceFrom.Add(max(delay, e.options.Coalesce))
	}
	e.release(item, now)
}

// scheduleRetry reconciles a key at once after its first failure, so that the controller can report the failure in
// a status. Further failures back off.
func (item *workItem) scheduleRetry(now time.Time) {
	item.failures++
	if item.failures == 1 {
		item.dirty = true
		return
	}
	retryAt := now.Add(controller.Backoff(initialBackoff, maxBackoff, item.failures-1))
	item.onlyRetrying = item.requeueAt.IsZero() || item.periodic
	item.requeueAt = effect.Earliest(item.requeueAt, retryAt)
	item.periodic = false
}
