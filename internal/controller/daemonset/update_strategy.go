package daemonset

import (
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// updateBudget returns how many of the desired nodes may be in the middle of an update at once. That is maxSurge
// if it is above zero, and otherwise maxUnavailable, which is at least 1 so that the update can make progress.
// Percentages are rounded up. The budget is zero under OnDelete.
func (s *daemonSet) updateBudget(desired int) int {
	switch {
	case s.rollingUpdate == nil:
		return 0
	case s.surges:
		return workload.ResolveIntOrPercent(s.rollingUpdate.MaxSurge, desired, workload.RoundUp)
	}
	return max(workload.ResolveIntOrPercent(s.rollingUpdate.MaxUnavailable, desired, workload.RoundUp), 1)
}

// updateBudget returns the budget for the current number of desired nodes.
func (nc *nodeStatusCache) updateBudget() int { return nc.set.updateBudget(int(nc.totals.desired)) }

// evaluateWithoutSurge implements maxUnavailable and OnDelete. A node gets a new pod only when it has no pod at
// all, so hasPods includes pods that are terminating or have failed.
func (e *nodeEvaluation) evaluateWithoutSurge(active []*cluster.Pod, hasPods bool) {
	if len(active) == 0 {
		e.create = e.eligibility == eligible && !hasPods
		e.counts.budgetUsed = workload.CountIf(e.eligibility == eligible || hasPods)
		return
	}
	pod, duplicates := active[0], active[1:]
	e.remove = append(e.remove, duplicates...)
	available := e.availability.IsAvailable(pod)
	e.counts.budgetUsed = workload.CountIf(!available)

	onDelete := e.set.rollingUpdate == nil
	if onDelete || e.wanted.matchesPod(pod) || e.needsCleanup() {
		return
	}
	// An unavailable old pod already counts against maxUnavailable, so it is deleted without waiting for the budget.
	e.remove = active[:1]
	if e.needsBudget(pod) {
		e.action = updatePod
	}
}

// needsBudget reports whether replacing an old pod has to wait for maxUnavailable or maxSurge. Stock makes only an
// available pod wait. One that is Ready within minReadySeconds already gets requests, so a rollout with a stable
// revision makes it wait too, unless it is a canary that is being taken back.
func (e *nodeEvaluation) needsBudget(oldPod *cluster.Pod) bool {
	servesOldRevision := oldPod.Ready && e.set.stable != nil && !e.set.latest.matchesPod(oldPod)
	return e.availability.IsAvailable(oldPod) || servesOldRevision
}

// evaluateWithSurge implements maxSurge. A node keeps its old pod until its new pod is available.
func (e *nodeEvaluation) evaluateWithSurge(active []*cluster.Pod) {
	oldPod, newPod := e.keepOneOldAndOneNewPod(active)
	oldAvailable := oldPod != nil && e.availability.IsAvailable(oldPod)
	newAvailable := newPod != nil && e.availability.IsAvailable(newPod)
	e.counts.withAvailablePod = workload.CountIf(oldAvailable || newAvailable)
	e.counts.budgetUsed = workload.CountIf(len(active) > 1)
	if e.needsCleanup() {
		return
	}

	switch {
	case oldPod == nil:
		e.create = newPod == nil && e.eligibility == eligible && !e.inBackoff
	case newPod != nil:
		if newAvailable || !oldPod.Ready {
			e.remove = append(e.remove, oldPod)
		}
	case e.eligibility == keepsExistingPod:
		// The old pod is misscheduled, and a new pod could not be scheduled beside it.
		e.remove = append(e.remove, oldPod)
		if oldAvailable {
			e.action = deleteMisscheduled
		}
	case e.inBackoff:
		// The node gets no surge pod until the backoff ends.
	case e.needsBudget(oldPod):
		e.action = updatePod
	default:
		e.replaceUnavailablePod(oldPod)
	}
}

// keepOneOldAndOneNewPod returns the old and the new pod that the node keeps, either of which may be nil. It adds
// the other pods to remove. A pod is new if it is of the wanted template.
func (e *nodeEvaluation) keepOneOldAndOneNewPod(active []*cluster.Pod) (oldPod, newPod *cluster.Pod) {
	for _, pod := range active {
		isNew := e.wanted.matchesPod(pod)
		switch {
		case isNew && newPod == nil:
			newPod = pod
		case !isNew && oldPod == nil:
			oldPod = pod
		case !isNew && e.availability.IsAvailable(pod) && !e.availability.IsAvailable(oldPod):
			// A node has two old pods if the template changes during its surge. It keeps the available one.
			e.remove = append(e.remove, oldPod)
			oldPod = pod
		default:
			e.remove = append(e.remove, pod)
		}
	}
	return oldPod, newPod
}

// replaceUnavailablePod gives a node its new pod without waiting for the budget, because the node has no
// availability to lose.
func (e *nodeEvaluation) replaceUnavailablePod(oldPod *cluster.Pod) {
	if e.set.stable != nil {
		// A rollout with a stable revision never exceeds maxSurge, so the next reconcile creates the new pod, once
		// the old one has been deleted.
		e.remove = append(e.remove, oldPod)
		return
	}
	e.create = true
	// Stock lets this node have two pods even beyond maxSurge. The node counts against the budget before its new
	// pod exists. Otherwise this reconcile could give the budget to another node, the old pod here could then become
	// available, and more than maxSurge nodes would have a surge pod beside an available one.
	e.counts.budgetUsed = 1
}
