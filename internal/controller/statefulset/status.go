package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// updateStatus adds the status write, if one is needed, and requeues the StatefulSet for the moment when the
// next pod will have been ready for minReadySeconds.
func (r *reconciler) updateStatus(d *effect.Decision, in controller.Input) {
	status := r.calculateStatus()
	desired := int32(r.desiredReplicas())
	complete := status.Replicas == desired && status.UpdatedReplicas == desired && status.ReadyReplicas == desired
	// During a rollout with steps, currentRevision stays the stable revision until that rollout has finished.
	if complete && r.goal.Stable == "" {
		status.CurrentRevision = status.UpdateRevision
		status.CurrentReplicas = desired
	}
	d.Requeue(r.availability.Next)
	if !workload.ShouldWriteStatus(d, in) || equality.Semantic.DeepEqual(&r.Status, &status) {
		return
	}
	d.Status = new(effect.ChangeStatus(r.StatefulSet, &r.Status, &status, nil))
	// Coalescing status writes delays the next reconcile. Under OrderedReady, that delay would add up pod by pod.
	d.Coalesce = len(d.Stages) == 0 && !complete && !r.isOrderedReady()
}

func (r *reconciler) calculateStatus() appsv1.StatefulSetStatus {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: r.Generation,
		CurrentRevision:    r.current.Name,
		UpdateRevision:     r.history.Latest.Name,
		CollisionCount:     new(ptr.Deref(r.Status.CollisionCount, 0)),
		Conditions:         r.conditions(),
	}
	for _, pod := range slices.Concat(r.replicas, r.condemned) {
		ready := pod.Ready && pod.Phase == corev1.PodRunning
		deleted := pod.Deletion != nil
		status.Replicas++
		status.ReadyReplicas += workload.CountIf(ready)
		status.AvailableReplicas += workload.CountIf(ready && r.availability.IsAvailable(pod.Pod))
		status.CurrentReplicas += workload.CountIf(!deleted && r.isCurrent(pod))
		status.UpdatedReplicas += workload.CountIf(!deleted && r.isLatest(pod))
	}
	return status
}

// conditions returns the stored conditions, with the MusterRollout condition brought up to date. A StatefulSet
// that is being deleted keeps its conditions as they are.
func (r *reconciler) conditions() []appsv1.StatefulSetCondition {
	if r.DeletionTimestamp != nil {
		return r.Status.Conditions
	}
	type generic = rollout.Condition[appsv1.StatefulSetConditionType]
	toGeneric := func(condition appsv1.StatefulSetCondition) generic { return generic(condition) }
	fromGeneric := func(condition generic) appsv1.StatefulSetCondition { return appsv1.StatefulSetCondition(condition) }
	return rollout.UpdateConditions(r.steps, r.Status.Conditions, toGeneric, fromGeneric)
}
