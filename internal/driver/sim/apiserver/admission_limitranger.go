package apiserver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// addMissing returns the list with what it lacks taken from the first of the others that has it.
func addMissing(list corev1.ResourceList, others ...corev1.ResourceList) corev1.ResourceList {
	for _, other := range others {
		for name, amount := range other {
			if _, given := list[name]; !given {
				if list == nil {
					list = corev1.ResourceList{}
				}
				list[name] = amount
			}
		}
	}
	return list
}

// admitLimitRanger gives containers their namespace's default resources, and refuses those outside its bounds.
func admitLimitRanger(s *Server, pod *corev1.Pod) (err error) {
	var items []corev1.LimitRangeItem
	for _, object := range s.In(cluster.KindLimitRange, pod.Namespace) {
		items = append(items, object.(*corev1.LimitRange).Spec.Limits...)
	}
	eachContainer(&pod.Spec, func(c *corev1.Container) {
		for _, item := range items {
			if item.Type == corev1.LimitTypeContainer {
				c.Resources.Limits = addMissing(c.Resources.Limits, item.Default, item.Max)
				c.Resources.Requests = addMissing(c.Resources.Requests, item.DefaultRequest, item.Default, item.Max, item.Min)
			}
		}
	})
	for _, item := range items {
		switch item.Type {
		case corev1.LimitTypeContainer:
			eachContainer(&pod.Spec, func(c *corev1.Container) {
				err = cmp.Or(err, checkRequestsWithinLimits(c), checkRange(item, c.Resources.Requests, c.Resources.Limits))
			})
		case corev1.LimitTypePod:
			options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
			err = cmp.Or(err, checkRange(item, resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options)))
		default:
		}
	}
	return err
}

func checkRange(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(addMissing(nil, item.Min, item.Max, item.MaxLimitRequestRatio))) {
		request, limit := requests[name], limits[name]
		if least, bounded := item.Min[name]; bounded && request.Cmp(least) < 0 {
			return fmt.Errorf("minimum %s usage per %s is %s, but request is %s", name, item.Type, &least, &request)
		}
		if most, bounded := item.Max[name]; bounded && (limit.IsZero() || limit.Cmp(most) > 0) {
			return fmt.Errorf("maximum %s usage per %s is %s, but limit is %s", name, item.Type, &most, &limit)
		}
		if ratio, bounded := item.MaxLimitRequestRatio[name]; bounded &&
			(limit.IsZero() || limit.AsApproximateFloat64() > ratio.AsApproximateFloat64()*request.AsApproximateFloat64()*(1+1e-9)) {
			return fmt.Errorf("%s max limit to request ratio per %s is %s, but request is %s and limit is %s", name, item.Type, &ratio, &request, &limit)
		}
	}
	return nil
}

func checkRequestsWithinLimits(c *corev1.Container) error {
	for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
		if request, limit := c.Resources.Requests[name], c.Resources.Limits[name]; request.Cmp(limit) > 0 {
			return fmt.Errorf("container %s requests %s of %s, which is more than its limit of %s", c.Name, &request, name, &limit)
		}
	}
	return nil
}
