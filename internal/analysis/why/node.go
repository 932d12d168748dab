package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// nodeDown returns nil unless a node is not ready.
func (e *Explainer) nodeDown(node *corev1.Node) *Finding {
	ready := cluster.NodeCondition(node, corev1.NodeReady)
	if ready == nil || ready.Status == corev1.ConditionTrue {
		return nil
	}
	since := ready.LastTransitionTime.Time
	text := fmt.Sprintf("%s has been unreachable for %s", node.Name, ago(since, e.Now))
	if ready.Status == corev1.ConditionFalse {
		text = fmt.Sprintf("%s has been not ready for %s: %s", node.Name, ago(since, e.Now), ready.Message)
	}
	if e.Final {
		text = node.Name + " is down"
	}
	f := stuck(NodeDown, text, "bring "+node.Name+" back", "delete that node")
	f.since = since
	return f
}

// explainNode tells what holds up a drain or, on a node that is not cordoned, what would.
func (e *Explainer) explainNode(node *corev1.Node) Explanation {
	pods := slices.DeleteFunc(slices.SortedFunc(slices.Values(e.View.PodsOn(node.Name)), cluster.ByName), func(pod *cluster.Pod) bool {
		return cluster.StaysOnDrain(pod) || pod.Finished() && pod.Deletion == nil
	})
	causes := e.drainBlockers(pods)
	summary := "it is cordoned, with " + text.Count(len(pods), "pod") + " left to drain"
	if !node.Spec.Unschedulable {
		summary = "it is not being drained"
		walk(causes, func(f *Finding) { f.state = Fine })
		if len(causes) > 0 {
			summary += ", but a drain would be held up"
		}
	}
	down := e.nodeDown(node)
	if down != nil && !node.Spec.Unschedulable {
		summary, causes = "it is down", nil
	}
	return newExplanation(cluster.RefOf(node), summary, append(causes, down, e.explainDeletion(node))...)
}

func (e *Explainer) drainBlockers(pods []*cluster.Pod) (causes []*Finding) {
	var leaving []*cluster.Pod
	var unmanaged []string
	byBudget := map[*policyv1.PodDisruptionBudget]*Finding{}
	for _, pod := range pods {
		against := cluster.BudgetsBlockingEviction(pod, slices.SortedFunc(slices.Values(e.View.DisruptionBudgets.In(pod.GetNamespace())), cluster.ByName))
		switch {
		case pod.Deletion != nil:
			leaving = append(leaving, pod)
		case len(against) > 0:
			f := byBudget[against[0]]
			if f == nil {
				f = progressing(DisruptionBudget, "").because(e.explainBudgets(against))
				byBudget[against[0]], causes = f, append(causes, f)
			}
			f.Pods = append(f.Pods, pod.Name)
			f.Text = fmt.Sprintf("%s, in %s, cannot be evicted", text.List(f.Pods), pod.GetNamespace())
		case cluster.ControllerOf(pod) == nil:
			unmanaged = append(unmanaged, pod.Name)
		}
	}
	if len(unmanaged) > 0 {
		f := stuck(Unmanaged, fmt.Sprintf("%s %s no controller, and would not come back", text.List(unmanaged), text.Plural(len(unmanaged), "has", "have")), "drain with --force")
		f.Pods, causes = unmanaged, append(causes, f)
	}
	return append(causes, e.explainPods(leaving, "", 0)...)
}

// explainBudgets explains why budgets allow no eviction.
func (e *Explainer) explainBudgets(against []*policyv1.PodDisruptionBudget) *Finding {
	budget := against[0]
	name, status := cluster.RefOf(budget).String(), &budget.Status
	if len(against) > 1 {
		return stuck(DisruptionBudget, fmt.Sprintf("both %s and %s cover it, and the API server evicts no pod that has two budgets", name, cluster.RefOf(against[1])),
			"narrow the selector of one")
	}
	text := fmt.Sprintf("%s needs %d of its %s healthy, and has %d", name, status.DesiredHealthy, text.Count(status.ExpectedPods, "pod"), status.CurrentHealthy)
	if status.DesiredHealthy >= status.ExpectedPods {
		return stuck(DisruptionBudget, text+", so it never allows an eviction", "loosen "+name, "add a replica")
	}
	covered := slices.DeleteFunc(slices.Clone(e.View.Pods.In(budget.Namespace)), func(pod *cluster.Pod) bool { return !pod.Active() || !cluster.BudgetCovers(budget, pod) })
	f := progressing(DisruptionBudget, text).because(e.explainPods(covered, "", 0)...)
	if worstState(f) == Stuck {
		f.lastFixes = []string{"loosen " + name}
	}
	return f
}
