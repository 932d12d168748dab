package apiserver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

var specPath = field.NewPath("spec")

// Validate returns the first reason for which the API server would refuse a workload or a pod, or nil. It has
// only the rules that matter to a rollout. The object must have its defaults set, and old is nil for a create.
// Server does not call Validate.
func Validate(old, object cluster.APIObject) *field.Error {
	var kindErr *field.Error
	switch object := object.(type) {
	case *appsv1.Deployment:
		kindErr = validateDeployment(&object.Spec)
	case *appsv1.StatefulSet:
		kindErr = validateStatefulSet(old, &object.Spec)
	case *appsv1.DaemonSet:
		kindErr = validateDaemonSet(&object.Spec)
	case *appsv1.ReplicaSet:
	case *corev1.ReplicationController:
		return validateReplicationController(&object.Spec)
	case *corev1.Pod:
		return validatePodSpec(&object.Spec, specPath)
	default:
		return nil
	}
	// An error in the fields that all the kinds share takes precedence.
	if err := validateWorkload(old, object); err != nil {
		return err
	}
	return kindErr
}

// selectorOf returns the spec.selector of a workload in the apps group.
func selectorOf(workload cluster.APIObject) *metav1.LabelSelector {
	return fieldOf("Spec", workload).FieldByName("Selector").Interface().(*metav1.LabelSelector)
}

// templateOf returns the spec.template of a workload in the apps group.
func templateOf(workload cluster.APIObject) *corev1.PodTemplateSpec {
	return fieldOf("Spec", workload).FieldByName("Template").Addr().Interface().(*corev1.PodTemplateSpec)
}

// validateWorkload checks the fields that the workloads in the apps group have in common.
func validateWorkload(old, object cluster.APIObject) *field.Error {
	if replicas := cluster.Replicas(object); replicas != nil && *replicas < 0 {
		return field.Invalid(specPath.Child("replicas"), *replicas, "must not be negative")
	}
	if seconds := fieldOf("Spec", object).FieldByName("MinReadySeconds").Int(); seconds < 0 {
		return field.Invalid(specPath.Child("minReadySeconds"), seconds, "must not be negative")
	}
	if old != nil && !equality.Semantic.DeepEqual(selectorOf(old), selectorOf(object)) {
		return immutable("selector")
	}
	metaErrs := apivalidation.ValidateObjectMetaAccessor(object, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	if err := firstError(metaErrs); err != nil {
		return err
	}
	if err := validateSelector(selectorOf(object), templateOf(object)); err != nil {
		return err
	}
	return validateTemplate(templateOf(object))
}

func validateReplicationController(spec *corev1.ReplicationControllerSpec) *field.Error {
	if spec.Template == nil {
		return field.Required(specPath.Child("template"), "")
	}
	if err := validateSelector(&metav1.LabelSelector{MatchLabels: spec.Selector}, spec.Template); err != nil {
		return err
	}
	return validateTemplate(spec.Template)
}

// firstError returns the error whose text sorts first, or nil. The validation library lists the errors for
// labels and annotations in map order, which varies between runs.
func firstError(errs field.ErrorList) *field.Error {
	if len(errs) == 0 {
		return nil
	}
	return slices.MinFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
}

func immutable(name string) *field.Error {
	return field.Forbidden(specPath.Child(name), "this field is immutable; to change it, delete the object and create it anew")
}

func validateSelector(selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) *field.Error {
	path := specPath.Child("selector")
	podLabels := labels.Set(template.Labels)
	converted, err := metav1.LabelSelectorAsSelector(selector)
	switch {
	case err != nil:
		return field.Invalid(path, field.OmitValueType{}, err.Error())
	case selector == nil || converted.Empty():
		return field.Required(path, "it must select the template's labels")
	case !converted.Matches(podLabels):
		detail := fmt.Sprintf("the selector %s does not match them", converted)
		return field.Invalid(specPath.Child("template", "metadata", "labels"), podLabels.String(), detail)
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
	if err := firstError(metavalidation.ValidateLabels(template.Labels, path.Child("metadata", "labels"))); err != nil {
		return err
	}
	return validatePodSpec(&template.Spec, path.Child("spec"))
}

func validatePodSpec(spec *corev1.PodSpec, path *field.Path) *field.Error {
	if len(spec.Containers) == 0 {
		return field.Required(path.Child("containers"), "")
	}
	usedNames := map[string]bool{}
	if err := validateContainers(spec.Containers, usedNames, path.Child("containers")); err != nil {
		return err
	}
	if err := validateContainers(spec.InitContainers, usedNames, path.Child("initContainers")); err != nil {
		return err
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		if constraint.MaxSkew < 1 || constraint.TopologyKey == "" || constraint.WhenUnsatisfiable == "" {
			const detail = "it needs a topologyKey, whenUnsatisfiable and a maxSkew above 0"
			return field.Required(path.Child("topologySpreadConstraints").Index(i), detail)
		}
	}
	return nil
}

// validateContainers adds the containers' names to usedNames, because a name must be unique across both of a
// pod's lists.
func validateContainers(containers []corev1.Container, usedNames map[string]bool, listPath *field.Path) *field.Error {
	for i := range containers {
		container := &containers[i]
		path := listPath.Index(i)
		if problems := validation.IsDNS1123Label(container.Name); len(problems) > 0 {
			return field.Invalid(path.Child("name"), container.Name, problems[0])
		}
		if usedNames[container.Name] {
			return field.Duplicate(path.Child("name"), container.Name)
		}
		usedNames[container.Name] = true
		if strings.TrimSpace(container.Image) == "" {
			return field.Required(path.Child("image"), "")
		}
		if over := resourcesOverLimit(&container.Resources); len(over) > 0 {
			name := over[0]
			request, limit := container.Resources.Requests[name], container.Resources.Limits[name]
			detail := fmt.Sprintf("container %s requests %s of %s, which is more than its limit of %s",
				container.Name, &request, name, &limit)
			return field.Invalid(path.Child("resources", "requests"), field.OmitValueType{}, detail)
		}
	}
	return nil
}

// resourcesOverLimit returns the sorted names of the resources whose request is greater than their limit.
func resourcesOverLimit(resources *corev1.ResourceRequirements) []corev1.ResourceName {
	var names []corev1.ResourceName
	for name, limit := range resources.Limits {
		if request := resources.Requests[name]; request.Cmp(limit) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
