package snapshot

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// securedSpec has the parts of a trimmed spec that hold security contexts. A shape lacks those, but a plan needs them to
// know whether Pod Security admits a pod with what a webhook adds to it.
type securedSpec struct {
	pod                        *corev1.PodSecurityContext
	initContainers, containers []corev1.Container
}

// copySecurityContexts gives a trimmed spec the security contexts of the whole one. It shares the memory of an earlier
// result for the same shape where that is equal, and returns the result for the next call.
func copySecurityContexts(to, from *corev1.PodSpec, earlier securedSpec) securedSpec {
	if from.SecurityContext.Size() > 0 {
		to.SecurityContext = earlier.pod
		if !reflect.DeepEqual(earlier.pod, from.SecurityContext) {
			to.SecurityContext = from.SecurityContext
		}
	}
	to.InitContainers = withSecurityContexts(to.InitContainers, from.InitContainers, earlier.initContainers)
	to.Containers = withSecurityContexts(to.Containers, from.Containers, earlier.containers)
	return securedSpec{to.SecurityContext, to.InitContainers, to.Containers}
}

func withSecurityContexts(trimmed, whole, earlier []corev1.Container) []corev1.Container {
	isAlike := func(a, b corev1.Container) bool { return reflect.DeepEqual(a.SecurityContext, b.SecurityContext) }
	switch {
	case slices.EqualFunc(trimmed, whole, isAlike):
		return trimmed
	case slices.EqualFunc(earlier, whole, isAlike):
		return earlier
	}
	trimmed = slices.Clone(trimmed)
	for i := range trimmed {
		trimmed[i].SecurityContext = whole[i].SecurityContext
	}
	return trimmed
}
