package rollout

import (
	"fmt"
	"time"

	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

const (
	// imagePullTimeout is how long a pod may fail to pull its image.
	imagePullTimeout = time.Minute
	// recoveryPeriod is how long the new pods must have been available for a hold to lift by itself.
	// Without a readiness probe, a pod in a crash loop is available between its crashes.
	recoveryPeriod = time.Minute
)

// Failure is why a release is held or was aborted.
type Failure struct {
	Cause Cause `json:"cause"`
	// Detail is for people.
	Detail string `json:"detail"`
}

// Cause is the kind of a Failure.
type Cause string

// The causes.
const (
	CrashLoop        Cause = "CrashLoop"
	ImagePull        Cause = "ImagePull"
	DeadlineExceeded Cause = "DeadlineExceeded"
	Requested        Cause = "Requested"
)

func (p *Progress) podsHaveFailed() bool {
	return p.Failure != nil && (p.Failure.Cause == CrashLoop || p.Failure.Cause == ImagePull)
}

// checkPodFailures notes the first new pod that fails, and forgets it once all are well.
func (r *Rollout) checkPodFailures() {
	if r.Aborted {
		return
	}
	f := &r.observed
	crashing, pulling := f.Health.CrashLooping, f.Health.PullFailing
	if pulling == nil {
		r.PullErrorsSince = time.Time{}
	} else if r.PullErrorsSince.IsZero() {
		r.PullErrorsSince = r.now
	}
	switch {
	case !r.input.Policy.Given:
		r.Failure = nil
	case r.podsHaveFailed():
		if crashing == nil && pulling == nil && f.Latest > 0 && f.Available >= f.Latest && r.waitUntil(f.Health.LastAvailable.Add(recoveryPeriod)) &&
			(r.HeldTarget == nil || f.Available >= r.Count) {
			r.Failure = nil
			r.normalEvent("RolloutResumed", "Revision %d goes on, since its pods have recovered", r.Revision)
		}
	case crashing != nil:
		r.Failure = &Failure{CrashLoop, fmt.Sprintf("pod %s is in CrashLoopBackOff after %d restarts", crashing.Name, crashing.CrashLoopRestarts)}
	case pulling != nil && r.waitUntil(effect.Latest(r.PullErrorsSince, pulling.Started.Time()).Add(imagePullTimeout)):
		r.Failure = &Failure{ImagePull, fmt.Sprintf("pod %s has failed to pull its image for %s", pulling.Name, text.Duration(imagePullTimeout))}
	}
}

// checkDeadline fails a rollout that has had no new pod become available for too long.
func (r *Rollout) checkDeadline() {
	f, deadline := &r.observed, r.input.Policy.Deadline
	leaving := f.Superseded + f.Surplus + max(f.Latest-r.Count, 0)
	switch {
	case r.Aborted || r.Frozen != "" || deadline == 0 || r.canariesHealthy() || f.OnDelete && f.Available >= f.Latest:
		r.WaitingSince, r.PodsToRemove = time.Time{}, 0
	case r.WaitingSince.IsZero() || leaving < r.PodsToRemove:
		r.WaitingSince, r.PodsToRemove = r.now, leaving
	default:
		if r.PodsToRemove = leaving; f.Available == f.Latest {
			r.WaitingSince = effect.Latest(r.WaitingSince, f.Prerequisite)
		}
	}
	r.deadlineExceeded = !r.WaitingSince.IsZero() && r.waitUntil(effect.Latest(r.WaitingSince, f.Health.LastAvailable).Add(deadline))
	switch {
	case r.Aborted || r.podsHaveFailed():
	case !r.deadlineExceeded:
		r.Failure = nil
	case f.Stranded:
		r.Failure = &Failure{DeadlineExceeded, fmt.Sprintf("no node has suited its pods for %s", text.Duration(deadline))}
	default:
		r.Failure = &Failure{DeadlineExceeded, fmt.Sprintf("it has made no progress for %s", text.Duration(deadline))}
	}
}

// abort gives up on the release, for the reason that is in Failure.
func (r *Rollout) abort() {
	r.Aborted, r.HeldTarget, r.requeueAt, r.PodsToRemove = true, nil, time.Time{}, 0
	r.PausedAt, r.WaitingSince, r.PullErrorsSince = time.Time{}, time.Time{}, time.Time{}
	r.warningEvent("RolloutAborted", "%s", r.Summary())
}

// OwnsDeadline reports whether the rollout, which knows about pauses, enforces the progress deadline.
// Otherwise a Deployment's controller enforces progressDeadlineSeconds as stock does.
func (r *Rollout) OwnsDeadline() bool { return !r.Done && r.Phase() != Misconfigured }

// TimedOut reports whether stock's tools should take the rollout as failed.
func (r *Rollout) TimedOut() bool { return r.Aborted || r.deadlineExceeded }
