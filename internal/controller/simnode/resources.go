package simnode

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling/plugins"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// defaultCapacity is parsed once, because every heartbeat of every node reads it. It is read-only.
var defaultCapacity = DefaultCapacity()

// resourceChanges returns the changes that make a node's capacity allocatable. The allocatable amount of an extended
// resource always equals its capacity, as with a kubelet. Any other resource keeps the allocatable amount that it has,
// which lets a test reserve a part of the capacity. A default resource that the node does not mention is added to both.
func resourceChanges(status *corev1.NodeStatus) (capacity, allocatable effect.ResourceChanges) {
	capacity = effect.ResourceChanges{}
	allocatable = effect.ResourceChanges{}
	for name, amount := range defaultCapacity {
		if !hasResource(status.Capacity, name) && !hasResource(status.Allocatable, name) {
			capacity[name] = new(amount)
			allocatable[name] = new(amount)
		}
	}
	for name, amount := range status.Capacity {
		current, found := status.Allocatable[name]
		if !found || plugins.IsExtendedResource(string(name)) && !current.Equal(amount) {
			allocatable[name] = new(amount)
		}
	}
	for name := range status.Allocatable {
		if plugins.IsExtendedResource(string(name)) && !hasResource(status.Capacity, name) {
			allocatable[name] = nil
		}
	}
	return capacity, allocatable
}

func hasResource(list corev1.ResourceList, name corev1.ResourceName) bool {
	_, found := list[name]
	return found
}
