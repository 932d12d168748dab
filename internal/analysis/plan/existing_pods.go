package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// listPodEdit records a manifest for a pod that exists, if it changes the pod. A snapshot has only some of a pod's
// fields, but they include those that an update may change, and that could matter.
func (c *change) listPodEdit(b *Baseline, live *corev1.Pod, source manifest.Object) error {
	typed, err := source.Typed()
	if err != nil {
		return source.FieldError("", err)
	}
	if changed := changedPartsOfPod(live, typed.(*corev1.Pod)); len(changed) > 0 {
		c.notModelled("the change to the %s of %s: a pod that exists stays as it is",
			text.List(changed), cluster.RefOf(live).RelativeTo(b.namespace))
	}
	return nil
}

// changedPartsOfPod ignores what only the live pod has, since admission and controllers add to a pod.
func changedPartsOfPod(live, wanted *corev1.Pod) (parts []string) {
	if !equality.Semantic.DeepDerivative(wanted.Labels, live.Labels) {
		parts = append(parts, "labels")
	}
	containers := slices.Concat(live.Spec.InitContainers, live.Spec.Containers)
	for _, container := range slices.Concat(wanted.Spec.InitContainers, wanted.Spec.Containers) {
		i := slices.IndexFunc(containers, func(other corev1.Container) bool { return other.Name == container.Name })
		if i < 0 || containers[i].Image != container.Image ||
			!equality.Semantic.DeepDerivative(container.Resources, containers[i].Resources) {
			parts = append(parts, "container "+container.Name)
		}
	}
	isNew := func(toleration corev1.Toleration) bool {
		isSame := func(other corev1.Toleration) bool { return equality.Semantic.DeepEqual(other, toleration) }
		return !slices.ContainsFunc(live.Spec.Tolerations, isSame)
	}
	if slices.ContainsFunc(wanted.Spec.Tolerations, isNew) {
		parts = append(parts, "tolerations")
	}
	if !equality.Semantic.DeepDerivative(wanted.Spec.ActiveDeadlineSeconds, live.Spec.ActiveDeadlineSeconds) {
		parts = append(parts, "deadline")
	}
	return parts
}
