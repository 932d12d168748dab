package plans

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-k8s/muster/test/harness"
)

// podHistory follows every change to a scenario's pods. It uses none of Muster's code, because it is the oracle.
type podHistory struct {
	t     *testing.T
	mutex sync.Mutex
	// pods keeps deleted pods too.
	pods map[types.UID]podState
	lost []string
	// fewestServing is the lowest count of each workload's serving pods since reset.
	fewestServing map[string]int
	lastChange    time.Time
}

// podState is what matters about a pod.
type podState struct {
	workload, image string
	// node is where the pod runs, or where a DaemonSet wants it.
	node          string
	active, ready bool
	// nominated is set while it waits for the room that preemption has made for it.
	nominated bool
	// disruption is the reason of its DisruptionTarget condition, once it is being deleted.
	disruption string
}

func watchPods(t *testing.T, cluster *harness.Cluster, label string) *podHistory {
	stream, err := cluster.Client.CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{LabelSelector: "scenario=" + label})
	if err != nil {
		t.Fatal(err)
	}
	h := &podHistory{t: t, pods: map[types.UID]podState{}, fewestServing: map[string]int{}}
	go func() {
		for event := range stream.ResultChan() {
			if pod, isPod := event.Object.(*corev1.Pod); isPod {
				h.record(pod.UID, stateOf(pod, event.Type == watch.Deleted))
			}
		}
	}()
	return h
}

func isActive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
}

func stateOf(pod *corev1.Pod, deleted bool) podState {
	state := podState{
		workload: pod.Labels["app"], image: pod.Spec.Containers[0].Image, node: pod.Spec.NodeName, active: isActive(pod) && !deleted,
	}
	state.nominated = state.active && pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != ""
	// A Job's pod need not be ready to do its work.
	state.ready = pod.Spec.RestartPolicy == corev1.RestartPolicyNever && pod.Status.Phase == corev1.PodRunning
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		state.node = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.PodReady:
			state.ready = true
		case condition.Type == corev1.DisruptionTarget && !state.active:
			state.disruption = condition.Reason
		}
	}
	return state
}

func (h *podHistory) record(uid types.UID, state podState) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.pods[uid] != state {
		h.pods[uid] = state
		h.moveLastChange(time.Now())
		h.recordFewestServing()
	}
}

func (h *podHistory) moveLastChange(to time.Time) {
	if to.After(h.lastChange) {
		h.lastChange = to
	}
}

// expectChangeAt keeps awaitQuiet waiting, as if a pod were to change at that time.
func (h *podHistory) expectChangeAt(at time.Time) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.moveLastChange(at)
}

func (h *podHistory) serves(pod podState) bool {
	return pod.active && pod.ready && !slices.Contains(h.lost, pod.node)
}

func (h *podHistory) countServing() map[string]int {
	serving := map[string]int{}
	for _, pod := range h.pods {
		serving[pod.workload] += countIf(h.serves(pod))
	}
	return serving
}

func (h *podHistory) recordFewestServing() {
	serving := h.countServing()
	for name, fewest := range h.fewestServing {
		h.fewestServing[name] = min(fewest, serving[name])
	}
}

// markLost stops counting the pods on some nodes as serving, although their status says so for a while.
func (h *podHistory) markLost(nodes []string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.lost = append(h.lost, nodes...)
	h.recordFewestServing()
}

func (h *podHistory) isLost(node string) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Contains(h.lost, node)
}

// reset forgets the lowest counts and the disruptions so far.
func (h *podHistory) reset() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.fewestServing = h.countServing()
	for uid, pod := range h.pods {
		if !pod.active {
			pod.workload = ""
			h.pods[uid] = pod
		}
	}
}

// awaitQuiet waits until no pod has changed for a period that starts no earlier than notBefore. It returns the time of
// the last change.
func (h *podHistory) awaitQuiet(period time.Duration, notBefore time.Time) (lastChange time.Time) {
	h.t.Helper()
	harness.Eventually(h.t, func() error {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		lastChange = h.lastChange
		if min(time.Since(lastChange), time.Since(notBefore)) < period {
			return errors.New("pods keep changing")
		}
		return nil
	})
	return lastChange
}

// podCounts counts the pods of one workload.
type podCounts struct {
	// active pods are neither terminating nor finished. The others count some of them.
	active, serving, outdated, onLostNodes, nominated int
	// These cover the time since reset.
	fewestServing, disrupted, preempted int
}

func (h *podHistory) countsOf(w workload) (counts podCounts) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	counts.fewestServing = h.fewestServing[w.name]
	for _, pod := range h.pods {
		if pod.workload != w.name {
			continue
		}
		isLost := slices.Contains(h.lost, pod.node)
		counts.active += countIf(pod.active)
		counts.nominated += countIf(pod.nominated)
		counts.serving += countIf(h.serves(pod))
		counts.outdated += countIf(pod.active && !isLost && pod.image != w.image)
		counts.onLostNodes += countIf(pod.active && isLost)
		counts.disrupted += countIf(pod.disruption != "")
		counts.preempted += countIf(pod.disruption == corev1.PodReasonPreemptionByScheduler)
	}
	return counts
}
