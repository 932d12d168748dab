package scheduling

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// Preemption says how many nodes that would do are found before the best is chosen: the
// larger of a percentage of those in question, and a number.
type Preemption struct{ Percent, AtLeast int }

// preemptionCandidate is a set of pods whose going makes room on a node.
type preemptionCandidate struct {
	node string
	// victims are the most important first.
	victims []*cluster.Pod
	// pdbViolations counts the victims that a disruption budget would not let go.
	pdbViolations int
}

const noVictims = "No preemption victims found for incoming pod"

// planPreemption looks for room on the crowded nodes, where only other pods are in the way. It
// records the outcome in the diagnosis, and returns it in words.
func (a attempt) planPreemption(d *diagnosis, crowded []*scheduler.Node, now time.Time) string {
	if ptr.Deref(a.pod.Spec().PreemptionPolicy, "") == corev1.PreemptNever {
		d.keepsNomination = true
		return "not eligible due to preemptionPolicy=Never."
	}
	nominated := a.nodes.get(a.nominations.nodeOf(a.pod))
	if slices.Contains(crowded, nominated) && slices.ContainsFunc(a.lowerPriorityPods(nominated), isTerminatingVictim) {
		d.keepsNomination = true
		return "not eligible due to a terminating pod on the nominated node."
	}

	var reasons reasonCounts
	reasons.add(len(a.nodes.nodes)-len(crowded), "Preemption is not helpful for scheduling")
	if !a.anyPodHasLowerPriority() {
		reasons.add(len(crowded), noVictims)
		return reasons.summary(len(a.nodes.nodes))
	}
	wanted := max(len(crowded)*a.profile.Preemption.Percent/100, a.profile.Preemption.AtLeast)
	budgets := budgetCache{view: a.view}
	start := int(Mix(a.nodes.seed, a.nodes.logEnd()) >> 33)
	for i, found := 0, 0; i < len(crowded) && (found < wanted || d.preemption.pdbViolations > 0 || found == 0); i++ {
		option, why := a.selectVictims(crowded[(start+i)%len(crowded)], d, &budgets, now)
		if why != nil {
			reasons.add(1, why...)
		} else if found++; found == 1 || option.compare(d.preemption, now) < 0 {
			d.preemption = option
		}
	}
	if d.preemption.node == "" {
		d.requeueOn |= PodLeft
		return reasons.summary(len(a.nodes.nodes))
	}
	return fmt.Sprintf("found a potential placement for pod on node %s, preempting %d victims", d.preemption.node, len(d.preemption.victims))
}

func isTerminatingVictim(pod *cluster.Pod) bool {
	return pod.Deletion != nil && pod.Disruption == corev1.PodReasonPreemptionByScheduler
}

func (a attempt) anyPodHasLowerPriority() bool {
	for priority := range a.podsByPriority {
		if priority < a.pod.Shape.Priority() {
			return true
		}
	}
	return false
}

func (a attempt) lowerPriorityPods(node *scheduler.Node) []*cluster.Pod {
	var pods []*cluster.Pod
	for _, resident := range node.Pods {
		if resident.Shape.Priority() < a.pod.Shape.Priority() {
			pods = append(pods, a.view.Pods.Get(resident.Shape.Pod.Namespace, resident.Name))
		}
	}
	return pods
}

func startTime(pod *cluster.Pod, now time.Time) int64 { return cmp.Or(int64(pod.Started), now.Unix()) }

// selectVictims takes every less important pod off a copy of the node, and then puts back
// each that leaves enough room: first those under a budget, and the more important first.
func (a attempt) selectVictims(node *scheduler.Node, d *diagnosis, budgets *budgetCache, now time.Time) (option preemptionCandidate, whyNot []string) {
	pods := a.lowerPriorityPods(node)
	if len(pods) == 0 {
		return option, []string{noVictims}
	}
	trial := node.Clone()
	defer a.track(node)
	for _, pod := range pods {
		trial.Remove(pod.GetNamespace(), pod.Name)
	}
	a.track(trial)
	if plugin, rejection := a.filterNode(trial); rejection != nil {
		d.addRejectingPlugin(a.profile.Filters[plugin]) // an obstacle that the lack of room hid
		return option, rejection.Reasons
	}

	byImportance := func(x, y *cluster.Pod) int {
		return cmp.Or(cmp.Compare(y.Shape.Priority(), x.Shape.Priority()), cmp.Compare(startTime(x, now), startTime(y, now)), cluster.ByName(x, y))
	}
	slices.SortFunc(pods, byImportance)
	protected, others := budgets.splitByViolation(pods)
	for i, pod := range slices.Concat(protected, others) {
		trial.Add(residentOf(pod))
		if a.track(trial); a.fits(trial) {
			continue
		}
		trial.Remove(pod.GetNamespace(), pod.Name)
		if option.victims = append(option.victims, pod); i < len(protected) {
			option.pdbViolations++
		}
	}
	if len(option.victims) == 0 {
		return option, []string{noVictims}
	}
	slices.SortFunc(option.victims, byImportance)
	option.node = node.Object.Name
	return option, nil
}

// compare puts first the eviction that does less harm.
func (e preemptionCandidate) compare(other preemptionCandidate, now time.Time) int {
	// Shifted to be positive, so that one victim more always costs more.
	cost := func(victims []*cluster.Pod) (sum int64) {
		for _, victim := range victims {
			sum += int64(victim.Shape.Priority()) - math.MinInt32
		}
		return sum
	}
	return cmp.Or(
		cmp.Compare(e.pdbViolations, other.pdbViolations),
		cmp.Compare(e.victims[0].Shape.Priority(), other.victims[0].Shape.Priority()),
		cmp.Compare(cost(e.victims), cost(other.victims)),
		cmp.Compare(len(e.victims), len(other.victims)),
		cmp.Compare(startTime(other.victims[0], now), startTime(e.victims[0], now)),
	)
}

// budgetCache has the disruption budgets of each namespace that one preemption looks at.
type budgetCache struct {
	view        *cluster.View
	byNamespace map[string][]budget
}

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

func (c *budgetCache) in(namespace string) []budget {
	budgets, known := c.byNamespace[namespace]
	if known {
		return budgets
	}
	for _, pdb := range slices.SortedFunc(slices.Values(c.view.DisruptionBudgets.In(namespace)), cluster.ByName) {
		// An empty selector covers the namespace for evictions, but not for stock's preemption.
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

// splitByViolation returns the pods that would overdraw a budget if all went in this order, and the others.
func (c *budgetCache) splitByViolation(pods []*cluster.Pod) (protected, others []*cluster.Pod) {
	drawn := map[*policyv1.PodDisruptionBudget]int32{}
	for _, pod := range pods {
		overdraws := func(b budget) bool {
			if _, counted := b.Status.DisruptedPods[pod.Name]; counted || !b.selector.Matches(labels.Set(pod.GetLabels())) {
				return false
			}
			drawn[b.PodDisruptionBudget]++
			return drawn[b.PodDisruptionBudget] > b.Status.DisruptionsAllowed
		}
		if len(pod.GetLabels()) > 0 && slices.ContainsFunc(c.in(pod.GetNamespace()), overdraws) {
			protected = append(protected, pod)
		} else {
			others = append(others, pod)
		}
	}
	return protected, others
}
