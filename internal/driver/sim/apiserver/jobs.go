package apiserver

import (
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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
	// Parts of the template may change while a Job is suspended.
	live, exists := old.(*batchv1.Job)
	if exists && !*live.Spec.Suspend && !equality.Semantic.DeepEqual(live.Spec.Template.Spec, spec.Template.Spec) {
		return immutable("template")
	}
	return validatePodSpec(&spec.Template.Spec, podPath)
}
