package replicaset

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// countingRules are what a set's pods are counted by.
type countingRules struct {
	namespace       string
	minReadySeconds int32
	selector        labels.Selector
	templateLabels  map[string]string
}

func (t *countingRules) equal(other *countingRules) bool {
	return t.minReadySeconds == other.minReadySeconds && maps.Equal(t.templateLabels, other.templateLabels) && t.selector.String() == other.selector.String()
}

// podCounts keeps count of a set's pods as they change, so that an event costs the same in a set of any size.
type podCounts struct {
	countingRules
	generation            int64
	selects, hasAllLabels func(*cluster.Pod) bool

	active, pending, fullyLabeled, ready, terminating int32
	// unselected are active pods that the selector no longer matches.
	unselected int32
	// awaitingMinReady are the ready pods that have not been seen to be available yet.
	awaitingMinReady map[types.UID]*cluster.Pod
}

// countsFor returns the set's tally, counted afresh if its terms have changed.
func (c *Controller) countsFor(s replicaSet) *podCounts {
	t := c.counts[s.object.GetUID()]
	if t != nil && t.generation == s.object.GetGeneration() {
		return t
	}
	if current := s.countingRules(); t == nil || !t.equal(&current) {
		t = &podCounts{
			countingRules: current, awaitingMinReady: map[types.UID]*cluster.Pod{},
			selects: workload.SelectsPods(current.selector), hasAllLabels: workload.SelectsPods(labels.SelectorFromValidatedSet(current.templateLabels)),
		}
		for _, pod := range c.view.Pods.ControlledBy(s.object) {
			t.add(pod, 1)
		}
		c.counts[s.object.GetUID()] = t
	}
	t.generation = s.object.GetGeneration()
	return t
}

// adjustCounts moves a pod, which may be nil, into or out of its owner's tally.
func (c *Controller) adjustCounts(pod *cluster.Pod, sign int32) {
	if pod == nil {
		return
	}
	if owner := cluster.ControllerOf(pod); owner != nil {
		if t := c.counts[owner.UID]; t != nil && t.namespace == pod.GetNamespace() {
			t.add(pod, sign)
		}
	}
}

func (t *podCounts) add(pod *cluster.Pod, sign int32) {
	switch {
	case !t.selects(pod):
		t.unselected += sign * workload.One(pod.Active())
	case !pod.Active():
		t.terminating += sign * workload.One(pod.Terminating())
	default:
		t.active += sign
		t.pending += sign * workload.One(pod.Pending())
		t.fullyLabeled += sign * workload.One(t.hasAllLabels(pod))
		t.ready += sign * workload.One(pod.Ready)
		if delete(t.awaitingMinReady, pod.UID); sign > 0 && pod.Ready && t.minReadySeconds > 0 {
			t.awaitingMinReady[pod.UID] = pod
		}
	}
}

// available returns how many pods are, and when the next will be.
func (t *podCounts) available(now time.Time) (count int32, next time.Time) {
	availability := workload.NewAvailability(t.minReadySeconds, now)
	maps.DeleteFunc(t.awaitingMinReady, func(_ types.UID, pod *cluster.Pod) bool { return availability.Of(pod) })
	return t.ready - int32(len(t.awaitingMinReady)), availability.Next
}
