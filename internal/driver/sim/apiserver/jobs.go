package apiserver

import (
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

const defaultBackoffLimit = 6

func defaultJob(spec *batchv1.JobSpec) {
	if spec.Parallelism == nil {
		spec.Parallelism = new(int32(1))
		orDefault(&spec.Completions, new(int32(1)))
	}
	if spec.BackoffLimitPerIndex != nil {
		orDefault(&spec.BackoffLimit, new(int32(math.MaxInt32)))
	}
	orDefault(&spec.BackoffLimit, new(int32(defaultBackoffLimit)))
	if policy := spec.PodFailurePolicy; policy != nil {
		orDefault(&spec.PodReplacementPolicy, new(batchv1.Failed))
		for _, rule := range policy.Rules {
			for i := range rule.OnPodConditions {
				orDefault(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
			}
		}
	}
	orDefault(&spec.PodReplacementPolicy, new(batchv1.TerminatingOrFailed))
	orDefault(&spec.CompletionMode, new(batchv1.NonIndexedCompletion))
	orDefault(&spec.Suspend, new(false))
	orDefault(&spec.ManualSelector, new(false))
	defaultPodSpec(&spec.Template.Spec)
}

// validateJob is Validate for a Job.
func validateJob(old cluster.APIObject, spec *batchv1.JobSpec) *field.Error {
	if *spec.Parallelism < 0 {
		return field.Invalid(specPath.Child("parallelism"), *spec.Parallelism, "must not be negative")
	}
	if spec.Completions != nil && *spec.Completions < 0 {
		return field.Invalid(specPath.Child("completions"), *spec.Completions, "must not be negative")
	}
	podPath := specPath.Child("template", "spec")
	if policy := spec.Template.Spec.RestartPolicy; policy != corev1.RestartPolicyNever && policy != corev1.RestartPolicyOnFailure {
		return field.Required(podPath.Child("restartPolicy"), "a Job needs Never or OnFailure")
	}
	if live, exists := old.(*batchv1.Job); exists {
		if name := changedImmutableField(&live.Spec, spec); name != "" {
			return immutable(name)
		}
	}
	return validatePodSpec(&spec.Template.Spec, podPath)
}

// changedImmutableField returns the name of a field that an update may not change and does, or "".
func changedImmutableField(live, wanted *batchv1.JobSpec) string {
	same := equality.Semantic.DeepEqual
	isResized := *wanted.CompletionMode == batchv1.IndexedCompletion && same(wanted.Completions, wanted.Parallelism)
	switch {
	case !same(fixedPartOf(&live.Template, *live.Suspend), fixedPartOf(&wanted.Template, *live.Suspend)):
		return "template"
	case !same(live.CompletionMode, wanted.CompletionMode):
		return "completionMode"
	case !same(live.Completions, wanted.Completions) && !isResized:
		return "completions"
	case !same(live.BackoffLimitPerIndex, wanted.BackoffLimitPerIndex):
		return "backoffLimitPerIndex"
	case !same(live.PodFailurePolicy, wanted.PodFailurePolicy):
		return "podFailurePolicy"
	}
	return ""
}

// fixedPartOf returns what an update must leave of a Job's template. A suspended Job may still be placed and sized.
func fixedPartOf(template *corev1.PodTemplateSpec, isSuspended bool) *corev1.PodTemplateSpec {
	fixed := template.DeepCopy()
	// A real API server adds these, and a manifest lacks them.
	for _, key := range []string{"job-name", "controller-uid", batchv1.JobNameLabel, batchv1.ControllerUidLabel} {
		delete(fixed.Labels, key)
	}
	if !isSuspended {
		return fixed
	}
	fixed.ObjectMeta = metav1.ObjectMeta{}
	fixed.Spec.NodeSelector = nil
	fixed.Spec.Affinity = nil
	fixed.Spec.Tolerations = nil
	fixed.Spec.SchedulingGates = nil
	for _, container := range allContainers(&fixed.Spec, specPath) {
		container.Resources = corev1.ResourceRequirements{}
	}
	return fixed
}
