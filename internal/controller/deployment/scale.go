package deployment

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

func (r *reconciler) activeRevisions() []*revision {
	return slices.DeleteFunc(slices.Clone(r.allRevisions()), func(rev *revision) bool { return rev.size == 0 })
}

// replicasChanged reports whether the Deployment's replicas changed since its sets were sized.
func (r *reconciler) replicasChanged() bool {
	return slices.ContainsFunc(r.activeRevisions(), func(rev *revision) bool {
		desired, known := rev.intAnnotation(desiredReplicasAnnotation)
		return known && desired != r.replicas
	})
}

// canScaleWithoutRollout reports whether scaleWithoutRollout can handle the Deployment. Proportional scaling does
// not apply to the Recreate strategy, so that strategy has to resolve several active revisions itself.
func (r *reconciler) canScaleWithoutRollout() bool {
	return !usesRecreate(r.Deployment) || len(r.activeRevisions()) <= 1 || r.latestIsSaturated()
}

// scaleWithoutRollout follows the replica count without moving the rollout on. It reports false
// if it leaves the matter to the strategy.
func (r *reconciler) scaleWithoutRollout() {
	active := r.activeRevisions()
	switch {
	case len(active) == 1:
		r.resize(active[0], r.replicas)
	case len(active) == 0:
		// The latest revision gets the pods, or the newest old revision if there is no latest.
		all := r.allRevisions()
		if len(all) > 0 && r.replicas > 0 {
			r.resize(all[len(all)-1], r.replicas)
		}
	case r.latestIsSaturated():
		// The last active revision is the latest, and the others are not needed.
		for _, rev := range active[:len(active)-1] {
			r.resize(rev, 0)
		}
	case !usesRecreate(r.Deployment) && !r.hasStaleStatus():
		r.scaleProportionally(active)
	}
}

func (r *reconciler) latestIsSaturated() bool {
	if r.latest == nil || r.replicas == 0 {
		return false
	}
	desired, _ := r.latest.intAnnotation(desiredReplicasAnnotation)
	return desired == r.replicas && r.latest.size == r.replicas && r.latest.available() == r.replicas
}

// scaleProportionally moves the total to the new ceiling, and keeps each revision's share of it.
func (r *reconciler) scaleProportionally(active []*revision) {
	total := r.maxReplicas()
	if r.replicas == 0 {
		total = 0
	}
	remaining := total - sum(active, (*revision).wantedSize)
	scalingUp := remaining > 0

	// The largest revision goes first. Among revisions of equal size, a scale-up starts with the newest, and a
	// scale-down with the oldest.
	slices.SortFunc(active, func(a, b *revision) int {
		byAge := cluster.ByAge(a.ReplicaSet, b.ReplicaSet)
		if scalingUp {
			byAge = -byAge
		}
		return cmp.Or(cmp.Compare(b.size, a.size), byAge)
	})
	for _, rev := range active {
		change := r.proportionalSize(rev, total) - rev.size
		switch {
		case remaining == 0:
			change = 0
		case scalingUp:
			change = min(change, remaining)
		default:
			change = max(change, remaining)
		}
		r.resize(rev, rev.size+change)
		remaining -= change
	}
	// The largest revision absorbs what rounding has left over.
	active[0].size = max(active[0].size+remaining, 0)
}

// proportionalSize is the size at which a revision has the part of target that it had of the old ceiling.
func (r *reconciler) proportionalSize(rev *revision, total int) int {
	previousTotal, known := rev.intAnnotation(maxReplicasAnnotation)
	if !known || previousTotal == 0 {
		previousTotal = int(r.Status.Replicas)
	}
	if previousTotal == 0 && total > 0 {
		return rev.size
	}
	return int(math.Round(float64(rev.size) * float64(total) / float64(max(previousTotal, 1))))
}
