package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

var workloadKinds = []cluster.Kind{
	cluster.KindReplicaSet,
	cluster.KindDeployment,
	cluster.KindStatefulSet,
	cluster.KindDaemonSet,
	cluster.KindReplicationController,
}

// ownerKind returns the kind of the object's controller. It returns 0 if there is none, or it is not a workload.
func ownerKind(object cluster.Object) cluster.Kind {
	for _, kind := range workloadKinds {
		if kind.MatchesOwner(cluster.ControllerOf(object)) {
			return kind
		}
	}
	return 0
}

// workloadIndex holds the workloadStats of each workload, and finds the workload to which a pod belongs. A pod
// without a controller counts as a workload of its own. Lookups add entries, so an index cannot be shared.
type workloadIndex struct {
	get   func(cluster.Ref) cluster.APIObject
	stats map[cluster.Ref]*workloadStats
	// byOwner caches the results of the method "of", including nil, by the UID of the object's controller.
	byOwner map[types.UID]*workloadStats
}

func newWorkloadIndex(get func(cluster.Ref) cluster.APIObject) *workloadIndex {
	return &workloadIndex{get: get, stats: map[cluster.Ref]*workloadStats{}, byOwner: map[types.UID]*workloadStats{}}
}

// clone returns a copy of the baseline's index that finds owners with get. It copies only what learnPodBehavior
// sets, because the baseline counts no pods.
func (x *workloadIndex) clone(get func(cluster.Ref) cluster.APIObject) *workloadIndex {
	copied := newWorkloadIndex(get)
	for ref, original := range x.stats {
		stats := copied.named(ref)
		stats.medianTimeToReady = original.medianTimeToReady
		if original.timeToReady != nil {
			stats.timeToReady = new(*original.timeToReady)
		}
	}
	for owner, original := range x.byOwner {
		var stats *workloadStats
		if original != nil {
			stats = copied.stats[original.ref]
		}
		copied.byOwner[owner] = stats
	}
	return copied
}

// named returns the stats of a workload or a pod, and creates them if necessary. It returns nil for other kinds.
func (x *workloadIndex) named(ref cluster.Ref) *workloadStats {
	if x.stats[ref] == nil && (ref.Kind == cluster.KindPod || slices.Contains(workloadKinds, ref.Kind)) {
		x.stats[ref] = &workloadStats{ref: ref, zones: map[string]int{}}
	}
	return x.stats[ref]
}

// of returns the stats of the workload to which a pod or a revision belongs. It returns nil if the object's
// controller is not modelled, as a Job is not, or does not exist.
func (x *workloadIndex) of(object cluster.Object) *workloadStats {
	owner := cluster.ControllerOf(object)
	if owner == nil {
		return x.named(cluster.RefOf(object))
	}
	stats, cached := x.byOwner[owner.UID]
	if cached {
		return stats
	}
	if kind := ownerKind(object); kind != 0 {
		found := x.get(cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: owner.Name})
		if found != nil && found.GetUID() == owner.UID {
			stats = x.ofOwner(found)
		}
	}
	x.byOwner[owner.UID] = stats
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
