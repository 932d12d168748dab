package apiserver

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// reconcileBudget models the disruption controller, which keeps the status of a PodDisruptionBudget. The
// conditions and disruptedPods are not modelled, and are dropped when the counts change.
func (s *Server) reconcileBudget(object cluster.APIObject) {
	budget, isBudget := object.(*policyv1.PodDisruptionBudget)
	if !isBudget {
		return
	}
	updated := s.budgetStatus(budget)
	if !hasSameCounts(&budget.Status, &updated) {
		changed := *budget
		changed.Status = updated
		s.store(budget, &changed)
	}
}

func hasSameCounts(a, b *policyv1.PodDisruptionBudgetStatus) bool {
	return a.ObservedGeneration == b.ObservedGeneration && a.ExpectedPods == b.ExpectedPods &&
		a.DesiredHealthy == b.DesiredHealthy && a.CurrentHealthy == b.CurrentHealthy && a.DisruptionsAllowed == b.DisruptionsAllowed
}

func modelledFields(status policyv1.PodDisruptionBudgetStatus) policyv1.PodDisruptionBudgetStatus {
	status.Conditions = nil
	status.DisruptedPods = nil
	return status
}

func (s *Server) budgetStatus(budget *policyv1.PodDisruptionBudget) policyv1.PodDisruptionBudgetStatus {
	counts := s.budgets.counts.Edit(cluster.RefOf(budget), (*podCounts).clone)
	if cluster.BudgetNeedsReplicas(&budget.Spec) && counts.lacksScale() {
		// Stock fails to compute this budget. It then allows no disruption, and leaves the other counts alone.
		failed := modelledFields(budget.Status)
		failed.DisruptionsAllowed = 0
		return failed
	}
	expected := s.expectedPods(budget, counts)
	desired := desiredHealthy(&budget.Spec, expected)
	allowed := 0
	if expected > 0 {
		allowed = max(counts.healthy-desired, 0)
	}
	return policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation,
		ExpectedPods:       int32(expected),
		DesiredHealthy:     int32(desired),
		CurrentHealthy:     int32(counts.healthy),
		DisruptionsAllowed: int32(allowed),
	}
}

// expectedPods returns status.expectedPods, which is either the workloads' replicas or the number of selected
// pods.
func (s *Server) expectedPods(budget *policyv1.PodDisruptionBudget, counts *podCounts) int {
	spec := &budget.Spec
	switch {
	case spec.MaxUnavailable == nil && spec.MinAvailable == nil:
		return 0
	case !cluster.BudgetNeedsReplicas(spec):
		return counts.pods
	}
	if replicas, known := s.expectedReplicas(cluster.RefOf(budget), counts); known {
		return replicas
	}
	if budget.Status.ObservedGeneration == 0 && len(budget.Status.Conditions) == 0 {
		// The budget is new, so stock has not yet shown whether it can count these pods.
		return counts.pods
	}
	// Stock can read the scale subresource of an operator's kind, so the loaded number is the best estimate.
	return int(budget.Status.ExpectedPods)
}

// desiredHealthy returns status.desiredHealthy. A percentage is rounded up in both fields.
func desiredHealthy(spec *policyv1.PodDisruptionBudgetSpec, expected int) int {
	switch {
	case spec.MaxUnavailable != nil:
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, expected, true)
		return max(expected-unavailable, 0)
	case spec.MinAvailable != nil:
		available, _ := intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, expected, true)
		return available
	default:
		return 0
	}
}

// expectedReplicas sums spec.replicas over the workloads that control the selected pods. known is false if one
// of those workloads is not stored, or has no such field.
func (s *Server) expectedReplicas(budget cluster.Ref, counts *podCounts) (total int, known bool) {
	if counts.replicas > 0 {
		return counts.replicas, true
	}
	// The ReplicaSets of a Deployment all lead to that Deployment, which must be counted only once.
	counted := map[types.UID]bool{}
	for _, owned := range counts.owners {
		s.budgets.follow(owned.controller, budget)
		workload := s.workloadOf(owned.samplePod)
		if workload == nil || cluster.Replicas(workload) == nil {
			return 0, false
		}
		if !counted[workload.GetUID()] {
			counted[workload.GetUID()] = true
			total += int(*cluster.Replicas(workload))
			s.budgets.follow(workload.GetUID(), budget)
		}
	}
	counts.replicas = total
	return total, true
}

// workloadOf returns the controller of a pod that has one, or the Deployment above that controller. It returns
// nil if the object is not stored.
func (s *Server) workloadOf(pod *corev1.Pod) cluster.APIObject {
	owner, _ := s.findOwner(pod, *cluster.ControllerOf(pod))
	rs, isReplicaSet := owner.(*appsv1.ReplicaSet)
	if isReplicaSet && cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(rs)) {
		owner, _ = s.findOwner(rs, *cluster.ControllerOf(rs))
	}
	return owner
}
