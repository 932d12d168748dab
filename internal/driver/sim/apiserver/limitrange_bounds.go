package apiserver

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// bound is one entry in the min, max or maxLimitRequestRatio of a LimitRange item. Its errors have the real
// server's wording, because "why" and "plan" quote them.
type bound struct {
	per      corev1.LimitType
	resource corev1.ResourceName
	value    resource.Quantity
}

// boundsOf returns the entries of one of an item's lists, sorted by resource.
func boundsOf(item corev1.LimitRangeItem, list corev1.ResourceList) []bound {
	var bounds []bound
	for _, name := range slices.Sorted(maps.Keys(list)) {
		bounds = append(bounds, bound{per: item.Type, resource: name, value: list[name]})
	}
	return bounds
}

// checkBounds returns one result for each of an item's bounds, which is nil if the resources are within it.
func checkBounds(item corev1.LimitRangeItem, resources corev1.ResourceRequirements) []error {
	var results []error
	for _, b := range boundsOf(item, item.Min) {
		results = append(results, b.checkMin(resources))
	}
	for _, b := range boundsOf(item, item.Max) {
		results = append(results, b.checkMax(resources))
	}
	for _, b := range boundsOf(item, item.MaxLimitRequestRatio) {
		results = append(results, b.checkRatio(resources))
	}
	return results
}

// checkMin requires a request, and holds both the request and any limit to the minimum.
func (b bound) checkMin(resources corev1.ResourceRequirements) error {
	if _, given := resources.Requests[b.resource]; !given {
		return b.usageError("minimum", ".  No request is specified")
	}
	if err := b.checkAtLeast("request", resources.Requests); err != nil {
		return err
	}
	return b.checkAtLeast("limit", resources.Limits)
}

// checkMax requires a limit, and holds both the limit and any request to the maximum.
func (b bound) checkMax(resources corev1.ResourceRequirements) error {
	if _, given := resources.Limits[b.resource]; !given {
		return b.usageError("maximum", ".  No limit is specified")
	}
	if err := b.checkAtMost("limit", resources.Limits); err != nil {
		return err
	}
	return b.checkAtMost("request", resources.Requests)
}

func (b bound) checkAtLeast(label string, list corev1.ResourceList) error {
	if amount, given := list[b.resource]; given && amount.Cmp(b.value) < 0 {
		return b.usageError("minimum", fmt.Sprintf(", but %s is %s", label, &amount))
	}
	return nil
}

func (b bound) checkAtMost(label string, list corev1.ResourceList) error {
	if amount, given := list[b.resource]; given && amount.Cmp(b.value) > 0 {
		return b.usageError("maximum", fmt.Sprintf(", but %s is %s", label, &amount))
	}
	return nil
}

func (b bound) usageError(side, detail string) error {
	return fmt.Errorf("%s %s usage per %s is %s%s", side, b.resource, b.per, &b.value, detail)
}

// ratioTolerance keeps floating-point rounding from refusing a ratio that equals maxLimitRequestRatio.
const ratioTolerance = 1 + 1e-9

func (b bound) checkRatio(resources corev1.ResourceRequirements) error {
	request, limit := resources.Requests[b.resource], resources.Limits[b.resource]
	if request.IsZero() {
		return b.ratioError("no request is specified or request is 0")
	}
	if limit.IsZero() {
		return b.ratioError("no limit is specified or limit is 0")
	}
	ratio := limit.AsApproximateFloat64() / request.AsApproximateFloat64()
	if ratio > b.value.AsApproximateFloat64()*ratioTolerance {
		return b.ratioError(fmt.Sprintf("provided ratio is %f", ratio))
	}
	return nil
}

func (b bound) ratioError(detail string) error {
	return fmt.Errorf("%s max limit to request ratio per %s is %s, but %s", b.resource, b.per, &b.value, detail)
}
