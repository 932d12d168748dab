package apiserver

import (
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file has the validation that is specific to one kind of workload, which is mostly of its update strategy.

func validateDeployment(spec *appsv1.DeploymentSpec) *field.Error {
	if deadline := *spec.ProgressDeadlineSeconds; deadline <= spec.MinReadySeconds {
		return field.Invalid(specPath.Child("progressDeadlineSeconds"), deadline, "must be greater than minReadySeconds")
	}
	path := specPath.Child("strategy", "rollingUpdate")
	rolling := spec.Strategy.RollingUpdate
	switch spec.Strategy.Type {
	case appsv1.RecreateDeploymentStrategyType:
		if rolling != nil {
			return field.Forbidden(path, "may not be given with the type Recreate")
		}
		return nil
	case appsv1.RollingUpdateDeploymentStrategyType:
	default:
		return field.NotSupported(specPath.Child("strategy", "type"), spec.Strategy.Type, []string{"Recreate", "RollingUpdate"})
	}
	surge, err := parseIntOrPercent(rolling.MaxSurge, path.Child("maxSurge"), math.MaxInt)
	if err != nil {
		return err
	}
	unavailable, err := parseIntOrPercent(rolling.MaxUnavailable, path.Child("maxUnavailable"), 100)
	if err != nil {
		return err
	}
	if surge == 0 && unavailable == 0 {
		const detail = "may not be 0 when maxSurge is 0, since the rollout could not move"
		return field.Invalid(path.Child("maxUnavailable"), rolling.MaxUnavailable.String(), detail)
	}
	return nil
}

func validateDaemonSet(spec *appsv1.DaemonSetSpec) *field.Error {
	strategy := &spec.UpdateStrategy
	switch strategy.Type {
	case appsv1.OnDeleteDaemonSetStrategyType:
		return nil
	case appsv1.RollingUpdateDaemonSetStrategyType:
	default:
		return field.NotSupported(specPath.Child("updateStrategy", "type"), strategy.Type, []string{"OnDelete", "RollingUpdate"})
	}
	path := specPath.Child("updateStrategy", "rollingUpdate")
	rolling := strategy.RollingUpdate
	surge, err := parseIntOrPercent(rolling.MaxSurge, path.Child("maxSurge"), 100)
	if err != nil {
		return err
	}
	unavailable, err := parseIntOrPercent(rolling.MaxUnavailable, path.Child("maxUnavailable"), 100)
	if err != nil {
		return err
	}
	if (surge == 0) == (unavailable == 0) {
		const detail = "exactly one of maxUnavailable and maxSurge must be 0"
		return field.Invalid(path.Child("maxUnavailable"), rolling.MaxUnavailable.String(), detail)
	}
	return nil
}

func validateStatefulSet(old cluster.APIObject, spec *appsv1.StatefulSetSpec) *field.Error {
	if before, isUpdate := old.(*appsv1.StatefulSet); isUpdate {
		if err := validateStatefulSetUpdate(&before.Spec, spec); err != nil {
			return err
		}
	}
	strategy := &spec.UpdateStrategy
	onDelete := strategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	if !onDelete && strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType {
		return field.NotSupported(specPath.Child("updateStrategy", "type"), strategy.Type, []string{"OnDelete", "RollingUpdate"})
	}
	path := specPath.Child("updateStrategy", "rollingUpdate")
	rolling := strategy.RollingUpdate
	switch {
	case rolling == nil:
		return nil
	case onDelete:
		return field.Forbidden(path, "may not be given with the type OnDelete")
	case *rolling.Partition < 0:
		return field.Invalid(path.Child("partition"), *rolling.Partition, "must not be negative")
	}
	path = path.Child("maxUnavailable")
	unavailable, err := parseIntOrPercent(rolling.MaxUnavailable, path, 100)
	if err != nil {
		return err
	}
	if unavailable == 0 {
		return field.Invalid(path, rolling.MaxUnavailable.String(), "may not be 0, since the rollout could not move")
	}
	return nil
}

func validateStatefulSetUpdate(old, spec *appsv1.StatefulSetSpec) *field.Error {
	sameClaim := func(a, b corev1.PersistentVolumeClaim) bool {
		return equality.Semantic.DeepEqual(a.ObjectMeta, b.ObjectMeta) && equality.Semantic.DeepEqual(a.Spec, b.Spec)
	}
	switch {
	case old.ServiceName != spec.ServiceName:
		return immutable("serviceName")
	case old.PodManagementPolicy != spec.PodManagementPolicy:
		return immutable("podManagementPolicy")
	case !slices.EqualFunc(old.VolumeClaimTemplates, spec.VolumeClaimTemplates, sameClaim):
		return immutable("volumeClaimTemplates")
	}
	return nil
}

// parseIntOrPercent validates a maxSurge or a maxUnavailable, and returns its number: 25 for both 25 and "25%".
func parseIntOrPercent(value *intstr.IntOrString, path *field.Path, maxPercent int) (int, *field.Error) {
	number, err := intstr.GetScaledValueFromIntOrPercent(value, 100, true)
	switch {
	case err != nil || number < 0:
		return 0, field.Invalid(path, value.String(), "must be a whole number or a percentage, and not negative")
	case value.Type == intstr.String && number > maxPercent:
		return 0, field.Invalid(path, value.String(), "must not be over 100%")
	}
	return number, nil
}
