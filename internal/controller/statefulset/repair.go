package statefulset

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// repairIdentityAndClaims returns the writes that fix what already exists: the identity labels of pods, the
// missing claims of pending pods, and the owner references of claims. It also returns the ordinals of the pods
// that they are for. It adds only events to the decision.
func (r *reconciler) repairIdentityAndClaims(d *effect.Decision) (writes []effect.Write, ordinals map[int]bool) {
	writes = r.releaseUnusedClaims()
	ordinals = map[int]bool{}
	repair := func(pod ordinalPod, repairs ...effect.Write) {
		if len(repairs) > 0 {
			writes = append(writes, repairs...)
			ordinals[pod.ordinal] = true
		}
	}
	for _, pod := range r.replicas {
		if pod.Active() && pod.GetLabels()[appsv1.StatefulSetPodNameLabel] != pod.Name {
			repair(pod, r.restoreIdentityLabels(pod))
		}
		if pod.Active() && pod.Phase == corev1.PodPending {
			creates, _ := r.missingClaims(pod.ordinal)
			repair(pod, creates...)
		}
		repair(pod, r.setClaimOwners(d, pod, r.defaultClaimOwner())...)
	}
	for _, pod := range r.condemned {
		switch {
		case !r.deletesClaimsWhenScaled():
			repair(pod, r.setClaimOwners(d, pod, r.defaultClaimOwner())...)
		case pod.Deletion != nil:
			// deletePods transfers the claims of the pods that it deletes. This covers a pod that someone else
			// deleted, and a policy that changed while the pod was terminating.
			repair(pod, r.transferClaimsToPod(d, pod)...)
		}
	}
	return writes, ordinals
}

func (r *reconciler) restoreIdentityLabels(pod ordinalPod) effect.Write {
	identity := map[string]string{
		appsv1.StatefulSetPodNameLabel: pod.Name,
		appsv1.PodIndexLabel:           strconv.Itoa(pod.ordinal),
	}
	patch := effect.Patch(pod.Pod, effect.Changes{Labels: effect.SetAll(identity)})
	return r.withPodEvents(patch, verbUpdate, pod.Name)
}
