package statefulset

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// repairIdentityAndClaims returns the writes that fix what already exists: the identity labels of pods, the
// missing claims of pending pods, and the owner references of claims. It adds only events to the decision.
func (r *reconciler) repairIdentityAndClaims(d *effect.Decision) []effect.Write {
	writes := r.releaseUnusedClaims()
	for _, pod := range r.replicas {
		if pod.Active() && pod.GetLabels()[appsv1.StatefulSetPodNameLabel] != pod.Name {
			writes = append(writes, r.restoreIdentityLabels(pod))
		}
		if pod.Active() && pod.Phase == corev1.PodPending {
			creates, _ := r.missingClaims(pod.ordinal)
			writes = append(writes, creates...)
		}
		writes = append(writes, r.setClaimOwners(d, pod, r.defaultClaimOwner())...)
	}
	for _, pod := range r.condemned {
		switch {
		case !r.deletesClaimsWhenScaled():
			writes = append(writes, r.setClaimOwners(d, pod, r.defaultClaimOwner())...)
		case pod.Deletion != nil:
			// deletePods transfers the claims of the pods that it deletes. This covers a pod that someone else
			// deleted, and a policy that changed while the pod was terminating.
			writes = append(writes, r.transferClaimsToPod(d, pod)...)
		}
	}
	return writes
}

func (r *reconciler) restoreIdentityLabels(pod ordinalPod) effect.Write {
	identity := map[string]string{
		appsv1.StatefulSetPodNameLabel: pod.Name,
		appsv1.PodIndexLabel:           strconv.Itoa(pod.ordinal),
	}
	patch := effect.Patch(pod.Pod, effect.Changes{Labels: effect.SetAll(identity)})
	return r.withPodEvents(patch, verbUpdate, pod.Name)
}
