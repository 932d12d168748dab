package registry

import (
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Writes returns the verbs with which a controller changes each kind. Its rights follow from
// that, and every transcript checks that it keeps to it.
func (n Name) Writes() map[cluster.Kind][]effect.Verb {
	var (
		status = []effect.Verb{effect.VerbPatchStatus}
		patch  = []effect.Verb{effect.VerbPatch}
		manage = []effect.Verb{effect.VerbCreate, effect.VerbPatch, effect.VerbDelete}
	)
	type table = map[cluster.Kind][]effect.Verb
	switch n {
	case Deployment:
		return table{cluster.KindDeployment: status, cluster.KindReplicaSet: manage}
	case ReplicaSet:
		return table{cluster.KindReplicaSet: status, cluster.KindPod: manage}
	case ReplicationController:
		return table{cluster.KindReplicationController: status, cluster.KindPod: manage}
	case StatefulSet:
		// It deletes no claim itself, but admission may ask for that right of whoever changes a claim's owners.
		return table{cluster.KindStatefulSet: status, cluster.KindPod: manage, cluster.KindControllerRevision: manage, cluster.KindClaim: manage}
	case DaemonSet:
		return table{cluster.KindDaemonSet: status, cluster.KindPod: manage, cluster.KindControllerRevision: manage}
	case NodeLifecycle:
		return table{cluster.KindNode: slices.Concat(patch, status), cluster.KindPod: {effect.VerbPatchStatus, effect.VerbDelete}}
	case Scheduler:
		return table{cluster.KindPod: {effect.VerbBind, effect.VerbPatchStatus, effect.VerbDelete}, cluster.KindClaim: patch, cluster.KindVolume: patch}
	case SimNodes:
		return table{
			cluster.KindNode: status, cluster.KindLease: {effect.VerbCreate, effect.VerbPatch}, cluster.KindPod: {effect.VerbPatchStatus, effect.VerbDelete},
			cluster.KindClaim: patch, cluster.KindVolume: {effect.VerbCreate, effect.VerbDelete},
		}
	}
	return nil
}
