package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Node is a node and the pods on it. It corresponds to kube-scheduler's NodeInfo. A plugin must not modify the
// nodes that it is given. The methods that modify a node are for the scheduler, for tests, and for use on a
// [Node.Clone].
type Node struct {
	// The fields that nearly every plugin reads come first, so that they share cache lines.

	// Index is the node's position in [Cluster.Nodes]. It may change when a node is removed.
	Index int32
	// Unschedulable is spec.unschedulable, which is true for a cordoned node.
	Unschedulable bool
	// MaxPods is status.allocatable.pods.
	MaxPods int
	// Taints is spec.taints, except that timeAdded may be missing. Nodes may share the slice.
	Taints []corev1.Taint
	// Allocatable is status.allocatable.
	Allocatable Resources
	// Requested is the sum of [Shape.Requests] over Pods.
	Requested Resources
	// Estimate is the sum of [Shape.Estimate] over Pods.
	Estimate Estimate
	// Pods are the pods that are bound to the node, and those that the scheduler is binding to it. They include
	// terminating pods, but not pods that have succeeded or failed.
	Pods []Resident
	// Object is the node's API object. Cached results for the node are dropped when any of these change: labels,
	// annotations, spec.unschedulable, spec.taints, status.allocatable, status.declaredFeatures, status.images,
	// or the type or status of a condition. A plugin that declares a [Scope] must not depend on other fields that
	// can change.
	Object *corev1.Node

	// podsBloom is the union of the label Bloom filters of Pods.
	podsBloom labelBloom
}

// Resident is a pod on a node.
type Resident struct {
	// Shape is the pod's shape, which has its namespace and labels. It is never nil.
	Shape *Shape
	// Name is the pod's name.
	Name string
	// Terminating is true if the pod has a deletionTimestamp.
	Terminating bool

	// foldedBloom is the shape's label Bloom filter, folded to one word. Node.Add sets it.
	foldedBloom uint64
}

// SetObject sets Object and the fields that are derived from it. It does not change the node's pods.
func (n *Node) SetObject(node *corev1.Node) {
	n.Object = node
	n.Unschedulable = node.Spec.Unschedulable
	n.Taints = node.Spec.Taints
	n.Allocatable = resourcesOf(node.Status.Allocatable)
	n.MaxPods = int(node.Status.Allocatable.Pods().Value())
}

// Add adds a pod to Pods, Requested and Estimate. It does not check that the pod fits.
func (n *Node) Add(pod Resident) {
	pod.foldedBloom = pod.Shape.labelBloom.fold()
	n.Pods = append(n.Pods, pod)
	n.podsBloom.add(&pod.Shape.labelBloom)
	n.addToTotals(pod.Shape, 1)
}

// Remove undoes Add. It does nothing if the pod is not on the node.
func (n *Node) Remove(namespace, name string) {
	i := slices.IndexFunc(n.Pods, func(pod Resident) bool {
		return pod.Name == name && pod.Shape.Pod.Namespace == namespace
	})
	if i < 0 {
		return
	}
	n.addToTotals(n.Pods[i].Shape, -1)
	n.Pods = slices.Delete(n.Pods, i, i+1)

	// Nothing can be removed from a Bloom filter, so it is rebuilt.
	n.podsBloom = labelBloom{}
	for _, pod := range n.Pods {
		n.podsBloom.add(&pod.Shape.labelBloom)
	}
}

// Clone returns a copy on which Add and Remove can be called without affecting the original. The copy shares
// Object, Taints, Allocatable and the pods' shapes with the original.
func (n *Node) Clone() *Node {
	clone := *n
	clone.Pods = slices.Clone(n.Pods)
	clone.Requested.Scalars = slices.Clone(n.Requested.Scalars)
	return &clone
}

func (n *Node) addToTotals(pod *Shape, sign int64) {
	n.Requested.add(&pod.Requests, sign)
	n.Estimate.MilliCPU += sign * pod.Estimate.MilliCPU
	n.Estimate.Memory += sign * pod.Estimate.Memory
}
