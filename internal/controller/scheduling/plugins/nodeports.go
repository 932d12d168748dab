package plugins

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// NodePorts keeps a pod off nodes on which another pod uses one of its host ports (hostPort).
type NodePorts struct {
	dependsOnNodePods
	readsNodeSelection
}

// Name implements scheduler.Plugin.
func (NodePorts) Name() string { return "NodePorts" }

// PreFilter implements scheduler.FilterPlugin.
func (NodePorts) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	if len(pod.HostPorts) == 0 {
		return nil, nil
	}
	return &portsFilter{wanted: pod.HostPorts}, nil
}

var portInUse = preemptible("node(s) didn't have free ports for the requested pod ports")

type portsFilter struct{ wanted []corev1.ContainerPort }

func (f *portsFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	if anyPortInUse(node, f.wanted) {
		return portInUse
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (f *portsFilter) Cause(node *scheduler.Node) scheduling.Cause {
	var cause scheduling.HostPortConflict
	for i, port := range f.wanted {
		if anyPortInUse(node, f.wanted[i:i+1]) && !slices.Contains(cause.Ports, port.HostPort) {
			cause.Ports = append(cause.Ports, port.HostPort)
		}
	}
	return cause
}

func anyPortInUse(node *scheduler.Node, wanted []corev1.ContainerPort) bool {
	for _, resident := range node.Pods {
		for i := range resident.Shape.HostPorts {
			for j := range wanted {
				if portsConflict(&resident.Shape.HostPorts[i], &wanted[j]) {
					return true
				}
			}
		}
	}
	return false
}

// portsConflict reports whether two host ports have the same number and protocol, on overlapping addresses. An
// empty hostIP means every address, and an empty protocol means TCP.
func portsConflict(a, b *corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	addressA, addressB := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return a.HostPort == b.HostPort &&
		cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(addressA == addressB || addressA == everyAddress || addressB == everyAddress)
}
