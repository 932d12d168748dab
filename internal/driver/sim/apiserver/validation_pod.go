package apiserver

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The validation of pods has the errors that people commonly make, in the real server's words and order, because
// "why" and "plan" quote them.

// validatePodForCreate returns an Invalid error with everything that is wrong with a new pod. A valid template can
// make an invalid pod: the pod has the labels and the hostname that its controller gave it, more defaults, and
// whatever admission has added.
func validatePodForCreate(_ *Server, pod *corev1.Pod) error {
	errs := slices.Concat(
		sorted(metavalidation.ValidateLabels(pod.Labels, field.NewPath("metadata", "labels"))),
		podSpecErrors(&pod.Spec, specPath),
		imageErrors(pod.Spec.Containers, specPath.Child("containers")),
		imageErrors(pod.Spec.InitContainers, specPath.Child("initContainers")),
	)
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Kind: cluster.KindPod.String()}, pod.Name, errs)
}

// imageErrors has the rule for images that applies to pods and not to templates.
func imageErrors(containers []corev1.Container, path *field.Path) (errs field.ErrorList) {
	for i := range containers {
		if image := containers[i].Image; image != strings.TrimSpace(image) {
			errs = append(errs, field.Invalid(path.Index(i).Child("image"), image, "must not have leading or trailing whitespace"))
		}
	}
	return errs
}

// podSpecErrors has the rules that pods and templates share.
func podSpecErrors(spec *corev1.PodSpec, path *field.Path) field.ErrorList {
	return slices.Concat(
		volumeErrors(spec.Volumes, path.Child("volumes")),
		containerErrors(spec, path),
		podResourceErrors(spec, path.Child("resources")),
		hostNetworkErrors(spec, path.Child("containers")),
		affinityErrors(spec.Affinity, path.Child("affinity")),
		spreadErrors(spec.TopologySpreadConstraints, path.Child("topologySpreadConstraints")),
		optionalNameErrors(spec.ServiceAccountName, validation.IsDNS1123Subdomain, path.Child("serviceAccountName")),
		optionalNameErrors(spec.Hostname, validation.IsDNS1123Label, path.Child("hostname")),
		optionalNameErrors(spec.Subdomain, validation.IsDNS1123Label, path.Child("subdomain")),
		tolerationErrors(spec.Tolerations, path.Child("tolerations")),
	)
}

func volumeErrors(volumes []corev1.Volume, listPath *field.Path) (errs field.ErrorList) {
	for i := range volumes {
		name := volumes[i].Name
		path := listPath.Index(i).Child("name")
		errs = append(errs, requiredLabelErrors(name, path)...)
		if hasVolume(volumes[:i], name) {
			errs = append(errs, field.Duplicate(path, name))
		}
	}
	return errs
}

func hasVolume(volumes []corev1.Volume, name string) bool {
	for i := range volumes {
		if volumes[i].Name == name {
			return true
		}
	}
	return false
}

// hostNetworkErrors accepts a hostPort of zero, which a template may have and which defaulting replaces in a pod.
func hostNetworkErrors(spec *corev1.PodSpec, path *field.Path) (errs field.ErrorList) {
	if !spec.HostNetwork {
		return nil
	}
	for i := range spec.Containers {
		for j, port := range spec.Containers[i].Ports {
			if port.HostPort != 0 && port.HostPort != port.ContainerPort {
				const detail = "must match `containerPort` when `hostNetwork` is true"
				errs = append(errs, field.Invalid(path.Index(i).Child("ports").Index(j).Child("hostPort"), port.HostPort, detail))
			}
		}
	}
	return errs
}

// requiredLabelErrors checks a name that must be given, and must be a DNS label.
func requiredLabelErrors(name string, path *field.Path) field.ErrorList {
	if name == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	return errorsFor(path, name, apivalidation.NameIsDNSLabel(name, false))
}

func optionalNameErrors(name string, problemsOf func(string) []string, path *field.Path) field.ErrorList {
	if name == "" {
		return nil
	}
	return errorsFor(path, name, problemsOf(name))
}

// errorsFor returns an error for each of a value's problems.
func errorsFor[Value string | int32](path *field.Path, value Value, problems []string) (errs field.ErrorList) {
	for _, problem := range problems {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

// sorted orders errors by their text. The validation library lists the errors for labels and annotations in map
// order, which varies between runs.
func sorted(errs field.ErrorList) field.ErrorList {
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return errs
}
