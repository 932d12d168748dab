package rollout

import (
	"fmt"
	"time"

	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

const (
	// pullPatience is how long a pod may fail to pull its image.
	pullPatience = time.Minute
	// calm is how long the new pods must have been available for a hold to lift by itself.
	// Without a readiness probe, a pod in a crash loop is available between its crashes.
	calm = time.Minute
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

// watchPods notes the first new pod that fails, and forgets it once all are well.
func (r *Rollout) watchPods() {
	if r.Aborted {
		return
	}
	f := &r.facts
	crashing, pulling := f.Health.Crashing, f.Health.Pulling
	if pulling == nil {
		r.PullErrorsSince = time.Time{}
	} else if r.PullErrorsSince.IsZero() {
		r.PullErrorsSince = r.now
	}
	switch {
	case !r.subject.Policy.Given:
		r.Failure = nil
	case r.podsHaveFailed():
		if crashing == nil && pulling == nil && f.Latest > 0 && f.Available >= f.Latest && r.due(f.Health.LastAvailable.Add(calm)) &&
			(r.HeldAt == nil || f.Available >= r.Count) {
			r.Failure = nil
			r.tell("RolloutResumed", "Revision %d goes on, since its pods have recovered", r.Revision)
		}
	case crashing != nil:
		r.Failure = &Failure{CrashLoop, fmt.Sprintf("pod %s is in CrashLoopBackOff after %d restarts", crashing.Name, crashing.CrashLoopRestarts)}
	case pulling != nil && r.due(effect.Latest(r.PullErrorsSince, pulling.Started.Time()).Add(pullPatience)):
		r.Failure = &Failure{ImagePull, fmt.Sprintf("pod %s has failed to pull its image for %s", pulling.Name, text.Duration(pullPatience))}
	}
}

// watchDeadline fails a rollout that has had no new pod become available for too long.
func (r *Rollout) watchDeadline() {
	f, deadline := &r.facts, r.subject.Policy.Deadline
	leaving := f.Superseded + f.Surplus + max(f.Latest-r.Count, 0)
	switch {
	case r.Aborted || r.Frozen != "" || deadline == 0 || r.healthy() || f.OnDelete && f.Available >= f.Latest:
		r.WaitingSince, r.Leaving = time.Time{}, 0
	case r.WaitingSince.IsZero() || leaving < r.Leaving:
		r.WaitingSince, r.Leaving = r.now, leaving
	default:
		if r.Leaving = leaving; f.Available == f.Latest {
			r.WaitingSince = effect.Latest(r.WaitingSince, f.Prerequisite)
		}
	}
	r.overdue = !r.WaitingSince.IsZero() && r.due(effect.Latest(r.WaitingSince, f.Health.LastAvailable).Add(deadline))
	switch {
	case r.Aborted || r.podsHaveFailed():
	case !r.overdue:
		r.Failure = nil
	case f.Stranded:
		r.Failure = &Failure{DeadlineExceeded, fmt.Sprintf("no node has suited its pods for %s", text.Duration(deadline))}
	default:
		r.Failure = &Failure{DeadlineExceeded, fmt.Sprintf("it has made no progress for %s", text.Duration(deadline))}
	}
}

// abort gives up on the release, for the reason that is in Failure.
func (r *Rollout) abort() {
	r.Aborted, r.HeldAt, r.wakeAt, r.Leaving = true, nil, time.Time{}, 0
	r.PausedAt, r.WaitingSince, r.PullErrorsSince = time.Time{}, time.Time{}, time.Time{}
	r.warn("RolloutAborted", "%s", r.Summary())
}

// OwnsDeadline reports whether the rollout, which knows about pauses, enforces the progress deadline.
// Otherwise a Deployment's controller enforces progressDeadlineSeconds as stock does.
func (r *Rollout) OwnsDeadline() bool { return !r.Done && r.Phase() != Misconfigured }

// TimedOut reports whether stock's tools should take the rollout as failed.
func (r *Rollout) TimedOut() bool { return r.Aborted || r.overdue }
