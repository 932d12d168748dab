package apiserver

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/overlay"
)

// budgetIndex has the counts of every PodDisruptionBudget, and finds the budgets that a change affects.
type budgetIndex struct {
	counts     overlay.Map[cluster.Ref, *podCounts]
	bySelector cluster.SelectorIndex[cluster.Ref]
	// byWorkload has the budgets whose expectedReplicas has ever depended on a workload.
	byWorkload overlay.Lists[types.UID, cluster.Ref]
}

func (x *budgetIndex) fork() budgetIndex {
	return budgetIndex{counts: x.counts.Fork(), bySelector: x.bySelector.Fork(), byWorkload: x.byWorkload.Fork()}
}

// add adds a budget that has counted no pods yet.
func (x *budgetIndex) add(budget *policyv1.PodDisruptionBudget) *podCounts {
	selector := budget.Spec.Selector
	counts := &podCounts{selector: cluster.Selector(selector), hasExpressions: selector == nil || len(selector.MatchExpressions) > 0}
	x.counts.Set(cluster.RefOf(budget), counts)
	x.bySelector.Add(budget.Namespace, cluster.BudgetLabels(budget), cluster.RefOf(budget))
	return counts
}

func (x *budgetIndex) remove(budget *policyv1.PodDisruptionBudget) {
	x.counts.Delete(cluster.RefOf(budget))
	x.bySelector.Remove(budget.Namespace, cluster.BudgetLabels(budget), cluster.RefOf(budget))
}

// candidatesFor returns every budget that selects a pod, and perhaps others. The pod may be nil.
func (x *budgetIndex) candidatesFor(pod *corev1.Pod) []cluster.Ref {
	if pod == nil {
		return nil
	}
	return x.bySelector.Matching(pod.Namespace, pod.Labels)
}

func (x *budgetIndex) follow(workload types.UID, budget cluster.Ref) {
	if !slices.Contains(x.byWorkload.Get(workload), budget) {
		x.byWorkload.Add(workload, budget)
	}
}

// podCounts counts the pods that one generation of a PodDisruptionBudget selects. It is updated as pods change,
// so that reconciling the budget does not have to list them.
type podCounts struct {
	selector      labels.Selector
	pods, healthy int
	// owners groups the pods by their controller.
	owners []ownerPods
	// replicas is the last result of expectedReplicas, or zero if the owners or their workloads have changed since.
	replicas int
	// hasExpressions is set if the selector is more than its required labels.
	hasExpressions bool
}

type ownerPods struct {
	controller types.UID
	// samplePod is any one of the pods. Only its namespace and its controller reference are used.
	samplePod *corev1.Pod
	pods      int
}

func (c *podCounts) clone() *podCounts {
	cloned := *c
	cloned.owners = slices.Clone(c.owners)
	return &cloned
}

func (c *podCounts) selects(pod *corev1.Pod) bool { return c.selector.Matches(labels.Set(pod.Labels)) }

// add counts a selected pod if sign is 1, and uncounts it if sign is -1.
func (c *podCounts) add(pod *corev1.Pod, sign int) {
	c.pods += sign
	if isHealthy(pod) {
		c.healthy += sign
	}
	controller := cluster.ControllerUID(pod)
	if controller == "" {
		return
	}
	i := slices.IndexFunc(c.owners, func(owned ownerPods) bool { return owned.controller == controller })
	if i < 0 {
		i = len(c.owners)
		c.replicas = 0
		c.owners = append(c.owners, ownerPods{controller: controller, samplePod: pod})
	}
	c.owners[i].pods += sign
	if c.owners[i].pods == 0 {
		c.replicas = 0
		c.owners = slices.Delete(c.owners, i, i+1)
	}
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

// loadBudgets counts the pods of all the loaded budgets in one pass, and enqueues the budgets.
func (s *Server) loadBudgets(objects iter.Seq[cluster.APIObject]) {
	for _, budget := range s.List(cluster.KindDisruptionBudget) {
		s.budgets.add(budget.(*policyv1.PodDisruptionBudget))
		s.enqueue(cluster.RefOf(budget))
	}
	// The pods of a workload follow each other, and need only one search for their budgets.
	var previous *corev1.Pod
	var covering []*podCounts
	for object := range objects {
		pod, isPod := object.(*corev1.Pod)
		if !isPod {
			continue
		}
		if previous == nil || previous.Namespace != pod.Namespace || !cluster.SameLabels(previous.Labels, pod.Labels) {
			covering = covering[:0]
			for _, ref := range s.budgets.candidatesFor(pod) {
				if counts := s.budgets.counts.Get(ref); counts.selects(pod) {
					covering = append(covering, counts)
				}
			}
		}
		previous = pod
		for _, counts := range covering {
			counts.add(pod, 1)
		}
	}
}

// updateBudgetCounts updates the counts after a change to any object, and enqueues the budgets that the change
// may affect. old is nil for a create, and current is nil if the object was removed.
func (s *Server) updateBudgetCounts(ref cluster.Ref, old, current cluster.APIObject) {
	isUpdate := old != nil && current != nil
	keepsSpec := isUpdate && old.GetGeneration() == current.GetGeneration()
	switch {
	case ref.Kind == cluster.KindPod:
		before, _ := old.(*corev1.Pod)
		after, _ := current.(*corev1.Pod)
		if !isUpdate || !sameForBudgets(before, after) {
			s.countInBudgets(before, -1)
			s.countInBudgets(after, 1)
		}
	case keepsSpec && hasSameOwners(old, current):
	case ref.Kind == cluster.KindDisruptionBudget:
		s.recountBudget(old, current)
	case old != nil:
		// The object may be a workload that was scaled, adopted or deleted, which changes expectedPods.
		for _, budget := range s.budgets.byWorkload.Get(old.GetUID()) {
			if counts := s.budgets.counts.Edit(budget, (*podCounts).clone); counts != nil {
				counts.replicas = 0
				s.enqueue(budget)
			}
		}
	}
}

// countInBudgets calls podCounts.add for each budget that selects a pod, which may be nil, and enqueues that budget.
func (s *Server) countInBudgets(pod *corev1.Pod, sign int) {
	for _, ref := range s.budgets.candidatesFor(pod) {
		counts := s.budgets.counts.Edit(ref, (*podCounts).clone)
		if counts.hasExpressions && !counts.selects(pod) {
			continue
		}
		counts.add(pod, sign)
		s.enqueue(ref)
	}
}

// recountBudget takes a budget that is new, removed, or has a new spec.
func (s *Server) recountBudget(old, current cluster.APIObject) {
	if old != nil {
		s.budgets.remove(old.(*policyv1.PodDisruptionBudget))
	}
	if current == nil {
		return
	}
	counts := s.budgets.add(current.(*policyv1.PodDisruptionBudget))
	for _, object := range s.in(cluster.KindPod, current.GetNamespace()) {
		if pod := object.(*corev1.Pod); counts.selects(pod) {
			counts.add(pod, 1)
		}
	}
}

// sameForBudgets reports whether every budget counts two versions of a pod alike.
func sameForBudgets(a, b *corev1.Pod) bool {
	return isHealthy(a) == isHealthy(b) && cluster.SameLabels(a.Labels, b.Labels) && hasSameOwners(a, b)
}
