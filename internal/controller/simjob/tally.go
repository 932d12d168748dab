package simjob

import (
	"maps"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// indexLabel has the completion index of a pod of an Indexed Job. Its key is that of the annotation.
const indexLabel = batchv1.JobCompletionIndexAnnotation

// tally counts the pods of one Job that have ended.
type tally struct {
	// succeededBefore is from the status that the controller first saw, and succeeded counts the pods since then.
	succeededBefore, succeeded int32
	// failed counts against backoffLimit. It includes the failures in that first status.
	failed        int32
	failedByIndex map[string]int32
	// failuresInARow counts the failures since the last success, including those that podFailurePolicy ignores.
	failuresInARow int
	backoffUntil   time.Time
	// failure is the condition with which the Job fails, or nil.
	failure *batchv1.JobCondition
	// removed has the pods that the controller itself has deleted, which are not failures.
	removed map[types.UID]bool
}

func newTally(job *batchv1.Job) *tally {
	t := &tally{
		succeededBefore: job.Status.Succeeded,
		failed:          job.Status.Failed,
		failedByIndex:   map[string]int32{},
		removed:         map[types.UID]bool{},
	}
	if uncounted := job.Status.UncountedTerminatedPods; uncounted != nil {
		t.succeededBefore += int32(len(uncounted.Succeeded))
		t.failed += int32(len(uncounted.Failed))
	}
	return t
}

func (t *tally) clone() *tally {
	cloned := *t
	cloned.failedByIndex = maps.Clone(t.failedByIndex)
	cloned.removed = maps.Clone(t.removed)
	return &cloned
}

// hasEnded reports whether a Job counts a pod, which may be nil, as succeeded or failed. A pod on a lost node
// terminates for ever, so it never ends under the podReplacementPolicy Failed.
func hasEnded(job *batchv1.Job, pod *cluster.Pod) bool {
	return pod == nil || pod.Finished() || pod.Deletion != nil && *job.Spec.PodReplacementPolicy != batchv1.Failed
}

// observe counts a pod if this change ends it. pod is nil if it has been removed.
func (t *tally) observe(job *batchv1.Job, old, pod *cluster.Pod, now time.Time) {
	switch {
	case hasEnded(job, old), !hasEnded(job, pod), t.removed[old.UID]:
	case pod == nil:
		t.countFailure(job, old, now)
	case pod.Phase == corev1.PodSucceeded:
		t.succeeded++
		t.failuresInARow = 0
		t.backoffUntil = time.Time{}
	default:
		t.countFailure(job, pod, now)
	}
}

func (t *tally) hasRunEnough(job *batchv1.Job) bool {
	return t.succeeded >= max(*job.Spec.Parallelism, enoughCompletions)
}

func (t *tally) isComplete(job *batchv1.Job, status *batchv1.JobStatus) bool {
	needed := int32(1)
	if job.Spec.Completions != nil {
		needed = *job.Spec.Completions
	}
	return status.Active == 0 && (status.Succeeded >= needed || t.hasRunEnough(job))
}

func (t *tally) deletePods(d *effect.Decision, job *batchv1.Job, pods []*cluster.Pod) {
	var deletes []effect.Write
	for _, pod := range pods {
		t.removed[pod.UID] = true
		deletes = append(deletes, workload.DeletePod(job, pod))
	}
	d.Then(deletes...)
}

// freeIndexes returns a completion index for each of count new pods, which is "" unless the Job has a
// backoffLimitPerIndex. Nothing else in a simulation depends on an index, and pods without one share their shape.
func (t *tally) freeIndexes(job *batchv1.Job, pods []*cluster.Pod, count int) []string {
	if job.Spec.BackoffLimitPerIndex == nil {
		return make([]string, count)
	}
	taken := map[string]bool{}
	for _, pod := range pods {
		if pod.Phase == corev1.PodSucceeded || !hasEnded(job, pod) {
			taken[pod.GetLabels()[indexLabel]] = true
		}
	}
	var free []string
	for i := 0; len(free) < count; i++ {
		if index := strconv.Itoa(i); !taken[index] {
			free = append(free, index)
		}
	}
	return free
}
