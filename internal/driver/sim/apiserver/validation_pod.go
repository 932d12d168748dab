package apiserver

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file has the errors that a pod can have although its template is valid. They are in the real server's words,
// because a controller puts them in a condition, and "why" and "plan" quote that.

const requiredTerms = "requiredDuringSchedulingIgnoredDuringExecution"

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
func podSpecErrors(spec *corev1.PodSpec, path *field.Path) (errs field.ErrorList) {
	for at, container := range allContainers(spec, path) {
		errs = append(errs, resourceErrors(&container.Resources, at.Child("resources"))...)
	}
	for at, term := range requiredPodTerms(spec.Affinity, path.Child("affinity")) {
		errs = append(errs, labelKeyErrors(term.MatchLabelKeys, term.LabelSelector, at)...)
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		at := path.Child("topologySpreadConstraints").Index(i)
		errs = append(errs, labelKeyErrors(constraint.MatchLabelKeys, constraint.LabelSelector, at)...)
	}
	return slices.Concat(errs,
		hostPortErrors(spec.Containers, path.Child("containers")),
		podResourceErrors(spec, path.Child("resources")),
		dnsLabelErrors(spec.Hostname, path.Child("hostname")),
		dnsLabelErrors(spec.Subdomain, path.Child("subdomain")),
	)
}

// allContainers yields each container and then each init container, with its path.
func allContainers(spec *corev1.PodSpec, path *field.Path) iter.Seq2[*field.Path, *corev1.Container] {
	return bothLists(spec.Containers, path.Child("containers"), spec.InitContainers, path.Child("initContainers"))
}

// requiredPodTerms yields the terms of a pod's affinity and anti-affinity, which may be nil, with their paths.
func requiredPodTerms(affinity *corev1.Affinity, path *field.Path) iter.Seq2[*field.Path, *corev1.PodAffinityTerm] {
	var together, apart []corev1.PodAffinityTerm
	if affinity != nil && affinity.PodAffinity != nil {
		together = affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity != nil && affinity.PodAntiAffinity != nil {
		apart = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return bothLists(together, path.Child("podAffinity", requiredTerms), apart, path.Child("podAntiAffinity", requiredTerms))
}

func bothLists[T any](first []T, firstPath *field.Path, second []T, secondPath *field.Path) iter.Seq2[*field.Path, *T] {
	return func(yield func(*field.Path, *T) bool) {
		for i := range first {
			if !yield(firstPath.Index(i), &first[i]) {
				return
			}
		}
		for i := range second {
			if !yield(secondPath.Index(i), &second[i]) {
				return
			}
		}
	}
}

// hostPortErrors finds a host port that is asked for twice. On the host's network, every port of a pod is one.
func hostPortErrors(containers []corev1.Container, listPath *field.Path) (errs field.ErrorList) {
	var taken []string
	for i := range containers {
		for j, port := range containers[i].Ports {
			if port.HostPort == 0 {
				continue
			}
			address := fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort)
			if slices.Contains(taken, address) {
				errs = append(errs, field.Duplicate(listPath.Index(i).Child("ports").Index(j).Child("hostPort"), address))
			}
			taken = append(taken, address)
		}
	}
	return errs
}

// labelKeyErrors finds a key of matchLabelKeys that the selector has twice. That happens to a pod whose template has
// the key in both, once the key has been merged into the selector.
func labelKeyErrors(keys []string, selector *metav1.LabelSelector, at *field.Path) (errs field.ErrorList) {
	if selector == nil {
		return nil
	}
	for i, key := range keys {
		uses := 0
		if _, found := selector.MatchLabels[key]; found {
			uses++
		}
		for _, requirement := range selector.MatchExpressions {
			if requirement.Key == key {
				uses++
			}
		}
		if uses > 1 {
			errs = append(errs, field.Invalid(at.Index(i), key, "exists in both matchLabelKeys and labelSelector"))
		}
	}
	return errs
}

// dnsLabelErrors checks a name that may be empty.
func dnsLabelErrors(name string, path *field.Path) (errs field.ErrorList) {
	if name == "" {
		return nil
	}
	for _, problem := range validation.IsDNS1123Label(name) {
		errs = append(errs, field.Invalid(path, name, problem))
	}
	return errs
}

// sorted orders errors by their text. The validation library lists the errors for labels and annotations in map
// order, which varies between runs.
func sorted(errs field.ErrorList) field.ErrorList {
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return errs
}
