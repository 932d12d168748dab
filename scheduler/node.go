package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Node is a node and the pods that occupy it, those being bound included.
// The fields that nearly every plugin reads lie side by side, for speed.
type Node struct {
	// Index is the node's place in [Cluster.Nodes].
	Index         int32
	Unschedulable bool
	MaxPods       int
	// Taints may lack their times.
	Taints      []corev1.Taint
	Allocatable Resources
	// Requested and Estimate are the sums over Pods.
	Requested Resources
	Estimate  Estimate
	Pods      []Resident
	// Object is the node as the API server has it.
	Object *corev1.Node

	// podsBloom is the union of the fingerprints of Pods.
	podsBloom labelBloom
}

// Resident is a pod that occupies a node.
type Resident struct {
	Shape       *Shape
	Name        string
	Terminating bool

	foldedBloom uint64
}

// SetObject brings the node up to date with its API object, and keeps its pods.
func (n *Node) SetObject(node *corev1.Node) {
	n.Object = node
	n.Unschedulable = node.Spec.Unschedulable
	n.Taints = node.Spec.Taints
	n.Allocatable = resourcesOf(node.Status.Allocatable)
	n.MaxPods = int(node.Status.Allocatable.Pods().Value())
}

// Add puts a pod on the node.
func (n *Node) Add(pod Resident) {
	pod.foldedBloom = pod.Shape.labelBloom.fold()
	n.Pods = append(n.Pods, pod)
	n.podsBloom.add(&pod.Shape.labelBloom)
	n.addToTotals(pod.Shape, 1)
}

// Remove takes a pod off the node, if it is there.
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

// Clone returns a copy on which pods can be added and removed freely.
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
