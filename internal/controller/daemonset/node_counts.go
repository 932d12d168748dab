package daemonset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// NodeCounts is what some of a cluster's nodes contribute to a DaemonSet.
type NodeCounts struct {
	// Desired and Updated are their shares of desiredNumberScheduled and updatedNumberScheduled.
	Desired, Updated int
	// WithPod counts the nodes that have a pod, even one that is terminating or no longer desired.
	WithPod int
}

// CountOn returns the counts of the given nodes, for the DaemonSet's latest template.
func CountOn(view *cluster.View, set *appsv1.DaemonSet, nodes []*corev1.Node, now time.Time) (counts NodeCounts) {
	var hash string
	if revisions := (Adapter{}).Revisions(view, set, now); len(revisions) > 0 {
		hash = slices.MaxFunc(revisions, func(a, b workload.Revision) int { return cmp.Compare(a.Number, b.Number) }).PodLabel
	}
	latest := newTemplate(&set.Spec.Template, hash, set.Annotations[appsv1.DeprecatedTemplateGeneration])
	// Finding the pods that are not bound yet takes a pass over all of them, which is seldom needed.
	var podsByNode map[string][]*cluster.Pod
	for _, node := range nodes {
		isAnothers := func(pod *cluster.Pod) bool {
			return pod.GetNamespace() != set.Namespace || cluster.ControllerUID(pod) != set.UID
		}
		pods := slices.DeleteFunc(slices.Clone(view.PodsOn(node.Name)), isAnothers)
		if len(pods) == 0 {
			if podsByNode == nil {
				podsByNode = groupByTargetNode(view.Pods.ControlledBy(set))
			}
			pods = podsByNode[node.Name]
		}
		counts.WithPod += min(len(pods), 1)
		if latest.eligibilityOf(node) != eligible {
			continue
		}
		counts.Desired++
		if len(pods) > 0 && latest.matchesPod(slices.MinFunc(pods, boundThenOldest)) {
			counts.Updated++
		}
	}
	return counts
}

// EligibleNodes returns a test for whether a node should run a pod of the DaemonSet's latest template.
func EligibleNodes(set *appsv1.DaemonSet) func(*corev1.Node) bool {
	latest := newTemplate(&set.Spec.Template, "", "")
	return func(node *corev1.Node) bool { return latest.eligibilityOf(node) == eligible }
}

func groupByTargetNode(pods []*cluster.Pod) map[string][]*cluster.Pod {
	groups := map[string][]*cluster.Pod{}
	for _, pod := range pods {
		groups[targetNode(pod)] = append(groups[targetNode(pod)], pod)
	}
	return groups
}
