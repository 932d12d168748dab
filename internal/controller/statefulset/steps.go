package statefulset

import (
	"time"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// loadGoal sets goal, canaries and current from the rollout. It also works if r.steps is nil.
func (r *reconciler) loadGoal() {
	r.goal = r.steps.Goal()
	r.canaries = parseOrdinals(r.goal.Canaries)
	if r.goal.Stable != "" {
		r.current = r.history.Named(r.goal.Stable)
	}
}

// goalRevision returns the revision that the goal wants an ordinal to run. It does not check the partition.
func (r *reconciler) goalRevision(ordinal int) *history.Revision {
	if r.goal.UpdateAll || r.canaries.has(ordinal) {
		return r.history.Latest
	}
	return r.current
}

// isSupersededCanary reports whether the pod is a canary of an earlier rollout that never finished.
func (r *reconciler) isSupersededCanary(pod ordinalPod) bool {
	return r.goal.Stable != "" && !r.isLatest(pod) && !r.isCurrent(pod)
}

// failedCanaries returns the canaries that have finished, or that are unready and not wanted by the goal. Even
// under OrderedReady they are deleted out of turn, because they may be the reason why a lower pod is unready.
func (r *reconciler) failedCanaries() []ordinalPod {
	if r.goal.Stable == "" {
		return nil
	}
	return filterPods(r.replicas, func(pod ordinalPod) bool { return !r.isCurrent(pod) && r.mustReplace(pod) })
}

// advanceSteps advances the rollout, and reports whether its goal is already recorded. If it is not, the
// decision has the write that records it, and no pod may change yet.
func (r *reconciler) advanceSteps(d *effect.Decision, now time.Time) (recorded bool) {
	recorded = r.steps.Advance(d, r.observePods(), now)
	r.loadGoal()
	return recorded
}

// observePods describes the StatefulSet's pods to package rollout.
func (r *reconciler) observePods() rollout.Observation {
	desired := r.desiredReplicas()
	observed := rollout.Observation{
		Replicas:       desired,
		Desired:        desired,
		Updatable:      max(r.endOrdinal-r.partition(), 0),
		ScalingDown:    len(r.condemned),
		CountsStale:    len(r.condemned) > 0,
		FullyUpdated:   len(r.replicas) == desired,
		OnDelete:       !r.usesRollingUpdate(),
		SelectCanaries: r.pickCanaries,
	}
	// A canary may have to wait for other pods to become available, and the progress deadline allows for that.
	var otherPods rollout.PodHealth
	for _, pod := range r.replicas {
		latest := r.isLatest(pod)
		healthy := r.isHealthy(pod)
		if !latest || !healthy {
			observed.FullyUpdated = false
		}
		if !latest && r.needsUpdate(pod) {
			observed.CountsStale = true
		}
		if latest {
			observed.Health.Add(pod.Pod, r.Spec.MinReadySeconds)
		} else if healthy {
			otherPods.Add(pod.Pod, r.Spec.MinReadySeconds)
		}
		if pod.Active() {
			r.countByRevision(&observed, pod)
		}
	}
	observed.OldLastAvailable = otherPods.LastAvailable
	return observed
}

// countByRevision counts an active pod as stable, superseded or latest. A pod below the partition counts as
// stable whichever revision it runs, because no step can change it.
func (r *reconciler) countByRevision(observed *rollout.Observation, pod ordinalPod) {
	runsStable := r.goal.Stable != "" && r.isCurrent(pod)
	switch {
	case runsStable || pod.ordinal < r.partition():
		observed.Stable++
	case !r.isLatest(pod):
		observed.Superseded++
	default:
		observed.Updated++
		if r.isHealthy(pod) {
			observed.UpdatedAvailable++
		}
	}
}

// pickCanaries chooses the canaries for package rollout, among the ordinals at or above the partition. It prefers
// those that already run the latest revision, then those that were recorded as canaries, and then the highest.
func (r *reconciler) pickCanaries(recorded string, least, most int) (canaries string, count int) {
	eligible := ordinalRange(r.partition(), r.endOrdinal)
	var updated ordinalSet
	for _, pod := range r.replicas {
		if pod.Active() && r.isLatest(pod) && eligible.has(pod.ordinal) {
			updated.addHighest(pod.ordinal)
		}
	}
	for _, pod := range r.condemned {
		// A condemned canary counts until it is deleted. Choosing its successor earlier would
		// exceed the step's count.
		if pod.Active() && r.isLatest(pod) {
			least--
		}
	}
	previous := parseOrdinals(recorded).intersection(eligible)
	wanted := min(max(previous.size(), least), most)

	var chosen ordinalSet
	for _, preferred := range []ordinalSet{previous.intersection(updated), updated, previous, eligible} {
		additions := preferred.difference(chosen).highest(wanted - chosen.size())
		chosen = chosen.union(additions)
	}
	return chosen.String(), chosen.size()
}
