package simjob

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

const (
	// A Job waits this long before it replaces a failed pod. The wait doubles with each failure in a row.
	initialBackoff = 10 * time.Second
	maxBackoff     = 10 * time.Minute

	// killedExitCode is assumed for the containers of a deleted pod. It stands for SIGKILL.
	killedExitCode = 137
	// crashedExitCode is what a simulated kubelet reports for a container that fails by itself.
	crashedExitCode = 1
)

// countFailure counts a pod that has failed or has been deleted, and decides whether that fails the Job.
func (t *tally) countFailure(job *batchv1.Job, pod *cluster.Pod, now time.Time) {
	index := pod.GetLabels()[indexLabel]
	t.failuresInARow++
	failures := t.failuresInARow
	if job.Spec.BackoffLimitPerIndex != nil {
		// Each index has a backoff of its own. Here they all wait for the last to end.
		failures = int(t.failedByIndex[index]) + 1
	}
	t.backoffUntil = effect.Latest(t.backoffUntil, now.Add(controller.Backoff(initialBackoff, maxBackoff, failures)))
	action := actionFor(job.Spec.PodFailurePolicy, pod)
	if action == batchv1.PodFailurePolicyActionIgnore {
		return
	}
	t.failed++
	t.failedByIndex[index]++
	indexLimit := job.Spec.BackoffLimitPerIndex
	switch {
	case action == batchv1.PodFailurePolicyActionFailJob, action == batchv1.PodFailurePolicyActionFailIndex:
		t.fail(batchv1.JobReasonPodFailurePolicy, pod, fmt.Sprintf("its podFailurePolicy answers that with %s", action))
	case indexLimit != nil && t.failedByIndex[index] > *indexLimit:
		// Stock first runs the other indexes to their end, which cannot save the Job.
		t.fail(batchv1.JobReasonFailedIndexes, pod, fmt.Sprintf("its backoffLimitPerIndex is %d", *indexLimit))
	case t.failed > *job.Spec.BackoffLimit:
		const format = "that makes %s, with a backoffLimit of %d"
		consequence := fmt.Sprintf(format, text.Count(t.failed, "failure"), *job.Spec.BackoffLimit)
		t.fail(batchv1.JobReasonBackoffLimitExceeded, pod, consequence)
	}
}

// fail records the first cause of the Job's failure.
func (t *tally) fail(reason string, pod *cluster.Pod, consequence string) {
	if t.failure != nil {
		return
	}
	fate := "fails"
	switch {
	case pod.Disruption == corev1.PodReasonPreemptionByScheduler:
		fate = "is preempted"
	case pod.Disruption != "":
		fate = "is evicted"
	case pod.Deletion != nil:
		fate = "is deleted"
	}
	message := fmt.Sprintf("its pod %s %s, and %s", pod.Name, fate, consequence)
	t.failure = &batchv1.JobCondition{Type: batchv1.JobFailed, Reason: reason, Message: message}
}

// actionFor returns the action of the first rule that matches a pod, or Count. The policy may be nil.
func actionFor(policy *batchv1.PodFailurePolicy, pod *cluster.Pod) batchv1.PodFailurePolicyAction {
	if policy != nil {
		for _, rule := range policy.Rules {
			if matchesExitCode(rule.OnExitCodes, pod) || matchesDisruption(rule.OnPodConditions, pod) {
				return rule.Action
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

func matchesExitCode(requirement *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *cluster.Pod) bool {
	if requirement == nil || pod.Phase == corev1.PodPending {
		return false
	}
	// An init container has already exited with 0, which no rule matches.
	isNamed := func(container corev1.Container) bool { return container.Name == *requirement.ContainerName }
	if requirement.ContainerName != nil && !slices.ContainsFunc(pod.Spec().Containers, isNamed) {
		return false
	}
	code := int32(crashedExitCode)
	if pod.Deletion != nil {
		code = killedExitCode
	}
	return slices.Contains(requirement.Values, code) == (requirement.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
}

func matchesDisruption(patterns []batchv1.PodFailurePolicyOnPodConditionsPattern, pod *cluster.Pod) bool {
	return pod.Disruption != "" && slices.ContainsFunc(patterns, func(p batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return p.Type == corev1.DisruptionTarget && p.Status == corev1.ConditionTrue
	})
}
