package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

// This file finds what keeps Karpenter from starting to replace a node.

const notStarted = "Karpenter does not start to replace it"

// obstacle explains a node that Karpenter does not start on. It is called only for the report.
type obstacle func(*why.Explainer) why.Explanation

// disruptionCount is what the budgets of a NodePool go by.
type disruptionCount struct {
	// disrupted counts the nodes that are being replaced, or are not ready.
	nodes, disrupted int
	// nextOpening caches when the budgets next allow more. It is zero for never, and nil until it is needed.
	nextOpening *time.Time
}

// countDisruptions returns the counts of each NodePool that has a node, by name.
func (r *driftReplacer) countDisruptions() map[string]*disruptionCount {
	isRunning := map[string]bool{}
	for _, node := range r.running {
		isRunning[node.Node] = true
	}
	counts := map[string]*disruptionCount{}
	for node := range r.simulation.sim.View().Nodes.Values() {
		pool := node.Labels[autoscaling.NodePoolLabel]
		if counts[pool] == nil {
			counts[pool] = &disruptionCount{}
		}
		counts[pool].nodes++
		if isRunning[node.Name] || cluster.NodeReadiness(node) != corev1.ConditionTrue {
			counts[pool].disrupted++
		}
	}
	return counts
}

// findObstacle returns nil if only a lack of room could keep Karpenter from starting on a node.
func (r *driftReplacer) findObstacle(node *driftedNode, object *corev1.Node, count *disruptionCount) obstacle {
	pool := r.poolOf(node)
	switch {
	case pool == nil:
		return because(node, why.Unknown, "its NodePool is gone")
	case autoscaling.IsNodeProtected(object):
		return because(node, why.DoNotDisrupt, "it has the annotation "+autoscaling.DoNotDisruptAnnotation, "remove that annotation")
	}
	if found := r.findFullBudget(node, pool, count); found != nil {
		return found
	}
	// With a terminationGracePeriod, Karpenter starts anyway, and deletes such pods in the end.
	if node.gracePeriod != nil {
		return nil
	}
	if pod := r.firstProtected(r.simulation.sim.View().PodsOn(node.Node)); pod != nil {
		_, until := r.protectionOf(pod)
		r.unblockedAt = effect.Earliest(r.unblockedAt, until)
		return func(*why.Explainer) why.Explanation { return explainProtectedPod(node, notStarted, pod) }
	}
	if pods := slices.DeleteFunc(node.protectedPods(), autoscaling.StaysUntilNodeGoes); len(pods) > 0 {
		return func(explainer *why.Explainer) why.Explanation {
			return explainer.ExplainBudgetsOn(cluster.NodeRef(node.Node), notStarted, pods)
		}
	}
	return nil
}

func because(node *driftedNode, code why.Code, cause string, fixes ...string) obstacle {
	return func(*why.Explainer) why.Explanation {
		return why.StuckExplanation(cluster.NodeRef(node.Node), notStarted, code, cause, fixes...)
	}
}

// findFullBudget returns nil if the budgets allow one more disruption now.
func (r *driftReplacer) findFullBudget(node *driftedNode, pool *autoscaling.NodePool, count *disruptionCount) obstacle {
	s := r.simulation
	allowed := pool.AllowedDisruptions(count.nodes, s.sim.Now())
	if count.disrupted < allowed {
		return nil
	}
	if count.nextOpening == nil {
		count.nextOpening = new(pool.NextAllowsMore(count.disrupted, count.nodes, s.sim.Now(), s.origin.Add(s.baseline.horizon)))
		r.unblockedAt = effect.Earliest(r.unblockedAt, *count.nextOpening)
		if allowed == 0 {
			r.announceWait(pool.Name, *count.nextOpening)
		}
	}
	cause := "the disruption budgets of NodePool " + pool.Name + " allow no node to be replaced"
	if allowed > 0 {
		cause = fmt.Sprintf("the disruption budgets of NodePool %s allow %s at a time, and %d %s draining or not ready",
			pool.Name, text.Count(allowed, "node"), count.disrupted, text.Plural(count.disrupted, "is", "are"))
	}
	return because(node, why.NodePoolBudget, cause, "raise spec.disruption.budgets of NodePool "+pool.Name)
}

// announceWait explains a gap in the timeline. The opening is zero if the budgets never allow a disruption.
func (r *driftReplacer) announceWait(pool string, opening time.Time) {
	if !opening.Equal(r.announced[pool]) && !opening.IsZero() {
		r.announced[pool] = opening
		const format = "a scheduled budget of NodePool %s allows no disruption until %s"
		r.simulation.addToTimeline(format, pool, opening.UTC().Format("Monday 15:04 UTC"))
	}
}

// firstProtected returns the first pod, by name, whose annotation protects it now. It returns nil if there is none.
func (r *driftReplacer) firstProtected(pods []*cluster.Pod) (first *cluster.Pod) {
	for _, pod := range pods {
		if isProtected, _ := r.protectionOf(pod); isProtected && (first == nil || cluster.ByName(pod, first) < 0) {
			first = pod
		}
	}
	return first
}

func explainProtectedPod(node *driftedNode, summary string, pod *cluster.Pod) why.Explanation {
	cause := fmt.Sprintf("%s, in %s, has the annotation %s", pod.Name, pod.GetNamespace(), autoscaling.DoNotDisruptAnnotation)
	return why.StuckExplanation(cluster.NodeRef(node.Node), summary, why.DoNotDisrupt, cause, "remove that annotation")
}
