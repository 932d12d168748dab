package deployment

import (
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// updateStatus adds the status write, if one is needed, and requeues the Deployment for its progress deadline.
func (r *reconciler) updateStatus(d *effect.Decision, now time.Time) {
	status := r.countReplicas()
	conditions := r.editConditions(now)
	if r.DeletionTimestamp != nil {
		r.updateAvailableCondition(&conditions, &status)
	} else {
		d.Requeue(r.updateConditions(&conditions, &status))
	}
	status.Conditions = conditions.list

	write := r.statusWrite(&status, r.revisionAnnotationChange())
	if write != nil && r.latestIsDraft() {
		// This status announces the new ReplicaSet, so it must be sent only after the create has succeeded.
		d.Then(*write)
		return
	}
	d.Status = write
	// While pods are still starting, more status changes will follow, and they can share one write.
	d.Coalesce = write != nil && len(d.Stages) == 0 && !r.isComplete(&status) && !r.hasStaleStatus()
}

// updateConditions updates every condition of a Deployment that is not being deleted. It returns
// when to check progressDeadlineSeconds again, or zero. The order of the calls determines the order
// of the conditions in the status.
func (r *reconciler) updateConditions(conditions *conditionEditor, status *appsv1.DeploymentStatus) (requeueAt time.Time) {
	if !r.stepsTimedOut() {
		r.recordLifecycleProgress(conditions)
	}
	r.updateAvailableCondition(conditions, status)
	if !r.Spec.Paused {
		if !r.stepsTimedOut() {
			requeueAt = r.updateProgressingCondition(conditions, status)
		}
		r.updateReplicaFailureCondition(conditions)
	}
	r.updateRolloutCondition(conditions)
	return requeueAt
}

// countReplicas returns a status without conditions, whose counts are summed from the ReplicaSets.
func (r *reconciler) countReplicas() appsv1.DeploymentStatus {
	status := appsv1.DeploymentStatus{
		ObservedGeneration:  r.Generation,
		CollisionCount:      r.Status.CollisionCount,
		TerminatingReplicas: new(int32),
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
			// A ReplicaSet has a status without terminatingReplicas, so the sum is unknown.
			status.TerminatingReplicas = nil
		}
	}
	if r.latest != nil {
		status.UpdatedReplicas = r.latest.Status.Replicas
	}
	unavailable := max(wanted-int(status.AvailableReplicas), 0)
	status.UnavailableReplicas = int32(min(unavailable, math.MaxInt32))
	return status
}

// isComplete reports whether a status shows exactly spec.replicas pods, all updated and available,
// for the current spec.
func (r *reconciler) isComplete(status *appsv1.DeploymentStatus) bool {
	wanted := int32(r.replicas)
	return status.ObservedGeneration >= r.Generation &&
		status.Replicas == wanted && status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted
}

