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

// scaleWithoutRollout follows the replica count without moving the rollout on. It reports false
// if it leaves the matter to the strategy.
func (r *reconciler) scaleWithoutRollout() bool {
	active := r.activeRevisions()
	switch {
	case len(active) == 1:
		r.resize(active[0], r.replicas)
	case len(active) == 0:
		if all := r.allRevisions(); len(all) > 0 && r.replicas > 0 {
			r.resize(all[len(all)-1], r.replicas)
		}
	case r.latestIsSaturated():
		for _, rev := range active[:len(active)-1] {
			r.resize(rev, 0)
		}
	case r.usesRecreate():
		return false
	case r.revisionWithStaleStatus() == nil:
		r.scaleProportionally(active)
	}
	return true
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
	target := r.maxReplicas()
	if r.replicas == 0 {
		target = 0
	}
	change := target - sum(active, (*revision).pods)

	// The largest goes first, and takes what rounding leaves over. Of equals, growth
	// favours the newer and shrinking hits the older.
	slices.SortFunc(active, func(a, b *revision) int {
		older := cluster.ByAge(a.ReplicaSet, b.ReplicaSet)
		if change > 0 {
			older = -older
		}
		return cmp.Or(cmp.Compare(b.size, a.size), older)
	})
	left := change
	for _, rev := range active {
		step := r.proportionalSize(rev, target) - rev.size
		switch {
		case left == 0:
			step = 0
		case change > 0:
			step = min(step, left)
		default:
			step = max(step, left)
		}
		r.resize(rev, rev.size+step)
		left -= step
	}
	active[0].size = max(active[0].size+left, 0)
}

// proportionalSize is the size at which a revision has the part of target that it had of the old ceiling.
func (r *reconciler) proportionalSize(rev *revision, target int) int {
	former, known := rev.intAnnotation(maxReplicasAnnotation)
	if !known || former == 0 {
		former = int(r.Status.Replicas)
	}
	if former == 0 && target > 0 {
		return rev.size
	}
	return int(math.Round(float64(rev.size) * float64(target) / float64(max(former, 1))))
}
