package plan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// This file has the podTracker's rules for pods that join or leave a workload.

// assign gives a pod to its current workload, and takes it from any earlier one. The pod is not counted until it is
// next updated.
func (t *podTracker) assign(state *podState, pod *corev1.Pod, now time.Time) {
	if previous := state.workload; previous != nil {
		previous.adopted = previous.adopted || previous.ref.Kind == cluster.KindPod
		uncounted := *state
		uncounted.active = false
		uncounted.clearReady()
		t.update(state, uncounted, now)
	}
	state.owner = cluster.ControllerUID(pod)
	state.workload = t.workloads.of(pod)
	if state.workload != nil {
		state.revision = state.workload.revisionIndex(revisionOf(pod))
	}
}

// observeReplicaSet moves a ReplicaSet's pods if a Deployment has adopted or released it. No write to them tells of that.
func (t *podTracker) observeReplicaSet(set *appsv1.ReplicaSet, view *cluster.View, now time.Time) {
	previous := t.workloads.cachedFor(set.UID)
	if previous == nil || previous == t.workloads.ofOwner(set) {
		return
	}
	previous.adopted = previous.ref.Kind == cluster.KindReplicaSet
	t.workloads.byOwner.Set(set.UID, t.workloads.ofOwner(set))
	for _, record := range view.Pods.ControlledBy(set) {
		pod, exists := t.get(record.Ref()).(*corev1.Pod)
		if exists && t.stateOf(pod.UID) != nil {
			t.assign(t.stateOf(pod.UID), pod, now)
			t.observe(pod, false, now)
		}
	}
}

// recordDeletion records an active pod that has begun to terminate. It counts as preempted or evicted if it has a
// DisruptionTarget condition, and every cause other than preemption counts as an eviction.
func (t *podTracker) recordDeletion(state *podState, pod *corev1.Pod) {
	stats := state.workload
	stats.stoppedByChoice = stats.stoppedByChoice || !state.lost
	if stats.knownOnlyByPods() && (!state.lost || !stats.isDaemonSet()) {
		t.toReplace = append(t.toReplace, pod)
	}
	// A disruption that was given up leaves its condition behind, at first True and then False.
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		isCurrent := !c.LastTransitionTime.Time.Before(t.origin.Truncate(time.Second))
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && isCurrent
	})
	if i < 0 {
		if stats.edited {
			state.removal = removedByRollout
		}
		return
	}
	condition := &pod.Status.Conditions[i]
	if condition.Reason == corev1.PodReasonPreemptionByScheduler {
		state.removal = removedByPreemption
		t.hasPreempted = true
		stats.preempted.add(pod.Name, condition.LastTransitionTime.Time)
		return
	}
	stats.evicted.add(pod.Name, condition.LastTransitionTime.Time)
	if condition.Reason == apiserver.EvictionReason {
		state.removal = removedByDrain
		stats.targeted = true
	}
}
