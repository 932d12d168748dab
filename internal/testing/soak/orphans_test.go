package soak

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// orphansItsRevisions reports whether a workload that replaces its old pods is being deleted with the orphan policy.
func orphansItsRevisions(workload cluster.APIObject) bool {
	return replacesOldPods(cluster.KindOf(workload)) && slices.Contains(workload.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// observeOrphanedPod handles a change to a pod that is passing from an orphaning workload to its successor, and
// reports false for any other. Such a pod is lost only if it stops serving, and not when its owner changes.
func (c *checker) observeOrphanedPod(old, pod *corev1.Pod, gone bool) bool {
	if old == nil {
		return false
	}
	for ref, bounds := range c.bounds {
		if !bounds.orphaning || ref.Name != old.Labels["app"] {
			continue
		}
		if c.boundsOf(old) == bounds && ownerName(old) == ownerName(pod) {
			return false
		}
		stillServing := isServing(pod) && !gone && pod.Labels["app"] == ref.Name
		if isServing(old) && !stillServing {
			bounds.lostPods++
		}
		return true
	}
	return false
}
