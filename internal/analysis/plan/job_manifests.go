package plan

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/simjob"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// recreatingAnnotations tell Helm, Argo CD or Flux to delete a Job that exists, instead of updating it.
var recreatingAnnotations = []string{hookAnnotation, "argocd.argoproj.io/hook", "kustomize.toolkit.fluxcd.io/force"}

// newJobEdit is newEdit for a Job. The edit has no object if the plan does not simulate one.
func (c *change) newJobEdit(b *Baseline, ref cluster.Ref, live cluster.APIObject, source manifest.Object) (edit, error) {
	if live == nil && c.hookOf(source) == nil && !isRecreated(source) && hasOnlyPodsOf(b, ref) {
		c.notModelled("any change to %s: the snapshot has only its pods, which stay as they are", ref.RelativeTo(b.namespace))
		return edit{}, nil
	}
	e, err := c.newEdit(b, ref, live, source)
	if err != nil && live != nil && isRecreated(source) {
		// Its template has changed, which an update cannot do.
		c.deleted[ref] = true
		e, err = c.newEdit(b, ref, nil, source)
	}
	if err != nil {
		return edit{}, err
	}
	job := e.APIObject.(*batchv1.Job)
	switch {
	case !simjob.Manages(job):
		if e.changesBehavior() {
			c.notModelled("%s, which %s manages: any pods that come of it are left out", ref.RelativeTo(b.namespace), *job.Spec.ManagedBy)
		}
		return edit{}, nil
	case simjob.WantedPods(job) > snapshot.MaxPods:
		return edit{}, source.FieldError("spec.parallelism", snapshot.ErrTooManyPods)
	}
	return e, nil
}

func isRecreated(source manifest.Object) bool {
	annotations := source.GetAnnotations()
	return slices.ContainsFunc(recreatingAnnotations, func(key string) bool { return annotations[key] != "" })
}

// hasOnlyPodsOf reports whether the snapshot has pods of a Job, and lacks Jobs.
func hasOnlyPodsOf(b *Baseline, job cluster.Ref) bool {
	isOwned := func(pod cluster.APIObject) bool {
		owner := cluster.ControllerOf(pod)
		return cluster.KindJob.MatchesOwner(owner) && owner.Name == job.Name && pod.GetNamespace() == job.Namespace
	}
	return !b.start.Has[cluster.KindJob] && slices.ContainsFunc(b.start.Of(cluster.KindPod), isOwned)
}
