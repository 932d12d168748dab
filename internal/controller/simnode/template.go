package simnode

import (
	"fmt"
	"maps"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KubeletVersion is the status.nodeInfo.kubeletVersion of simulated nodes.
const KubeletVersion = "v1.37.2-simulated"

// DefaultCapacity returns the default capacity of a simulated node, in a new map that the caller may modify.
func DefaultCapacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("32"),
		corev1.ResourceMemory:           resource.MustParse("128Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
}

// Template describes simulated nodes. The zero value describes an untainted node with the default capacity.
type Template struct {
	// Capacity overrides DefaultCapacity, resource by resource. All of a node's capacity is allocatable.
	Capacity corev1.ResourceList
	// Labels add to or override the hostname, zone, OS and architecture labels. They cannot override Label.
	Labels map[string]string
	// Taints is not copied, so all the nodes made from the template share the slice.
	Taints []corev1.Taint
}

// NodeName returns the name of the node with the given number, such as node-0.
func NodeName(number int) string { return fmt.Sprintf("node-%d", number) }

// ZoneName returns the name of the zone with the given number. From 0, the names are zone-a to zone-z, then zone-aa.
func ZoneName(number int) string {
	letters := ""
	for ; number >= 0; number = number/26 - 1 {
		letters = string(rune('a'+number%26)) + letters
	}
	return "zone-" + letters
}

// Node returns a new Node object without conditions. Once it has been created, the Controller makes it Ready.
func (t Template) Node(name, zone string) *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:     name,
		corev1.LabelTopologyZone: zone,
		corev1.LabelOSStable:     "linux",
		corev1.LabelArchStable:   runtime.GOARCH,
	}
	maps.Copy(labels, t.Labels)
	labels[Label] = "true"
	capacity := DefaultCapacity()
	maps.Copy(capacity, t.Capacity)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: t.Taints},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem:         labels[corev1.LabelOSStable],
				Architecture:            labels[corev1.LabelArchStable],
				KubeletVersion:          KubeletVersion,
				OSImage:                 "Muster simulated node",
				ContainerRuntimeVersion: "simulated://1",
			},
		},
	}
}
