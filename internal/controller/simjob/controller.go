package simjob

import (
	"cmp"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/overlay"
)

const (
	// maxCreates limits the pods that one reconcile creates.
	maxCreates = 500
	// enoughCompletions is how many pods must succeed in a simulation before their Job is taken to be complete, if
	// that is more than its parallelism. Further pods would only take the places of the earlier ones.
	enoughCompletions = 100
)

// Controller reconciles every Job for which Manages is true.
type Controller struct {
	view *cluster.View
	// tallies has the pods that have ended since the controller started, by the UID of their Job. Stock keeps an
	// ended pod with a finalizer until it has counted it. A simulation misses no watch event, and needs none.
	tallies overlay.Map[types.UID, *tally]
}

// New returns a controller that reads the view.
func New(view *cluster.View) *Controller {
	return &Controller{view: view}
}

// Inherit implements controller.Heir.
func (c *Controller) Inherit(original controller.Controller) {
	c.tallies = original.(*Controller).tallies.Fork()
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "job-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind { return []cluster.Kind{cluster.KindJob, cluster.KindPod} }

func (c *Controller) job(namespace, name string) *batchv1.Job {
	return cluster.StoreOf[*batchv1.Job](c.view, cluster.KindJob).Get(namespace, name)
}

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	if change.Kind == cluster.KindJob {
		if change.New == nil {
			c.tallies.Delete(change.Old.GetUID())
		}
		queue.Add(change.Ref())
		return
	}
	owner := cluster.ControllerOf(change.Latest())
	if !cluster.KindJob.MatchesOwner(owner) {
		return
	}
	job := c.job(change.Latest().GetNamespace(), owner.Name)
	if job == nil || job.UID != owner.UID {
		return
	}
	queue.Add(cluster.RefOf(job))
	if old, pod := cluster.Versions[*cluster.Pod](change); old != nil {
		c.tallyOf(job).observe(job, old, pod, change.At)
	}
}

func (c *Controller) tallyOf(job *batchv1.Job) *tally {
	t := c.tallies.Edit(job.UID, (*tally).clone)
	if t == nil {
		t = newTally(job)
		c.tallies.Set(job.UID, t)
	}
	return t
}

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) (d effect.Decision) {
	job := c.job(key.Namespace, key.Name)
	if job == nil || !Manages(job) || Finished(job) {
		return d
	}
	t := c.tallyOf(job)
	pods := sortPods(job, c.view.Pods.ControlledBy(job))
	status := job.Status
	status.Active = int32(len(pods.active))
	// A snapshot lists Jobs before pods, so the pods may show a success that the status does not.
	status.Succeeded = max(t.succeededBefore+t.succeeded, pods.succeeded)
	status.Failed = t.failed

	wanted := wantedPods(job, &status)
	switch {
	case t.failure != nil:
		status.Conditions = withCondition(status.Conditions, *t.failure, in.Now)
		t.deletePods(&d, job, pods.active)
	case t.isComplete(job, &status):
		status.Conditions = withCondition(status.Conditions, batchv1.JobCondition{Type: batchv1.JobComplete}, in.Now)
	case len(pods.active) > wanted:
		t.deletePods(&d, job, pods.active[wanted:])
	case in.Now.Before(t.backoffUntil):
		d.RequeueAt = t.backoffUntil
	case !t.hasRunEnough(job):
		c.createPods(&d, job, wanted-len(pods.active)-pods.awaited, in)
	}
	if write := effect.ChangeStatus(job, &job.Status, &status, nil); len(write.Changes.Fields) > 0 {
		d.Status = &write
	}
	return d
}

// jobPods are the pods of one Job.
type jobPods struct {
	// active has the pods that are most worth keeping first.
	active []*cluster.Pod
	// awaited counts the terminating pods that are not replaced until they have ended.
	awaited   int
	succeeded int32
}

func sortPods(job *batchv1.Job, all []*cluster.Pod) (pods jobPods) {
	for _, pod := range all {
		switch {
		case pod.Active():
			pods.active = append(pods.active, pod)
		case pod.Phase == corev1.PodSucceeded:
			pods.succeeded++
		case !hasEnded(job, pod):
			pods.awaited++
		}
	}
	slices.SortFunc(pods.active, func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(workload.CountIf(a.Pending()), workload.CountIf(b.Pending())), cluster.ByAge(a, b))
	})
	return pods
}

func withCondition(conditions []batchv1.JobCondition, added batchv1.JobCondition, now time.Time) []batchv1.JobCondition {
	added.Status = corev1.ConditionTrue
	added.LastTransitionTime = metav1.NewTime(now)
	return append(slices.Clone(conditions), added)
}

// createPods does nothing unless count is positive.
func (c *Controller) createPods(d *effect.Decision, job *batchv1.Job, count int, in controller.Input) {
	if count <= 0 {
		return
	}
	namer := workload.NewPodNamer(&c.view.Pods, in.Rand)
	var creates []effect.Write
	for _, index := range c.tallyOf(job).freeIndexes(job, c.view.Pods.ControlledBy(job), min(count, maxCreates)) {
		pod := workload.NewPod(job, &job.Spec.Template)
		pod.Labels = podLabels(job, index)
		namer.SetName(pod)
		creates = append(creates, workload.CreatePod(job, pod))
	}
	d.SlowStart(creates)
}

// podLabels includes the labels that a real API server adds to a new Job's template. index may be "".
func podLabels(job *batchv1.Job, index string) map[string]string {
	labels := map[string]string{}
	if !ptr.Deref(job.Spec.ManualSelector, false) {
		labels["job-name"] = job.Name
		labels["controller-uid"] = string(job.UID)
		labels[batchv1.JobNameLabel] = job.Name
		labels[batchv1.ControllerUidLabel] = string(job.UID)
	}
	maps.Copy(labels, job.Spec.Template.Labels)
	if index != "" {
		labels[indexLabel] = index
	}
	return labels
}
