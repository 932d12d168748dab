package deployment

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

func usesRecreate(deployment *appsv1.Deployment) bool {
	return deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// recreate does one round of the Recreate strategy. It scales every revision except target to zero, and scales
// target to spec.replicas once all their pods have ended. A nil target stands for the latest revision, whose
// ReplicaSet is not created until then.
func (r *reconciler) recreate(target *revision) {
	for _, rev := range r.allRevisions() {
		if rev == target {
			continue
		}
		// Both checks are needed. The pod watch can lag behind the ReplicaSet watch and miss a pod that was just
		// created, and status.replicas leaves out the pods that are terminating.
		if !rev.isScaledToZero() || r.hasUnfinishedPods(rev) {
			r.waitingForOldPods = true
		}
		if rev.size > 0 {
			r.resize(rev, 0)
		}
	}
	if r.waitingForOldPods {
		return
	}
	if target == nil {
		r.ensureLatest()
		target = r.latest
	}
	if target.size != r.replicas {
		r.resize(target, r.replicas)
	}
}

// hasUnfinishedPods reports whether the revision has a pod, terminating or not, that is neither
// Succeeded nor Failed.
func (r *reconciler) hasUnfinishedPods(rev *revision) bool {
	pods := r.view.Pods.ControlledBy(rev.ReplicaSet)
	return slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return !pod.Finished() })
}
