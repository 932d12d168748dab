package apiserver

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// admitLimitRanger gives a pod's containers the default resources of the namespace's LimitRanges, and refuses
// the pod if it is outside their bounds.
func admitLimitRanger(s *Server, pod *corev1.Pod) error {
	var items []corev1.LimitRangeItem
	for _, object := range s.listIn(cluster.KindLimitRange, pod.Namespace) {
		items = append(items, object.(*corev1.LimitRange).Spec.Limits...)
	}
	for _, item := range items {
		if item.Type == corev1.LimitTypeContainer {
			setDefaultResources(pod, item)
		}
	}
	for _, item := range items {
		if err := checkPodRange(pod, item); err != nil {
			return err
		}
	}
	return nil
}

// setDefaultResources fills in the requests and limits that containers omit. The fallbacks stand for the
// defaulting of the LimitRange itself, in which default falls back to max, and defaultRequest to default and
// then to min.
func setDefaultResources(pod *corev1.Pod, item corev1.LimitRangeItem) {
	eachContainer(&pod.Spec, func(container *corev1.Container) {
		resources := &container.Resources
		resources.Limits = addMissing(resources.Limits, item.Default, item.Max)
		resources.Requests = addMissing(resources.Requests, item.DefaultRequest, item.Default, item.Max, item.Min)
	})
}

// addMissing adds to a list the resources that it lacks, each from the first fallback that has it. It returns
// the list, which is a new map if it was nil.
func addMissing(list corev1.ResourceList, fallbacks ...corev1.ResourceList) corev1.ResourceList {
	for _, fallback := range fallbacks {
		for name, amount := range fallback {
			if _, given := list[name]; given {
				continue
			}
			if list == nil {
				list = corev1.ResourceList{}
			}
			list[name] = amount
		}
	}
	return list
}

func checkPodRange(pod *corev1.Pod, item corev1.LimitRangeItem) error {
	switch item.Type {
	case corev1.LimitTypeContainer:
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			// A default limit may be lower than the container's own request.
			if err := checkRequestsWithinLimits(&container); err != nil {
				return err
			}
			if err := checkRange(item, container.Resources.Requests, container.Resources.Limits); err != nil {
				return err
			}
		}
	case corev1.LimitTypePod:
		options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
		return checkRange(item, resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options))
	default:
	}
	return nil
}

// ratioTolerance keeps floating-point rounding from refusing a ratio that equals maxLimitRequestRatio.
const ratioTolerance = 1 + 1e-9

// checkRange returns an error for the first resource that violates min, max or maxLimitRequestRatio.
func checkRange(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(addMissing(nil, item.Min, item.Max, item.MaxLimitRequestRatio))) {
		request, limit := requests[name], limits[name]
		if least, bounded := item.Min[name]; bounded && request.Cmp(least) < 0 {
			return fmt.Errorf("minimum %s usage per %s is %s, but request is %s", name, item.Type, &least, &request)
		}
		_, hasLimit := limits[name]
		if least, bounded := item.Min[name]; bounded && hasLimit && limit.Cmp(least) < 0 {
			return fmt.Errorf("minimum %s usage per %s is %s, but limit is %s", name, item.Type, &least, &limit)
		}
		if most, bounded := item.Max[name]; bounded && (limit.IsZero() || limit.Cmp(most) > 0) {
			return fmt.Errorf("maximum %s usage per %s is %s, but limit is %s", name, item.Type, &most, &limit)
		}
		if most, bounded := item.Max[name]; bounded && request.Cmp(most) > 0 {
			return fmt.Errorf("maximum %s usage per %s is %s, but request is %s", name, item.Type, &most, &request)
		}
		ratio, bounded := item.MaxLimitRequestRatio[name]
		highestLimit := ratio.AsApproximateFloat64() * request.AsApproximateFloat64() * ratioTolerance
		if bounded && (limit.IsZero() || limit.AsApproximateFloat64() > highestLimit) {
			return fmt.Errorf("%s max limit to request ratio per %s is %s, but request is %s and limit is %s",
				name, item.Type, &ratio, &request, &limit)
		}
	}
	return nil
}

func checkRequestsWithinLimits(container *corev1.Container) error {
	for _, name := range slices.Sorted(maps.Keys(container.Resources.Limits)) {
		request, limit := container.Resources.Requests[name], container.Resources.Limits[name]
		if request.Cmp(limit) > 0 {
			return fmt.Errorf("container %s requests %s of %s, which is more than its limit of %s", container.Name, &request, name, &limit)
		}
	}
	return nil
}
