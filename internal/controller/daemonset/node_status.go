package daemonset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// nodeStatus is what one node needs, and what it counts for.
type nodeStatus struct {
	action action
	// What a chore consists of. For the other tasks, remove has the old pod.
	create          bool
	remove, release []*cluster.Pod

	counts counts
	// recheckAt is when the verdict changes by the mere passing of time, or zero.
	recheckAt time.Time
}

type action uint8

const (
	noAction action = iota
	// A syncPods is done whatever the update's limits say.
	syncPods
	// updatePod replaces an available old pod, when the limits allow.
	updatePod
	// updateSupersededCanary is an update of a canary of an earlier release, which goes before the others.
	updateSupersededCanary
	// deleteMisscheduled removes an available old pod that a surge cannot replace, when enough others are available.
	deleteMisscheduled

	actionCount
)

// counts are counts of nodes.
type counts struct {
	desired, current, misscheduled, ready, available, updated int32
	// budgetUsed counts against the update's limit: nodes that are unavailable or, with a surge, have two pods.
	budgetUsed int32
	// withAvailablePod counts nodes with an available pod, whether or not they should have one.
	withAvailablePod int32

	// For rollouts: the nodes that suit each template, and those that are judged by the latest and suit it.
	eligibleForLatest, eligibleForStable, canaries int32
	// Also for rollouts: pods, on nodes that should have one.
	latest, latestAvailable, stable, superseded int32
}

func (s *counts) add(other counts, sign int32) {
	s.desired += sign * other.desired
	s.current += sign * other.current
	s.misscheduled += sign * other.misscheduled
	s.ready += sign * other.ready
	s.available += sign * other.available
	s.updated += sign * other.updated
	s.budgetUsed += sign * other.budgetUsed
	s.withAvailablePod += sign * other.withAvailablePod
	s.eligibleForLatest += sign * other.eligibleForLatest
	s.eligibleForStable += sign * other.eligibleForStable
	s.canaries += sign * other.canaries
	s.latest += sign * other.latest
	s.latestAvailable += sign * other.latestAvailable
	s.stable += sign * other.stable
	s.superseded += sign * other.superseded
}

func (s *counts) status(set *appsv1.DaemonSet) appsv1.DaemonSetStatus {
	return appsv1.DaemonSetStatus{
		ObservedGeneration: set.Generation, CollisionCount: set.Status.CollisionCount, Conditions: set.Status.Conditions,
		DesiredNumberScheduled: s.desired, CurrentNumberScheduled: s.current, NumberMisscheduled: s.misscheduled,
		NumberReady: s.ready, NumberAvailable: s.available, NumberUnavailable: s.desired - s.available, UpdatedNumberScheduled: s.updated,
	}
}

// evaluateNode decides about one node, which is to run the wanted template, from its pods alone.
// A failed pod stays until holdUntil.
func (d *daemonSet) evaluateNode(node *corev1.Node, wanted *template, all []*cluster.Pod, holdUntil, now time.Time) nodeStatus {
	on := wanted.eligibilityOf(node)
	var v nodeStatus
	var pods []*cluster.Pod
	for _, pod := range all {
		if !d.selector.Matches(labels.Set(pod.GetLabels())) {
			v.release = append(v.release, pod)
		} else if !pod.Finished() || pod.Deletion == nil {
			pods = append(pods, pod)
		}
	}
	// The first is the one that counts: a placed pod before an unplaced one, and then the older.
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(workload.One(a.NodeName == ""), workload.One(b.NodeName == "")), cluster.ByAge(a, b))
	})
	availability := workload.NewAvailability(d.Spec.MinReadySeconds, now)
	v.counts = d.count(on, pods, availability)
	v.counts.eligibleForLatest, v.counts.eligibleForStable = workload.One(d.latest.eligibilityOf(node) == eligible), workload.One(d.stable.eligibilityOf(node) == eligible)
	v.counts.canaries = workload.One(wanted == d.latest && on == eligible)

	var running []*cluster.Pod
	held := false
	for _, pod := range pods {
		switch {
		case pod.Deletion != nil, on == nodeMissing && pod.NodeName != "": // pod GC removes the latter
		case on >= keepsExistingPod && pod.Phase == corev1.PodFailed && now.Before(holdUntil):
			held, v.recheckAt = true, holdUntil
		case on < keepsExistingPod || pod.Finished():
			v.remove = append(v.remove, pod)
		default:
			running = append(running, pod)
		}
	}
	switch {
	case on < keepsExistingPod:
	case d.surges:
		d.evaluateWithSurge(&v, wanted, on, running, !held, availability)
	default:
		d.evaluateWithoutSurge(&v, wanted, on, running, len(pods), availability)
	}
	if v.action == noAction && (v.create || len(v.remove) > 0) || len(v.release) > 0 {
		v.action = syncPods
	}
	if v.action == updatePod && d.stable != nil && v.counts.superseded > 0 {
		v.action = updateSupersededCanary
	}
	v.recheckAt = effect.Earliest(v.recheckAt, availability.Next)
	return v
}