func (r *reconciler) updateAvailableCondition(conditions *conditionEditor, status *appsv1.DeploymentStatus) {
	if int(status.AvailableReplicas) >= r.minAvailable() {
		conditions.set(appsv1.DeploymentAvailable, corev1.ConditionTrue,
			"MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		conditions.set(appsv1.DeploymentAvailable, corev1.ConditionFalse,
			"MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
}

// updateReplicaFailureCondition copies the ReplicaFailure condition of a ReplicaSet to the Deployment. It prefers
// that of the latest revision.
func (r *reconciler) updateReplicaFailureCondition(conditions *conditionEditor) {
	revisions := r.old
	if r.latest != nil {
		revisions = append([]*revision{r.latest}, r.old...)
	}
	for _, rev := range revisions {
		for _, failure := range rev.Status.Conditions {
			if failure.Type != appsv1.ReplicaSetReplicaFailure {
				continue
			}
			// The copy gets the time at which the ReplicaSet failed.
			backdated := conditionEditor{list: conditions.list, now: failure.LastTransitionTime.Time}
			backdated.set(appsv1.DeploymentReplicaFailure, failure.Status, failure.Reason, failure.Message)
			conditions.list = backdated.list
			return
		}
	}
	conditions.remove(appsv1.DeploymentReplicaFailure)
}

// updateRolloutCondition maintains the MusterRollout condition. It also reports an aborted or overdue rollout as
// ProgressDeadlineExceeded, which is the only failure that "kubectl rollout status" recognizes.
func (r *reconciler) updateRolloutCondition(conditions *conditionEditor) {
	if r.steps == nil {
		conditions.remove(rollout.ConditionType)
		return
	}
	status, reason, message := r.steps.Condition()
	if r.stepsTimedOut() {
		conditions.setProgressing(corev1.ConditionFalse, reasonTimedOut, message)
	}
	old := conditions.find(rollout.ConditionType)
	if old == nil || old.Reason != reason || old.Message != message {
		conditions.overwrite(rollout.ConditionType, status, reason, message)
	}
}

// createRefusal returns the API server's error if it refused to create the latest revision's ReplicaSet in the
// previous reconcile, and this reconcile is trying again. Otherwise it returns nil.
func (r *reconciler) createRefusal(in controller.Input) error {
	refusal := in.Refusal(effect.VerbCreate)
	if refusal == nil || refusal.Write.Ref.Kind != cluster.KindReplicaSet || !r.latestIsDraft() {
		return nil
	}
	return refusal.Err
}

// reportRefusedCreate returns the write that shows a refused create in the Progressing condition, or nil if the
// status needs no change.
func (r *reconciler) reportRefusedCreate(err error, now time.Time) *effect.Write {
	conditions := r.editConditions(now)
	if r.hasProgressDeadline() {
		conditions.setProgressing(corev1.ConditionFalse, reasonCreateFailed, createFailedPrefix(r.latest.Name)+err.Error())
	}
	status := r.Status
	status.Conditions = conditions.list
	return r.statusWrite(&status, nil)
}

// revisionAnnotationChange returns the Deployment's new revision annotation, or nil if it is to stay as it is.
func (r *reconciler) revisionAnnotationChange() map[string]string {
	latestWaitsForResume := r.canary != nil && r.canary != r.latest
	if r.latest == nil || latestWaitsForResume {
		return nil
	}
	number := r.latest.annotation(revisionAnnotation)
	if number == r.Annotations[revisionAnnotation] {
		return nil
	}
	return map[string]string{revisionAnnotation: number}
}

// statusWrite returns the write that sets the status and the given annotations, or nil if nothing would change.
func (r *reconciler) statusWrite(status *appsv1.DeploymentStatus, annotations map[string]string) *effect.Write {
	if annotations == nil && isSameStatus(&r.Status, status) {
		return nil
	}
	return new(effect.ChangeStatus(r.Deployment, &r.Status, status, annotations))
}

// isSameStatus is called in every reconcile, which a comparison by reflection would make twice as slow.
func isSameStatus(stored, wanted *appsv1.DeploymentStatus) bool {
	isSameCondition := func(a, b appsv1.DeploymentCondition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.Message == b.Message &&
			a.LastUpdateTime.Equal(&b.LastUpdateTime) && a.LastTransitionTime.Equal(&b.LastTransitionTime)
	}
	return stored.ObservedGeneration == wanted.ObservedGeneration && stored.Replicas == wanted.Replicas &&
		stored.UpdatedReplicas == wanted.UpdatedReplicas && stored.ReadyReplicas == wanted.ReadyReplicas &&
		stored.AvailableReplicas == wanted.AvailableReplicas && stored.UnavailableReplicas == wanted.UnavailableReplicas &&
		workload.SameTerminatingReplicas(stored.TerminatingReplicas, wanted.TerminatingReplicas) &&
		ptr.Equal(stored.CollisionCount, wanted.CollisionCount) &&
		slices.EqualFunc(stored.Conditions, wanted.Conditions, isSameCondition)
}
