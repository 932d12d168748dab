package replicaset

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// podsToDelete picks the pods that a shrinking set can best do without.
func (c *Controller) podsToDelete(s replicaSet, active []*cluster.Pod, count int, now time.Time) []*cluster.Pod {
	ranked := slices.SortedFunc(slices.Values(active), cluster.ByName)
	if count == len(ranked) {
		return ranked
	}
	family, byWorth := c.relatedPods(s), byHealthAndDeletionCost(now, c.countsFor(s).minReadySeconds)
	crowd := map[string]int{}
	for _, pod := range family {
		crowd[pod.NodeName]++
	}
	slices.SortStableFunc(ranked, func(a, b *cluster.Pod) int {
		return cmp.Or(byWorth(a, b), cmp.Compare(crowd[b.NodeName], crowd[a.NodeName]), byAgeAndRestarts(a, b, now))
	})
	if !c.gates.SpreadAwareScaleDown {
		return ranked[:count]
	}
	if family == nil {
		family = active
	}
	return pickKeepingSpread(c.view, ranked, family, count, byWorth)
}

// relatedPods returns the active pods of all sets that share this one's controller,
// such as the other revisions of a Deployment. A set without a controller has none.
func (c *Controller) relatedPods(s replicaSet) []*cluster.Pod {
	var family []*cluster.Pod
	addPodsOf := func(sibling cluster.Object) {
		for _, pod := range c.view.Pods.ControlledBy(sibling) {
			if pod.Active() {
				family = append(family, pod)
			}
		}
	}
	for _, sibling := range c.view.ReplicaSets.Siblings(s.object) {
		addPodsOf(sibling)
	}
	for _, sibling := range c.view.ReplicationControllers.Siblings(s.object) {
		addPodsOf(sibling)
	}
	return family
}

// byHealthAndDeletionCost returns the order that puts first the pod that is less far along, and then the cheaper to lose. Availability
// counts, since a Deployment may have taken for unready a pod that has become ready since.
func byHealthAndDeletionCost(now time.Time, minReadySeconds int32) func(a, b *cluster.Pod) int {
	available := workload.NewAvailability(minReadySeconds, now).Of
	return func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(startupRank(a), startupRank(b)), cmp.Compare(workload.One(available(a)), workload.One(available(b))), cmp.Compare(a.DeletionCost, b.DeletionCost))
	}
}

// startupRank weighs having a node above the phase, and the phase above readiness.
func startupRank(pod *cluster.Pod) int {
	score := 0
	if pod.NodeName != "" {
		score += 8
	}
	switch pod.Phase {
	case corev1.PodRunning:
		score += 4
	case corev1.PodUnknown:
		score += 2
	default:
	}
	if pod.Ready {
		score++
	}
	return score
}

// byAgeAndRestarts puts first the pod that has been ready for less long, then the one with
// more restarts, then the younger.
func byAgeAndRestarts(a, b *cluster.Pod, now time.Time) int {
	byRecency := func(first, second cluster.Timestamp) int {
		if first == second {
			return 0
		}
		// Times of one magnitude count as equal and the UID decides, which is as good as
		// random. Always taking the very newest would empty a zone that was just refilled.
		return cmp.Or(cmp.Compare(logarithmicAge(first, now), logarithmicAge(second, now)), cmp.Compare(a.UID, b.UID))
	}
	if a.Ready && a.ReadyChanged != b.ReadyChanged {
		return byRecency(a.ReadyChanged, b.ReadyChanged)
	}
	return cmp.Or(cmp.Compare(b.Restarts, a.Restarts), cmp.Compare(b.SidecarRestarts, a.SidecarRestarts), byRecency(a.Created, b.Created))
}

// logarithmicAge grows by one each time the age of t doubles. An unknown time is the newest of all.
func logarithmicAge(t cluster.Timestamp, now time.Time) int {
	if t == 0 {
		return -1
	}
	return bits.Len64(uint64(max(now.Sub(t.Time()), 0)))
}