func (d *daemonSet) count(on eligibility, pods []*cluster.Pod, availability *workload.Availability) counts {
	switch {
	case on != eligible:
		return counts{misscheduled: workload.One(on != nodeMissing && len(pods) > 0)}
	case len(pods) == 0:
		return counts{desired: 1}
	}
	s := counts{
		desired: 1, current: 1,
		ready: workload.One(pods[0].Ready), available: workload.One(availability.Of(pods[0])), updated: workload.One(d.latest.matchesPod(pods[0])),
	}
	for _, pod := range pods {
		switch {
		case !pod.Active():
		case d.latest.matchesPod(pod):
			s.latest++
			s.latestAvailable += workload.One(availability.Of(pod))
		case d.stable.matchesPod(pod):
			s.stable++
		default:
			s.superseded++
		}
	}
	return s
}

// evaluateWithoutSurge is for a node that may never have two pods, not even a terminating one and a new one.
func (d *daemonSet) evaluateWithoutSurge(v *nodeStatus, wanted *template, on eligibility, running []*cluster.Pod, pods int, availability *workload.Availability) {
	if len(running) == 0 {
		v.create, v.counts.budgetUsed = on == eligible && pods == 0, workload.One(on == eligible || pods > 0)
		return
	}
	pod := running[0]
	v.remove = append(v.remove, running[1:]...)
	available := availability.Of(pod)
	v.counts.budgetUsed = workload.One(!available)
	if d.rollingUpdate != nil && !wanted.matchesPod(pod) && len(v.remove)+len(v.release) == 0 {
		if v.remove = running[:1]; available {
			v.action = updatePod
		}
	}
}

// evaluateWithSurge is for a node that keeps its old pod until a new one is available.
func (d *daemonSet) evaluateWithSurge(v *nodeStatus, wanted *template, on eligibility, running []*cluster.Pod, mayCreate bool, availability *workload.Availability) {
	var old, fresh *cluster.Pod
	for _, pod := range running {
		switch updated := wanted.matchesPod(pod); {
		case updated && fresh == nil:
			fresh = pod
		case !updated && old == nil:
			old = pod
		case !updated && availability.Of(pod) && !availability.Of(old):
			// A release overtook another. Of two old pods, the one that serves stays.
			v.remove, old = append(v.remove, old), pod
		default:
			v.remove = append(v.remove, pod)
		}
	}
	oldServes, freshServes := old != nil && availability.Of(old), fresh != nil && availability.Of(fresh)
	v.counts.withAvailablePod = workload.One(oldServes || freshServes)
	v.counts.budgetUsed = workload.One(len(running) > 1)
	switch {
	case len(v.remove)+len(v.release) > 0:
	case old == nil:
		v.create = fresh == nil && on == eligible && mayCreate
	case fresh != nil:
		if freshServes || !old.Ready {
			v.remove = append(v.remove, old)
		}
	case on == keepsExistingPod:
		if v.remove = append(v.remove, old); oldServes {
			v.action = deleteMisscheduled
		}
	case !mayCreate:
	case oldServes:
		v.action = updatePod
	default:
		// The node has nothing to lose. Stock lets it have two pods whatever the surge; steps keep to the limit.
		if v.create = true; d.stable != nil {
			v.remove = append(v.remove, old)
		} else {
			v.counts.budgetUsed = 1 // already, since the old pod may become available before the next decision
		}
	}
}
