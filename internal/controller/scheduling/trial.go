package scheduling

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Trial is a scheduler's picture of the cluster, in which a caller adds nodes and moves pods to see what would fit.
// The models of node autoscalers use it. It decides nothing, and writes nothing.
type Trial struct{ scheduler *Scheduler }

// StartTrial turns a new scheduler into a trial that starts from where the original stands. Its view must be a fork
// of the original's. The trial must not be used once the original or its view has changed.
func (s *Scheduler) StartTrial(original *Scheduler) *Trial {
	s.placer.inherit(original.placer)
	return &Trial{s}
}

// SetNode adds a node, or replaces the one that has its name.
func (t *Trial) SetNode(node *corev1.Node) { t.scheduler.observeNode(t.node(node.Name), node) }

// RemoveNode removes a node that the trial has, with its pods.
func (t *Trial) RemoveNode(name string) { t.scheduler.observeNode(t.node(name), nil) }

func (t *Trial) node(name string) *corev1.Node {
	if node := t.scheduler.placer.nodes.get(name); node != nil {
		return node.Object
	}
	return nil
}

// AddPod puts a pod on a node, whether or not it fits.
func (t *Trial) AddPod(pod *cluster.Pod, node string) { t.scheduler.placer.addPod(node, pod) }

// RemovePod takes a pod off the node that it is on.
func (t *Trial) RemovePod(pod *cluster.Pod, node string) { t.scheduler.placer.removePod(node, pod) }

// FirstFit returns the first node that a pod would fit on without preemption, or "". Like a node autoscaler, it does not
// rank the nodes. The scheduler must have a profile for the pod: see [Scheduler.Serves].
func (t *Trial) FirstFit(pod *cluster.Pod) string {
	a := t.scheduler.placer.uncachedAttempt(pod)
	if a.rejectingPreFilter() >= 0 {
		return ""
	}
	requests := &pod.Shape.Requests
	for i := range a.nodes.nodes {
		node := &a.nodes.nodes[i]
		// Most nodes are full when an autoscaler acts, and this is much quicker than the filters.
		lacksCPU := requests.MilliCPU > max(node.Allocatable.MilliCPU-node.Requested.MilliCPU, 0)
		lacksMemory := requests.Memory > max(node.Allocatable.Memory-node.Requested.Memory, 0)
		if !lacksCPU && !lacksMemory && a.fits(node) {
			return node.Object.Name
		}
	}
	return ""
}

// Fits reports whether a pod passes every filter on one node.
func (t *Trial) Fits(pod *cluster.Pod, node string) bool {
	a := t.scheduler.placer.uncachedAttempt(pod)
	return a.rejectingPreFilter() < 0 && a.nodeIfFits(node) != nil
}
