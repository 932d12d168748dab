package apiserver

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// bind models the binding subresource of a pod. Like the real server, it does not require the node to exist.
func (s *Server) bind(pod *corev1.Pod, nodeName string) error {
	ref := cluster.RefOf(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		return conflict(ref, "the pod is being deleted")
	case pod.Spec.NodeName != "":
		return conflict(ref, "the pod is already assigned to node "+pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return conflict(ref, "the pod has scheduling gates")
	}
	bound := clone(pod)
	bound.Spec.NodeName = nodeName
	bound.Status.NominatedNodeName = ""
	isScheduledCondition := func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }
	bound.Status.Conditions = slices.DeleteFunc(bound.Status.Conditions, isScheduledCondition)
	bound.Status.Conditions = append(bound.Status.Conditions, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: s.timestamp(),
	})
	if node := s.Get(cluster.NodeRef(nodeName)); node != nil {
		addTopologyLabels(bound, node)
	} else if s.removedNodes[nodeName] {
		s.deferredPods = append(s.deferredPods, ref)
		s.deferredAt = s.now()
	}
	s.store(pod, bound)
	return nil
}

// addTopologyLabels models the PodTopologyLabels admission plugin, which copies a node's zone and region to the
// pods that are bound to it.
func addTopologyLabels(pod *corev1.Pod, node cluster.APIObject) {
	pod.Labels = maps.Clone(pod.Labels) // The pod shares the map with its previous version.
	for _, label := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
		if value, found := node.GetLabels()[label]; found {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, label, value)
		}
	}
}
