package deployment

import (
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// The reasons of the Progressing condition.
const (
	reasonCreated      = "NewReplicaSetCreated"
	reasonFound        = "FoundNewReplicaSet"
	reasonCreateFailed = "ReplicaSetCreateError"
	reasonProgressing  = "ReplicaSetUpdated"
	reasonComplete     = "NewReplicaSetAvailable"
	reasonTimedOut     = "ProgressDeadlineExceeded"
	reasonPaused       = "DeploymentPaused"
	reasonResumed      = "DeploymentResumed"
)

// reportRefusedCreate adds the status write for a ReplicaSet that could not be created, if that is so.
func (r *reconciler) reportRefusedCreate(d *effect.Decision, in controller.Input) bool {
	refusal := in.Refusal(effect.VerbCreate)
	if refusal == nil || r.latest == nil || !r.latest.isDraft() {
		return false
	}
	c := conditionEditor{list: slices.Clone(r.Status.Conditions), now: in.Now}
	if _, timed := r.progressDeadline(); timed {
		c.setProgressing(corev1.ConditionFalse, reasonCreateFailed, createFailedPrefix(r.latest.Name)+refusal.Err.Error())
	}
	status := r.Status
	status.Conditions = c.list
	d.Status = r.statusWrite(&status, nil)
	return true
}

// updateStatus adds the status write, and the wake-up for the progress deadline.
func (r *reconciler) updateStatus(d *effect.Decision, in controller.Input) {
	status := r.countReplicas()
	c := conditionEditor{list: slices.Clone(r.Status.Conditions), now: in.Now}
	creating := r.latest != nil && r.latest.isDraft()
	if r.DeletionTimestamp == nil && !r.stepsTimedOut() {
		r.recordLifecycleProgress(&c)
	}
	if int(status.AvailableReplicas) >= r.minAvailable() {
		c.set(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		c.set(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
	if r.DeletionTimestamp == nil && !r.Spec.Paused {
		if !r.stepsTimedOut() {
			d.Requeue(r.updateProgressingCondition(&c, &status))
		}
		r.updateReplicaFailureCondition(&c)
	}
	if r.DeletionTimestamp == nil {
		r.updateRolloutCondition(&c)
	}
	status.Conditions = c.list

	write := r.statusWrite(&status, r.revisionAnnotationChange())
	if creating && write != nil {
		d.Then(*write) // it tells of the new ReplicaSet, so it waits for it
		return
	}
	d.Status = write
	d.Coalesce = write != nil && len(d.Stages) == 0 && !r.isComplete(&status) && r.revisionWithStaleStatus() == nil
}

func (r *reconciler) statusWrite(status *appsv1.DeploymentStatus, annotations map[string]string) *effect.Write {
	rest := *status
	rest.TerminatingReplicas = r.Status.TerminatingReplicas
	if annotations == nil && equality.Semantic.DeepEqual(&r.Status, &rest) && workload.SameCount(rest.TerminatingReplicas, status.TerminatingReplicas) {
		return nil
	}
	return new(effect.ChangeStatus(r.Deployment, &r.Status, status, annotations))
}

// revisionAnnotationChange returns the Deployment's revision annotation, if that has to change.
func (r *reconciler) revisionAnnotationChange() map[string]string {
	if r.latest == nil || r.canary != nil && r.canary != r.latest || r.latest.annotation(revisionAnnotation) == r.Annotations[revisionAnnotation] {
		return nil
	}
	return map[string]string{revisionAnnotation: r.latest.annotation(revisionAnnotation)}
}

// incrementCollisionCount raises collisionCount, so that the template hashes to another name.
func (r *reconciler) incrementCollisionCount() *effect.Write {
	status := r.Status
	status.CollisionCount = new(ptr.Deref(status.CollisionCount, 0) + 1)
	return r.statusWrite(&status, nil)
}

func (r *reconciler) countReplicas() appsv1.DeploymentStatus {
	status := appsv1.DeploymentStatus{
		ObservedGeneration: r.Generation, CollisionCount: r.Status.CollisionCount, TerminatingReplicas: new(int32),
	}
	wanted := 0
	for _, rev := range r.allRevisions() {
		wanted += rev.size
		status.Replicas += rev.Status.Replicas
		status.ReadyReplicas += rev.Status.ReadyReplicas
		status.AvailableReplicas += rev.Status.AvailableReplicas
		switch {
		case rev.Status.TerminatingReplicas != nil && status.TerminatingReplicas != nil:
			*status.TerminatingReplicas += *rev.Status.TerminatingReplicas
		case rev.Status.ObservedGeneration > 0:
			status.TerminatingReplicas = nil // one set does not say, so the sum is unknown
		}
	}
	if r.latest != nil {
		status.UpdatedReplicas = r.latest.Status.Replicas
	}
	status.UnavailableReplicas = int32(min(max(wanted-int(status.AvailableReplicas), 0), math.MaxInt32))
	return status
}

func (r *reconciler) isComplete(status *appsv1.DeploymentStatus) bool {
	want := int32(r.replicas)
	return status.ObservedGeneration >= r.Generation &&
		status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
}

func (r *reconciler) progressDeadline() (time.Duration, bool) {
	seconds := ptr.Deref(r.Spec.ProgressDeadlineSeconds, math.MaxInt32)
	return time.Duration(seconds) * time.Second, seconds != math.MaxInt32
}

// recordLifecycleProgress records a pause, a resumption or a new ReplicaSet. Each restarts the deadline.
func (r *reconciler) recordLifecycleProgress(c *conditionEditor) {
	if _, timed := r.progressDeadline(); !timed {
		return
	}
	switch reason := c.progressingReason(); {
	case r.latest != nil && r.latest.isDraft():
		c.setProgressing(corev1.ConditionTrue, reasonCreated, fmt.Sprintf("Created new replica set %q", r.latest.Name))
	case r.Spec.Paused && reason != reasonTimedOut:
		c.setProgressing(corev1.ConditionUnknown, reasonPaused, "Deployment is paused")
	case !r.Spec.Paused && reason == reasonPaused:
		c.setProgressing(corev1.ConditionUnknown, reasonResumed, "Deployment is resumed")
	case r.latest != nil && reason == "":
		c.setProgressing(corev1.ConditionTrue, reasonFound, fmt.Sprintf("Found new replica set %q", r.latest.Name))
	}
}

// updateProgressingCondition keeps the Progressing condition, and returns when its deadline runs out.
func (r *reconciler) updateProgressingCondition(c *conditionEditor, status *appsv1.DeploymentStatus) (wake time.Time) {
	deadline, timed := r.progressDeadline()
	if !timed {
		c.remove(appsv1.DeploymentProgressing)
		return time.Time{}
	}
	subject := fmt.Sprintf("Deployment %q", r.Name)
	if r.latest != nil {
		subject = fmt.Sprintf("ReplicaSet %q", r.latest.Name)
	}
	switch {
	case c.progressingReason() == reasonComplete && status.Replicas == status.UpdatedReplicas:
		// Scaling, or the loss of a pod, is no new rollout.
	case r.isComplete(status):
		c.setProgressing(corev1.ConditionTrue, reasonComplete, subject+" has successfully progressed.")
	case madeProgress(&r.Status, status), r.stepsOwnDeadline() && c.isCompleteOrTimedOut():
		c.overwrite(appsv1.DeploymentProgressing, corev1.ConditionTrue, reasonProgressing, subject+" is progressing.")
	}
	if c.progressingReason() == "" || c.isCompleteOrTimedOut() || r.stepsOwnDeadline() {
		return time.Time{}
	}
	due := c.find(appsv1.DeploymentProgressing).LastUpdateTime.Add(deadline)
	if c.now.After(due) {
		c.setProgressing(corev1.ConditionFalse, reasonTimedOut, subject+" has timed out progressing.")
		return time.Time{}
	}
	// The stored time is rounded down to a second.
	return due.Add(time.Second)
}

// stepsOwnDeadline reports whether the deadline is the rollout's affair, which knows of pauses.
func (r *reconciler) stepsOwnDeadline() bool {
	return r.steps != nil && r.steps.OwnsDeadline()
}

func (r *reconciler) stepsTimedOut() bool { return r.steps != nil && r.steps.TimedOut() }

// updateRolloutCondition shows the rollout, and its failure in the one way that "kubectl rollout status" understands.
func (r *reconciler) updateRolloutCondition(c *conditionEditor) {
	if r.steps == nil {
		c.remove(rollout.ConditionType)
		return
	}
	status, reason, message := r.steps.Condition()
	if r.stepsTimedOut() {
		c.setProgressing(corev1.ConditionFalse, reasonTimedOut, message)
	}
	if old := c.find(rollout.ConditionType); old == nil || old.Reason != reason || old.Message != message {
		c.overwrite(rollout.ConditionType, status, reason, message)
	}
}

func madeProgress(from, to *appsv1.DeploymentStatus) bool {
	return to.UpdatedReplicas > from.UpdatedReplicas || to.Replicas-to.UpdatedReplicas < from.Replicas-from.UpdatedReplicas ||
		to.ReadyReplicas > from.ReadyReplicas || to.AvailableReplicas > from.AvailableReplicas
}

// updateReplicaFailureCondition passes on a ReplicaSet's failure, the latest one's before any other.
func (r *reconciler) updateReplicaFailureCondition(c *conditionEditor) {
	sets := r.old
	if r.latest != nil {
		sets = append([]*revision{r.latest}, r.old...)
	}
	for _, rev := range sets {
		for _, failure := range rev.Status.Conditions {
			if failure.Type == appsv1.ReplicaSetReplicaFailure {
				dated := conditionEditor{list: c.list, now: failure.LastTransitionTime.Time}
				dated.set(appsv1.DeploymentReplicaFailure, failure.Status, failure.Reason, failure.Message)
				c.list = dated.list
				return
			}
		}
	}
	c.remove(appsv1.DeploymentReplicaFailure)
}
