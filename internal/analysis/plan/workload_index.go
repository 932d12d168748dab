package plan

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/simjob"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// workloadKinds are the kinds that have a workload.Adapter.
var workloadKinds = []cluster.Kind{
	cluster.KindReplicaSet,
	cluster.KindDeployment,
	cluster.KindStatefulSet,
	cluster.KindDaemonSet,
	cluster.KindReplicationController,
}

// ownerKind returns the kind of the object's controller. It returns 0 unless that is one of the workloadKinds.
func ownerKind(object cluster.Object) cluster.Kind {
	for _, kind := range workloadKinds {
		if kind.MatchesOwner(cluster.ControllerOf(object)) {
			return kind
		}
	}
	return 0
}

// workloadIndex holds the workloadStats of each workload, and finds the workload to which a pod belongs. Besides the
// workloadKinds, a workload may be a Job, a pod without a controller, or an owner that is known only by its pods,
// such as an operator's custom resource. Lookups add entries, so an index cannot be shared.
//
// A fork copies the stats of a workload when it first looks them up. Those are the only ones that a scenario can have changed.
type workloadIndex struct {
	start *snapshot.Snapshot
	get   func(cluster.Ref) cluster.APIObject
	stats overlay.Map[cluster.Ref, *workloadStats]
	// byOwner caches the results of the method "of", including nil, by the UID of the object's controller.
	byOwner overlay.Map[types.UID, *workloadStats]
}

func newWorkloadIndex(start *snapshot.Snapshot) *workloadIndex {
	return &workloadIndex{start: start, get: start.Get}
}

// fork returns an index with the same stats that finds owners with get. This index must not change afterwards.
func (x *workloadIndex) fork(get func(cluster.Ref) cluster.APIObject) *workloadIndex {
	return &workloadIndex{start: x.start, get: get, stats: x.stats.Fork(), byOwner: x.byOwner.Fork()}
}

// find returns the stats of a workload, or nil if it has none.
func (x *workloadIndex) find(ref cluster.Ref) *workloadStats {
	return x.stats.Edit(ref, (*workloadStats).clone)
}

// own returns this index's version of some stats of the index from which it was forked. They may be nil.
func (x *workloadIndex) own(original *workloadStats) *workloadStats {
	if original == nil {
		return nil
	}
	return x.find(original.ref)
}

// touch makes sure that the workload which a write concerns is judged again. The podTracker does so for pods.
func (x *workloadIndex) touch(event apiserver.Event) {
	if event.Kind != cluster.KindJob && event.Kind != cluster.KindControllerRevision && !slices.Contains(workloadKinds, event.Kind) {
		return
	}
	x.find(cluster.RefOf(event.Object))
	if kind := ownerKind(event.Object); kind != 0 {
		x.find(cluster.Ref{Kind: kind, Namespace: event.Object.GetNamespace(), Name: cluster.ControllerOf(event.Object).Name})
	}
}

// changed returns the stats that have been looked up since the fork, sorted by compareRefs.
func (x *workloadIndex) changed() (all []*workloadStats) {
	for _, stats := range x.stats.Changed() {
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b *workloadStats) int { return compareRefs(a.ref, b.ref) })
	return all
}

// clone returns a copy of the baseline's index that finds owners with get. It copies only what learnPodBehavior
// sets, because the baseline counts no pods.
func (x *workloadIndex) clone(get func(cluster.Ref) cluster.APIObject) *workloadIndex {
	copied := newWorkloadIndex(x.start)
	copied.get = get
	for ref, original := range x.stats.All() {
		stats := copied.add(ref)
		stats.medianTimeToReady = original.medianTimeToReady
		if original.timeToReady != nil {
			stats.timeToReady = new(*original.timeToReady)
		}
	}
	return copied
}

// named returns the stats of a workload, a Job or a pod, and creates them if necessary. It returns nil for other kinds.
func (x *workloadIndex) named(ref cluster.Ref) *workloadStats {
	if ref.Kind == cluster.KindPod || ref.Kind == cluster.KindJob || slices.Contains(workloadKinds, ref.Kind) {
		return x.add(ref)
	}
	return nil
}

func (x *workloadIndex) add(ref cluster.Ref) *workloadStats {
	stats := x.find(ref)
	if stats == nil {
		stats = &workloadStats{ref: ref, zones: map[string]int{}}
		x.stats.Set(ref, stats)
	}
	return stats
}

