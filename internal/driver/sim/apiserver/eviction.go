package apiserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// EvictionReason is the reason of the DisruptionTarget condition on an evicted pod.
const EvictionReason = "EvictionByEvictionAPI"

// Evict models the Eviction API. It deletes the pod gracefully, or returns a TooManyRequests error if a
// PodDisruptionBudget forbids the eviction. It returns an InternalError for a pod that has several budgets.
func (s *Server) Evict(pod *cluster.Pod) error {
	defer s.runHousekeeping()
	stored, exists := s.Get(pod.Ref()).(*corev1.Pod)
	if !exists {
		return apierrors.NewNotFound(cluster.KindPod.GroupResource(), pod.Name)
	}
	var covering []*policyv1.PodDisruptionBudget
	for _, ref := range s.budgets.candidatesFor(stored) {
		if s.budgets.counts.Get(ref).selects(stored) {
			covering = append(covering, s.Get(ref).(*policyv1.PodDisruptionBudget))
		}
	}
	blocking := cluster.BudgetsBlockingEviction(pod, covering)
	if len(blocking) > 1 {
		return apierrors.NewInternalError(fmt.Errorf("%d disruption budgets cover the pod", len(blocking)))
	}
	if len(blocking) == 1 {
		return apierrors.NewTooManyRequests(fmt.Sprintf("the disruption budget %s allows no eviction", blocking[0].Name), 0)
	}
	marked := edit(s, stored, func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: EvictionReason, LastTransitionTime: s.timestamp(),
		})
	})
	s.delete(marked, nil, new(metav1.DeletePropagationBackground))
	return nil
}
