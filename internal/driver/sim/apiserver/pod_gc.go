package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// collectPod models the pod garbage collector, which force-deletes the pods that no kubelet will ever remove.
// Those are the pods on a deleted node, and the terminating pods on a node that is out of service.
func (s *Server) collectPod(object cluster.APIObject) {
	pod, isPod := object.(*corev1.Pod)
	if !isPod || pod.Spec.NodeName == "" {
		return
	}
	var collect bool
	if node, exists := s.Get(cluster.NodeRef(pod.Spec.NodeName)).(*corev1.Node); exists {
		collect = pod.DeletionTimestamp != nil && isOutOfService(node)
	} else {
		collect = s.removedNodes[pod.Spec.NodeName] && !slices.Contains(s.deferredPods, cluster.RefOf(pod))
	}
	if collect {
		s.delete(pod, new(int64(0)), nil)
	}
}

// isOutOfService reports whether a node is not Ready and has the out-of-service taint, with which an
// administrator declares a non-graceful node shutdown.
func isOutOfService(node *corev1.Node) bool {
	return cluster.NodeReadiness(node) != corev1.ConditionTrue &&
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
}

func (s *Server) enqueuePodsOn(nodeName string) {
	var pods []cluster.Ref
	for namespace := range s.objects[cluster.KindPod].Keys() {
		for _, pod := range s.in(cluster.KindPod, namespace) {
			if pod.(*corev1.Pod).Spec.NodeName == nodeName {
				pods = append(pods, cluster.RefOf(pod))
			}
		}
	}
	slices.SortFunc(pods, cluster.Ref.Compare)
	s.enqueue(pods...)
}
