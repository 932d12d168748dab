package plan

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	psapi "k8s.io/pod-security-admission/api"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file finds the workloads whose pods the cluster refuses before the change.

// unexplainedRefusal is for a StatefulSet or a DaemonSet, whose status has no condition that quotes the API server.
const unexplainedRefusal refusal = "so the missing pods suggest, and the workload's FailedCreate events say why"

// reportedRefusal returns the refusal in the ReplicaFailure condition of a ReplicaSet or a ReplicationController
// that lacks pods, or "".
func reportedRefusal(owner cluster.APIObject) refusal {
	const reason = "FailedCreate"
	switch owner := owner.(type) {
	case *appsv1.ReplicaSet:
		for _, condition := range owner.Status.Conditions {
			if condition.Reason == reason && condition.Status == corev1.ConditionTrue && owner.Status.Replicas < *owner.Spec.Replicas {
				return newRefusal(condition.Message)
			}
		}
	case *corev1.ReplicationController:
		for _, condition := range owner.Status.Conditions {
			if condition.Reason == reason && condition.Status == corev1.ConditionTrue && owner.Status.Replicas < *owner.Spec.Replicas {
				return newRefusal(condition.Message)
			}
		}
	}
	return ""
}

// standingRefusal is called for a pod that the simulation admits before the change. It returns the reason why the
// cluster nonetheless refuses such pods, or "" if nothing suggests that it does.
func (b *Baseline) standingRefusal(pod *corev1.Pod) refusal {
	owner := workloadOwning(b.start.Get, pod)
	if owner == nil || !b.start.Has[cluster.KindPod] {
		return ""
	}
	if b.isOverdue(owner) {
		return unexplainedRefusal
	}
	reported := reportedRefusal(owner)
	// If the simulation has the objects behind a refusal and admits the pod, they have been put right, and the
	// controller has yet to try again. Pod Security is the exception, because its default level is in no object.
	kind, isBuiltIn := reported.cause()
	if isBuiltIn && b.start.Has[kind] && !b.hasDefaultPodSecurity(kind, pod.Namespace) {
		return ""
	}
	return reported
}

func (b *Baseline) hasDefaultPodSecurity(cause cluster.Kind, namespace string) bool {
	stored := b.start.Get(cluster.Ref{Kind: cluster.KindNamespace, Name: namespace})
	return cause == cluster.KindNamespace && (stored == nil || stored.GetLabels()[psapi.EnforceLevelLabel] == "")
}

// isOverdue reports whether the controller of a StatefulSet or a DaemonSet has seen that a pod is missing, and has
// not created it. A controller creates pods before it writes the status, so a status that counts exactly the pods in
// the snapshot shows that, unless the pods are changing.
func (b *Baseline) isOverdue(owner cluster.APIObject) bool {
	adapter := registry.AdapterFor(cluster.KindOf(owner))
	if adapter == nil {
		return false
	}
	var pods, ready int32
	for _, x := range b.admitted.byWorkload[cluster.RefOf(owner)] {
		for _, pod := range x.siblings {
			if !isActive(pod) || b.behavior.starting[pod.UID] != nil && pod.Spec.NodeName != "" {
				return false
			}
			pods++
			if cluster.ReadySince(pod) != nil {
				ready++
			}
		}
	}
	counts := adapter.Counts(owner)
	if counts.ObservedGeneration == 0 || counts.ObservedGeneration != owner.GetGeneration() {
		return false
	}
	switch owner := owner.(type) {
	case *appsv1.StatefulSet:
		return owner.Status.Replicas == pods && owner.Status.ReadyReplicas == ready && pods < counts.Wanted &&
			(counts.Available == ready || owner.Spec.PodManagementPolicy == appsv1.ParallelPodManagement)
	case *appsv1.DaemonSet:
		status := &owner.Status
		// A surge pod is missing beside an old one. Rollout steps may be what holds it back.
		_, maxPods := adapter.Bounds(owner)
		isSurging := maxPods > int(counts.Wanted) && counts.Updated < counts.Wanted && counts.Available == counts.Wanted &&
			len(rolloutAnnotations(owner)) == 0
		return status.CurrentNumberScheduled+status.NumberMisscheduled == pods &&
			(status.CurrentNumberScheduled < counts.Wanted || isSurging)
	default:
		return false
	}
}
