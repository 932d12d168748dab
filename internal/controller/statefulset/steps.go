package statefulset

import (
	"slices"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// loadGoal sets goal, canaries and current from the rollout. It also works if r.steps is nil.
func (r *reconciler) loadGoal() {
	r.goal = r.steps.Goal()
	r.canaries = parseOrdinals(r.goal.Canaries)
	if r.goal.Stable != "" {
		r.current = r.revisions.StableOf(r.history, r.goal)
	}
}

// updatedOrdinals returns the ordinals that have an active pod of the latest revision.
func (r *reconciler) updatedOrdinals() ordinalSet {
	var updated ordinalSet
	for _, pod := range r.replicas {
		if pod.Active() && r.isLatest(pod) {
			updated.addHighest(pod.ordinal)
		}
	}
	return updated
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
func (r *reconciler) advanceSteps(d *effect.Decision, in controller.Input) (recorded bool) {
	observed := r.observePods()
	observed.CreateError = workload.CreateError(in)
	recorded = r.steps.Advance(d, observed, in)
	r.loadGoal()
	minAvailable, replicas := Adapter{}.Bounds(r.StatefulSet)
	if r.steps.WaitsForFirstCanary(replicas - minAvailable) {
		r.canaries = r.canaries.intersection(r.updatedOrdinals())
	}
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
		UpdatedPods:    r.updatedPods,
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
	if !r.steps.Done {
		r.observeMissingPods(&observed)
	}
	return observed
}

// observeMissingPods notes which revisions lack a pod that the controller is trying to create.
func (r *reconciler) observeMissingPods(observed *rollout.Observation) {
	missing := r.missingOrdinals(maxPodChanges)
	if r.isOrderedReady() && len(missing) > 0 {
		// Only the lowest is tried, and only once every pod below it is healthy.
		lowest := missing[0]
		missing = []int{lowest}
		if slices.ContainsFunc(r.replicas, func(pod ordinalPod) bool { return pod.ordinal < lowest && !r.isHealthy(pod) }) {
			missing = nil
		}
	}
	for _, ordinal := range missing {
		if r.revisionFor(ordinal) == r.history.Latest {
			observed.Uncreated = true
		} else {
			observed.StableUnplaced = true
		}
	}
	// A new pod that has failed is replaced again and again, and must not escape the blame between two tries.
	if slices.ContainsFunc(r.replicas, func(pod ordinalPod) bool { return r.isLatest(pod) && !pod.Active() }) {
		observed.Uncreated = true
	}
}

func (r *reconciler) updatedPods() []*cluster.Pod {
	var pods []*cluster.Pod
	for _, pod := range filterPods(r.replicas, r.isLatest) {
		pods = append(pods, pod.Pod)
	}
	return pods
}

// countByRevision counts an active pod as stable, superseded or latest. A pod below the partition counts as
// stable whichever revision it runs, because no step can change it.
func (r *reconciler) countByRevision(observed *rollout.Observation, pod ordinalPod) {
	runsStable := r.goal.Stable != "" && r.isCurrent(pod)
	switch {
	case runsStable || pod.ordinal < r.partition():
		observed.Stable++
		if rollout.IsUnschedulable(pod.Pod) {
			observed.StableUnplaced = true
		}
	case !r.isLatest(pod):
		observed.Superseded++
	default:
		observed.Updated++
		if r.isHealthy(pod) {
			observed.UpdatedAvailable++
		}
		if rollout.IsUnschedulable(pod.Pod) {
			observed.Unplaced++
		}
	}
}

// pickCanaries chooses the canaries for package rollout, among the ordinals at or above the partition. It prefers
// those that already run the latest revision, then those that were recorded as canaries, and then the highest.
func (r *reconciler) pickCanaries(recorded string, least, most int) (canaries string, count int) {
	eligible := ordinalRange(r.partition(), r.endOrdinal)
	updated := r.updatedOrdinals().intersection(eligible)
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
