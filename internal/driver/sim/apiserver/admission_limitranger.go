package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// admitLimitRangerDefaults gives a pod's containers the default resources of the namespace's LimitRanges.
func admitLimitRangerDefaults(s *Server, pod *corev1.Pod) error {
	for _, limitRange := range s.ListIn(cluster.KindLimitRange, pod.Namespace) {
		for _, item := range itemsOf(limitRange) {
			if item.Type == corev1.LimitTypeContainer {
				setDefaultResources(pod, item)
			}
		}
	}
	return nil
}

// admitLimitRangerForPod refuses a pod that is outside the bounds of a LimitRange.
func admitLimitRangerForPod(s *Server, pod *corev1.Pod) error {
	limitRanges := s.ListIn(cluster.KindLimitRange, pod.Namespace)
	return checkLimitRanges(limitRanges, func(item corev1.LimitRangeItem) []error { return podViolations(pod, item) })
}

// admitLimitRangerForClaim refuses a claim whose requested storage is outside the bounds of a LimitRange.
func admitLimitRangerForClaim(s *Server, claim *corev1.PersistentVolumeClaim) error {
	limitRanges := s.ListIn(cluster.KindLimitRange, claim.Namespace)
	return checkLimitRanges(limitRanges, func(item corev1.LimitRangeItem) []error { return claimViolations(claim, item) })
}

func itemsOf(limitRange cluster.APIObject) []corev1.LimitRangeItem {
	return limitRange.(*corev1.LimitRange).Spec.Limits
}

// checkLimitRanges returns every violation of the first LimitRange that has any, as one error.
func checkLimitRanges(limitRanges []cluster.APIObject, violationsOf func(corev1.LimitRangeItem) []error) error {
	for _, limitRange := range limitRanges {
		var violations []error
		for _, item := range itemsOf(limitRange) {
			violations = append(violations, violationsOf(item)...)
		}
		if err := utilerrors.NewAggregate(violations); err != nil {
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

// podViolations checks each container, or the pod as a whole, according to the item's type. The result may
// contain nil errors.
func podViolations(pod *corev1.Pod, item corev1.LimitRangeItem) []error {
	switch item.Type {
	case corev1.LimitTypeContainer:
		var violations []error
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			violations = append(violations, checkBounds(item, container.Resources)...)
		}
		return violations
	case corev1.LimitTypePod:
		options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
		return checkBounds(item, corev1.ResourceRequirements{
			Requests: resourcehelper.PodRequests(pod, options),
			Limits:   resourcehelper.PodLimits(pod, options),
		})
	default:
		return nil
	}
}

// claimViolations checks a claim's requests. Its limits play no part. The result may contain nil errors.
func claimViolations(claim *corev1.PersistentVolumeClaim, item corev1.LimitRangeItem) []error {
	if item.Type != corev1.LimitTypePersistentVolumeClaim {
		return nil
	}
	var violations []error
	for _, b := range boundsOf(item, item.Min) {
		violations = append(violations, b.checkAtLeast("request", claim.Spec.Resources.Requests))
	}
	for _, b := range boundsOf(item, item.Max) {
		violations = append(violations, b.checkAtMost("request", claim.Spec.Resources.Requests))
	}
	return violations
}
