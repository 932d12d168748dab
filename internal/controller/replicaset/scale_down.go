package replicaset

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// podOrder is a comparison function that sorts the pod to delete first.
type podOrder func(a, b *cluster.Pod) int

// scaleDown deletes count pods, all in one stage.
func (c *Controller) scaleDown(d *effect.Decision, rs replicaSet, count int, now time.Time) {
	var deletes []effect.Write
	for _, pod := range c.podsToDelete(rs, c.activePods(rs), count, now) {
		deletes = append(deletes, workload.DeletePod(rs.object, pod))
	}
	d.Then(deletes...)
}

// podsToDelete picks the pods that a shrinking set can best do without.
func (c *Controller) podsToDelete(rs replicaSet, active []*cluster.Pod, count int, now time.Time) []*cluster.Pod {
	// Sorting by name first makes the result deterministic for pods that no rule tells apart.
	ranked := slices.SortedFunc(slices.Values(active), cluster.ByName)
	if count == len(ranked) {
		return ranked
	}
	related := c.relatedPods(rs)
	podsOnNode := map[string]int{}
	for _, pod := range related {
		podsOnNode[pod.NodeName]++
	}
	byHealthAndCost := byHealthAndDeletionCost(now, c.countsFor(rs).minReadySeconds)
	slices.SortStableFunc(ranked, func(a, b *cluster.Pod) int {
		return cmp.Or(
			byHealthAndCost(a, b),
			cmp.Compare(podsOnNode[b.NodeName], podsOnNode[a.NodeName]),
			byAgeAndRestarts(a, b, now),
		)
	})
	if !c.gates.SpreadAwareScaleDown {
		return ranked[:count]
	}
	if related == nil {
		related = active
	}
	return pickKeepingSpread(c.view, ranked, related, count, byHealthAndCost)
}

// relatedPods returns the active pods of all sets that share this one's controller,
// such as the other revisions of a Deployment. A set without a controller has none.
func (c *Controller) relatedPods(rs replicaSet) []*cluster.Pod {
	var related []*cluster.Pod
	addPodsOf := func(sibling cluster.Object) {
		for _, pod := range c.view.Pods.ControlledBy(sibling) {
			if pod.Active() {
				related = append(related, pod)
			}
		}
	}
	for _, sibling := range c.view.ReplicaSets.Siblings(rs.object) {
		addPodsOf(sibling)
	}
	for _, sibling := range c.view.ReplicationControllers.Siblings(rs.object) {
		addPodsOf(sibling)
	}
	return related
}

// byHealthAndDeletionCost returns the order that puts first the pod that is less far along, and then the cheaper to lose. Availability
// counts, since a Deployment may have taken for unready a pod that has become ready since.
func byHealthAndDeletionCost(now time.Time, minReadySeconds int32) podOrder {
	isAvailable := workload.NewAvailability(minReadySeconds, now).Of
	return func(a, b *cluster.Pod) int {
		return cmp.Or(
			cmp.Compare(startupRank(a), startupRank(b)),
			cmp.Compare(workload.One(isAvailable(a)), workload.One(isAvailable(b))),
			cmp.Compare(a.DeletionCost, b.DeletionCost),
		)
	}
}

// startupRank weighs having a node above the phase, and the phase above readiness.
func startupRank(pod *cluster.Pod) int {
	rank := 0
	if pod.NodeName != "" {
		rank += 8
	}
	switch pod.Phase {
	case corev1.PodRunning:
		rank += 4
	case corev1.PodUnknown:
		rank += 2
	default:
	}
	if pod.Ready {
		rank++
	}
	return rank
}

// byAgeAndRestarts puts first the pod that has been ready for less long, then the one with
// more restarts, then the younger.
func byAgeAndRestarts(a, b *cluster.Pod, now time.Time) int {
	newerFirst := func(timeOfA, timeOfB cluster.Timestamp) int {
		if timeOfA == timeOfB {
			return 0
		}
		// Ages are compared on a logarithmic scale, and the UID breaks ties, which is as good as a random choice.
		// Always deleting the very newest pods would empty a zone that has just been refilled after an outage.
		return cmp.Or(cmp.Compare(logarithmicAge(timeOfA, now), logarithmicAge(timeOfB, now)), cmp.Compare(a.UID, b.UID))
	}
	if a.Ready && a.ReadyChanged != b.ReadyChanged {
		return newerFirst(a.ReadyChanged, b.ReadyChanged)
	}
	return cmp.Or(
		cmp.Compare(b.Restarts, a.Restarts),
		cmp.Compare(b.SidecarRestarts, a.SidecarRestarts),
		newerFirst(a.Created, b.Created),
	)
}

// logarithmicAge grows by one each time the age of t doubles. An unknown time is the newest of all.
func logarithmicAge(timestamp cluster.Timestamp, now time.Time) int {
	if timestamp == 0 {
		return -1
	}
	age := max(now.Sub(timestamp.Time()), 0)
	return bits.Len64(uint64(age))
}
