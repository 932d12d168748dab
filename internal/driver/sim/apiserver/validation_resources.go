package apiserver

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
)

func sortedNames(list corev1.ResourceList) []corev1.ResourceName {
	return slices.Sorted(maps.Keys(list))
}

// resourceErrors checks the requests and limits of a container, or those of a whole pod.
func resourceErrors(resources *corev1.ResourceRequirements, path *field.Path) (errs field.ErrorList) {
	errs = append(errs, amountErrors(resources.Limits, path.Child("limits"))...)
	errs = append(errs, amountErrors(resources.Requests, path.Child("requests"))...)
	for _, name := range sortedNames(resources.Requests) {
		request := resources.Requests[name]
		limit, limited := resources.Limits[name]
		mustEqual := isHugePages(name) || isExtended(name)
		switch {
		case mustEqual && !limited:
			errs = append(errs, field.Required(path.Child("limits"), "Limit must be set for non overcommitable resources"))
		case mustEqual && request.Cmp(limit) != 0:
			detail := fmt.Sprintf("must be equal to %s limit of %s", name, &limit)
			errs = append(errs, field.Invalid(path.Child("requests"), request.String(), detail))
		case limited && request.Cmp(limit) > 0:
			detail := fmt.Sprintf("must be less than or equal to %s limit of %s", name, &limit)
			errs = append(errs, field.Invalid(path.Child("requests"), request.String(), detail))
		}
	}
	return errs
}

// isExtended reports whether a resource, such as nvidia.com/gpu, is outside Kubernetes' own domain.
func isExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func amountErrors(list corev1.ResourceList, listPath *field.Path) (errs field.ErrorList) {
	for _, name := range sortedNames(list) {
		amount := list[name]
		if !canOvercommit(name) && !isHugePages(name) && !strings.Contains(string(name), "/") {
			errs = append(errs, field.Invalid(listPath.Key(string(name)), name, "must be a standard resource for containers"))
		}
		if amount.Sign() < 0 {
			errs = append(errs, field.Invalid(listPath.Key(string(name)), amount.String(), "must be greater than or equal to 0"))
		}
		if isExtended(name) && amount.MilliValue()%1000 != 0 {
			errs = append(errs, field.Invalid(listPath.Key(string(name)), amount.String(), "must be an integer"))
		}
	}
	return errs
}

// podResourceErrors checks spec.resources, which must be enough for the containers.
func podResourceErrors(spec *corev1.PodSpec, path *field.Path) field.ErrorList {
	own := spec.Resources
	if own == nil {
		return nil
	}
	errs := resourceErrors(own, path)
	needed := resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	for _, name := range sortedNames(own.Requests) {
		request, total := own.Requests[name], needed[name]
		if total.Cmp(request) > 0 {
			detail := fmt.Sprintf("must be greater than or equal to aggregate container requests of %s", &total)
			errs = append(errs, field.Invalid(path.Child("requests").Key(string(name)), request.String(), detail))
		}
	}
	for i := range spec.Containers {
		for _, name := range sortedNames(own.Limits) {
			limit, podLimit := spec.Containers[i].Resources.Limits[name], own.Limits[name]
			if limit.Cmp(podLimit) > 0 {
				at := path.Child("containers").Index(i).Key(string(name)).Child("limits")
				detail := fmt.Sprintf("must be less than or equal to pod limits of %s", &podLimit)
				errs = append(errs, field.Invalid(at, limit.String(), detail))
			}
		}
	}
	return errs
}
