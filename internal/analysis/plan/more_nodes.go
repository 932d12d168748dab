package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// maxNodeTemplates limits how many types of node findMoreNodes tries.
const maxNodeTemplates = 12

// findMoreNodes says which nodes to add so that the pods of the stuck workloads can be scheduled. It finds out by
// continuing the simulation, and adding nodes to it. It returns nil if no pod is unschedulable, or if the types
// of node that the cluster has cannot take them all.
func (s *simulation) findMoreNodes(report *Report) ([]MoreNodes, error) {
	if report.Verdict == OK || !report.Settled || s.unschedulablePods(report) == 0 {
		return nil, nil
	}
	var needed []MoreNodes
	// Nodes of one type can let a rollout go on to pods that need another, so the types are tried repeatedly.
	for {
		helped := false
		for _, template := range s.change.nodeTemplates() {
			used, err := s.addNodesWhileUsed(template, report)
			if err != nil {
				return nil, err
			}
			if used > 0 {
				helped = true
				needed = addMoreNodes(needed, MoreNodes{used, template.Name})
			}
			if s.unschedulablePods(report) == 0 {
				return needed, nil
			}
		}
		if !helped {
			return nil, nil
		}
	}
}

// addMoreNodes adds to the list's entry for the same template, or appends an entry if there is none.
func addMoreNodes(list []MoreNodes, more MoreNodes) []MoreNodes {
	i := slices.IndexFunc(list, func(entry MoreNodes) bool { return entry.Like == more.Like })
	if i < 0 {
		return append(list, more)
	}
	list[i].Count += more.Count
	return list
}

// addNodesWhileUsed adds batches of nodes until no pod is unschedulable, or a new node stays empty. It returns
// how many of the nodes received pods, other than DaemonSet pods.
func (s *simulation) addNodesWhileUsed(template *corev1.Node, report *Report) (used int, err error) {
	batch := 1
	for s.unschedulablePods(report) > 0 {
		names, err := s.addNodes(template, batch)
		if err != nil {
			return 0, err
		}
		if _, err := s.settle(); err != nil {
			return 0, err
		}
		var usedInBatch, mostPods int
		for _, name := range names {
			if pods := len(s.drainablePods(name)); pods > 0 {
				usedInBatch++
				mostPods = max(mostPods, pods)
			}
		}
		used += usedInBatch
		if usedInBatch < batch {
			break
		}
		// The next batch is half of what seems to be needed, so that the last few nodes are added one at a time.
		batch = max(s.unschedulablePods(report)/mostPods/2, 1)
	}
	return used, nil
}

// unschedulablePods counts the pods that have no node, in the workloads that the report calls stuck. It leaves out
// pods that are pinned to one node, as a DaemonSet's are, because another node would not help them.
func (s *simulation) unschedulablePods(report *Report) (count int) {
	stuck := map[*workloadStats]bool{}
	for _, w := range report.Workloads {
		stuck[s.workloads.stats[w.ref]] = w.Outcome == Stuck
	}
	for _, pod := range s.sim.View().Pods.All() {
		if pod.NodeName == "" && pod.Active() && pod.PinnedTo == "" && stuck[s.workloads.of(pod)] {
			count++
		}
	}
	return count
}

// chooseNodeTemplates returns the first node of each of the most common types, with the most common first. It
// leaves out the nodes in lost zones, where no node can be added.
func chooseNodeTemplates(nodes []*corev1.Node, lostZones []string) (templates []*corev1.Node) {
	counts := map[string]int{}
	typeOfTemplate := map[*corev1.Node]string{}
	for _, node := range nodes {
		if slices.Contains(lostZones, zoneOf(node)) {
			continue
		}
		nodeType := nodeTypeOf(node)
		if counts[nodeType] == 0 {
			templates = append(templates, node)
			typeOfTemplate[node] = nodeType
		}
		counts[nodeType]++
	}
	slices.SortStableFunc(templates, func(a, b *corev1.Node) int { return counts[typeOfTemplate[b]] - counts[typeOfTemplate[a]] })
	return templates[:min(len(templates), maxNodeTemplates)]
}

// nodeTypeOf returns a key that is equal for nodes with the same labels, taints and size. It ignores labels that
// repeat the node's name. It rounds memory to gigabytes, because identical machines report slightly different sizes.
func nodeTypeOf(node *corev1.Node) string {
	empty := emptyNodeLike(node)
	maps.DeleteFunc(empty.Labels, func(_, value string) bool { return value == node.Name })
	allocatable := empty.Status.Allocatable
	return fmt.Sprint(empty.Labels, empty.Spec.Taints, allocatable.Cpu(), allocatable.Memory().ScaledValue(resource.Giga))
}
