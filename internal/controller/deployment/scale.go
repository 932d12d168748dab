package deployment

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// activeRevisions returns a new slice of the revisions whose size is above zero, in the order of allRevisions.
func (r *reconciler) activeRevisions() []*revision {
	return slices.DeleteFunc(slices.Clone(r.allRevisions()), func(rev *revision) bool { return rev.size == 0 })
}

// replicasChanged reports whether spec.replicas has changed since any active ReplicaSet was last resized.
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

// scaleWithoutRollout makes the ReplicaSets follow spec.replicas, and does not advance the rollout. It handles a
// paused Deployment, and a Deployment that has just been scaled.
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
	r.leaveRoomForSurplusPods()
}

// leaveRoomForSurplusPods takes back as much of a scale-up as would exceed maxSurge, because a ReplicaSet that was
// scaled down has yet to delete its surplus pods. A revision that is cut short keeps its annotations, so that a later
// reconcile scales it again.
func (r *reconciler) leaveRoomForSurplusPods() {
	pods := func(rev *revision) int { return max(rev.size, int(rev.Status.Replicas)) }
	excess := sum(r.allRevisions(), pods) - r.maxReplicas()
	for _, rev := range r.allRevisions() {
		newPods := rev.size - max(rev.storedSize(), int(rev.Status.Replicas))
		cut := min(newPods, excess)
		if cut <= 0 {
			continue
		}
		rev.size -= cut
		excess -= cut
		delete(rev.changedAnnotations, desiredReplicasAnnotation)
		delete(rev.changedAnnotations, maxReplicasAnnotation)
	}
}

// latestIsSaturated reports whether the latest revision alone has spec.replicas available pods, and was sized for
// that number.
func (r *reconciler) latestIsSaturated() bool {
	if r.latest == nil || r.replicas == 0 {
		return false
	}
	desired, _ := r.latest.intAnnotation(desiredReplicasAnnotation)
	return desired == r.replicas && r.latest.size == r.replicas && r.latest.available() == r.replicas
}

// scaleProportionally implements proportional scaling, for a Deployment that is scaled in the
// middle of a rollout. It brings the total size to spec.replicas plus maxSurge, and preserves each
// revision's share of the total.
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

// proportionalSize returns the size that gives a revision the same share of the new total as it had of the
// previous one. The previous total is in the max-replicas annotation, and status.replicas is the fallback.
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
