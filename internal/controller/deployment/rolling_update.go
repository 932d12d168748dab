package deployment

import "k8s.io/utils/ptr"

// rollingUpdate takes one step of a rolling update: it grows the latest revision up to the
// ceiling, and shrinks the old ones down to the floor.
func (r *reconciler) rollingUpdate() {
	if r.hasStaleStatus() {
		return
	}
	r.ensureLatest()
	r.scaleUpWithinMaxSurge(r.latest, r.replicas)
	if r.latest.size > r.replicas {
		r.resize(r.latest, r.replicas)
	}
	r.scaleDownWithinMaxUnavailable(r.old)
}

// scaleUpWithinMaxSurge takes a revision as far towards a size as the ceiling allows.
func (r *reconciler) scaleUpWithinMaxSurge(rev *revision, target int) {
	room := r.maxReplicas() - sum(r.allRevisions(), r.podsAgainstMaxSurge)
	size := min(rev.size+room, target)
	if size > rev.size {
		r.resize(rev, size)
	}
}

// podsAgainstMaxSurge is how much of the ceiling a revision takes. Pods that it has been told
// to shed count until they are terminating, or for an instant there would be too many.
func (r *reconciler) podsAgainstMaxSurge(rev *revision) int {
	pods := max(rev.size, int(rev.Status.Replicas))
	if r.gates.CountTerminatingPods {
		pods += int(ptr.Deref(rev.Status.TerminatingReplicas, 0))
	}
	return pods
}

// scaleDownWithinMaxUnavailable takes from the given revisions, in order, all that the floor allows.
func (r *reconciler) scaleDownWithinMaxUnavailable(outgoing []*revision) {
	// Unhealthy pods go first, because removing them costs no availability. They may still recover, though, so
	// the outgoing revisions keep as many pods as the other revisions lack to reach minAvailable.
	availableElsewhere := r.totalAvailable() - sum(outgoing, (*revision).available)
	stillNeeded := r.minAvailable() - availableElsewhere
	r.scaleDown(outgoing, sum(outgoing, (*revision).wantedSize)-stillNeeded, (*revision).unhealthy)

	// Any further pod may be an available one.
	r.scaleDown(outgoing, r.totalAvailable()-r.minAvailable(), (*revision).wantedSize)
}

func (r *reconciler) totalAvailable() int { return sum(r.allRevisions(), (*revision).available) }

// scaleDown removes up to budget pods from the revisions, in order, and from each up to its limit.
func (r *reconciler) scaleDown(revisions []*revision, budget int, removable func(*revision) int) {
	for _, rev := range revisions {
		count := min(budget, removable(rev), rev.size-rev.minSize)
		if count > 0 {
			r.resize(rev, rev.size-count)
			budget -= count
		}
	}
}
