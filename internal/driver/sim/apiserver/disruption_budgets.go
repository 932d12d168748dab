package apiserver

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// evictionReason is that of the DisruptionTarget condition of an evicted pod.
const evictionReason = "EvictionByEvictionAPI"

// podCounts counts the pods that a disruption budget covers.
type podCounts struct {
	ref           cluster.Ref
	generation    int64
	selector      labels.Selector
	pods, healthy int
	owners        map[types.UID]*ownerPods
}

type ownerPods struct {
	// samplePod is one of its pods.
	samplePod *corev1.Pod
	pods      int
}

func isHealthy(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && cluster.ReadySince(pod) != nil
}

// add reports whether the budget covers the pod, which may be nil.
func (t *podCounts) add(pod *corev1.Pod, sign int) bool {
	if pod == nil || !t.selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	t.pods += sign
	if isHealthy(pod) {
		t.healthy += sign
	}
	if owner := cluster.ControllerOf(pod); owner != nil {
		if t.owners[owner.UID] == nil {
			t.owners[owner.UID] = &ownerPods{samplePod: pod}
		}
		if t.owners[owner.UID].pods += sign; t.owners[owner.UID].pods == 0 {
			delete(t.owners, owner.UID)
		}
	}
	return true
}

// updateBudgetCounts keeps the tallies. Current is nil for an object that has gone.
func (s *Server) updateBudgetCounts(ref cluster.Ref, old, current cluster.APIObject) {
	tallies := s.budgetCounts[ref.Namespace]
	switch {
	case ref.Kind == cluster.KindDisruptionBudget:
		s.budgetCounts[ref.Namespace] = slices.DeleteFunc(tallies, func(t *podCounts) bool {
			return t.ref == ref && (current == nil || t.generation != current.GetGeneration())
		})
		s.housekeepingQueue = append(s.housekeepingQueue, ref)
	case ref.Kind == cluster.KindPod:
		before, _ := old.(*corev1.Pod)
		after, _ := current.(*corev1.Pod)
		if before != nil && after != nil && isHealthy(before) == isHealthy(after) && maps.Equal(before.Labels, after.Labels) &&
			reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences) {
			return
		}
		for _, t := range tallies {
			if left, came := t.add(before, -1), t.add(after, 1); left || came {
				s.housekeepingQueue = append(s.housekeepingQueue, t.ref)
			}
		}
	case old != nil && current != nil && old.GetGeneration() != current.GetGeneration():
		for _, t := range tallies {
			s.housekeepingQueue = append(s.housekeepingQueue, t.ref) // a workload may have been scaled
		}
	}
}

func (s *Server) countsFor(budget *policyv1.PodDisruptionBudget) *podCounts {
	ref := cluster.RefOf(budget)
	for _, t := range s.budgetCounts[ref.Namespace] {
		if t.ref == ref {
			return t
		}
	}
	t := &podCounts{ref: ref, generation: budget.Generation, selector: cluster.Selector(budget.Spec.Selector), owners: map[types.UID]*ownerPods{}}
	for _, pod := range s.objects[cluster.KindPod][ref.Namespace] {
		t.add(pod.(*corev1.Pod), 1)
	}
	s.budgetCounts[ref.Namespace] = append(s.budgetCounts[ref.Namespace], t)
	return t
}

// expectedReplicas sums the replicas of the workloads whose pods are covered. It is false if one has no such number.
func (s *Server) expectedReplicas(t *podCounts) (total int, known bool) {
	replicas := map[types.UID]*int32{}
	for _, tally := range t.owners {
		owner, _ := s.findOwner(tally.samplePod, *cluster.ControllerOf(tally.samplePod))
		if rs, ok := owner.(*appsv1.ReplicaSet); ok && cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(rs)) {
			owner, _ = s.findOwner(rs, *cluster.ControllerOf(rs))
		}
		if owner == nil || cluster.Replicas(owner) == nil {
			return 0, false
		}
		replicas[owner.GetUID()] = cluster.Replicas(owner)
	}
	for count := range maps.Values(replicas) {
		total += int(*count)
	}
	return total, true
}

// reconcileBudget keeps a budget's status.
func (s *Server) reconcileBudget(object cluster.APIObject) {
	budget, ok := object.(*policyv1.PodDisruptionBudget)
	if !ok {
		return
	}
	t, spec := s.countsFor(budget), &budget.Spec
	expected := t.pods
	if spec.MaxUnavailable != nil || spec.MinAvailable != nil && spec.MinAvailable.Type == intstr.String {
		var known bool
		if expected, known = s.expectedReplicas(t); !known {
			expected = int(budget.Status.ExpectedPods) // stock may have been able to ask an operator's kind
		}
	}
	amount := func(limit *intstr.IntOrString) int {
		value, _ := intstr.GetScaledValueFromIntOrPercent(limit, expected, true)
		return value
	}
	desired := 0
	switch {
	case spec.MaxUnavailable != nil:
		desired = max(expected-amount(spec.MaxUnavailable), 0)
	case spec.MinAvailable != nil:
		desired = amount(spec.MinAvailable)
	default:
		expected = 0
	}
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, ExpectedPods: int32(expected), DesiredHealthy: int32(desired), CurrentHealthy: int32(t.healthy),
	}
	if expected > 0 {
		status.DisruptionsAllowed = int32(max(t.healthy-desired, 0))
	}
	old := budget.Status
	if old.Conditions, old.DisruptedPods = nil, nil; !reflect.DeepEqual(old, status) {
		edit(s, budget, func(b *policyv1.PodDisruptionBudget) { b.Status = status })
	}
}

// Evict deletes a pod, unless a disruption budget forbids that.
func (s *Server) Evict(pod *cluster.Pod) error {
	defer s.runHousekeeping()
	stored, exists := s.Get(pod.Ref()).(*corev1.Pod)
	if !exists {
		return apierrors.NewNotFound(cluster.KindPod.GroupResource(), pod.Name)
	}
	var budgets []*policyv1.PodDisruptionBudget
	for _, t := range s.budgetCounts[stored.Namespace] {
		budgets = append(budgets, s.Get(t.ref).(*policyv1.PodDisruptionBudget))
	}
	if against := cluster.BudgetsBlockingEviction(pod, budgets); len(against) > 0 {
		return apierrors.NewTooManyRequests(fmt.Sprintf("the disruption budget %s allows no eviction", against[0].Name), 0)
	}
	s.delete(edit(s, stored, func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: evictionReason, LastTransitionTime: s.timestamp(),
		})
	}), nil, new(metav1.DeletePropagationBackground))
	return nil
}
