package scheduling

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// budgetCache holds the PodDisruptionBudgets of each namespace, with parsed selectors, for one search for victims.
type budgetCache struct {
	view        *cluster.View
	byNamespace map[string][]budget
}

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// in returns the budgets of a namespace, sorted by name.
func (c *budgetCache) in(namespace string) []budget {
	budgets, known := c.byNamespace[namespace]
	if known {
		return budgets
	}
	for _, pdb := range slices.SortedFunc(slices.Values(c.view.DisruptionBudgets.In(namespace)), cluster.ByName) {
		// For the Eviction API, an empty selector matches every pod in the namespace. Stock's preemption ignores
		// such a budget.
		if selector := cluster.Selector(pdb.Spec.Selector); !selector.Empty() {
			budgets = append(budgets, budget{pdb, selector})
		}
	}
	if c.byNamespace == nil {
		c.byNamespace = map[string][]budget{}
	}
	c.byNamespace[namespace] = budgets
	return budgets
}

// splitByViolation supposes that the pods are deleted in order. It returns those whose deletion would exceed a
// budget's disruptionsAllowed, and the others. Both keep their order.
func (c *budgetCache) splitByViolation(pods []*cluster.Pod) (violating, others []*cluster.Pod) {
	disruptions := map[*policyv1.PodDisruptionBudget]int32{}
	violatesBudget := func(pod *cluster.Pod) bool {
		for _, b := range c.in(pod.GetNamespace()) {
			// The API server has already subtracted the pods in disruptedPods from disruptionsAllowed.
			_, alreadyCounted := b.Status.DisruptedPods[pod.Name]
			if alreadyCounted || !b.selector.Matches(labels.Set(pod.GetLabels())) {
				continue
			}
			disruptions[b.PodDisruptionBudget]++
			if disruptions[b.PodDisruptionBudget] > b.Status.DisruptionsAllowed {
				return true
			}
		}
		return false
	}
	for _, pod := range pods {
		// As in stock, a pod without labels matches no budget.
		if len(pod.GetLabels()) > 0 && violatesBudget(pod) {
			violating = append(violating, pod)
		} else {
			others = append(others, pod)
		}
	}
	return violating, others
}
