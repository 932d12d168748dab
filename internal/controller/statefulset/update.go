package statefulset

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
)

// usesRollingUpdate reports whether the updateStrategy is RollingUpdate, which is the default. Under OnDelete,
// a pod is updated only when someone else deletes it.
func (r *reconciler) usesRollingUpdate() bool {
	strategy := r.Spec.UpdateStrategy.Type
	return strategy == "" || strategy == appsv1.RollingUpdateStatefulSetStrategyType
}

// partition returns the lowest ordinal that an update applies to. The partition field counts from
// spec.ordinals.start.
func (r *reconciler) partition() int {
	if rollingUpdate := r.Spec.UpdateStrategy.RollingUpdate; rollingUpdate != nil {
		return r.startOrdinal + int(ptr.Deref(rollingUpdate.Partition, 0))
	}
	return r.startOrdinal
}

// revisionFor returns the revision from which a new pod for the ordinal is created.
func (r *reconciler) revisionFor(ordinal int) *history.Revision {
	if !r.goal.UpdateAll {
		return r.goalRevision(ordinal)
	}
	lowestUpdated := r.partition()
	if r.usesRollingUpdate() && r.Spec.UpdateStrategy.RollingUpdate == nil {
		// There is no partition field, so status.currentReplicas shows how far down the update has got. A pod
		// below that point is recreated from the current revision.
		lowestUpdated = r.startOrdinal + int(r.Status.CurrentReplicas)
	}
	if ordinal < lowestUpdated {
		return r.current
	}
	return r.history.Latest
}

// needsUpdate reports whether the rolling update has to replace the pod, now or later. Pods below the partition
// are left alone, except that an abort also reverts those that run the aborted revision.
func (r *reconciler) needsUpdate(pod ordinalPod) bool {
	runsAbortedRevision := r.goal.Aborted && r.isLatest(pod)
	eligible := pod.ordinal >= r.partition() || runsAbortedRevision
	return r.usesRollingUpdate() && eligible && !pod.runs(r.goalRevision(pod.ordinal)) && r.canCreate(pod.ordinal)
}

// canCreate reports false if the ordinal's pod is to run a stable revision that has been deleted.
func (r *reconciler) canCreate(ordinal int) bool { return r.revisionFor(ordinal).Template != nil }

// mustReplace reports whether a pod has to be deleted so that it can be recreated, regardless of maxUnavailable.
// It is never true for a healthy pod.
func (r *reconciler) mustReplace(pod ordinalPod) bool {
	switch {
	case pod.Deletion != nil:
		return false
	case pod.Finished():
		return true
	case r.needsUpdate(pod) && !r.isOrderedReady():
		// Under Parallel, an unavailable pod is updated out of turn, because deleting it costs no availability.
		// One that is Ready within minReadySeconds already gets requests, so a rollout with a stable revision waits.
		servesOldRevision := pod.Ready && r.goal.Stable != "" && !r.isLatest(pod)
		return !r.isHealthy(pod) && !servesOldRevision
	}
	// Stock waits for an unready pod even if its revision is not wanted, so reverting a bad
	// template does not repair the StatefulSet. The ReplaceSupersededPod gate, or any rollout
	// annotation, replaces such a pod instead.
	replacesSuperseded := r.gates.ReplaceSupersededPod || r.steps != nil
	if !replacesSuperseded || pod.Ready || !r.canCreate(pod.ordinal) {
		return false
	}
	runsThirdRevision := !r.isLatest(pod) && !r.isCurrent(pod)
	return r.needsUpdate(pod) || r.usesRollingUpdate() && runsThirdRevision
}

// podsToUpdate returns the healthy pods that the rolling update can delete now without exceeding maxUnavailable.
// Superseded canaries go first, and then the highest ordinals.
func (r *reconciler) podsToUpdate() []ordinalPod {
	if !r.usesRollingUpdate() {
		return nil
	}
	pods := filterPods(r.replicas, r.isHealthy)
	minAvailable, _ := Adapter{}.Bounds(r.StatefulSet)
	budget := max(len(pods)-minAvailable, 0)

	pods = slices.DeleteFunc(pods, func(pod ordinalPod) bool { return !r.needsUpdate(pod) })
	slices.Reverse(pods)
	slices.SortStableFunc(pods, func(a, b ordinalPod) int {
		return cmp.Compare(workload.CountIf(r.isSupersededCanary(b)), workload.CountIf(r.isSupersededCanary(a)))
	})
	return pods[:min(budget, len(pods))]
}
