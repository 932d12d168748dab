package rollout

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// Verb is something that a user asks of a rollout, by an annotation on its revision.
// The controller removes that in the same write that records the outcome.
type Verb string

// The verbs. Each value is the last part of an annotation key.
const (
	Abort       Verb = "abort"
	Retry       Verb = "retry"
	Promote     Verb = "promote"
	PromoteFull Verb = "promote-full"
)

// verbOrder are in the order in which they are obeyed, so that an abort wins.
var verbOrder = [...]Verb{Retry, Abort, Promote, PromoteFull}

// Annotation is the key that asks for the verb.
func (v Verb) Annotation() string { return StatusPrefix + string(v) }

// Pending reports whether a revision has a request that its controller has yet to answer.
func Pending(revision Revision) bool {
	for _, verb := range verbOrder {
		if _, found := revision.GetAnnotations()[verb.Annotation()]; found {
			return true
		}
	}
	return false
}

// Request returns the write that asks for a verb, or why it would be refused.
func Request(verb Verb, revision Revision, p *Progress) (effect.Write, error) {
	write := effect.Annotate(revision.APIObject, effect.MapChanges{verb.Annotation(): new(p.requestValue(verb))})
	return write, p.checkRequest(verb, revision.GetName())
}

// requestValue is the value that ties a request to this revision and, for a promote, this pause.
func (p *Progress) requestValue(verb Verb) string {
	if verb == Promote {
		return p.pauseName()
	}
	return strconv.FormatInt(p.Revision, 10)
}

func (p *Progress) checkRequest(verb Verb, revisionName string) error {
	_, paused := p.currentPause()
	switch {
	case p.Done && verb == Abort:
		return fmt.Errorf("revision %d is complete; \"kubectl rollout undo\" returns to an earlier one", p.Revision)
	case p.Done:
		return fmt.Errorf("revision %d is complete", p.Revision)
	case verb == Retry && p.Failure == nil:
		return fmt.Errorf("revision %d has neither failed nor been aborted", p.Revision)
	case verb == Retry:
		return nil
	case p.Aborted:
		return fmt.Errorf("revision %d is aborted; only a retry or a new template clears that", p.Revision)
	case verb == Abort && (p.Stable == "" || p.Stable == revisionName):
		return errors.New("there is no other stable revision to return to")
	case verb == PromoteFull && p.podsHaveFailed():
		return errors.New(p.Summary())
	case verb == Promote && (p.Phase() == Misconfigured || p.Failure != nil):
		return errors.New(p.Summary())
	case verb == Promote && !paused:
		return fmt.Errorf("revision %d is not at a pause, but at %s", p.Revision, p.describeStep())
	}
	return nil
}

// handleRequests answers the requests on the revision.
func (r *Rollout) handleRequests() {
	for _, verb := range verbOrder {
		value, requested := r.input.Latest.GetAnnotations()[verb.Annotation()]
		if !requested {
			continue
		}
		err := r.checkRequest(verb, r.latestName())
		if err == nil && value != r.requestValue(verb) {
			err = fmt.Errorf("it is for %s, and the rollout is at %q", quote(value), r.requestValue(verb))
		}
		if err != nil {
			r.warningEvent("RolloutRequestRefused", "Refused to %s: %v", verb, err)
			continue
		}
		r.applyRequest(verb)
	}
}

func (r *Rollout) applyRequest(verb Verb) {
	switch verb {
	case Abort:
		r.Failure = &Failure{Cause: Requested, Detail: "an abort was asked for"}
		r.abort()
	case Retry:
		r.retry()
	case Promote:
		r.normalEvent("RolloutPromoted", "Revision %d is promoted past %s", r.Revision, r.describeStep())
		r.nextStep()
	case PromoteFull:
		r.normalEvent("RolloutPromoted", "Revision %d is promoted past all its steps", r.Revision)
		r.SkipSteps = true
		r.PausedAt = time.Time{}
	}
}

// retry restarts an aborted rollout from its first step, or ends a hold at the current step. The progress deadline
// and the image pull timeout start again.
func (r *Rollout) retry() {
	if r.Aborted {
		r.Aborted = false
		r.Step = 0
		r.Target = nil
		r.ExtraPause = false
		// A full promote does not carry over. A return to the previous stable revision still skips the steps.
		r.SkipSteps = r.Previous == r.latestName()
	}
	r.Failure = nil
	r.WaitingSince = time.Time{}
	r.PullErrorsSince = time.Time{}
	r.normalEvent("RolloutRetried", "Revision %d is tried again", r.Revision)
}

// Obeyed reports whether a request that has been answered took effect. After is nil if
// the rollout is over, and its annotations have been removed.
func Obeyed(verb Verb, before, after *Progress) bool {
	switch {
	case after == nil:
		return verb != Abort
	case after.Revision != before.Revision:
		return false
	case verb == Abort:
		return after.Aborted
	case verb == Retry:
		// The rollout may already have failed again, so the progress cannot show whether the retry worked.
		return true
	case verb == PromoteFull:
		return after.Done || after.SkipSteps
	}
	return after.Done || after.Step > before.Step
}
