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

// verdict is what one node needs, and what it counts for.
type verdict struct {
	task task
	// What a chore consists of. For the other tasks, remove has the old pod.
	create          bool
	remove, release []*cluster.Pod

	sums sums
	// reviewAt is when the verdict changes by the mere passing of time, or zero.
	reviewAt time.Time
}

type task uint8

const (
	noTask task = iota
	// A chore is done whatever the update's limits say.
	chore
	// update replaces an available old pod, when the limits allow.
	update
	// supersede is an update of a canary of an earlier release, which goes before the others.
	supersede
	// retire removes an available old pod that a surge cannot replace, when enough others are available.
	retire

	taskCount
)

// sums are counts of nodes.
type sums struct {
	desired, current, misscheduled, ready, available, updated int32
	// spent counts against the update's limit: nodes that are unavailable or, with a surge, have two pods.
	spent int32
	// serving counts nodes with an available pod, whether or not they should have one.
	serving int32

	// For rollouts: the nodes that suit each template, and those that are judged by the latest and suit it.
	suitLatest, suitStable, canaries int32
	// Also for rollouts: pods, on nodes that should have one.
	latest, latestAvailable, stable, superseded int32
}

func (s *sums) add(other sums, sign int32) {
	s.desired += sign * other.desired
	s.current += sign * other.current
	s.misscheduled += sign * other.misscheduled
	s.ready += sign * other.ready
	s.available += sign * other.available
	s.updated += sign * other.updated
	s.spent += sign * other.spent
	s.serving += sign * other.serving
	s.suitLatest += sign * other.suitLatest
	s.suitStable += sign * other.suitStable
	s.canaries += sign * other.canaries
	s.latest += sign * other.latest
	s.latestAvailable += sign * other.latestAvailable
	s.stable += sign * other.stable
	s.superseded += sign * other.superseded
}

func (s *sums) status(set *appsv1.DaemonSet) appsv1.DaemonSetStatus {
	return appsv1.DaemonSetStatus{
		ObservedGeneration: set.Generation, CollisionCount: set.Status.CollisionCount, Conditions: set.Status.Conditions,
		DesiredNumberScheduled: s.desired, CurrentNumberScheduled: s.current, NumberMisscheduled: s.misscheduled,
		NumberReady: s.ready, NumberAvailable: s.available, NumberUnavailable: s.desired - s.available, UpdatedNumberScheduled: s.updated,
	}
}

// judge decides about one node, which is to run the wanted template, from its pods alone.
// A failed pod stays until holdUntil.
func (d *daemon) judge(node *corev1.Node, wanted *template, all []*cluster.Pod, holdUntil, now time.Time) verdict {
	on := wanted.standingOn(node)
	var v verdict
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
	v.sums = d.count(on, pods, availability)
	v.sums.suitLatest, v.sums.suitStable = workload.One(d.latest.standingOn(node) == eligible), workload.One(d.stable.standingOn(node) == eligible)
	v.sums.canaries = workload.One(wanted == d.latest && on == eligible)

	var running []*cluster.Pod
	held := false
	for _, pod := range pods {
		switch {
		case pod.Deletion != nil, on == vanished && pod.NodeName != "": // pod GC removes the latter
		case on >= tolerated && pod.Phase == corev1.PodFailed && now.Before(holdUntil):
			held, v.reviewAt = true, holdUntil
		case on < tolerated || pod.Finished():
			v.remove = append(v.remove, pod)
		default:
			running = append(running, pod)
		}
	}
	switch {
	case on < tolerated:
	case d.surges:
		d.judgeSurging(&v, wanted, on, running, !held, availability)
	default:
		d.judgeInPlace(&v, wanted, on, running, len(pods), availability)
	}
	if v.task == noTask && (v.create || len(v.remove) > 0) || len(v.release) > 0 {
		v.task = chore
	}
	if v.task == update && d.stable != nil && v.sums.superseded > 0 {
		v.task = supersede
	}
	v.reviewAt = effect.Earliest(v.reviewAt, availability.Next)
	return v
}

func (d *daemon) count(on standing, pods []*cluster.Pod, availability *workload.Availability) sums {
	switch {
	case on != eligible:
		return sums{misscheduled: workload.One(on != vanished && len(pods) > 0)}
	case len(pods) == 0:
		return sums{desired: 1}
	}
	s := sums{
		desired: 1, current: 1,
		ready: workload.One(pods[0].Ready), available: workload.One(availability.Of(pods[0])), updated: workload.One(d.latest.made(pods[0])),
	}
	for _, pod := range pods {
		switch {
		case !pod.Active():
		case d.latest.made(pod):
			s.latest++
			s.latestAvailable += workload.One(availability.Of(pod))
		case d.stable.made(pod):
			s.stable++
		default:
			s.superseded++
		}
	}
	return s
}

// judgeInPlace is for a node that may never have two pods, not even a terminating one and a new one.
func (d *daemon) judgeInPlace(v *verdict, wanted *template, on standing, running []*cluster.Pod, pods int, availability *workload.Availability) {
	if len(running) == 0 {
		v.create, v.sums.spent = on == eligible && pods == 0, workload.One(on == eligible || pods > 0)
		return
	}
	pod := running[0]
	v.remove = append(v.remove, running[1:]...)
	available := availability.Of(pod)
	v.sums.spent = workload.One(!available)
	if d.limits != nil && !wanted.made(pod) && len(v.remove)+len(v.release) == 0 {
		if v.remove = running[:1]; available {
			v.task = update
		}
	}
}

// judgeSurging is for a node that keeps its old pod until a new one is available.
func (d *daemon) judgeSurging(v *verdict, wanted *template, on standing, running []*cluster.Pod, mayCreate bool, availability *workload.Availability) {
	var old, fresh *cluster.Pod
	for _, pod := range running {
		switch updated := wanted.made(pod); {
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
	v.sums.serving = workload.One(oldServes || freshServes)
	v.sums.spent = workload.One(len(running) > 1)
	switch {
	case len(v.remove)+len(v.release) > 0:
	case old == nil:
		v.create = fresh == nil && on == eligible && mayCreate
	case fresh != nil:
		if freshServes || !old.Ready {
			v.remove = append(v.remove, old)
		}
	case on == tolerated:
		if v.remove = append(v.remove, old); oldServes {
			v.task = retire
		}
	case !mayCreate:
	case oldServes:
		v.task = update
	default:
		// The node has nothing to lose. Stock lets it have two pods whatever the surge; steps keep to the limit.
		if v.create = true; d.stable != nil {
			v.remove = append(v.remove, old)
		} else {
			v.sums.spent = 1 // already, since the old pod may become available before the next decision
		}
	}
}
