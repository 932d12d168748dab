package deployment

import (
	"cmp"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// reconciler is a Deployment and its revisions during one decision. The strategies
// set sizes on it, and write turns the differences into effects.
type reconciler struct {
	*appsv1.Deployment
	gates controller.Gates

	replicas, maxSurge, maxUnavailable int
	// latest has the Deployment's template, and is nil until it is needed.
	latest *revision
	// old are the others, oldest first.
	old []*revision
	// canary is the revision that goes through steps. Both are nil if none does.
	canary *revision
	steps  *rollout.Rollout
	// waitingForOldPods is set if the Recreate strategy is waiting for the pods of other revisions to end.
	waitingForOldPods bool
}

func newReconciler(d *appsv1.Deployment, gates controller.Gates) *reconciler {
	r := &reconciler{Deployment: d, gates: gates, replicas: int(ptr.Deref(d.Spec.Replicas, 1))}
	if limits := d.Spec.Strategy.RollingUpdate; limits != nil && !r.usesRecreate() {
		r.maxSurge = workload.Amount(limits.MaxSurge, r.replicas, workload.RoundUp)
		r.maxUnavailable = workload.Amount(limits.MaxUnavailable, r.replicas, workload.RoundDown)
		if r.maxSurge == 0 && r.maxUnavailable == 0 {
			r.maxUnavailable = 1 // rounding must not leave a rollout unable to move
		}
		r.maxUnavailable = min(r.maxUnavailable, r.replicas)
	}
	return r
}

// classifyRevisions tells the latest revision from the old ones.
func (r *reconciler) classifyRevisions(sets []*appsv1.ReplicaSet, hasTemplate func(*appsv1.ReplicaSet) bool) {
	slices.SortFunc(sets, cluster.ByAge)
	for _, rs := range sets {
		if r.latest == nil && hasTemplate(rs) {
			r.latest = newRevision(rs)
		} else {
			r.old = append(r.old, newRevision(rs))
		}
	}
}

// maxReplicas is the most pods that the Deployment may have, and floor the fewest available.
func (r *reconciler) maxReplicas() int  { return min(r.replicas+r.maxSurge, math.MaxInt32) }
func (r *reconciler) minAvailable() int { return r.replicas - r.maxUnavailable }

// allRevisions returns the old revisions and then the latest, if there is one.
func (r *reconciler) allRevisions() []*revision {
	if r.latest == nil {
		return r.old
	}
	return append(slices.Clip(r.old), r.latest)
}

func sum(revisions []*revision, count func(*revision) int) int {
	total := 0
	for _, rev := range revisions {
		total += count(rev)
	}
	return total
}

// revisionWithStaleStatus returns a revision whose status is from before its last resize, or nil.
// While there is one, nobody knows how many pods the Deployment has.
func (r *reconciler) revisionWithStaleStatus() *revision {
	for _, rev := range r.allRevisions() {
		if rev.Status.ObservedGeneration < rev.Generation {
			return rev
		}
	}
	return nil
}

// addReplicaSetWrites adds the writes that bring the ReplicaSets to what was decided.
func (r *reconciler) addReplicaSetWrites(d *effect.Decision) {
	if r.gates.Rollouts {
		r.copyRolloutAnnotations()
	}
	if r.latest != nil {
		d.Then(r.latest.writes(r.Deployment)...)
	}
	var changes []effect.Write
	for _, rev := range r.old {
		changes = append(changes, rev.writes(r.Deployment)...)
	}
	d.Then(changes...)
	if len(d.Stages) == 0 && (r.Spec.Paused || r.isComplete(&r.Status)) {
		d.Then(r.pruneHistory()...)
	}
	if len(d.Stages) == 0 && r.gates.Rollouts && r.canary == nil {
		for _, rev := range r.old {
			d.Then(rollout.Forget(rev.ReplicaSet)...)
		}
	}
}

// pruneHistory deletes the empty ones among the revisions that are past the history limit.
func (r *reconciler) pruneHistory() []effect.Write {
	history := slices.DeleteFunc(slices.Clone(r.old), func(rev *revision) bool { return rev.DeletionTimestamp != nil })
	slices.SortStableFunc(history, func(a, b *revision) int { return cmp.Compare(a.number(), b.number()) })
	excess := len(history) - int(ptr.Deref(r.Spec.RevisionHistoryLimit, math.MaxInt32))
	var deletes []effect.Write
	for _, rev := range history[:max(excess, 0)] {
		if rev == r.canary || r.steps != nil && rev.Name == r.steps.Stable {
			continue
		}
		if rev.size == 0 && rev.Status.Replicas == 0 && rev.Status.ObservedGeneration >= rev.Generation {
			deletes = append(deletes, effect.Delete(rev.ReplicaSet))
		}
	}
	return deletes
}
