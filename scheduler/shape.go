package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Shape is the part of a pod that matters for scheduling. Pods that are equal in that part, such as the
// replicas of a ReplicaSet, share one *Shape. It must not be modified. Create one with [NewShape].
type Shape struct {
	labelBloom labelBloom

	// Pod has the pod's namespace, labels, owner references and scheduling fields. Unless a plugin sets
	// [Registration.WholePods], it has no name, annotations, commands or environment, and only the volumes that can
	// restrict where the pod runs.
	//
	// A required node affinity that does nothing but name one node, as a DaemonSet's pods have, is usually
	// removed so that those pods share a shape. The scheduler enforces it itself.
	Pod *corev1.Pod
	// Requests are the pod's effective requests. They account for init containers, sidecars, pod-level resources,
	// overhead and an in-place resize in progress.
	Requests Resources
	// Estimate is for scoring. It is like Requests, but counts 100m for a container with no CPU request, and
	// 200Mi for one with no memory request, so that such pods do not look free. kube-scheduler calls these
	// non-zero requests.
	Estimate Estimate
	// HostPorts are the ports that have a hostPort, in the pod's containers and sidecars.
	HostPorts []corev1.ContainerPort
}

// Estimate is the CPU and memory that pods are expected to use: see [Shape.Estimate].
type Estimate struct {
	// MilliCPU is in thousandths of a core.
	MilliCPU int64
	// Memory is in bytes.
	Memory int64
}

// NewShape returns a new shape for the pod. The shape keeps the pointer and removes no fields, so the caller
// must not modify the pod afterwards.
func NewShape(pod *corev1.Pod) *Shape {
	options := resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}
	requests := resourcehelper.PodRequests(pod, options)

	estimate := requests
	if !requestsCPUAndMemory(pod) {
		options.NonMissingContainerRequests = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(100, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(200<<20, resource.BinarySI),
		}
		if resourcehelper.IsPodLevelRequestsSet(pod) {
			for name := range requests {
				delete(options.NonMissingContainerRequests, name)
			}
		}
		estimate = resourcehelper.PodRequests(pod, options)
	}

	return &Shape{
		labelBloom: bloomOf(pod.Labels),
		Pod:        pod,
		Requests:   resourcesOf(requests),
		Estimate:   Estimate{MilliCPU: estimate.Cpu().MilliValue(), Memory: estimate.Memory().Value()},
		HostPorts:  hostPorts(&pod.Spec),
	}
}

// requestsCPUAndMemory reports whether every container is sure to have both requests, so that there is nothing to estimate.
func requestsCPUAndMemory(pod *corev1.Pod) bool {
	lacksOne := func(container corev1.Container) bool {
		_, hasCPU := container.Resources.Requests[corev1.ResourceCPU]
		_, hasMemory := container.Resources.Requests[corev1.ResourceMemory]
		return !hasCPU || !hasMemory
	}
	// During a resize, the requests may come from the status.
	hasStatus := len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses)+len(pod.Status.Conditions) > 0
	lacksAny := slices.ContainsFunc(pod.Spec.Containers, lacksOne) || slices.ContainsFunc(pod.Spec.InitContainers, lacksOne)
	return !hasStatus && !lacksAny
}

// Priority returns spec.priority, or zero if that is not set.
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
