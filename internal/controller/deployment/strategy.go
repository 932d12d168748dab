package deployment

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/effect"
)

func waitingFor(code effect.ReasonCode, rev *revision) effect.Reason {
	return effect.Reason{Code: code, On: cluster.RefOf(rev.ReplicaSet)}
}

// roll takes one step of a rolling update: it grows the latest revision up to the
// ceiling, and shrinks the old ones down to the floor.
func (r *rollout) roll() effect.Reason {
	if rev := r.lagging(); rev != nil {
		return waitingFor(effect.StatusPending, rev)
	}
	r.ensureLatest()
	room := max(r.ceiling()-sum(r.all(), r.footprint), 0)
	if size := min(r.latest.size+room, r.replicas); size != r.latest.size {
		r.resize(r.latest, size)
	}
	r.shrink(r.old)
	if r.latest.available() < r.replicas {
		return waitingFor(effect.PodsUnavailable, r.latest)
	}
	return effect.Reason{}
}

// footprint is how much of the ceiling a revision takes. Pods that it has been told
// to shed count until they are terminating, or for an instant there would be too many.
func (r *rollout) footprint(rev *revision) int {
	pods := max(rev.size, int(rev.Status.Replicas))
	if r.gates.CountTerminatingPods {
		pods += int(ptr.Deref(rev.Status.TerminatingReplicas, 0))
	}
	return pods
}

// shrink takes from the given revisions, in order, all that the floor allows.
func (r *rollout) shrink(leaving []*revision) {
	take := func(budget int, limit func(*revision) int) {
		for _, rev := range leaving {
			if count := min(budget, limit(rev)); count > 0 {
				r.resize(rev, rev.size-count)
				budget -= count
			}
		}
	}
	size := func(rev *revision) int { return rev.size }
	available := (*revision).available

	// Unhealthy pods go first and cost no availability. But they may yet recover, so
	// as many stay as would be needed to reach the floor.
	staying := sum(r.all(), available) - sum(leaving, available)
	take(sum(leaving, size)+staying-r.floor(), func(rev *revision) int {
		if rev.available() == 0 {
			return rev.size
		}
		return rev.size - int(rev.Status.ReadyReplicas)
	})
	take(sum(r.all(), available)-r.floor(), size)
}

// recreate empties the old revisions, and fills the latest once their pods have ended.
func (r *rollout) recreate(stillRunning func(*appsv1.ReplicaSet) bool) effect.Reason {
	var waiting effect.Reason
	for _, rev := range r.old {
		if rev.size > 0 || rev.Status.Replicas > 0 || rev.Status.ObservedGeneration < rev.Generation || stillRunning(rev.ReplicaSet) {
			waiting = waitingFor(effect.PodsTerminating, rev)
		}
		if rev.size > 0 {
			r.resize(rev, 0)
		}
	}
	if waiting.Code != "" {
		return waiting
	}
	r.ensureLatest()
	if r.latest.size != r.replicas {
		r.resize(r.latest, r.replicas)
	}
	if r.latest.available() < r.replicas {
		return waitingFor(effect.PodsUnavailable, r.latest)
	}
	return effect.Reason{}
}
