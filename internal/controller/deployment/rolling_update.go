package deployment

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

// scaleRevisions sizes the revisions for one step of the rollout.
func (r *reconciler) scaleRevisions(stillRunning func(*appsv1.ReplicaSet) bool) {
	switch goal := r.steps.Goal(); {
	case !goal.Plain:
		r.scaleTowardsGoal(goal, stillRunning)
	case r.Spec.Paused:
		r.scaleWithoutRollout()
	case r.replicasChanged() && r.scaleWithoutRollout():
	case r.usesRecreate():
		r.recreate(r.latest, stillRunning)
	default:
		r.rollingUpdate()
	}
}

func (r *reconciler) usesRecreate() bool {
	return r.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// rollingUpdate takes one step of a rolling update: it grows the latest revision up to the
// ceiling, and shrinks the old ones down to the floor.
func (r *reconciler) rollingUpdate() {
	if r.revisionWithStaleStatus() != nil {
		return
	}
	r.ensureLatest()
	if r.scaleUpWithinMaxSurge(r.latest, r.replicas); r.latest.size > r.replicas {
		r.resize(r.latest, r.replicas)
	}
	r.scaleDownWithinMaxUnavailable(r.old)
}

// scaleUpWithinMaxSurge takes a revision as far towards a size as the ceiling allows.
func (r *reconciler) scaleUpWithinMaxSurge(rev *revision, size int) {
	if size = min(rev.size+r.maxReplicas()-sum(r.allRevisions(), r.podsAgainstMaxSurge), size); size > rev.size {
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
func (r *reconciler) scaleDownWithinMaxUnavailable(leaving []*revision) {
	size, available := (*revision).pods, (*revision).available
	// Unhealthy pods go first and cost no availability. But they may yet recover, so
	// as many stay as would be needed to reach the floor.
	staying := sum(r.allRevisions(), available) - sum(leaving, available)
	r.scaleDown(leaving, sum(leaving, size)+staying-r.minAvailable(), (*revision).unhealthy)
	r.scaleDown(leaving, sum(r.allRevisions(), available)-r.minAvailable(), size)
}

// scaleDown removes up to budget pods from the revisions, in order, and from each up to its limit.
func (r *reconciler) scaleDown(from []*revision, budget int, limit func(*revision) int) {
	for _, rev := range from {
		if count := min(budget, limit(rev), rev.size-rev.minSize); count > 0 {
			r.resize(rev, rev.size-count)
			budget -= count
		}
	}
}

// recreate empties the other revisions, and fills this one once their pods have ended.
// A nil one is the latest, which is yet to be made.
func (r *reconciler) recreate(wanted *revision, stillRunning func(*appsv1.ReplicaSet) bool) {
	for _, rev := range r.allRevisions() {
		if rev == wanted {
			continue
		}
		if rev.size > 0 || rev.Status.Replicas > 0 || rev.Status.ObservedGeneration < rev.Generation || stillRunning(rev.ReplicaSet) {
			r.waitingForOldPods = true
		}
		if rev.size > 0 {
			r.resize(rev, 0)
		}
	}
	if r.waitingForOldPods {
		return
	}
	if wanted == nil {
		r.ensureLatest()
		wanted = r.latest
	}
	if wanted.size != r.replicas {
		r.resize(wanted, r.replicas)
	}
}