// of returns the stats of the workload to which a pod or a revision belongs. It returns nil for a static pod, which
// belongs to its node, and for an object whose workload has been deleted.
func (x *workloadIndex) of(object cluster.Object) *workloadStats {
	owner := cluster.ControllerOf(object)
	if owner == nil {
		return x.named(cluster.RefOf(object))
	}
	if stats := x.cachedFor(owner.UID); stats != nil {
		return stats
	}
	if _, cached := x.byOwner.Lookup(owner.UID); cached {
		return nil
	}
	stats := x.resolve(object, owner)
	x.byOwner.Set(owner.UID, stats)
	return stats
}

// cachedFor returns the entry of byOwner, or nil.
func (x *workloadIndex) cachedFor(owner types.UID) *workloadStats {
	return x.byOwner.Edit(owner, x.own)
}

func (x *workloadIndex) resolve(object cluster.Object, owner *metav1.OwnerReference) *workloadStats {
	kind, _ := cluster.KindOfOwner(owner)
	found := x.get(cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: owner.Name})
	exists := found != nil && found.GetUID() == owner.UID
	isWorkload := slices.Contains(workloadKinds, kind)
	switch {
	case exists && (isWorkload || kind == cluster.KindJob && simjob.Manages(found.(*batchv1.Job))):
		return x.ofOwner(found)
	case kind == cluster.KindNode, cluster.KindOf(object) != cluster.KindPod, isWorkload && x.start.Has[kind]:
		return nil
	case kind == cluster.KindReplicaSet && len(x.start.Of(cluster.KindDeployment)) > 0:
		// The snapshot lacks ReplicaSets, so the simulation creates new ones, whose pods are judged instead.
		return nil
	}
	stats := x.add(cluster.RefOfOwner(object.GetNamespace(), owner))
	if !slices.ContainsFunc(stats.owners, func(known metav1.OwnerReference) bool { return known.UID == owner.UID }) {
		stats.owners = append(stats.owners, *owner)
	}
	return stats
}

// ofOwner returns the stats in which an owner's pods are counted. A ReplicaSet's pods count for its Deployment,
// if that exists. Any other owner has stats of its own, even if an operator controls it.
func (x *workloadIndex) ofOwner(owner cluster.APIObject) *workloadStats {
	if cluster.KindOf(owner) == cluster.KindReplicaSet && ownerKind(owner) == cluster.KindDeployment {
		if stats := x.of(owner); stats != nil {
			return stats
		}
	}
	return x.named(cluster.RefOf(owner))
}

// countsElsewhere reports whether the stats are those of a pod or a ReplicaSet that belongs to another workload.
func (x *workloadIndex) countsElsewhere(stats *workloadStats) bool {
	object := x.get(stats.ref)
	switch {
	case object == nil:
		return stats.adopted
	case stats.ref.Kind == cluster.KindPod:
		return cluster.ControllerOf(object) != nil
	}
	return x.ofOwner(object) != stats
}

// knownOnlyByPods reports whether the simulation has no controller for the workload, so that podReplacer acts for it.
func (w *workloadStats) knownOnlyByPods() bool { return w.ref.Kind == 0 }

func (w *workloadStats) isJob() bool {
	kind, _ := w.ref.KindAndName()
	return kind == cluster.KindJob.String()
}

// isDaemonSet is also true for the kinds with which operators run a pod on each node, such as OpenKruise's DaemonSet.
func (w *workloadStats) isDaemonSet() bool {
	kind, _ := w.ref.KindAndName()
	return strings.Contains(kind, cluster.KindDaemonSet.String())
}

// isNewJob reports whether the stats, which may be nil, are those of a Job that the change creates.
func (x *workloadIndex) isNewJob(stats *workloadStats) bool {
	if stats == nil || stats.ref.Kind != cluster.KindJob {
		return false
	}
	before, now := x.start.Get(stats.ref), x.get(stats.ref)
	return before == nil || now != nil && now.GetUID() != before.GetUID()
}

// keepsRunning reports whether a pod belongs to a Job that began before the change. Nothing says how long such a Job
// has left, so it keeps its room, and needs its pods replaced, for as long as the plan looks ahead.
func (x *workloadIndex) keepsRunning(pod cluster.Object) bool {
	stats := x.of(pod)
	return stats != nil && stats.isJob() && !x.isNewJob(stats)
}
