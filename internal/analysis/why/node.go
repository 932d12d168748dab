package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// nodeDown returns a new finding if a node's Ready condition is False or Unknown, and otherwise nil.
func (e *Explainer) nodeDown(node *corev1.Node) *Finding {
	ready := cluster.NodeCondition(node, corev1.NodeReady)
	if ready == nil || ready.Status == corev1.ConditionTrue {
		return nil
	}
	since := ready.LastTransitionTime.Time
	var message string
	switch {
	case e.Final:
		// The duration would say only how long the simulation ran.
		message = node.Name + " is down"
	case ready.Status == corev1.ConditionFalse:
		message = fmt.Sprintf("%s has been not ready for %s: %s", node.Name, ago(since, e.Now), ready.Message)
	default:
		message = fmt.Sprintf("%s has been unreachable for %s", node.Name, ago(since, e.Now))
	}
	finding := stuck(NodeDown, message, "bring "+node.Name+" back", "delete that node")
	finding.since = since
	return finding
}

// explainNode explains what blocks the drain of a cordoned node. For a node that is not cordoned, it reports that
// the node is down, or else, as information only, what would block a drain.
func (e *Explainer) explainNode(node *corev1.Node) Explanation {
	ref := cluster.RefOf(node)
	down := e.nodeDown(node)
	if down != nil && !node.Spec.Unschedulable {
		return newExplanation(ref, "it is down", down, e.explainDeletion(node))
	}
	pods := e.podsToDrain(node)
	causes := e.drainBlockers(pods)
	summary := "it is cordoned"
	var unknown *Finding
	if e.lacks("", cluster.KindPod) {
		unknown = cannotTell("not all of its pods could be listed")
	} else {
		summary += ", with " + text.Count(len(pods), "pod") + " left to drain"
	}
	if !node.Spec.Unschedulable {
		summary = "it is not being drained"
		if len(causes) > 0 {
			summary += ", but a drain would be held up"
		}
		walk(causes, func(f *Finding) { f.state = Fine })
	} else {
		causes = append(causes, e.explainReturns(pods)...)
	}
	return newExplanation(ref, summary, append(causes, unknown, e.unreadBudgets(pods), down, e.explainDeletion(node))...)
}

// ExplainBudgetsOn explains a node whose drain does not start, because PodDisruptionBudgets protect the given pods.
func (e *Explainer) ExplainBudgetsOn(node cluster.Ref, summary string, pods []*cluster.Pod) Explanation {
	return newExplanation(node, summary, e.drainBlockers(pods)...)
}

