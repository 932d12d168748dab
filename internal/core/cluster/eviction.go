package cluster

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// BudgetCovers reports whether a budget applies to a pod of its namespace.
func BudgetCovers(budget *policyv1.PodDisruptionBudget, pod Object) bool {
	return Selector(budget.Spec.Selector).Matches(labels.Set(pod.GetLabels()))
}

// BudgetsBlockingEviction returns those of its namespace's budgets for which the API server would
// refuse to evict a pod: one that has no disruption to spare, or several of any kind.
func BudgetsBlockingEviction(pod *Pod, budgets []*policyv1.PodDisruptionBudget) []*policyv1.PodDisruptionBudget {
	if !pod.Active() || pod.Phase == corev1.PodPending {
		return nil
	}
	var covering []*policyv1.PodDisruptionBudget
	for _, budget := range budgets {
		if BudgetCovers(budget, pod) {
			covering = append(covering, budget)
		}
	}
	if len(covering) != 1 {
		return covering
	}
	status, policy := &covering[0].Status, ptr.Deref(covering[0].Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget)
	costsNothing := !pod.Ready && (policy == policyv1.AlwaysAllow || status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0)
	if costsNothing || status.DisruptionsAllowed > 0 && status.ObservedGeneration >= covering[0].Generation {
		return nil
	}
	return covering
}

// StaysOnDrain reports whether a drain leaves the pod where it is, as it does daemon pods and static ones.
func StaysOnDrain(pod *Pod) bool {
	owner := ControllerOf(pod)
	return KindDaemonSet.MatchesOwner(owner) || KindNode.MatchesOwner(owner)
}
