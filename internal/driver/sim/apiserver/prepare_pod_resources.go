package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// preparePodResourcesForCreate completes spec.resources, the pod-level requests and limits, if the pod states any.
// It runs after the mutating rules, so the totals include the defaults of a LimitRange and any injected container.
func preparePodResourcesForCreate(_ *Server, pod *corev1.Pod) error {
	own := pod.Spec.Resources
	if own == nil || len(own.Requests)+len(own.Limits) == 0 {
		return nil
	}
	requests := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
	limits := resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{})

	// A request for huge pages must equal its limit, so it comes from the limit and not from the containers' requests.
	own.Limits = addMissing(own.Limits, only(limits, func(name corev1.ResourceName) bool {
		_, requested := own.Requests[name]
		return isHugePages(name) && !requested
	}))
	own.Requests = addMissing(own.Requests, only(requests, canOvercommit), own.Limits)

	for name, request := range own.Requests {
		if !everyContainerLimits(&pod.Spec, name) {
			continue
		}
		limit := limits[name]
		if request.Cmp(limit) > 0 {
			limit = request
		}
		own.Limits = addMissing(own.Limits, corev1.ResourceList{name: limit})
	}
	return nil
}

// only returns the amounts of those resources that can be set for a whole pod, and that pass the test.
func only(list corev1.ResourceList, test func(corev1.ResourceName) bool) corev1.ResourceList {
	kept := corev1.ResourceList{}
	for name := range list {
		if resourcehelper.IsSupportedPodLevelResource(name) && test(name) {
			kept[name] = list[name]
		}
	}
	return kept
}

func everyContainerLimits(spec *corev1.PodSpec, name corev1.ResourceName) bool {
	every := true
	eachContainer(spec, func(container *corev1.Container) {
		_, limited := container.Resources.Limits[name]
		every = every && limited
	})
	return every
}
