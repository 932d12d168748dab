package rollout

import (
	"fmt"
	"time"

	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

const (
	// imagePullTimeout is how long a new pod may have image pull errors before the rollout fails.
	imagePullTimeout = time.Minute
	// recoveryPeriod is how long the new pods must have been available before a hold ends by itself. A moment is
	// not enough, because a crash-looping pod without a readiness probe is available between its crashes.
	recoveryPeriod = time.Minute
)

// Failure is why a rollout is held or was aborted. It is part of the stored format.
type Failure struct {
	Cause FailureCause `json:"cause"`
	// Detail is a clause for messages to users. Code must not depend on its wording.
	Detail string `json:"detail"`
}

// FailureCause is the kind of a Failure. The values are stored, and appear in JSON output.
type FailureCause string

// The causes of failure.
const (
	// CrashLoop means that a new pod is in CrashLoopBackOff.
	CrashLoop FailureCause = "CrashLoop"
	// ImagePull means that a new pod has had image pull errors for too long.
	ImagePull FailureCause = "ImagePull"
	// DeadlineExceeded means that the rollout made no progress within its progress deadline.
	DeadlineExceeded FailureCause = "DeadlineExceeded"
	// Requested means that a user aborted the rollout.
	Requested FailureCause = "Requested"
)

// podsHaveFailed reports whether the Failure is a pod's. Unlike a missed deadline, that kind stays until the pods
// have recovered.
func (p *Progress) podsHaveFailed() bool {
	return p.Failure != nil && (p.Failure.Cause == CrashLoop || p.Failure.Cause == ImagePull)
}

// checkPodFailures sets Failure for the first new pod that fails. It clears Failure when the pods have recovered,
// or when the workload's annotations have been removed.
func (r *Rollout) checkPodFailures() {
	if r.Aborted {
		return
	}
	if r.observed.Health.PullFailing == nil {
		r.PullErrorsSince = time.Time{}
	} else if r.PullErrorsSince.IsZero() {
		r.PullErrorsSince = r.now
	}

	if !r.input.Policy.Annotated {
		r.Failure = nil
		return
	}
	if r.podsHaveFailed() {
		r.resumeIfRecovered()
		return
	}
	if failure := r.findPodFailure(); failure != nil {
		r.Failure = failure
	}
}

// findPodFailure returns nil if no new pod has failed. It requeues the workload if a pull error has yet to time out.
func (r *Rollout) findPodFailure() *Failure {
	if pod := r.observed.Health.CrashLooping; pod != nil {
		detail := fmt.Sprintf("pod %s is in CrashLoopBackOff after %d restarts", pod.Name, pod.CrashLoopRestarts)
		return &Failure{Cause: CrashLoop, Detail: detail}
	}
	pod := r.observed.Health.PullFailing
	if pod == nil {
		return nil
	}
	// A pod that started after the first error was seen gets the full timeout of its own.
	failingSince := effect.Latest(r.PullErrorsSince, pod.Started.Time())
	if !r.waitUntil(failingSince.Add(imagePullTimeout)) {
		return nil
	}
	detail := fmt.Sprintf("pod %s has failed to pull its image for %s", pod.Name, text.Duration(imagePullTimeout))
	return &Failure{Cause: ImagePull, Detail: detail}
}

// resumeIfRecovered clears a pod's Failure once every new pod has been available for recoveryPeriod.
func (r *Rollout) resumeIfRecovered() {
	observed := &r.observed
	stillFailing := observed.Health.CrashLooping != nil || observed.Health.PullFailing != nil
	allAvailable := observed.Updated > 0 && observed.UpdatedAvailable >= observed.Updated
	if stillFailing || !allAvailable {
		return
	}
	if !r.waitUntil(observed.Health.LastAvailable.Add(recoveryPeriod)) {
		return
	}
	// Deleting the failed pod is not a recovery: its replacement has to become available too.
	if r.HeldTarget != nil && observed.UpdatedAvailable < r.Count {
		return
	}
	r.Failure = nil
	r.normalEvent("RolloutResumed", "Revision %d goes on, since its pods have recovered", r.Revision)
}

// checkDeadline sets Failure while the rollout has made no progress within its progress deadline, and clears it
// as soon as there is some. It does not replace the Failure of a pod or of an abort.
func (r *Rollout) checkDeadline() {
	r.updateDeadlineTimer()
	deadline := r.input.Policy.Deadline
	lastProgress := effect.Latest(r.WaitingSince, r.observed.Health.LastAvailable)
	if r.Failure == nil {
		// A workload that was orphaned and applied again could make no progress in between.
		lastProgress = effect.Latest(lastProgress, r.input.Workload.GetCreationTimestamp().Time)
	}
	r.deadlineExceeded = !r.WaitingSince.IsZero() && r.waitUntil(lastProgress.Add(deadline))
	if r.Aborted || r.podsHaveFailed() {
		return
	}
	switch {
	case !r.deadlineExceeded:
		r.Failure = nil
	case r.observed.NoEligibleNode:
		r.Failure = &Failure{Cause: DeadlineExceeded, Detail: "no node has suited its pods for " + text.Duration(deadline)}
	default:
		r.Failure = &Failure{Cause: DeadlineExceeded, Detail: "it has made no progress for " + text.Duration(deadline)}
	}
}

// updateDeadlineTimer stops, starts or restarts the progress deadline.
func (r *Rollout) updateDeadlineTimer() {
	observed := &r.observed
	// With OnDelete, a rollout whose new pods are all available is waiting for the user to delete the next pod.
	waitsForUser := observed.OnDelete && observed.UpdatedAvailable >= observed.Updated
	expectsProgress := !r.Aborted && r.Frozen == "" && !r.canariesHealthy() && !waitsForUser
	if r.input.Policy.Deadline == 0 || !expectsProgress {
		r.WaitingSince = time.Time{}
		r.PodsToRemove = 0
		return
	}

	podsToRemove := observed.Superseded + observed.ScalingDown + max(observed.Updated-r.Count, 0)
	switch {
	case r.WaitingSince.IsZero() || podsToRemove < r.PodsToRemove:
		r.WaitingSince = r.now
	case observed.UpdatedAvailable == observed.Updated:
		// No new pod is at fault, so the old pods that the next canary waits for count as progress.
		r.WaitingSince = effect.Latest(r.WaitingSince, observed.OldLastAvailable)
	}
	r.PodsToRemove = podsToRemove
}

// handleFailure applies muster.dev/on-failure. It aborts a failed rollout if that is asked for and possible, and
// otherwise reports a hold that has just begun.
func (r *Rollout) handleFailure(before *Progress) {
	if r.Failure == nil || r.Aborted {
		return
	}
	if r.input.Policy.Rollback && r.canAbort() {
		r.abort()
		r.updateGoal(before)
		return
	}
	if before.Failure == nil {
		r.warningEvent("RolloutHeld", "Revision %d is held: %s", r.Revision, r.Failure.Detail)
	}
}

// abort marks the rollout as aborted, and ends its hold, its pause and its timers. The caller sets Failure first.
func (r *Rollout) abort() {
	r.Aborted = true
	r.HeldTarget = nil
	r.PausedAt = time.Time{}
	r.WaitingSince = time.Time{}
	r.PodsToRemove = 0
	r.PullErrorsSince = time.Time{}
	r.requeueAt = time.Time{}
	r.warningEvent("RolloutAborted", "%s", r.Summary())
}

// OwnsDeadline reports whether the rollout enforces the progress deadline, which it does not run during a healthy
// pause. Otherwise the Deployment controller enforces progressDeadlineSeconds as stock does.
func (r *Rollout) OwnsDeadline() bool { return !r.Done && r.Phase() != Misconfigured }

// TimedOut reports whether a Deployment should report ProgressDeadlineExceeded. An abort counts too, because that
// reason is how "kubectl rollout status" recognises a failure. The result is valid only after Advance.
func (r *Rollout) TimedOut() bool { return r.Aborted || r.deadlineExceeded }
