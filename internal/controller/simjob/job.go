// Package simjob stands in for stock's Job controller in simulations. It models what decides which pods a Job has:
// parallelism and completions, suspension, podReplacementPolicy, the backoff limits and podFailurePolicy. It leaves
// out deadlines, successPolicy and the removal of finished Jobs. It never runs on a real cluster.
//
// Start with [Controller.Decide]. failures.go says what the loss of a pod means for its Job.
package simjob

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Manages reports whether stock's Job controller is the one that reconciles a Job.
func Manages(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) == batchv1.JobControllerName
}

// Failure returns the condition that says that a Job has failed or is about to, or nil.
func Failure(job *batchv1.Job) *batchv1.JobCondition {
	return trueCondition(job, batchv1.JobFailed, batchv1.JobFailureTarget)
}

// Finished reports whether a Job has failed or succeeded, although some of its pods may still be terminating.
func Finished(job *batchv1.Job) bool {
	return Failure(job) != nil || trueCondition(job, batchv1.JobComplete, batchv1.JobSuccessCriteriaMet) != nil
}

func trueCondition(job *batchv1.Job, final, interim batchv1.JobConditionType) *batchv1.JobCondition {
	for i := range job.Status.Conditions {
		condition := &job.Status.Conditions[i]
		if (condition.Type == final || condition.Type == interim) && condition.Status == corev1.ConditionTrue {
			return condition
		}
	}
	return nil
}

// WantedPods returns how many active pods a Job should have, going by its status. The Job must have its defaults set.
func WantedPods(job *batchv1.Job) int { return wantedPods(job, &job.Status) }

func wantedPods(job *batchv1.Job, status *batchv1.JobStatus) int {
	spec := &job.Spec
	switch {
	case Finished(job), *spec.Suspend, !Manages(job), job.DeletionTimestamp != nil:
		return 0
	case spec.Completions != nil:
		return int(max(min(*spec.Parallelism, *spec.Completions-status.Succeeded), 0))
	case status.Succeeded > 0:
		// The pods share a work queue, and the first to succeed shows that it is empty.
		return int(status.Active)
	}
	return int(max(*spec.Parallelism, 0))
}
