package apiserver

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// validateAutoscaler checks the bounds of a HorizontalPodAutoscaler.
func validateAutoscaler(spec *autoscalingv2.HorizontalPodAutoscalerSpec) *field.Error {
	minReplicas := ptr.Deref(spec.MinReplicas, 1)
	switch {
	case minReplicas < 0:
		return field.Invalid(specPath.Child("minReplicas"), minReplicas, "must not be negative")
	case spec.MaxReplicas < max(minReplicas, 1):
		return field.Invalid(specPath.Child("maxReplicas"), spec.MaxReplicas, "must be at least 1, and at least minReplicas")
	}
	return nil
}
