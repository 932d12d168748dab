package replicaset

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Chance lets a plan vary what decides between the pods to delete, and is not in any object.
type Chance struct {
	// Seed, unless it is zero, orders the pods that no rule tells apart. Stock takes those in no fixed order.
	Seed uint64
	// AgeShift is added to the ages of pods, because a change is not made at the moment of its plan.
	AgeShift time.Duration
}

// podOrder is a comparison function that sorts the pod to delete first.
type podOrder func(a, b *cluster.Pod) int

// scaleDown deletes count pods, all in one stage.
func (c *Controller) scaleDown(d *effect.Decision, rs replicaSet, count int, now time.Time) {
	var deletes []effect.Write
	selects := c.countsFor(rs).selects
	selected := slices.DeleteFunc(c.activePods(rs), func(pod *cluster.Pod) bool { return !selects(pod) })
	for _, pod := range c.podsToDelete(rs, selected, count, now) {
		deletes = append(deletes, workload.DeletePod(rs.object, pod))
	}
	d.Then(deletes...)
}

// podsToDelete chooses count of the active pods. In the order of pods on scale-down, the first of these rules
// that tells two pods apart decides which is deleted first:
//
//  1. A pod without a node goes before one that has a node.
//  2. Pending goes before Unknown, and Unknown before Running.
//  3. An unready pod goes before a ready one.
//  4. A pod that has not been ready for minReadySeconds goes before an available one. Stock lacks this rule.
//  5. The lower controller.kubernetes.io/pod-deletion-cost goes first.
//  6. With the SpreadAwareScaleDown gate, the pod whose topology domain has more pods goes first.
//  7. The pod whose node has more related pods goes first.
//  8. The pod that became ready more recently goes first.
//  9. The pod with more container restarts goes first.
//  10. The newer pod goes first.
func (c *Controller) podsToDelete(rs replicaSet, active []*cluster.Pod, count int, now time.Time) []*cluster.Pod {
	// Sorting by name first makes the result deterministic for pods that no rule tells apart.
	ranked := slices.SortedFunc(slices.Values(active), cluster.ByName)
	if count == len(ranked) {
		return ranked
	}
	if c.Chance.Seed != 0 {
		random := rand.New(rand.NewPCG(c.Chance.Seed, uint64(len(ranked))))
		random.Shuffle(len(ranked), func(i, j int) { ranked[i], ranked[j] = ranked[j], ranked[i] })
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
			byAgeAndRestarts(a, b, now.Add(c.Chance.AgeShift)),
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

// relatedPods returns the active pods of every ReplicaSet that has the same controller as rs, including rs
// itself. For a Deployment, those are the pods of all its revisions. It returns nil if rs has no controller.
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

// byHealthAndDeletionCost returns the order for rules 1 to 5 of podsToDelete.
//
// Rule 4 prevents a race. A Deployment sees an unready pod, and scales the ReplicaSet down to
// remove it. The pod becomes ready before the ReplicaSet acts. If an available pod were deleted
// instead, that would break maxUnavailable.
func byHealthAndDeletionCost(now time.Time, minReadySeconds int32) podOrder {
	isAvailable := workload.NewAvailability(minReadySeconds, now).IsAvailable
	return func(a, b *cluster.Pod) int {
		return cmp.Or(
			cmp.Compare(startupRank(a), startupRank(b)),
			cmp.Compare(workload.CountIf(isAvailable(a)), workload.CountIf(isAvailable(b))),
			cmp.Compare(a.DeletionCost, b.DeletionCost),
		)
	}
}

// startupRank is higher the further a pod has got in starting. Having a node outweighs the phase, and the phase
// outweighs readiness.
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

// byAgeAndRestarts is the order for rules 8 to 10 of podsToDelete. The restarts of regular
// containers outweigh those of sidecars.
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

// logarithmicAge grows by one each time the age of a timestamp doubles. A missing timestamp counts as the newest.
func logarithmicAge(timestamp cluster.Timestamp, now time.Time) int {
	if timestamp == 0 {
		return -1
	}
	age := max(now.Sub(timestamp.Time()), 0)
	return bits.Len64(uint64(age))
}