// unreadBudgets returns a finding if a PodDisruptionBudget that could not be read may cover one of the pods.
func (e *Explainer) unreadBudgets(pods []*cluster.Pod) *Finding {
	var names []string
	for _, pod := range pods {
		if pod.Deletion == nil && e.lacks(pod.GetNamespace(), cluster.KindDisruptionBudget) {
			names = append(names, pod.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	finding := cannotTell("a PodDisruptionBudget may forbid the eviction of " + text.List(names))
	finding.Pods = names
	return finding
}

// podsToDrain returns the pods that a drain has to evict or wait for, by namespace and name.
func (e *Explainer) podsToDrain(node *corev1.Node) []*cluster.Pod {
	pods := slices.SortedFunc(slices.Values(e.View.PodsOn(node.Name)), cluster.ByName)
	return slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return cluster.StaysOnDrain(pod) || finishedAndKept(pod) })
}

// drainBlockers explains the pods that hold up "kubectl drain": those whose eviction a PodDisruptionBudget forbids,
// those that have no controller, and those that are still terminating.
func (e *Explainer) drainBlockers(pods []*cluster.Pod) []*Finding {
	var causes []*Finding
	var terminating []*cluster.Pod
	var unmanaged []string
	byBudget := map[*policyv1.PodDisruptionBudget]*Finding{}
	for _, pod := range pods {
		budgets := e.budgetsBlocking(pod)
		switch {
		case pod.Deletion != nil:
			terminating = append(terminating, pod)
		case len(budgets) > 0:
			finding := byBudget[budgets[0]]
			if finding == nil {
				finding = progressing(DisruptionBudget, "").because(e.explainBudgets(budgets))
				byBudget[budgets[0]] = finding
				causes = append(causes, finding)
			}
			finding.Pods = append(finding.Pods, pod.Name)
			finding.Text = fmt.Sprintf("%s, in %s, cannot be evicted", text.List(finding.Pods), pod.GetNamespace())
		case cluster.ControllerOf(pod) == nil:
			unmanaged = append(unmanaged, pod.Name)
		}
	}
	if len(unmanaged) > 0 {
		causes = append(causes, describeUnmanaged(unmanaged))
	}
	return append(causes, e.explainPods(terminating, noQualifier, 0)...)
}

func describeUnmanaged(pods []string) *Finding {
	message := fmt.Sprintf("%s %s no controller, and would not come back", text.List(pods), text.Plural(len(pods), "has", "have"))
	finding := stuck(Unmanaged, message, "drain with --force")
	finding.Pods = pods
	return finding
}

// budgetsBlocking returns the PodDisruptionBudgets for which the API server would refuse to evict a pod, by name.
func (e *Explainer) budgetsBlocking(pod *cluster.Pod) []*policyv1.PodDisruptionBudget {
	return cluster.BudgetsBlockingEviction(pod, e.View.BudgetsCovering(pod))
}

// podsCoveredBy returns a new slice of the active pods that a budget covers.
func (e *Explainer) podsCoveredBy(budget *policyv1.PodDisruptionBudget) []*cluster.Pod {
	if e.podsByBudget == nil {
		e.podsByBudget = map[string]map[*policyv1.PodDisruptionBudget][]*cluster.Pod{}
	}
	byBudget := e.podsByBudget[budget.Namespace]
	if byBudget == nil {
		byBudget = map[*policyv1.PodDisruptionBudget][]*cluster.Pod{}
		e.podsByBudget[budget.Namespace] = byBudget
		for _, pod := range e.View.Pods.In(budget.Namespace) {
			for _, covering := range e.View.BudgetsCovering(pod) {
				byBudget[covering] = append(byBudget[covering], pod)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(byBudget[budget]), func(pod *cluster.Pod) bool { return !pod.Active() })
}

// explainBudgets explains why the budgets that block a pod's eviction do so. There must be at least one.
func (e *Explainer) explainBudgets(budgets []*policyv1.PodDisruptionBudget) *Finding {
	budget := budgets[0]
	name := cluster.RefOf(budget).String()
	if len(budgets) > 1 {
		message := fmt.Sprintf("both %s and %s cover it, and the API server evicts no pod that has two budgets",
			name, cluster.RefOf(budgets[1]))
		return stuck(DisruptionBudget, message, "narrow the selector of one")
	}
	counts := &budget.Status
	if counts.ExpectedPods == 0 && cluster.BudgetNeedsReplicas(&budget.Spec) {
		message := name + " is relative to a number of replicas, and its pods have no controller with a scale subresource"
		return stuck(DisruptionBudget, message, "give "+name+" a minAvailable that is a number")
	}
	message := fmt.Sprintf("%s needs %d of its %s healthy, and has %d",
		name, counts.DesiredHealthy, text.Count(counts.ExpectedPods, "pod"), counts.CurrentHealthy)
	if counts.DesiredHealthy >= counts.ExpectedPods {
		finding := stuck(DisruptionBudget, message+", so it never allows an eviction", "loosen "+name)
		// A budget that is relative to the replicas would ask for the new one too.
		if !cluster.BudgetNeedsReplicas(&budget.Spec) {
			finding.fixes = append(finding.fixes, "add a replica")
		}
		return finding
	}
	// The budget will allow an eviction once more of its pods are healthy, so it is stuck only if they are.
	finding := progressing(DisruptionBudget, message).because(e.explainPods(e.podsCoveredBy(budget), noQualifier, 0)...)
	if worstState(finding) == Stuck {
		finding.lastFixes = []string{"loosen " + name}
	}
	return finding
}
