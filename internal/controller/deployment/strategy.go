package deployment

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

// move sizes the revisions for one step of the rollout.
func (r *release) move(stillRunning func(*appsv1.ReplicaSet) bool) {
	switch goal := r.steps.Goal(); {
	case !goal.Plain:
		r.pursue(goal, stillRunning)
	case r.Spec.Paused:
		r.scale()
	case r.wasScaled() && r.scale():
	case r.recreates():
		r.replaceWith(r.latest, stillRunning)
	default:
		r.roll()
	}
}

func (r *release) recreates() bool {
	return r.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// roll takes one step of a rolling update: it grows the latest revision up to the
// ceiling, and shrinks the old ones down to the floor.
func (r *release) roll() {
	if r.lagging() != nil {
		return
	}
	r.ensureLatest()
	if r.grow(r.latest, r.replicas); r.latest.size > r.replicas {
		r.resize(r.latest, r.replicas)
	}
	r.shrink(r.old)
}

// grow takes a revision as far towards a size as the ceiling allows.
func (r *release) grow(rev *revision, size int) {
	if size = min(rev.size+r.ceiling()-sum(r.all(), r.footprint), size); size > rev.size {
		r.resize(rev, size)
	}
}

// footprint is how much of the ceiling a revision takes. Pods that it has been told
// to shed count until they are terminating, or for an instant there would be too many.
func (r *release) footprint(rev *revision) int {
	pods := max(rev.size, int(rev.Status.Replicas))
	if r.gates.CountTerminatingPods {
		pods += int(ptr.Deref(rev.Status.TerminatingReplicas, 0))
	}
	return pods
}

// shrink takes from the given revisions, in order, all that the floor allows.
func (r *release) shrink(leaving []*revision) {
	size, available := (*revision).pods, (*revision).available
	// Unhealthy pods go first and cost no availability. But they may yet recover, so
	// as many stay as would be needed to reach the floor.
	staying := sum(r.all(), available) - sum(leaving, available)
	r.take(leaving, sum(leaving, size)+staying-r.floor(), (*revision).unhealthy)
	r.take(leaving, sum(r.all(), available)-r.floor(), size)
}

// take removes up to budget pods from the revisions, in order, and from each up to its limit.
func (r *release) take(from []*revision, budget int, limit func(*revision) int) {
	for _, rev := range from {
		if count := min(budget, limit(rev), rev.size-rev.keep); count > 0 {
			r.resize(rev, rev.size-count)
			budget -= count
		}
	}
}

// replaceWith empties the other revisions, and fills this one once their pods have ended.
// A nil one is the latest, which is yet to be made.
func (r *release) replaceWith(wanted *revision, stillRunning func(*appsv1.ReplicaSet) bool) {
	for _, rev := range r.all() {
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
