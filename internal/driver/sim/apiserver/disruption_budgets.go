package apiserver

import (
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	if !reflect.DeepEqual(modelledFields(budget.Status), updated) {
		edit(s, budget, func(b *policyv1.PodDisruptionBudget) { b.Status = updated })
	}
}

func modelledFields(status policyv1.PodDisruptionBudgetStatus) policyv1.PodDisruptionBudgetStatus {
	status.Conditions = nil
	status.DisruptedPods = nil
	return status
}

func (s *Server) budgetStatus(budget *policyv1.PodDisruptionBudget) policyv1.PodDisruptionBudgetStatus {
	counts := s.countsFor(budget)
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
	if replicas, known := s.expectedReplicas(counts); known {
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
func (s *Server) expectedReplicas(counts *podCounts) (total int, known bool) {
	// The ReplicaSets of a Deployment all lead to that Deployment, which must be counted only once.
	replicas := map[types.UID]*int32{}
	for _, owned := range counts.owners {
		workload := s.workloadOf(owned.samplePod)
		if workload == nil || cluster.Replicas(workload) == nil {
			return 0, false
		}
		replicas[workload.GetUID()] = cluster.Replicas(workload)
	}
	for _, count := range replicas {
		total += int(*count)
	}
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

// podCounts counts the pods that one generation of a PodDisruptionBudget selects. It is updated as pods change,
// so that reconciling the budget does not have to list them.
type podCounts struct {
	// ref and generation identify the budget.
	ref           cluster.Ref
	generation    int64
	selector      labels.Selector
	pods, healthy int
	// owners groups the pods by the UID of their controller.
	owners map[types.UID]*ownerPods
}

type ownerPods struct {
	// samplePod is any one of the pods. Only its namespace and its controller reference are used.
	samplePod *corev1.Pod
	pods      int
}

// add counts a pod if sign is 1, and uncounts it if sign is -1. It reports whether the budget selects the pod,
// which may be nil.
func (c *podCounts) add(pod *corev1.Pod, sign int) bool {
	if pod == nil || !c.selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	c.pods += sign
	if isHealthy(pod) {
		c.healthy += sign
	}
	owner := cluster.ControllerOf(pod)
	if owner == nil {
		return true
	}
	if c.owners[owner.UID] == nil {
		c.owners[owner.UID] = &ownerPods{samplePod: pod}
	}
	c.owners[owner.UID].pods += sign
	if c.owners[owner.UID].pods == 0 {
		delete(c.owners, owner.UID)
	}
	return true
}

// lacksScale reports whether one of the pods belongs to a DaemonSet or a Job, which have no scale subresource.
func (c *podCounts) lacksScale() bool {
	for _, owned := range c.owners {
		owner := cluster.ControllerOf(owned.samplePod)
		if cluster.KindDaemonSet.MatchesOwner(owner) || cluster.KindJob.MatchesOwner(owner) {
			return true
		}
	}
	return false
}

func isHealthy(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && cluster.ReadySince(pod) != nil
}

// countsFor returns a budget's counts. It counts the pods if the budget is new or its spec has changed.
func (s *Server) countsFor(budget *policyv1.PodDisruptionBudget) *podCounts {
	ref := cluster.RefOf(budget)
	for _, counts := range s.budgetCounts[ref.Namespace] {
		if counts.ref == ref {
			return counts
		}
	}
	counts := &podCounts{
		ref:        ref,
		generation: budget.Generation,
		selector:   cluster.Selector(budget.Spec.Selector),
		owners:     map[types.UID]*ownerPods{},
	}
	for _, pod := range s.objects[cluster.KindPod][ref.Namespace] {
		counts.add(pod.(*corev1.Pod), 1)
	}
	s.budgetCounts[ref.Namespace] = append(s.budgetCounts[ref.Namespace], counts)
	return counts
}

// updateBudgetCounts updates the counts after a change to any object, and enqueues the budgets that the change
// may affect. old is nil for a create, and current is nil if the object was removed.
func (s *Server) updateBudgetCounts(ref cluster.Ref, old, current cluster.APIObject) {
	inNamespace := s.budgetCounts[ref.Namespace]
	switch {
	case ref.Kind == cluster.KindDisruptionBudget:
		s.budgetCounts[ref.Namespace] = slices.DeleteFunc(inNamespace, func(counts *podCounts) bool {
			return counts.ref == ref && (current == nil || counts.generation != current.GetGeneration())
		})
		s.enqueue(ref)
	case ref.Kind == cluster.KindPod:
		before, _ := old.(*corev1.Pod)
		after, _ := current.(*corev1.Pod)
		if before != nil && after != nil && sameForBudgets(before, after) {
			return
		}
		for _, counts := range inNamespace {
			wasSelected := counts.add(before, -1)
			isSelected := counts.add(after, 1)
			if wasSelected || isSelected {
				s.enqueue(counts.ref)
			}
		}
	case old != nil && current != nil && old.GetGeneration() != current.GetGeneration():
		// The object may be a workload that was scaled, which changes expectedPods.
		for _, counts := range inNamespace {
			s.enqueue(counts.ref)
		}
	}
}

// sameForBudgets reports whether every budget counts two versions of a pod alike.
func sameForBudgets(a, b *corev1.Pod) bool {
	return isHealthy(a) == isHealthy(b) && maps.Equal(a.Labels, b.Labels) && reflect.DeepEqual(a.OwnerReferences, b.OwnerReferences)
}
