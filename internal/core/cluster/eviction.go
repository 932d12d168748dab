package cluster

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// BudgetCovers reports whether a budget applies to a pod of its namespace.
func BudgetCovers(budget *policyv1.PodDisruptionBudget, pod Object) bool {
	return Selector(budget.Spec.Selector).Matches(labels.Set(pod.GetLabels()))
}

// BudgetLabels returns the labels that every pod which a budget covers has.
func BudgetLabels(budget *policyv1.PodDisruptionBudget) map[string]string {
	return RequiredLabels(budget.Spec.Selector)
}

// BudgetNeedsReplicas reports whether a budget is relative to the replicas of its pods' workloads. Every form is,
// except a minAvailable that is a number.
func BudgetNeedsReplicas(spec *policyv1.PodDisruptionBudgetSpec) bool {
	return spec.MaxUnavailable != nil || spec.MinAvailable != nil && spec.MinAvailable.Type == intstr.String
}

// BudgetsBlockingEviction returns the PodDisruptionBudgets for which the Eviction API would refuse to evict a pod.
// That is the pod's one budget if it allows no disruption, or all its budgets if it has several, which the API
// treats as an error. The given budgets must be those that cover the pod.
func BudgetsBlockingEviction(pod *Pod, covering []*policyv1.PodDisruptionBudget) []*policyv1.PodDisruptionBudget {
	if !pod.Active() || pod.Phase == corev1.PodPending {
		return nil
	}
	if len(covering) != 1 {
		return covering
	}
	budget := covering[0]
	status := &budget.Status
	policy := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget)
	isHealthy := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	if !pod.Ready && (policy == policyv1.AlwaysAllow || isHealthy) {
		return nil
	}
	if status.DisruptionsAllowed > 0 && status.ObservedGeneration >= budget.Generation {
		return nil
	}
	return covering
}

// StaysOnDrain reports whether a drain leaves the pod where it is, as it does a mirror pod, and a DaemonSet's pod
// that has not finished.
func StaysOnDrain(pod *Pod) bool {
	owner := ControllerOf(pod)
	return KindDaemonSet.MatchesOwner(owner) && !pod.Finished() || KindNode.MatchesOwner(owner)
}

// CordonToleration returns the toleration that lets the scheduler place the pod on a cordoned node, or nil.
func CordonToleration(pod *Pod) *corev1.Toleration {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return TolerationFor(pod.Spec().Tolerations, &cordon)
}
