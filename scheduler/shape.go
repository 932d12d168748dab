package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Shape is what placement needs of a pod. Pods that are alike share one, which
// must not be changed.
type Shape struct {
	labelBloom labelBloom

	// Pod has the namespace, labels, owners and scheduling fields of the pod: no
	// name, annotations, commands or environment, and only the volumes that can
	// restrict its placement.
	Pod *corev1.Pod
	// Requests count init containers, sidecars, overhead and a resize in progress.
	Requests Resources
	// Estimate is Requests with a small amount for each container that asks for no
	// CPU or no memory, so that such pods do not all look free.
	Estimate Estimate
	// HostPorts are the ports that the pod holds on its node while it runs.
	HostPorts []corev1.ContainerPort
}

// Estimate is the CPU and memory that pods are assumed to use.
type Estimate struct {
	MilliCPU int64
	Memory   int64
}

// NewShape describes a pod, and keeps it.
func NewShape(pod *corev1.Pod) *Shape {
	options := resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}
	requests := resourcehelper.PodRequests(pod, options)

	options.NonMissingContainerRequests = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(100, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(200<<20, resource.BinarySI),
	}
	if resourcehelper.IsPodLevelRequestsSet(pod) {
		for name := range requests {
			delete(options.NonMissingContainerRequests, name)
		}
	}
	estimate := resourcehelper.PodRequests(pod, options)

	return &Shape{
		labelBloom: bloomOf(pod.Labels),
		Pod:        pod,
		Requests:   resourcesOf(requests),
		Estimate:   Estimate{MilliCPU: estimate.Cpu().MilliValue(), Memory: estimate.Memory().Value()},
		HostPorts:  hostPorts(&pod.Spec),
	}
}

// Priority is the pod's priority, or zero if it has none.
func (s *Shape) Priority() int32 {
	if s.Pod.Spec.Priority == nil {
		return 0
	}
	return *s.Pod.Spec.Priority
}

func hostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for i, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		isSidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
		isInit := i < len(spec.InitContainers)
		if isInit && !isSidecar {
			continue
		}
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
