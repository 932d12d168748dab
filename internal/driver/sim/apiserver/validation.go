package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

var specPath = field.NewPath("spec")

// Validate returns the first reason for which the API server would refuse a workload, or nil.
// It knows the rules that bear on a rollout, not all. Old is nil for a new object.
func Validate(old, object cluster.APIObject) *field.Error {
	var own *field.Error
	var selector *metav1.LabelSelector
	var template *corev1.PodTemplateSpec
	switch o := object.(type) {
	case *appsv1.Deployment:
		own, selector, template = validateDeployment(&o.Spec), o.Spec.Selector, &o.Spec.Template
	case *appsv1.StatefulSet:
		own, selector, template = validateStatefulSet(old, &o.Spec), o.Spec.Selector, &o.Spec.Template
	case *appsv1.DaemonSet:
		own, selector, template = validateDaemonSet(&o.Spec), o.Spec.Selector, &o.Spec.Template
	case *appsv1.ReplicaSet:
		selector, template = o.Spec.Selector, &o.Spec.Template
	case *corev1.ReplicationController:
		if o.Spec.Template == nil {
			return field.Required(specPath.Child("template"), "")
		}
		return cmp.Or(validateSelector(&metav1.LabelSelector{MatchLabels: o.Spec.Selector}, o.Spec.Template), validateTemplate(o.Spec.Template))
	case *corev1.Pod:
		return validatePodSpec(&o.Spec, specPath)
	default:
		return nil
	}
	if replicas := cluster.Replicas(object); replicas != nil && *replicas < 0 {
		return field.Invalid(specPath.Child("replicas"), *replicas, "must not be negative")
	}
	if seconds := fieldOf("Spec", object).FieldByName("MinReadySeconds").Int(); seconds < 0 {
		return field.Invalid(specPath.Child("minReadySeconds"), seconds, "must not be negative")
	}
	if old != nil && !equality.Semantic.DeepEqual(fieldOf("Spec", old).FieldByName("Selector").Interface(), selector) {
		return immutable("selector")
	}
	meta := apivalidation.ValidateObjectMetaAccessor(object, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	return cmp.Or(firstError(meta), validateSelector(selector, template), validateTemplate(template), own)
}

// CheckWhole refuses a stored workload that lacks what every controller counts on.
func CheckWhole(object cluster.APIObject) error {
	switch object.(type) {
	case *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet:
		spec := fieldOf("Spec", object)
		if spec.FieldByName("Selector").IsNil() || len(spec.FieldByName("Template").Interface().(corev1.PodTemplateSpec).Spec.Containers) == 0 {
			return errors.New("it has no selector or no containers")
		}
	}
	return nil
}

func firstError(problems field.ErrorList) *field.Error {
	if len(problems) == 0 {
		return nil
	}
	return slices.MinFunc(problems, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
}

func immutable(name string) *field.Error {
	return field.Forbidden(specPath.Child(name), "this field is immutable; to change it, delete the object and create it anew")
}

func validateSelector(selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) *field.Error {
	converted, err := metav1.LabelSelectorAsSelector(selector)
	switch path := specPath.Child("selector"); {
	case err != nil:
		return field.Invalid(path, field.OmitValueType{}, err.Error())
	case selector == nil || converted.Empty():
		return field.Required(path, "it must select the template's labels")
	case !converted.Matches(labels.Set(template.Labels)):
		return field.Invalid(specPath.Child("template", "metadata", "labels"), labels.Set(template.Labels).String(), fmt.Sprintf("the selector %s does not match them", converted))
	}
	return nil
}

func validateTemplate(template *corev1.PodTemplateSpec) *field.Error {
	path := specPath.Child("template")
	if policy := template.Spec.RestartPolicy; policy != corev1.RestartPolicyAlways {
		return field.NotSupported(path.Child("spec", "restartPolicy"), policy, []corev1.RestartPolicy{corev1.RestartPolicyAlways})
	}
	if template.Spec.ActiveDeadlineSeconds != nil {
		return field.Forbidden(path.Child("spec", "activeDeadlineSeconds"), "is not for pods that are kept running")
	}
	return cmp.Or(firstError(metavalidation.ValidateLabels(template.Labels, path.Child("metadata", "labels"))), validatePodSpec(&template.Spec, path.Child("spec")))
}

func validatePodSpec(spec *corev1.PodSpec, path *field.Path) *field.Error {
	if len(spec.Containers) == 0 {
		return field.Required(path.Child("containers"), "")
	}
	names := map[string]bool{}
	for i, c := range slices.Concat(spec.Containers, spec.InitContainers) {
		at := path.Child("containers").Index(i)
		if i >= len(spec.Containers) {
			at = path.Child("initContainers").Index(i - len(spec.Containers))
		}
		switch problems, tooMuch := validation.IsDNS1123Label(c.Name), checkRequestsWithinLimits(&c); {
		case len(problems) > 0:
			return field.Invalid(at.Child("name"), c.Name, problems[0])
		case names[c.Name]:
			return field.Duplicate(at.Child("name"), c.Name)
		case strings.TrimSpace(c.Image) == "":
			return field.Required(at.Child("image"), "")
		case tooMuch != nil:
			return field.Invalid(at.Child("resources", "requests"), field.OmitValueType{}, tooMuch.Error())
		}
		names[c.Name] = true
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		if constraint.MaxSkew < 1 || constraint.TopologyKey == "" || constraint.WhenUnsatisfiable == "" {
			return field.Required(path.Child("topologySpreadConstraints").Index(i), "it needs a topologyKey, whenUnsatisfiable and a maxSkew above 0")
		}
	}
	return nil
}

// parseIntOrPercent returns a limit as a number, or as a percentage.
func parseIntOrPercent(limit *intstr.IntOrString, path *field.Path, mostPercent int) (int, *field.Error) {
	amount, err := intstr.GetScaledValueFromIntOrPercent(limit, 100, true)
	switch {
	case err != nil || amount < 0:
		return 0, field.Invalid(path, limit.String(), "must be a whole number or a percentage, and not negative")
	case limit.Type == intstr.String && amount > mostPercent:
		return 0, field.Invalid(path, limit.String(), "must not be over 100%")
	}
	return amount, nil
}

func validateDeployment(spec *appsv1.DeploymentSpec) *field.Error {
	path, limits := specPath.Child("strategy"), spec.Strategy.RollingUpdate
	switch kind := spec.Strategy.Type; {
	case *spec.ProgressDeadlineSeconds <= spec.MinReadySeconds:
		return field.Invalid(specPath.Child("progressDeadlineSeconds"), *spec.ProgressDeadlineSeconds, "must be greater than minReadySeconds")
	case kind == appsv1.RecreateDeploymentStrategyType && limits != nil:
		return field.Forbidden(path.Child("rollingUpdate"), "may not be given with the type Recreate")
	case kind == appsv1.RecreateDeploymentStrategyType:
		return nil
	case kind != appsv1.RollingUpdateDeploymentStrategyType:
		return field.NotSupported(path.Child("type"), kind, []string{"Recreate", "RollingUpdate"})
	}
	path = path.Child("rollingUpdate")
	surge, surgeErr := parseIntOrPercent(limits.MaxSurge, path.Child("maxSurge"), math.MaxInt)
	unavailable, err := parseIntOrPercent(limits.MaxUnavailable, path.Child("maxUnavailable"), 100)
	if err = cmp.Or(surgeErr, err); err == nil && surge+unavailable == 0 {
		return field.Invalid(path.Child("maxUnavailable"), limits.MaxUnavailable.String(), "may not be 0 when maxSurge is 0, since the rollout could not move")
	}
	return err
}

func validateDaemonSet(spec *appsv1.DaemonSetSpec) *field.Error {
	path, limits := specPath.Child("updateStrategy"), spec.UpdateStrategy.RollingUpdate
	switch kind := spec.UpdateStrategy.Type; kind {
	case appsv1.OnDeleteDaemonSetStrategyType:
		return nil
	case appsv1.RollingUpdateDaemonSetStrategyType:
	default:
		return field.NotSupported(path.Child("type"), kind, []string{"OnDelete", "RollingUpdate"})
	}
	path = path.Child("rollingUpdate")
	surge, surgeErr := parseIntOrPercent(limits.MaxSurge, path.Child("maxSurge"), 100)
	unavailable, err := parseIntOrPercent(limits.MaxUnavailable, path.Child("maxUnavailable"), 100)
	if err = cmp.Or(surgeErr, err); err == nil && (surge == 0) == (unavailable == 0) {
		return field.Invalid(path.Child("maxUnavailable"), limits.MaxUnavailable.String(), "exactly one of maxUnavailable and maxSurge must be 0")
	}
	return err
}

func validateStatefulSet(old cluster.APIObject, spec *appsv1.StatefulSetSpec) *field.Error {
	if before, updating := old.(*appsv1.StatefulSet); updating {
		sameClaim := func(a, b corev1.PersistentVolumeClaim) bool {
			return equality.Semantic.DeepEqual(a.ObjectMeta, b.ObjectMeta) && equality.Semantic.DeepEqual(a.Spec, b.Spec)
		}
		switch {
		case before.Spec.ServiceName != spec.ServiceName:
			return immutable("serviceName")
		case before.Spec.PodManagementPolicy != spec.PodManagementPolicy:
			return immutable("podManagementPolicy")
		case !slices.EqualFunc(before.Spec.VolumeClaimTemplates, spec.VolumeClaimTemplates, sameClaim):
			return immutable("volumeClaimTemplates")
		}
	}
	path, limits := specPath.Child("updateStrategy"), spec.UpdateStrategy.RollingUpdate
	switch kind := spec.UpdateStrategy.Type; {
	case kind != appsv1.OnDeleteStatefulSetStrategyType && kind != appsv1.RollingUpdateStatefulSetStrategyType:
		return field.NotSupported(path.Child("type"), kind, []string{"OnDelete", "RollingUpdate"})
	case limits == nil:
		return nil
	case kind == appsv1.OnDeleteStatefulSetStrategyType:
		return field.Forbidden(path.Child("rollingUpdate"), "may not be given with the type OnDelete")
	case *limits.Partition < 0:
		return field.Invalid(path.Child("rollingUpdate", "partition"), *limits.Partition, "must not be negative")
	}
	path = path.Child("rollingUpdate", "maxUnavailable")
	unavailable, err := parseIntOrPercent(limits.MaxUnavailable, path, 100)
	if err == nil && unavailable == 0 {
		return field.Invalid(path, limits.MaxUnavailable.String(), "may not be 0, since the rollout could not move")
	}
	return err
}
