package replicaset

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// countingRules holds the parts of a ReplicaSet that determine how its pods are counted.
type countingRules struct {
	namespace       string
	minReadySeconds int32
	selector        labels.Selector
	templateLabels  map[string]string
}

// equal compares the rules of two generations of one ReplicaSet, whose namespace cannot change.
func (r *countingRules) equal(other *countingRules) bool {
	return r.minReadySeconds == other.minReadySeconds &&
		maps.Equal(r.templateLabels, other.templateLabels) &&
		r.selector.String() == other.selector.String()
}

// podCounts counts the pods that one ReplicaSet controls. Each watch event adjusts the counts, so the cost of
// an event does not depend on the size of the ReplicaSet.
type podCounts struct {
	countingRules
	// generation is the last generation of the ReplicaSet that is known to have these rules.
	generation int64
	// selects tests a pod against the selector, and hasAllLabels against the labels of the pod template.
	selects, hasAllLabels func(*cluster.Pod) bool

	// These count the pods that the selector matches. The pending, fullyLabeled and ready pods are
	// among the active.
	active, pending, fullyLabeled, ready, terminating int32
	// unselected counts the active pods that the selector does not match, which have to be released.
	unselected int32
	// awaitingMinReady holds the ready pods that markAvailable has not yet found to be available.
	awaitingMinReady map[types.UID]*cluster.Pod
}

func newPodCounts(rules countingRules, pods []*cluster.Pod) *podCounts {
	counts := &podCounts{
		countingRules:    rules,
		selects:          workload.PodMatcher(rules.selector),
		hasAllLabels:     workload.PodMatcher(labels.SelectorFromValidatedSet(rules.templateLabels)),
		awaitingMinReady: map[types.UID]*cluster.Pod{},
	}
	for _, pod := range pods {
		counts.add(pod, 1)
	}
	return counts
}

// countsFor returns the ReplicaSet's counts. It counts all the pods only on first use, and when the rules change.
func (c *Controller) countsFor(rs replicaSet) *podCounts {
	counts := c.counts[rs.object.GetUID()]
	if counts != nil && counts.generation == rs.object.GetGeneration() {
		return counts
	}
	rules := rs.countingRules()
	if counts == nil || !counts.equal(&rules) {
		counts = newPodCounts(rules, c.view.Pods.ControlledBy(rs.object))
		c.counts[rs.object.GetUID()] = counts
	}
	counts.generation = rs.object.GetGeneration()
	return counts
}

// affectsCounts reports whether a change to a pod can alter its owner's counts. It must compare everything that
// podCounts.add and markAvailable read. The shape covers the labels and the owner references.
func affectsCounts(old, pod *cluster.Pod) bool {
	if old == nil || pod == nil {
		return true
	}
	readinessChanged := old.Ready != pod.Ready || old.ReadyChanged != pod.ReadyChanged
	stateChanged := old.Active() != pod.Active() || old.Pending() != pod.Pending() || old.Terminating() != pod.Terminating()
	return old.Shape != pod.Shape || readinessChanged || stateChanged
}

// adjustCounts adds a pod to its owner's counts if delta is 1, and removes it if delta is -1. The pod may be nil.
func (c *Controller) adjustCounts(pod *cluster.Pod, delta int32) {
	if pod == nil {
		return
	}
	owner := cluster.ControllerOf(pod)
	if owner == nil {
		return
	}
	// An owner reference is valid only within one namespace, even if the UID matches.
	counts := c.counts[owner.UID]
	if counts != nil && counts.namespace == pod.GetNamespace() {
		counts.add(pod, delta)
	}
}

// add counts a pod if delta is 1, and undoes that if delta is -1.
func (c *podCounts) add(pod *cluster.Pod, delta int32) {
	switch {
	case !c.selects(pod):
		c.unselected += delta * workload.CountIf(pod.Active())
	case !pod.Active():
		c.terminating += delta * workload.CountIf(pod.Terminating())
	default:
		c.active += delta
		c.pending += delta * workload.CountIf(pod.Pending())
		c.fullyLabeled += delta * workload.CountIf(c.hasAllLabels(pod))
		c.ready += delta * workload.CountIf(pod.Ready)
		delete(c.awaitingMinReady, pod.UID)
		if delta > 0 && pod.Ready && c.minReadySeconds > 0 {
			c.awaitingMinReady[pod.UID] = pod
		}
	}
}

// markAvailable counts the pods that have been ready for minReadySeconds as available. It returns when the next
// pod will become available, or zero if none is waiting to.
func (c *podCounts) markAvailable(now time.Time) (next time.Time) {
	availability := workload.NewAvailability(c.minReadySeconds, now)
	maps.DeleteFunc(c.awaitingMinReady, func(_ types.UID, pod *cluster.Pod) bool { return availability.IsAvailable(pod) })
	return availability.Next
}

// available returns the number of available pods, as of the last call of markAvailable.
func (c *podCounts) available() int32 { return c.ready - int32(len(c.awaitingMinReady)) }
