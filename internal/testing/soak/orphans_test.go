package soak

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/testing/transcript"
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

// checkUpdatedCounts checks that no DaemonSet in a settled cluster takes a pod of another image for updated, as it
// could one that it has adopted.
func (c *checker) checkUpdatedCounts() {
	for _, workload := range transcript.Workloads(c.Sim.API) {
		set, isDaemonSet := workload.Object.(*appsv1.DaemonSet)
		if !isDaemonSet || set.DeletionTimestamp != nil {
			continue
		}
		image := set.Spec.Template.Spec.Containers[0].Image
		isOld := func(pod *corev1.Pod) bool { return transcript.ImageOf(pod) != image }
		updated := len(slices.DeleteFunc(slices.Clone(workload.Pods), isOld))
		if claimed := int(set.Status.UpdatedNumberScheduled); claimed > updated {
			violate(promiseConverges, "%s reports %d updated pods, and has %d of %s", set.Name, claimed, updated, image)
		}
	}
}
