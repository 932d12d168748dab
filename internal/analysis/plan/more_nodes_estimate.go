package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// nodeEstimator continues a simulation that has got stuck, and gives it nodes for as long as they receive pods.
type nodeEstimator struct {
	simulation *simulation
	stuck      stuckSet
	// used counts the new nodes that have received pods. spare has the others, for each of the nodeTemplates.
	used  nodeCounts
	spare [][]string
	// unplaced counts the pods without a node that could be holding the change up.
	unplaced int
}

// estimateMoreNodes returns about how many nodes the pods of a stuck plan lack. It returns no nodes if no type of node
// would take any of them. The report must be the simulation's own, and the simulation is of no further use.
func (s *simulation) estimateMoreNodes(report *Report) (nodeCounts, error) {
	if report.Verdict == OK || !s.atRest {
		return nil, nil
	}
	e := &nodeEstimator{simulation: s, stuck: stuckIn(report)}
	e.countUnplaced()
	if e.unplaced == 0 {
		return nil, nil
	}
	templates := s.change.nodeTemplates()
	e.used = make(nodeCounts, len(templates))
	e.spare = make([][]string, len(templates))
	for e.unplaced > 0 && s.atRest && sum(e.used) <= maxMoreNodes {
		// A type that has a spare node is of no use now. It may be later, as when pods must be spread over zones.
		i := slices.IndexFunc(e.spare, func(names []string) bool { return len(names) == 0 })
		if i < 0 {
			break
		}
		if err := e.addBatch(i, templates[i]); err != nil {
			return nil, err
		}
	}
	return e.used, nil
}

// addBatch adds nodes of one type, and lets the cluster settle.
func (e *nodeEstimator) addBatch(i int, template *corev1.Node) (err error) {
	s := e.simulation
	e.spare[i], err = s.addNodes(template, e.batchSize(i))
	if err != nil {
		return err
	}
	if err := s.settle(); err != nil {
		return err
	}
	for i, names := range e.spare {
		e.spare[i] = slices.DeleteFunc(names, e.hasReceivedPods)
		e.used[i] += len(names) - len(e.spare[i])
	}
	e.countUnplaced()
	return nil
}

// batchSize returns how many nodes of a type can be added at once without adding too many, since the scheduler would
// spread the pods over them all. No node takes more pods than its limit. Types that take turns, as zones do, get one.
func (e *nodeEstimator) batchSize(i int) int {
	if e.used[i] == 0 || e.used[i] < sum(e.used) {
		return 1
	}
	podLimit := e.simulation.change.nodeTemplates()[i].Status.Allocatable.Pods().Value()
	return min(max(e.unplaced/int(max(podLimit, 1)), 1), e.used[i])
}

func (e *nodeEstimator) hasReceivedPods(node string) bool {
	canMove := func(pod *cluster.Pod) bool { return !cluster.StaysOnDrain(pod) }
	return slices.ContainsFunc(e.simulation.sim.View().PodsOn(node), canMove)
}

// countUnplaced updates unplaced. It leaves out pods that are pinned to one node, as a DaemonSet's are, because another
// node would not help them.
func (e *nodeEstimator) countUnplaced() {
	e.unplaced = 0
	for pod := range e.simulation.sim.View().Pods.Values() {
		if pod.NodeName == "" && pod.Active() && pod.PinnedTo == "" && e.holdsChangeUp(pod) {
			e.unplaced++
		}
	}
}

// holdsChangeUp is false for a pod of a workload that was already broken and is no worse, unless a drain may be
// waiting for the pod to become healthy.
func (e *nodeEstimator) holdsChangeUp(pod *cluster.Pod) bool {
	s := e.simulation
	stats := s.workloads.of(pod)
	if s.exceedsPodLimit(stats) {
		return false // No number of nodes would be enough.
	}
	if stats != nil && (!stats.alreadyBroken || e.stuck[stats.ref]) {
		return true
	}
	waitsForPod := func(budget *policyv1.PodDisruptionBudget) bool {
		return budget.Status.DisruptionsAllowed == 0 && cluster.BudgetCovers(budget, pod)
	}
	return len(s.change.drained) > 0 && slices.ContainsFunc(s.sim.View().DisruptionBudgets.In(pod.GetNamespace()), waitsForPod)
}
